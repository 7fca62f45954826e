/* The readers of clouds and meshes. NumPy's files and LAS are tested in tests/cli, where NumPy
 * can write them. */
#include "support/testing.h"

#include "base/random.h"
#include "datasets/open.h"
#include "formats/clouds/shape_formats.h"

static lace_pool pool;

typedef struct sample_file {
    const lace_format *format;
    const char *bytes;
    size_t size;
} sample_file;

#define SAMPLE(format, text)                                                                       \
    { &lace_format_##format, text, sizeof(text) - 1 }

static lace_status parse(sample_file file, lace_shape *shape) {
    lace_pool_reset(&pool);
    /* A block of the exact size lets AddressSanitizer see any read past the end. */
    char *copy = lace_alloc((int64_t)file.size, 1);
    memcpy(copy, file.bytes, file.size);
    lace_raw raw = {0};
    const lace_status status = file.format->parse("x", (lace_span){copy, copy + file.size},
                                                  &(lace_open_options){0}, &pool, &raw);
    lace_free(copy);
    *shape = raw.shape;
    return status;
}

static lace_shape parsed(sample_file file) {
    lace_shape shape;
    assert_ok(parse(file, &shape));
    return shape;
}

#define PLY_HEAD(format, count)                                                                    \
    "ply\nformat " format " 1.0\nelement vertex " count                                            \
    "\nproperty short x\nproperty short y\nproperty short z\n"
#define PLY_FACE "element face 1\nproperty list uchar char vertex_indices\nend_header\n"
#define PCD_HEAD(count) "FIELDS x y z\nSIZE 1 1 1\nTYPE I U U\nPOINTS " count "\nDATA "
#define FLOAT(high_bytes) "\0\0" high_bytes

/* Each holds the points (1, 2, 3), (4, 2, 3) and (1, 6, 3). */
static const sample_file triangles[] = {
    SAMPLE(off, "OFF3 1 0\n1 2 3\n4 2 3\n1 6 3\n3 0 1 2"),
    SAMPLE(off, "\xEF\xBB\xBF# note\r\nNOFF\r\n\r\n3 1\r\n1 2 3 0 0 1\r\n4 2 3 0 0 1 # here\r\n1 6 "
                "3 0 0 1\r\n3 0 1 2 9 9 9\r\n"),
    SAMPLE(obj, "f 1/1 2//1 \\\n 3/1/1\nvt 0 0\nv 1 2 3\nv\t4 2 3 1.0\nv 1 6 3"),
    SAMPLE(obj, "v 1 2 3\rv 4 2 3\rv 1e0 +6 3.\rf -3 -2 -1\r"),
    SAMPLE(stl, "SOLID a vertex\nFACET NORMAL 0 0 1\nOUTER LOOP\nVERTEX 1 2 3\nvertex 4 2 "
                "3\nvertex 1 6 3\nendloop\nendfacet\nendsolid"),
    SAMPLE(ply, PLY_HEAD("ascii", "3") PLY_FACE "1 2 3\n\n4 2 3\n1 6 3\n3 0 1 2"),
    SAMPLE(ply, PLY_HEAD("binary_little_endian", "3") PLY_FACE
           "\1\0\2\0\3\0\4\0\2\0\3\0\1\0\6\0\3\0\3\0\1\2"),
    SAMPLE(ply, PLY_HEAD("binary_big_endian", "3") PLY_FACE
           "\0\1\0\2\0\3\0\4\0\2\0\3\0\1\0\6\0\3\3\0\1\2"),
};

static const sample_file clouds[] = {
    SAMPLE(pcd, PCD_HEAD("3") "ascii\n1 2 3\n4 2 3\n1 6 3\n"),
    SAMPLE(pcd, PCD_HEAD("3") "binary\n\1\2\3\4\2\3\1\6\3"),
    /* Columns 1 4 1, 2 2 6 and 3 3 3; then a padding column, which repeats the byte before. */
    SAMPLE(pcd,
           "FIELDS x y z _\nSIZE 1 1 1 1\nTYPE U U U U\nWIDTH 1\nHEIGHT 3\nDATA binary_compressed\n"
           "\12\0\0\0\14\0\0\0\6\1\4\1\2\2\6\3\x60\0"),
    SAMPLE(xyz, "1 2 3\n4  2\t3\n1 6 3"),
    SAMPLE(xyz, "Survey of May\n\n1, 2, 3\n4, 2, 3\n,,\n1, 6, 3\n"),
    SAMPLE(xyz, "id;Z [m];name;\"Y\";X\n7;3,0;\"a;b\";2;1\n8;3;;2,00;4\n9;3;c;6;1;\n"),
    SAMPLE(xyz, "//X Y Z\n1,0 2,0 3,0\n4,0 2,0 3,0\n1,0 6,0 3,0\n"),
    SAMPLE(xyz, "2\n1 2 3 -7 0 0 255\n4 2 3 -7 0 0 255\n1\n1 6 3 -7 0 0 255\n"),
    SAMPLE(kitti, FLOAT("\x80\x3F") FLOAT("\0\x40") FLOAT("\x40\x40") FLOAT("\0\0")
                      FLOAT("\x80\x40") FLOAT("\0\x40") FLOAT("\x40\x40") FLOAT("\0\0")
                          FLOAT("\x80\x3F") FLOAT("\xC0\x40") FLOAT("\x40\x40") FLOAT("\0\0")),
};

static void assert_three_points(lace_shape shape) {
    static const double expected[] = {1, 2, 3, 4, 2, 3, 1, 6, 3};
    assert_int_equal(shape.points, 3);
    assert_memory_equal(shape.xyz, expected, sizeof expected);
}

static void every_spelling_gives_the_same_shape(void **state) {
    (void)state;
    for (int i = 0; i < LACE_COUNT_OF(clouds); i++) assert_three_points(parsed(clouds[i]));
    for (int i = 0; i < LACE_COUNT_OF(triangles); i++) {
        const lace_shape shape = parsed(triangles[i]);
        assert_three_points(shape);
        assert_int_equal(shape.faces, 1);
        assert_int_equal(shape.triangle_count, 1);
        assert_memory_equal(shape.triangles, ((int32_t[]){0, 1, 2}), 3 * sizeof(int32_t));
    }
}

static void properties_are_found_by_name(void **state) {
    (void)state;
    static const sample_file files[] = {
        SAMPLE(ply, PLY_HEAD("ascii",
                             "1") "property uchar blue\nproperty uchar green\nproperty uchar red\n"
                                  "property float scalar_Label\nproperty ushort "
                                  "intensity\nend_header\n0 0 0 255 0 51 7 13107"),
        SAMPLE(pcd, "FIELDS label h x y z rgb intensity\nSIZE 4 4 4 4 4 4 4\nTYPE U F F F F F "
                    "F\nCOUNT 1 2 1 1 1 1 1\n"
                    "POINTS 1\nDATA ascii\n7 9 9 0 0 0 3342591 0.2"),
        SAMPLE(pcd,
               "FIELDS label x y z rgb intensity\nPOINTS 1\nDATA ascii\n7 0 0 0 4.683968e-39 0.2"),
        SAMPLE(xyz, "x,y,z,R,G,B,Classification,Intensity\n0,0,0,51,0,255,7,0.2")};
    for (int i = 0; i < LACE_COUNT_OF(files); i++) {
        const lace_shape shape = parsed(files[i]);
        assert_memory_equal(shape.colors, ((float[]){0.2F, 0, 1}), 3 * sizeof(float));
        assert_true(shape.intensity[0] == 0.2F);
        assert_int_equal(shape.labels[0], 7);
        assert_null(shape.normals);
    }
    assert_non_null(parsed((sample_file)SAMPLE(xyz, "5 5 5 0 -0.6 0.8")).normals);
    assert_non_null(parsed((sample_file)SAMPLE(xyz, "5 5 5 0 60 80")).colors);
    assert_true(parsed((sample_file)SAMPLE(xyz, "665187.522077 0 0")).xyz[0] == 665187.522077);
}

static void damage_is_named(void **state) {
    (void)state;
    static const struct {
        sample_file file;
        const char *message;
    } cases[] = {
        {SAMPLE(off, "OFF\n4000000000 1 0\n0 0 0\n"), "line 2: 4000000000 vertices are promised"},
        {SAMPLE(off, "OFF\n1 1 0\n0 0 0\n3 0 0 1"), "line 4: face 1 of 1: a face uses vertex 1"},
        {SAMPLE(off, "OFF\n1 0 0\n0,5 0 0\n"), "expected a number, found \"0,5\""},
        {SAMPLE(obj, "v 0 0 0\nf 1 1 0"), "line 2: a face uses vertex 0, but they run from 1 to 1"},
        {SAMPLE(obj, "v 0 0\n"), "line 1: a vertex needs 3 numbers"},
        {SAMPLE(obj, "<html>"), "not an OBJ mesh"},
        {SAMPLE(stl, "solid\nfacet\nvertex 0 0 0\n"), "cut short"},
        {SAMPLE(ply, PLY_HEAD("binary_big_endian", "9000000000000") "end_header\n\0\0"),
         "promises 9000000000000"},
        {SAMPLE(ply, PLY_HEAD("ascii", "2") "end_header\n1 2 3\n1 2\n"),
         "line 9: vertex 2 of 2: expected a number"},
        {SAMPLE(ply, PLY_HEAD("ascii", "1")), "no \"end_header\""},
        {SAMPLE(ply, "ply\nformat ascii 1.0\nelement vertex 0\nend_header\n"), "x, y and z"},
        {SAMPLE(pcd, PCD_HEAD("2") "binary\n\1\2\3\4"),
         "promises 2 points, but there is room for 1"},
        {SAMPLE(pcd, PCD_HEAD("1") "binary_compressed\n\1\0\0\0\xFF\xFF\xFF\xFF\0"), "cannot hold"},
        {SAMPLE(pcd, PCD_HEAD("1") "binary_compressed\n\2\0\0\0\3\0\0\0\x20\0"), "damaged"},
        {SAMPLE(xyz, "1 2 3\n1 2\n"), "line 2: expected 3 values, found 2"},
        {SAMPLE(xyz, "x,y,z\n1,2,three\n"), "line 2: column 3: \"three\" is not"},
        {SAMPLE(xyz, "id,a,b,c\n1,2,3,4\n"), "does not name columns x, y and z"},
        {SAMPLE(kitti, "12345678901234567"), "16 bytes a point"}};
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        lace_shape shape;
        assert_fails(parse(cases[i].file, &shape), cases[i].message);
    }
}

