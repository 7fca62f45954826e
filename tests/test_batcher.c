/* The batcher, on sparse batch files. */
#include "support/samples.h"

#include "data/class_map.h"
#include "formats/containers/safetensors.h"

#define assert_items(array, type, ...)                                                             \
    assert_memory_equal((array), ((type[]){__VA_ARGS__}), sizeof((type[]){__VA_ARGS__}))

typedef struct batch_file {
    int64_t coord_rows, feature_rows, label_count;
    const int32_t *coords, *labels;
    const float *features;
    const char *samples;
} batch_file;

/* One dimension and one channel. Samples 1 and 3 are empty. */
static const batch_file jumbled = {3,
                                   3,
                                   4,
                                   (const int32_t[]){2, 5, 0, 7, 2, 1},
                                   (const int32_t[]){5, -1, 0, 2},
                                   (const float[]){10, 20, 30},
                                   "4"};

static const char *write_batch(batch_file file) {
    const lace_stored_tensor tensors[] = {
        {"coords", "I32", 2, {file.coord_rows, 2}, .data = file.coords},
        {"features", "F32", 2, {file.feature_rows, 1}, .data = file.features},
        {"labels", "I32", 1, {file.label_count}, .data = file.labels}};
    json_t *metadata = file.samples ? json_pack("{s:s}", "samples", file.samples) : NULL;
    assert_ok(
        lace_safetensors_write(scratch_path("batch"), tensors, file.labels ? 3 : 2, metadata));
    json_decref(metadata);
    return scratch_path("batch");
}

typedef struct batching {
    lace_encoder *encoder;
    lace_batcher *batcher;
    lace_filled_batch filled;
} batching;

static batching start(const lace_source *source, lace_field field, int threads) {
    batching run = {0};
    assert_ok(lace_encoder_create(NULL, &field, false, source, &run.encoder));
    assert_ok(lace_batcher_create(source, run.encoder, NULL, threads, &run.batcher));
    return run;
}

static lace_status fill(batching *run, const int64_t *indices, int32_t count) {
    return lace_batcher_fill(run->batcher, &(lace_batch_request){indices, count}, &run->filled);
}

static void finish(batching *run) {
    lace_batcher_free(run->batcher);
    lace_encoder_free(run->encoder);
}

static void rows_are_grouped_by_sample(void **state) {
    (void)state;
    const lace_source *source = open_samples(write_batch(jumbled), NULL);
    assert_int_equal(source->classes.count, 6);
    batching run = start(source, (lace_field){1}, 1);
    assert_ok(fill(&run, (const int64_t[]){2, 1, 0, 3}, 4));
    assert_items(run.filled.first_row, int64_t, 0, 2, 2, 3, 3);
    assert_items(run.filled.file_rows, int64_t, 0, 2, 1);
    assert_items(run.filled.batch.coords, int32_t, 0, 5, 0, 1, 2, 7);
    assert_items(run.filled.batch.features, float, 10, 30, 20);
    assert_items(run.filled.batch.labels, int32_t, 0, -1, 5, 2);
    assert_ok(fill(&run, (const int64_t[]){3}, 1));
    assert_non_null(run.filled.batch.coords); /* else it would be a dense batch */
    assert_int_equal(run.filled.batch.coord_rows, 0);
    assert_ok(fill(&run, NULL, 0));
    assert_fails(fill(&run, (const int64_t[]){4}, 1), "no sample 4");
    finish(&run);
}

static void labels_of_rows_follow_their_rows(void **state) {
    (void)state;
    batch_file file = jumbled;
    file.label_count = 3;
    batching run = start(open_samples(write_batch(file), NULL), (lace_field){1}, 1);
    assert_ok(fill(&run, (const int64_t[]){0, 2}, 2));
    assert_int_equal(run.filled.batch.label_rows, 3);
    assert_items(run.filled.batch.labels, int32_t, -1, 5, 0);
    finish(&run);
}

