/* Network files, model files, and the batches that a model accepts. */
#include "base/file.h"
#include "geometry/regions.h"
#include "support/networks.h"

#define IN_2D(layers) "{'dims': 2, 'channels': 1, 'size': 8, 'layers': [" layers "]}"
#define AUTO(layers) "{'dims': 2, 'channels': 1, 'size': 'auto', 'layers': [" layers "]}"

static void faults_in_a_network_are_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'dims': 2,\n 'channels' 1}", "line 2"},
        {"{'format': 3, 'dims': 1, 'layers': [{'type': 'new'}]}", "format 3"},
        {"{'dims': 5, 'layers': [{'type': 'flatten'}]}",
         "\"dims\" must be a whole number from 1 to 4"},
        {"{'dims': 1, 'channels': 1, 'layers': [{'type': 'flatten'}]}", "\"size\" must be"},
        {IN_2D("{'type': 'convolution'}"), "unknown type \"convolution\""},
        {IN_2D("{'name': 'c', 'type': 'conv', 'channels': 1, 'kernel': 3, 'strides': 2}"),
         "layer \"c\": unknown key \"strides\""},
        {IN_2D("{'type': 'conv', 'channels': 1, 'kernel': 9}"),
         "9 wide, but its input is only 8 x 8"},
        {IN_2D("{'type': 'conv', 'channels': 1, 'kernel': [1, 2, 3]}"), "one per axis"},
        {IN_2D("{'type': 'conv', 'channels': 4, 'kernel': 1, 'groups': 2}"), "2 groups"},
        {IN_2D("{'type': 'linear'}"), "\"channels\" is missing"},
        {IN_2D("{'type': 'add', 'inputs': ['input', 'later']}"), "\"later\" is no earlier layer"},
        {IN_2D("{'name': 'p', 'type': 'max_pool', 'kernel': 2},"
               "{'type': 'add', 'inputs': ['input', 'p']}"),
         "\"p\" is 4 x 4"},
        {IN_2D("{'name': 'a', 'type': 'flatten'}, {'name': 'a', 'type': 'flatten'}"),
         "already taken"},
        {IN_2D("{'type': 'tree_linear', 'parents': [1, 2, 1, 4, -1]}"), "leaves must come first"},
        {IN_2D("{'type': 'tree_linear', 'parents': [2, 4, 3, 2, -1]}"), "cycle"},
        {AUTO("{'name': 'g', 'type': 'global_pool'}"), "\"g\" must give the \"size\""},
        {"{'dims': 1, 'channels': 1, 'size': 1, 'blocks': {'b': [{'block': 'b'}]},"
         " 'layers': [{'block': 'b'}]}",
         "does one use itself"},
        {"{'dims': 1, 'channels': 1, 'size': 1, 'layers': [{'type': 'flatten'}],"
         " 'train': {'rate': 1}}",
         "\"train\": unknown key \"rate\""},
    };
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        lace_model *model = NULL;
        assert_fails(create_model(cases[i][0], &model), cases[i][1]);
        assert_null(model);
    }
}

static void auto_size_works_back_through_families(void **state) {
    (void)state;
    static const struct {
        const char *json;
        int32_t size, layers, outputs;
    } cases[] = {
        {AUTO("{'family': 'deepcnet', 'depth': 5, 'width': 32}"), 127, 11, 192},
        {AUTO("{'family': 'deepcnin', 'depth': 2, 'width': 8}"), 14, 8, 24},
        {AUTO("{'family': 'fmp', 'depth': 6, 'width': 32, 'dropout': 0.5}"), 36, 14, 256},
        {AUTO("{'type': 'conv', 'channels': 2, 'kernel': 3, 'stride': 2, 'padding': 1},"
              "{'type': 'global_pool', 'size': 5}"),
         9, 2, 2},
    };
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        lace_model *model = random_model(cases[i].json);
        const lace_model_info *info = lace_model_describe(model);
        assert_int_equal(info->field.size[1], cases[i].size);
        assert_int_equal(info->layer_count, cases[i].layers);
        assert_int_equal(info->outputs, cases[i].outputs);
        assert_true(info->per_sample);
        assert_null(strstr(lace_model_network(model), "auto"));
        lace_model_free(model);
    }
}

