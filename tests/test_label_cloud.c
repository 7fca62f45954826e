#include "support/testing.h"

#include "base/file.h"
#include "base/path.h"
#include "base/random.h"
#include "commands/survey/label_cloud.h"

#include <math.h>

enum { POINTS = 70000, NOT_FINITE = 7, CLASSES = 12 };

static const lace_compute compute = {sizeof compute, LACE_DEVICE_CPU, .threads = 1};

/* Random weights make each point's class depend on all that the network can reach. */
static lace_model *make_model(const char *lattice, const char *features) {
    lace_buffer text = {0};
    lace_buffer_print(
        &text,
        "{\"format\": 1, \"dims\": 3, \"channels\": 2, \"background\": \"zero\", \"lattice\": "
        "\"%s\","
        " \"input\": {\"encoder\": \"cloud\", \"voxel\": 0.5, \"height_columns\": [1.5], "
        "\"features\": [%s]},"
        " \"layers\": ["
        "{\"name\": \"fine\", \"type\": \"conv\", \"submanifold\": true, \"kernel\": 3, "
        "\"channels\": 8, \"activation\": \"tanh\"},"
        "{\"type\": \"conv\", \"kernel\": 2, \"stride\": 2, \"channels\": 8},"
        "{\"type\": \"conv\", \"submanifold\": true, \"kernel\": 3, \"channels\": 8},"
        "{\"type\": \"conv_transpose\", \"kernel\": 2, \"stride\": 2, \"channels\": 8, \"to\": "
        "\"fine\"},"
        "{\"type\": \"conv\", \"submanifold\": true, \"kernel\": 3, \"channels\": %d}]}",
        lattice, features, CLASSES);
    lace_model *model;
    assert_ok(lace_model_create(text.data, 1, &model));
    lace_buffer_free(&text);
    return model;
}

/* A wavy sheet about the origin in no order, over several chunks, with one point far away. */
static const char *make_scan(void) {
    static float points[POINTS][4];
    lace_random random = {2};
    for (int i = 0; i < POINTS; i++) {
        const double x = lace_random_between(&random, -50, 50),
                     y = lace_random_between(&random, -40, 40);
        const float point[] = {(float)x, (float)y, (float)(sin(x) + cos(y / 3)),
                               (float)lace_random_normal(&random)};
        memcpy(points[i], point, sizeof point);
    }
    for (int i = 0; i < NOT_FINITE; i++) points[1000 * i][i % 3] = i % 2 ? NAN : INFINITY;
    points[5][0] = 1e7F;
    return scratch_file("sheet.bin", points, sizeof points);
}

static lace_status label_file(const lace_model *model, lace_cloud_file file, int64_t tile_points,
                              lace_labeller *labeller) {
    const lace_predict_options options = {.tile_points = tile_points};
    lace_labelling_rules rules = {model, &options};
    labeller->rules = &rules;
    labeller->compute = compute;
    assert_ok(lace_labelling_open(&rules));
    const lace_status status = lace_label_clouds(labeller, &file, 1, NULL);
    lace_labeller_free(labeller);
    lace_labelling_close(&rules);
    return status;
}

static lace_label_report label(const lace_model *model, int64_t tile_points, lace_buffer *labels) {
    lace_labeller labeller = {0};
    assert_ok(label_file(model, (lace_cloud_file){make_scan(), scratch_path("out.label")},
                         tile_points, &labeller));
    const lace_label_report report = labeller.report;
    assert_ok(lace_file_read(scratch_path("out.label"), labels));
    assert_int_equal(labels->size, POINTS * sizeof(uint32_t));
    assert_int_equal(report.points, POINTS);
    assert_int_equal(report.dropped, NOT_FINITE);
    return report;
}

static void compare_tiled_with_whole(const char *lattice, const char *features,
                                     int64_t tile_points) {
    lace_model *model = make_model(lattice, features);
    lace_buffer whole = {0}, tiled = {0};
    assert_int_equal(label(model, 0, &whole).tiles, 1);
    const lace_label_report report = label(model, tile_points, &tiled);
    assert_true(report.tiles >= 4);
    assert_int_equal(report.large_tiles, 0);
    assert_true(memcmp(whole.data, tiled.data, (size_t)whole.size) == 0);

    int counts[CLASSES] = {0};
    int unanswered = 0;
    for (int i = 0; i < POINTS; i++) {
        int32_t id;
        memcpy(&id, whole.data + i * sizeof id, sizeof id);
        if (id >= 0 && id < CLASSES)
            counts[id]++;
        else
            unanswered++;
    }
    assert_int_equal(unanswered, NOT_FINITE);
    for (int c = 0; c < CLASSES; c++) assert_true(counts[c] < POINTS * 3 / 4);
    lace_buffer_free(&whole);
    lace_buffer_free(&tiled);
    lace_model_free(model);
}

static void tiles_change_nothing(void **state) {
    (void)state;
    compare_tiled_with_whole("square", "\"z\", \"intensity\"", 10000);
    compare_tiled_with_whole("square", "\"height\", \"intensity\"", 20000);
    compare_tiled_with_whole("simplex", "\"z\", \"intensity\"", 30000);
}

static lace_status interrupt(void *context, int64_t more, int64_t points) {
    (void)context, (void)points;
    return more ? LACE_FAIL(LACE_ERROR_INTERRUPTED, "stopped") : LACE_OK;
}

static void a_failure_leaves_the_old_file(void **state) {
    (void)state;
    lace_model *model = make_model("square", "\"z\", \"intensity\"");
    const char *out = scratch_text("alone/out.ply", "old");
    const struct {
        lace_cloud_file file;
        const char *message;
    } failures[] = {
        {{make_scan(), out}, "stopped"},
        {{scratch_text("cut.bin", "123"), out}, "cut short"},
        {{scratch_text("bare.xyz", "1 2 3"), out}, "bare.xyz: the network reads \"intensity\""},
        {{make_scan(), scratch_path("alone/out.las.gz")}, "without .gz"}};
    for (int i = 0; i < LACE_COUNT_OF(failures); i++)
        assert_fails(
            label_file(model, failures[i].file, 0, &(lace_labeller){.progress = interrupt}),
            failures[i].message);
    lace_buffer contents = {0};
    lace_names files = {0};
    assert_ok(lace_file_read(out, &contents));
    assert_string_equal(contents.data, "old");
    assert_ok(lace_folder_list(scratch_path("alone"), &files));
    assert_int_equal(files.count, 1);
    lace_names_free(&files);
    lace_buffer_free(&contents);
    lace_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(tiles_change_nothing),
                                       cmocka_unit_test(a_failure_leaves_the_old_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
