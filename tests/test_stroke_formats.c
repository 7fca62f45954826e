#include "support/samples.h"

#include <zlib.h>

static void assert_point(const lace_strokes *strokes, int point, double x, double y, double time) {
    assert_near(strokes->points[3 * point], x, 0);
    assert_near(strokes->points[3 * point + 1], y, 0);
    assert_near(strokes->points[3 * point + 2], time, 0);
}

static const char *gzipped(const char *name, const char *text) {
    gzFile file = gzopen(scratch_path(name), "wb");
    assert_true(gzputs(file, text) > 0);
    assert_int_equal(gzclose(file), Z_OK);
    return scratch_path(name);
}

static void unipen_reads_alike_however_it_is_saved(void **state) {
    (void)state;
    /* The numbers do not begin at 0, as in a part cut from a longer file. */
    static const char clean[] =
        ".SEGMENT DIGIT 70-71 ? \"10\"\n.PEN_DOWN\n1 2\n3 4\n.PEN_UP\n.DT 100\n"
        ".PEN_DOWN\n5 6\n.PEN_UP\n.SEGMENT DIGIT 72 ? \"9\"\n.PEN_DOWN\n7 8\n.PEN_UP\n";
    static const char untidy[] =
        "\xEF\xBB\xBF.COMMENT two\r\nlines\r\n.segment DIGIT 70-71 ? \"10\"\r\n.PEN_DOWN 1 2\r\n"
        "\r\n.COMMENT amid a stroke\r\n 3.0\t4 \r\n.PEN_UP\r\n.PEN_DOWN\r\n5,6\r\n"
        ".SEGMENT DIGIT 72 ? 9\r\n.PEN_DOWN\r\n7 8";
    const char *paths[] = {scratch_text("clean.tra", clean), scratch_text("UNTIDY.TXT", untidy),
                           gzipped("packed", clean)};
    for (int i = 0; i < LACE_COUNT_OF(paths); i++) {
        const lace_source *source = open_samples(paths[i], NULL);
        assert_int_equal(source->count, 2);
        assert_string_equal(source->classes.items[0], "9");
        assert_string_equal(class_of(source, 0), "10");
        const lace_strokes strokes = get_sample(source, 0).strokes;
        assert_int_equal(strokes.count, 2);
        assert_memory_equal(strokes.first, ((int32_t[]){0, 2, 3}), 3 * sizeof(int32_t));
        assert_point(&strokes, 1, 3, -4, 1);
        assert_point(&strokes, 2, 5, -6, 2);
    }
}

static void unipen_segments_name_their_components(void **state) {
    (void)state;
    const lace_source *source = open_samples(
        scratch_text(
            "word.dat",
            ".HIERARCHY WORD CHARACTER\n.COORD T X Y\n.SEGMENT WORD 0-2 ? \"ab\"\n"
            ".SEGMENT CHARACTER 0:0-0:1 ? \"a\"\n.SEGMENT CHARACTER 0:2-1,2 OK \"\xC3\xA9\"\n"
            ".PEN_DOWN\n0 1 1\n10 2 2\n20 3 3\n.PEN_UP\n30 4 4\n.PEN_DOWN\n40 5 5\n"),
        NULL);
    assert_int_equal(source->count, 2);
    assert_int_equal(get_sample(source, 0).strokes.first[1], 2);
    assert_string_equal(class_of(source, 1), "\xC3\xA9");
    const lace_strokes strokes = get_sample(source, 1).strokes;
    assert_int_equal(strokes.count, 2);
    assert_point(&strokes, 0, 3, -3, 20);
    assert_point(&strokes, 1, 5, -5, 40);
}

static void damaged_unipen_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {".SEGMENT D 0 ? \"1\"\n.PEN_DOWN\n1 2\n3\n", "bad.unipen: line 4: expected a point"},
        {".SEGMENT D 0 ? \"1\"\n.PEN_DOWN\n1 nan\n", "line 3"},
        {".SEGMENT D 0-1 ? \"1\"\n.PEN_DOWN\n1 2\n", "cut short"},
        {".SEGMENT D 0 ? \"1\n", "closing quote"},
        {".COORD X\n", "X and Y"},
        {".PEN_DOWN\n1 2\n", "no .SEGMENT"},
        {"", "no .SEGMENT"}};
    for (int i = 0; i < LACE_COUNT_OF(cases); i++)
        assert_fails(try_open(scratch_text("bad.unipen", cases[i][0]), NULL), cases[i][1]);
}

