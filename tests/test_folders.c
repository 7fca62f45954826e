#include "support/samples.h"

#include "base/path.h"
#include "datasets/open.h"

#include <stdio.h>
#include <unistd.h>

#include <png.h>

static const char drawing[] = "START\n1,2,0\nBREAK\n";

static void write_drawings(const char *const *names) {
    for (; *names; names++) scratch_text(*names, drawing);
}

#define DRAWINGS(...) write_drawings((const char *const[]){__VA_ARGS__, NULL})

static void nested_classes_make_a_tree(void **state) {
    (void)state;
    DRAWINGS("n/Greek/c10/a.txt", "n/Greek/c2/a.txt", "n/Greek/c2/b.TXT", "n/Latin/c2/a.txt");
    const lace_source *source = open_samples(scratch_path("n/"), NULL);
    assert_int_equal(source->count, 4);
    assert_int_equal(source->classes.count, 3);
    assert_string_equal(source->classes.items[0], "Greek/c2");
    assert_string_equal(class_of(source, 3), "Latin/c2");
    assert_string_equal(lace_tree_name(source->tree, 1), "Greek");
    assert_int_equal(lace_tree_leaf_count(source->tree, 1), 2);
    assert_string_equal(source->file(source, 0), scratch_path("n/Greek/c10/a.txt"));
}

static void strays_do_no_harm(void **state) {
    (void)state;
    DRAWINGS("s/a/1.txt", "s/b/1.txt", "s/a/1.txt.gz", "s/a/._1.txt", "s/__MACOSX/a/1.txt");
    scratch_text("s/.DS_Store", "");
    scratch_text("s/README.txt", "words");
    scratch_text("s/a/notes.md", "words");
    scratch_text("s/cover.png", "");
    scratch_text("s/empty/metadata.csv", "a,b\n1,2\n");
    const lace_source *source = open_samples(scratch_path("s"), NULL);
    assert_int_equal(source->count, 2);
    assert_int_equal(source->classes.count, 2);
    assert_null(source->tree);
    assert_string_equal(last_warning(), "");
}

static void a_file_that_could_be_data_is_never_passed_over(void **state) {
    (void)state;
    static const struct {
        const char *data, *contents, *other, *other_contents, *message;
    } cases[] = {
        {"p0/a/1.txt", drawing, "p0/a/2.txt", "", "2.txt could be data"},
        {"p1/a/1.txt", drawing, "p1/loose.txt", drawing, "loose.txt is outside the class folders"},
        {"p2/1.csv", "a,b\n1,2\n", "p2/2.csv.bz2", "BZh", "2.csv.bz2 could be data"},
        {"p3/1.csv", "a,b\n1,2\n", "p3/2.xlsx", "PK\3\4", "2.xlsx could be data"},
        {"p4/1.xyz", "1 2 3\n", "p4/2.txt", "4 5 6\n", "--format xyz"},
        {"p5/train/1.txt", drawing, "p5/more/1.txt", drawing,
         "in neither the training nor the test"},
        {"p6/a/1.txt", drawing, "p6/\xE9t\xE9/1.txt", drawing, "is not UTF-8"},
    };
    DRAWINGS("p5/test/1.txt");
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        const char folder[] = {'p', (char)('0' + i), '\0'};
        scratch_text(cases[i].data, cases[i].contents);
        scratch_text(cases[i].other, cases[i].other_contents);
        assert_fails(try_open(scratch_path(folder), NULL), cases[i].message);
    }
    /* What a file was converted from is no second sample. */
    scratch_text("p3/2.csv", "a,b\n3,4\n");
    assert_int_equal(open_samples(scratch_path("p3"), NULL)->count, 2);
}

static void every_file_is_there_to_be_answered(void **state) {
    (void)state;
    DRAWINGS("w/train/a/1.txt", "w/train/b/1.txt", "w/test/a/1.txt", "w/val/a/1.txt",
             "w/loose.txt");
    lace_source *source = NULL;
    assert_ok(lace_source_open(scratch_path("w"), &(lace_open_options){.whole = true}, &source));
    assert_int_equal(source->count, 5);
    assert_int_equal(source->classes.count, 2);
    assert_int_equal(get_sample(source, 0).label, -1);
    lace_source_free(source);
}