static void mutate(sample_file file, lace_random *random) {
    enum { TRIES = 300, LONGEST = 512 };
    char bytes[LONGEST];
    assert_true(file.size <= LONGEST);
    for (int attempt = 0; attempt < TRIES; attempt++) {
        memcpy(bytes, file.bytes, file.size);
        const int64_t size = (int64_t)file.size;
        bytes[lace_random_below(random, size)] = file.bytes[lace_random_below(random, size)];
        const size_t kept = attempt % 2 ? file.size : (size_t)lace_random_below(random, size);
        lace_shape shape;
        const lace_status status = parse((sample_file){file.format, bytes, kept}, &shape);
        assert_true(status == LACE_OK || status == LACE_ERROR_DATA);
        for (int64_t i = 0; i < 3 * shape.triangle_count; i++)
            assert_in_range(shape.triangles[i], 0, shape.points - 1);
    }
}

static void changed_files_are_read_or_refused(void **state) {
    (void)state;
    lace_random random = {1};
    for (int i = 0; i < LACE_COUNT_OF(clouds); i++) mutate(clouds[i], &random);
    for (int i = 0; i < LACE_COUNT_OF(triangles); i++) mutate(triangles[i], &random);
}

static lace_status first_label(const char *path, int32_t *label) {
    lace_source *source;
    lace_raw raw;
    LACE_TRY(lace_source_open(path, NULL, &source));
    assert_ok(source->get(source, 0, &pool, &raw));
    *label = raw.shape.labels ? raw.shape.labels[0] : -1;
    lace_source_free(source);
    return LACE_OK;
}