static void omniglot_keeps_single_points_and_times(void **state) {
    (void)state;
    const char *texts[] = {
        "START\n1.5,-2,0\n3,-4,9\nBREAK\n5,-6,20\nBREAK\n",
        "\xEF\xBB\xBF# drawn\r\nSTART;;\r\n1.5;-2;0\r\n\r\n3;-4;9\r\nbreak;;\r\n5 -6 20"};
    for (int i = 0; i < LACE_COUNT_OF(texts); i++) {
        const lace_strokes strokes =
            get_sample(open_samples(scratch_text("a.txt", texts[i]), NULL), 0).strokes;
        assert_int_equal(strokes.count, 2);
        assert_point(&strokes, 0, 1.5F, 2, 0);
        assert_point(&strokes, 2, 5, 6, 20);
    }
    assert_fails(try_open(scratch_text("b.txt", "START\n1.5,2,3\n1,5;2,5;3\n"), NULL),
                 "b.txt: line 3");
}

static void pot_names_its_classes_in_utf8(void **state) {
    (void)state;
    int16_t pot[] = {28,  (int16_t)0xB0A1,
                     0,   1,
                     1,   2,
                     300, 400,
                     5,   6,
                     -1,  0,
                     -1,  -1,
                     28,  'A',
                     0,   2,
                     7,   8,
                     -1,  0,
                     9,   10,
                     -1,  0,
                     -1,  -1};
    const lace_source *source = open_samples(scratch_file("writer", pot, sizeof pot), NULL);
    assert_int_equal(source->count, 2);
    assert_string_equal(class_of(source, 0), "\xE5\x95\x8A");
    assert_string_equal(class_of(source, 1), "A");
    lace_strokes strokes = get_sample(source, 0).strokes;
    assert_point(&strokes, 1, 300, 400, 1);
    assert_int_equal(get_sample(source, 1).strokes.count, 2);

    assert_fails(try_open(scratch_file("cut.pot", pot, sizeof pot - 3), NULL),
                 "record 2 is cut short");
    pot[3] = 5;
    assert_fails(try_open(scratch_file("wrong.pot", pot, sizeof pot), NULL), "promises 5 strokes");
}

static const char drawings[] =
    "{\"word\":\"drawing\",\"drawing\":[[[1,2],[3,4]],[[5],[6]]],\"recognized\":true}\r\n\r\n"
    "{\"drawing\": [ [[1.5, 2e1], [3, 4], [0, 17]] ], \"word\": \"caf\\u00e9\"}\n";

static void quickdraw_reads_raw_and_simplified(void **state) {
    (void)state;
    const char *paths[] = {scratch_text("q.ndjson", drawings), gzipped("q.json.gz", drawings)};
    for (int i = 0; i < LACE_COUNT_OF(paths); i++) {
        const lace_source *source = open_samples(paths[i], NULL);
        assert_string_equal(class_of(source, 0), "drawing");
        assert_string_equal(class_of(source, 1), "caf\xC3\xA9");
        lace_strokes strokes = get_sample(source, 0).strokes;
        assert_int_equal(strokes.count, 2);
        assert_point(&strokes, 2, 5, 6, 2);
        strokes = get_sample(source, 1).strokes;
        assert_point(&strokes, 1, 20, 4, 17);
    }
}

static void damaged_quickdraw_names_the_line(void **state) {
    (void)state;
    assert_fails(try_open(scratch_file("cut.ndjson", drawings, sizeof drawings - 9), NULL),
                 "line 3");
    static const char *const cases[][2] = {
        {"\n{\"drawing\":[[[1,2],[3]]]}", "line 2: a stroke's lists differ"},
        {"{\"drawing\":[[[1,null],[3,4]]]}", "\"null\" is not"},
        {"{\"drawing\":[[[1]]]}", "list of strokes"},
        {"{\"drawing\":[[[1],[2]]}", "list of strokes"}};
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        lace_raw raw;
        assert_fails(try_get(open_samples(scratch_text("bad.ndjson", cases[i][0]), NULL), 0, &raw),
                     cases[i][1]);
    }
}

static void pendigits_has_its_published_counts(void **state) {
    (void)state;
    assert_int_equal(open_training_half(shared_path("data/pendigits"))->count, 7494);
    const lace_source *source = open_samples(shared_path("data/pendigits"), NULL);
    assert_int_equal(source->count, 3498);
    assert_int_equal(source->classes.count, 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unipen_reads_alike_however_it_is_saved),
        cmocka_unit_test(unipen_segments_name_their_components),
        cmocka_unit_test(damaged_unipen_is_refused),
        cmocka_unit_test(omniglot_keeps_single_points_and_times),
        cmocka_unit_test(pot_names_its_classes_in_utf8),
        cmocka_unit_test(quickdraw_reads_raw_and_simplified),
        cmocka_unit_test(damaged_quickdraw_names_the_line),
        cmocka_unit_test(pendigits_has_its_published_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