static void regions_cover_the_field_in_even_steps(void **state) {
    (void)state;
    enum { IN = 25, OUT = 18 };
    for (uint64_t key = 0; key < 400; key++) {
        const lace_region_rule rule = {IN, OUT, 2, key & 1, key & 2};
        int32_t starts[OUT], ends[OUT];
        assert_int_equal(lace_regions_draw(&rule, &(lace_random){key}, starts, ends), 2);
        assert_int_equal(starts[0], 0);
        assert_int_equal(ends[OUT - 1], IN);
        for (int j = 1; j < OUT; j++) {
            assert_in_range(starts[j] - starts[j - 1], 1, 2);
            assert_int_equal(ends[j - 1], rule.overlap ? starts[j - 1] + 2 : starts[j]);
            const double even = rule.overlap ? j * (IN - 2.0) / (OUT - 1) : j * (double)IN / OUT;
            assert_true(rule.shuffled || fabs(starts[j] - even) < 1);
        }
    }
}

static void initial_weights_fill_their_range(void **state) {
    (void)state;
    lace_model *model = NULL;
    assert_ok(create_model("{'dims': 2, 'channels': 20, 'size': 9, 'layers': ["
                           "{'name': 'c', 'type': 'conv', 'channels': 40, 'kernel': 3},"
                           "{'type': 'max_pool', 'kernel': 2}]}",
                           &model));
    const float *weights = NULL;
    int64_t count = 0;
    assert_ok(lace_model_tensor(model, "c.weight", &weights, &count));
    double largest = 0;
    for (int64_t i = 0; i < count; i++) largest = fmax(largest, fabsf(weights[i]));
    assert_true(fabs(largest / sqrt(6 / (20 * 9 + 40 * 1.5 * 1.5)) - 0.995) < 0.006);
    lace_model_free(model);
}

static const char PADDED[] =
    "{'dims': 2, 'channels': 1, 'size': [30, 40], 'layers': ["
    "{'name': 'first', 'type': 'conv', 'channels': 32, 'kernel': 3, 'padding': 1, 'activation': "
    "'tanh'},"
    "{'type': 'batch_norm'}, {'type': 'max_pool', 'kernel': 2}, {'type': 'flatten'},"
    "{'type': 'linear', 'channels': 4}]}";

/* Mostly empty, so that the engine leaves the zeros out; a tiny value everywhere prevents that. */
static void stored_zeros_change_nothing(void **state) {
    (void)state;
    enum { SAMPLES = 3, ROWS = SAMPLES * 30 * 40 };
    static float image[ROWS];
    lace_model *model = random_model(PADDED);
    const lace_batch batch = {sizeof batch, SAMPLES, 2, 1, .feature_rows = ROWS, .features = image};
    float *outputs[2];
    int64_t count = 0;
    for (int filled = 0; filled < 2; filled++) {
        for (int i = 0; i < ROWS; i++)
            image[i] = i % 97 == 0 ? (float)(i % 5) : 1e-30F * (float)filled;
        outputs[filled] = predicted(model, compute_on(LACE_DEVICE_AUTO, 1), &batch, &count);
    }
    assert_true(relative_distance(outputs[0], outputs[1], count) < 1e-5);
    lace_free(outputs[0]);
    lace_free(outputs[1]);
    lace_model_free(model);
}