static void halves_are_chosen_and_are_not_classes(void **state) {
    (void)state;
    DRAWINGS("m/car/train/1.txt", "m/car/train/2.txt", "m/car/test/1.txt", "m/train/train/1.txt",
             "m/train/test/1.txt");
    DRAWINGS("i/train/car/1.txt", "i/train/car/2.txt", "i/val/car/1.txt", "i/train/train/1.txt",
             "i/val/train/1.txt");
    for (const char *const *name = (const char *const[]){"m", "i", NULL}; *name; name++) {
        assert_int_equal(open_training_half(scratch_path(*name))->count, 3);
        const lace_source *source = open_samples(scratch_path(*name), NULL);
        assert_int_equal(source->count, 2);
        assert_string_equal(class_of(source, 0), "car");
        assert_string_equal(class_of(source, 1), "train");
    }
    assert_string_equal(class_of(open_samples(scratch_path("i/train"), NULL), 2), "train");
}

static void links_are_followed_but_not_in_circles(void **state) {
    (void)state;
    DRAWINGS("target/1.txt", "l/a/1.txt");
    assert_int_equal(symlink("../target", scratch_path("l/b")), 0);
    assert_int_equal(symlink("1.txt", scratch_path("l/a/2.txt")), 0);
    assert_int_equal(symlink("..", scratch_path("l/a/up")), 0);
    const lace_source *source = open_samples(scratch_path("l"), NULL);
    assert_int_equal(source->count, 3);
    assert_string_equal(class_of(source, 2), "b");
    assert_int_equal(symlink("gone", scratch_path("l/a/3.txt")), 0);
    assert_fails(try_open(scratch_path("l"), NULL), "3.txt: cannot open");
}

static void files_are_read_when_asked_for(void **state) {
    (void)state;
    DRAWINGS("lazy/1.txt", "lazy/2.txt");
    scratch_text("lazy/3.txt", "START\nx\n");
    const lace_source *source = open_samples(scratch_path("lazy"), NULL);
    assert_int_equal(source->labelling, LACE_UNLABELLED);
    lace_raw raw;
    assert_fails(try_get(source, 2, &raw), "3.txt: line 2");
    scratch_text("lazy/2.txt", "START\n8,9,0\n");
    assert_near(get_sample(source, 1).strokes.points[0], 8, 0);
    assert_int_equal(remove(scratch_path("lazy/2.txt")), 0);
    assert_near(get_sample(source, 1).strokes.points[0], 8, 0);
}

static void scans_are_labelled_by_point(void **state) {
    (void)state;
    const float point[] = {1, 2, 3, 0};
    const uint32_t label = 40;
    static const char *const names[][2] = {
        {"flat/a.bin", "flat/a.label"},
        {"flat/b.bin", "flat/b.label"},
        {"kitti/sequences/00/velodyne/0.bin", "kitti/sequences/00/labels/0.label"},
        {"kitti/sequences/01/velodyne/0.bin", "kitti/sequences/01/labels/0.label"}};
    for (int i = 0; i < LACE_COUNT_OF(names); i++) {
        scratch_file(names[i][0], point, sizeof point);
        scratch_file(names[i][1], &label, sizeof label);
    }
    scratch_text("kitti/sequences/00/poses.txt", "1 0 0 0\n");
    for (const char *const *name = (const char *const[]){"flat", "kitti", NULL}; *name; name++) {
        const lace_source *source = open_samples(scratch_path(*name), NULL);
        assert_int_equal(source->count, 2);
        assert_int_equal(source->labelling, LACE_LABEL_PER_ROW);
        assert_int_equal(source->classes.count, 0);
        assert_int_equal(get_sample(source, 1).shape.labels[0], 40);
    }
}

