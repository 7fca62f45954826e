/* The public reader and voxeliser. The Python tests cover more, but not under the sanitizers. */
#include "lacenet/lacenet.h"
#include "support/testing.h"

static const char network[] = "{\"dims\": 1, \"size\": 1, \"layers\": [{\"type\": \"linear\"}]}";

static void a_table_gives_samples_batches_and_a_model(void **state) {
    (void)state;
    const lace_run_options run = {sizeof run, .label_column = "kind"};
    const lace_data_options options = {
        sizeof options, scratch_text("events.csv", "x,y,kind\n1,2,low\n3,4,high\n"), network};
    lace_data *data = NULL;
    assert_ok(lace_data_open(&run, &options, &data));
    assert_int_equal(lace_data_count(data), 2);
    assert_string_equal(lace_data_class(data, 0), "high");
    assert_null(lace_data_class(data, 2));

    const lace_array *arrays = NULL;
    int32_t count = 0;
    assert_fails(lace_data_sample(data, 2, &arrays, &count), "has no sample 2");
    assert_ok(lace_data_sample(data, 1, &arrays, &count));
    assert_int_equal(count, 2);
    assert_memory_equal(arrays[0].values, ((float[]){3, 4}), 2 * sizeof(float));
    assert_string_equal(arrays[1].name, "label");

    lace_batch batch = {sizeof batch};
    assert_ok(lace_data_batch(data, (int64_t[]){1, 0}, 2, NULL, &batch));
    assert_memory_equal(batch.features, ((float[]){3, 4, 1, 2}), 4 * sizeof(float));
    assert_memory_equal(batch.labels, ((int32_t[]){0, 1}), 2 * sizeof(int32_t));

    lace_model *model = NULL;
    assert_ok(lace_data_model(data, &model));
    lace_data_free(data);
    assert_int_equal(lace_model_outputs(model), 2);
    lace_model_free(model);
}

static void a_failed_open_leaves_nothing(void **state) {
    (void)state;
    const lace_data_options options = {sizeof options, scratch_path("absent"), network};
    lace_data *data = NULL;
    assert_fails(lace_data_open(NULL, &options, &data), "absent");
    assert_null(data);
}

static void voxels_keep_samples_apart_and_round_down(void **state) {
    (void)state;
    const lace_batch batch = {
        sizeof batch,  .samples = 2,      .dims = 1,
        .channels = 1, .coord_rows = 3,   .points = (double[]){1, -0.5, 0, -0.5, 1, -1.5},
        .voxel = 2,    .feature_rows = 3, .features = (float[]){1, 5, 2}};
    int32_t coords[6], site_of_row[3];
    float features[3];
    lace_voxels voxels = {sizeof voxels, 0, coords, features, site_of_row};
    assert_ok(lace_voxelize(&batch, 1, &voxels));
    assert_int_equal(voxels.count, 2);
    assert_memory_equal(coords, ((int32_t[]){0, -1, 1, -1}), 4 * sizeof(int32_t));
    assert_memory_equal(features, ((float[]){5, 1.5F}), 2 * sizeof(float));
    assert_memory_equal(site_of_row, ((int32_t[]){1, 0, 1}), sizeof site_of_row);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_gives_samples_batches_and_a_model),
        cmocka_unit_test(a_failed_open_leaves_nothing),
        cmocka_unit_test(voxels_keep_samples_apart_and_round_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