static void features_and_coarse_outputs_have_their_rows(void **state) {
    (void)state;
    lace_model *model = random_model("{'dims': 1, 'channels': 1, 'background': 'zero', 'layers': ["
                                     "{'name': 'pool', 'type': 'max_pool', 'kernel': 2}]}");
    const lace_batch batch = {sizeof batch,
                              1,
                              1,
                              1,
                              .coord_rows = 3,
                              .coords = (const int32_t[]){0, 5, 0, -1, 0, -2},
                              .feature_rows = 3,
                              .features = (const float[]){7, 1, 2}};
    lace_session *session = NULL;
    lace_output output = {.size = sizeof output};
    assert_ok(lace_session_create(model, NULL, &session));
    lace_model_free(model);
    assert_ok(lace_session_predict(session, &batch, &output));
    assert_memory_equal(output.values, ((const float[]){7, 2, 2}), 3 * sizeof(float));
    assert_ok(lace_session_features(session, &batch, "pool", &output));
    assert_int_equal(output.rows, 2);
    assert_memory_equal(output.coords, ((const int32_t[]){0, -1, 0, 2}), 4 * sizeof(int32_t));
    assert_memory_equal(output.values, ((const float[]){2, 7}), 2 * sizeof(float));
    assert_fails(lace_session_features(session, &batch, "missing", &output), "no layer");
    lace_session_free(session);
}

static void a_saved_model_returns_whole_or_is_refused(void **state) {
    (void)state;
    lace_model *model = random_model(IN_2D("{'type': 'conv', 'channels': 2, 'kernel': 2}"));
    lace_model *loaded = NULL, *copy = NULL;
    const char *path = scratch_path("model.safetensors");
    assert_ok(lace_model_save(model, path));
    assert_ok(lace_model_load(path, &loaded));
    assert_ok(lace_model_clone(loaded, &copy));
    lace_model_free(loaded);
    assert_string_equal(lace_model_network(copy), lace_model_network(model));
    assert_memory_equal(lace_model_values(copy), lace_model_values(model),
                        (size_t)lace_model_describe(model)->value_count * sizeof(float));

    lace_buffer bytes = {0};
    assert_ok(lace_file_read(path, &bytes));
    assert_fails(
        lace_model_load(scratch_file("short", bytes.data, (size_t)bytes.size - 1), &loaded),
        "cut short");
    bytes.data[bytes.size - 2] ^= 4;
    assert_fails(lace_model_load(scratch_file("flipped", bytes.data, (size_t)bytes.size), &loaded),
                 "checksum");
    assert_fails(lace_model_save(model, scratch_path("no/such/folder")), "cannot write");
    lace_buffer_free(&bytes);
    lace_model_free(copy);
    lace_model_free(model);
}

/* One leaf at the foot of a chain 100,000 deep, and 900,000 more under the root. */
static void a_huge_deep_tree_learns(void **state) {
    (void)state;
    enum { LEAVES = 900000, NODES = 1000000 };
    lace_buffer json = {0};
    lace_buffer_print(&json,
                      "{'dims': 1, 'channels': 2, 'size': 1, 'train': {'lr': 1}, 'layers': "
                      "[{'type': 'tree_linear', 'activation': 'softmax', 'parents': [%d",
                      LEAVES);
    for (int node = 1; node < NODES - 1; node++)
        lace_buffer_print(&json, ",%d", node < LEAVES ? NODES - 1 : node + 1);
    lace_buffer_print(&json, ",-1]}]}");
    lace_model *model = NULL;
    assert_ok(create_model(json.data, &model));
    const lace_batch batch = {sizeof batch,
                              1,
                              1,
                              2,
                              .feature_rows = 1,
                              .features = (const float[]){0.01F, 0.01F},
                              .label_rows = 1,
                              .labels = (const int32_t[]){0}};
    double loss = INFINITY;
    lace_model_free(trained(model, compute_on(LACE_DEVICE_AUTO, 1), &batch, 2, &loss));
    /* The bias alone would lower it by 1, from 13.7; the chain's offsets do the rest. */
    assert_true(loss < 0.1);
    lace_model_free(model);
    lace_buffer_free(&json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_in_a_network_are_named),
        cmocka_unit_test(auto_size_works_back_through_families),
        cmocka_unit_test(regions_cover_the_field_in_even_steps),
        cmocka_unit_test(initial_weights_fill_their_range),
        cmocka_unit_test(stored_zeros_change_nothing),
        cmocka_unit_test(features_and_coarse_outputs_have_their_rows),
        cmocka_unit_test(a_saved_model_returns_whole_or_is_refused),
        cmocka_unit_test(a_huge_deep_tree_learns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