static void labels_are_found_beside_scans(void **state) {
    (void)state;
    static const float point[5] = {0};
    static const struct {
        const char *scan, *labels;
        size_t scan_bytes, label_bytes;
    } cases[] = {{"a.bin", "a.label", 16, 4},
                 {"B.BIN", "B.LABEL", 16, 4},
                 {"00/velodyne/c.bin", "00/labels/c.label", 16, 4},
                 {"d.pcd.bin", "d.label", 20, 1}};
    int32_t label = 0;
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        const char *scan = scratch_file(cases[i].scan, point, cases[i].scan_bytes);
        assert_ok(first_label(scan, &label));
        assert_int_equal(label, -1);
        scratch_file(cases[i].labels, "\x28\0\7\0", cases[i].label_bytes); /* of instance 7 */
        assert_ok(first_label(scan, &label));
        assert_int_equal(label, 0x28);
    }
    scratch_file("a.label", point, 8);
    assert_fails(first_label(scratch_path("a.bin"), &label), "2 labels, but there are 1 points");
}

static int free_pool(void **state) {
    (void)state;
    lace_pool_free(&pool);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_spelling_gives_the_same_shape),
                                       cmocka_unit_test(properties_are_found_by_name),
                                       cmocka_unit_test(damage_is_named),
                                       cmocka_unit_test(changed_files_are_read_or_refused),
                                       cmocka_unit_test(labels_are_found_beside_scans)};
    return cmocka_run_group_tests(tests, NULL, free_pool);
}