static void threads_do_not_change_a_batch(void **state) {
    (void)state;
    enum { ROWS = 60000, SAMPLES = 300 };
    static int32_t coords[ROWS][2];
    static float features[ROWS];
    lace_random random = {7};
    int64_t indices[SAMPLES];
    for (int row = 0; row < ROWS; row++) {
        coords[row][0] = (int32_t)lace_random_below(&random, SAMPLES);
        coords[row][1] = row;
        features[row] = (float)row;
    }
    const lace_source *source =
        open_samples(write_batch((batch_file){ROWS, ROWS, 0, coords[0], NULL, features}), NULL);
    batching one = start(source, (lace_field){1}, 1), many = start(source, (lace_field){1}, 3);
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < SAMPLES; i++) indices[i] = lace_random_below(&random, SAMPLES);
        assert_ok(fill(&one, indices, SAMPLES));
        assert_ok(fill(&many, indices, SAMPLES));
        const size_t rows = (size_t)one.filled.batch.coord_rows;
        assert_int_equal(many.filled.batch.coord_rows, rows);
        assert_memory_equal(one.filled.batch.coords, many.filled.batch.coords,
                            rows * sizeof *coords);
        assert_memory_equal(one.filled.batch.features, many.filled.batch.features,
                            rows * sizeof(float));
        assert_memory_equal(one.filled.file_rows, many.filled.file_rows, rows * sizeof(int64_t));
    }
    finish(&one);
    finish(&many);
}

static void a_site_outside_the_field_names_its_row(void **state) {
    (void)state;
    batching run = start(open_samples(write_batch(jumbled), NULL), (lace_field){1, true, {6}}, 1);
    assert_fails(fill(&run, (const int64_t[]){2, 0}, 2),
                 "batch: sample 0: row 1 has the coordinate 7");
    finish(&run);
}

static void inconsistent_files_are_refused(void **state) {
    (void)state;
    batch_file file = jumbled;
    file.feature_rows = 2;
    assert_fails(try_open(write_batch(file), NULL), "has 3 rows, but \"features\" has 2");
    file = jumbled, file.samples = "2";
    assert_fails(try_open(write_batch(file), NULL), "row 0 has the sample index 2");
    file.samples = "2000000000";
    assert_fails(try_open(write_batch(file), NULL), "\"samples\" must be");
    file.samples = NULL;
    assert_fails(try_open(write_batch(file), NULL), "4 labels for 3 samples");
    file = jumbled, file.labels = (const int32_t[]){0, 0, -2, 0};
    assert_fails(try_open(write_batch(file), NULL), "label 2 is -2");
    file.labels = (const int32_t[]){0, 0, INT32_MAX, 0};
    assert_fails(try_open(write_batch(file), NULL), "beyond the limit");
}

static lace_names names_of(const char *words) {
    lace_names names = {0};
    lace_span rest = lace_span_of(words);
    for (lace_span word; lace_span_word(&rest, NULL, &word);)
        assert_ok(lace_class_add(&names, word, NULL));
    return names;
}

/* The network's class for the data's last one, or -1 on failure. */
static int32_t last_class(const char *data, const char *network) {
    lace_names from = names_of(data), to = names_of(network);
    lace_class_map map = {0};
    int32_t mapped = -1;
    if (lace_class_map_make(&from, &to, to.count ? to.count : 10, NULL, &map) == LACE_OK)
        (void)lace_class_map_apply(&map, &(int32_t){from.count - 1}, 1, &mapped);
    lace_class_map_free(&map);
    lace_names_free(&from);
    lace_names_free(&to);
    return mapped;
}

static void classes_match_by_name_or_number(void **state) {
    (void)state;
    assert_int_equal(last_class("cat dog", "dog ant cat"), 0);
    assert_int_equal(last_class("0 1", "Background Signal"), 1);
    assert_int_equal(last_class("3 7", ""), 7);
    assert_int_equal(last_class("-1 0 1", ""), 1);
    assert_int_equal(last_class("0 1 -1", ""), -1);
    assert_int_equal(last_class("0 1 2", "1 2 3"), 1);
    assert_int_equal(last_class("0 1 2", "0 1"), -1);
    assert_int_equal(last_class("0 1 2", "cat dog"), -1);
    assert_int_equal(last_class("emu dog", "dog cat"), -1);
    assert_non_null(strstr(lace_last_error(), "\"emu\" is not one of the network's"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_are_grouped_by_sample),
        cmocka_unit_test(labels_of_rows_follow_their_rows),
        cmocka_unit_test(threads_do_not_change_a_batch),
        cmocka_unit_test(a_site_outside_the_field_names_its_row),
        cmocka_unit_test(inconsistent_files_are_refused),
        cmocka_unit_test(classes_match_by_name_or_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