static void files_of_many_samples_are_joined(void **state) {
    (void)state;
    scratch_text("q/1.ndjson",
                 "{\"word\":\"zebra\",\"drawing\":[]}\n{\"word\":\"cat\",\"drawing\":[]}\n");
    scratch_text("q/2.ndjson", "{\"word\":\"ant\",\"drawing\":[[[5],[6]]]}\n");
    const lace_source *source = open_samples(scratch_path("q"), NULL);
    assert_int_equal(source->count, 3);
    assert_string_equal(source->classes.items[0], "ant");
    assert_string_equal(class_of(source, 0), "zebra");
    assert_string_equal(class_of(source, 2), "ant");
    assert_near(get_sample(source, 2).strokes.points[0], 5, 0);
}

static void write_frame(const char *name, uint8_t level, uint32_t width) {
    png_image png = {.version = PNG_IMAGE_VERSION, .width = width, .height = 1};
    assert_true(png_image_write_to_file(&png, scratch_text(name, ""), 0, (uint8_t[]){level, level},
                                        0, NULL));
}

static void a_folder_of_frames_is_one_sample(void **state) {
    (void)state;
    write_frame("v/run/one/f10.png", 3, 1);
    write_frame("v/run/one/f2.png", 2, 1);
    write_frame("v/run/one/f1.png", 1, 1);
    write_frame("v/walk/two/f1.png", 1, 1);
    write_frame("v/walk/two/f2.png", 1, 2);
    const lace_source *source = open_samples(scratch_path("v"), "{\"encoder\": \"frames\"}");
    assert_int_equal(source->count, 2);
    assert_string_equal(class_of(source, 0), "run");
    lace_raw raw = get_sample(source, 0);
    assert_int_equal(raw.image.frames, 3);
    lace_pool memory = {0};
    lace_image frame;
    for (int32_t i = 0; i < 3; i++) {
        assert_ok(lace_image_frame(&raw.image, i, &memory, &frame));
        assert_near(lace_level_at(&frame, 0), i + 1, 0);
    }
    raw = get_sample(source, 1);
    assert_fails(lace_image_frame(&raw.image, 1, &memory, &frame), "f2.png: the frame is 2 by 1");
    lace_pool_free(&memory);
    assert_int_equal(open_samples(scratch_path("v/run/one"), "{\"encoder\": \"frames\"}")->count,
                     1);
}

static void what_is_not_data_is_explained(void **state) {
    (void)state;
    assert_fails(try_open(scratch_path("missing"), NULL), "No such file");
    assert_fails(try_open(scratch_text("nothing", ""), NULL), "is empty");
    assert_fails(try_open(scratch_text("words", "words"), NULL), "name one of sparse");
    assert_fails(try_open(scratch_text("z/digits.tra.Z", "\x1F\x9D\x90"), NULL), "gzip -d");
    assert_fails(try_open(scratch_path("z"), NULL), "gzip -d");
    assert_fails(try_open(scratch_text("digits.zip", "PK\3\4"), NULL), "unzip");
    assert_ok(lace_folder_make(scratch_path("bare")));
    assert_fails(try_open(scratch_path("bare"), NULL), "holds no data files");
    const lace_format *format = NULL;
    assert_fails(lace_format_find(scratch_path("words"), "gif", &format), "no format \"gif\"");
}

static void the_encoder_settles_whether_a_csv_is_a_table(void **state) {
    (void)state;
    const char *path = scratch_text("both.csv", "x,y,z,label\n1,2,3,0\n4,5,6,1\n");
    assert_int_equal(open_samples(path, NULL)->kind, LACE_RAW_CLOUD);
    assert_int_equal(open_samples(path, "{\"encoder\": \"table\"}")->kind, LACE_RAW_EVENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_classes_make_a_tree),
        cmocka_unit_test(strays_do_no_harm),
        cmocka_unit_test(a_file_that_could_be_data_is_never_passed_over),
        cmocka_unit_test(every_file_is_there_to_be_answered),
        cmocka_unit_test(halves_are_chosen_and_are_not_classes),
        cmocka_unit_test(links_are_followed_but_not_in_circles),
        cmocka_unit_test(files_are_read_when_asked_for),
        cmocka_unit_test(scans_are_labelled_by_point),
        cmocka_unit_test(files_of_many_samples_are_joined),
        cmocka_unit_test(a_folder_of_frames_is_one_sample),
        cmocka_unit_test(what_is_not_data_is_explained),
        cmocka_unit_test(the_encoder_settles_whether_a_csv_is_a_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
