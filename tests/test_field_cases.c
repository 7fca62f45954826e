/* Faults that users of other sparse libraries have reported, on each back end and in each
 * precision. Set LACENET_TEST_LONG for the cases at full size, which need 32 GB of memory. */
#include "support/networks.h"

#include "datasets/open.h"
#include "net/prepare.h"
#include "net/results.h"
#include "train/labels.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#define FLOATS(...) (const float[]){__VA_ARGS__}, LACE_COUNT_OF(((const float[]){__VA_ARGS__}))
#define INTS(...) (const int32_t[]){__VA_ARGS__}, LACE_COUNT_OF(((const int32_t[]){__VA_ARGS__}))
#define SAME "'type': 'conv', 'submanifold': true, 'bias': false, "
#define HALVE "'type': 'conv', 'kernel': 2, 'stride': 2, 'channels': 1, 'bias': false"
#define TWICE(layer) "'layers': [{" layer "}, {" layer "}]"
#define LINE "'dims': 1, 'channels': 1, "

static lace_compute compute;

/* The case in hand. */
static struct {
    lace_model *model;
    lace_engine *engine;
    lace_feed *feed;
    lace_pool arrays;
    lace_batch batch;
} now;

static void drop_network(void) {
    lace_feed_free(now.feed);
    lace_engine_free(now.engine);
    lace_model_free(now.model);
    now.feed = NULL, now.engine = NULL, now.model = NULL;
}

static int drop_case(void **state) {
    (void)state;
    drop_network();
    lace_pool_free(&now.arrays);
    return 0;
}

static void *take(int64_t count, size_t item_bytes) {
    void *array = lace_pool_take(&now.arrays, count, item_bytes);
    assert_non_null(array);
    return array;
}

static float *ones(int64_t count) {
    float *values = take(count, sizeof *values);
    for (int64_t i = 0; i < count; i++) values[i] = 1;
    return values;
}

/* A network with a zero background. Each filter repeats `weights`; with none they stay random. */
__attribute__((format(printf, 3, 4))) static void use_network(const float *weights, int count,
                                                              const char *keys, ...) {
    char inner[1000], json[sizeof inner + 100];
    va_list values;
    va_start(values, keys);
    vsnprintf(inner, sizeof inner, keys, values);
    va_end(values);
    snprintf(json, sizeof json, "{'background': 'zero', %s}", inner);
    drop_network();
    assert_ok(create_model(json, &now.model));
    for (int32_t t = 0; count && t < now.model->info.tensor_count; t++) {
        const lace_tensor_info *tensor = &now.model->tensors[t];
        for (int64_t i = 0; tensor->rank > 1 && i < tensor->count; i++)
            now.model->values[tensor->offset + i] = weights[i % count];
    }
    assert_ok(lace_engine_create(now.model, &compute, &now.engine));
    assert_ok(lace_feed_create(now.engine, &now.feed));
}

static void use_batch(int32_t samples, const int32_t *coords, int64_t coord_count,
                      const float *features, int64_t feature_count) {
    const lace_model_info *info = &now.model->info;
    now.batch = (lace_batch){.samples = samples,
                             .dims = info->field.dims,
                             .channels = info->channels,
                             .coord_rows = coord_count / (1 + info->field.dims),
                             .coords = coords,
                             .feature_rows = feature_count / info->channels,
                             .features = features};
}

static void use_ones_on_a_line(int32_t sites, int32_t spacing) {
    int32_t *coords = take(2 * (int64_t)sites, sizeof *coords);
    for (int32_t i = 0; i < sites; i++) coords[2 * i] = 0, coords[2 * i + 1] = i * spacing;
    const int64_t values = (int64_t)sites * now.model->info.channels;
    use_batch(1, coords, 2 * (int64_t)sites, ones(values), values);
}

static void use_ones_in_a_cube(int32_t side) {
    const int32_t sites = side * side * side, values = sites * now.model->info.channels;
    int32_t(*coords)[4] = take(sites, sizeof *coords);
    for (int32_t i = 0; i < sites; i++)
        memcpy(coords[i], (int32_t[]){0, i / side / side, i / side % side, i % side},
               sizeof *coords);
    use_batch(1, coords[0], 4 * sites, ones(values), values);
}

static lace_status prepare(lace_pass pass) {
    pass.layer = LACE_FIRST_OUTPUT;
    return lace_feed_prepare(now.feed, &now.batch, &pass);
}

static lace_output predict(bool by_site) {
    lace_output output;
    assert_ok(prepare((lace_pass){.by_site = by_site}));
    assert_ok(lace_engine_predict(now.engine, now.feed, &output));
    return output;
}

/* Runs a training pass whose output has a gradient of ones, and gives the weights' gradients. */
static const float *gradients(void) {
    lace_device *device = &now.engine->device;
    const int64_t count = now.model->info.value_count;
    float *found = ones(count);
    float *flat = lace_pool_take(&now.engine->lasting, count, sizeof(float));
    float **table = take(now.model->info.tensor_count, sizeof *table);
    lace_engine_split(now.engine, flat, table);
    lace_run run = {.gradients = table};
    lace_matrix dy;
    bool accumulate = false;
    assert_ok(device->backend->upload(device, flat, found, count * sizeof(float)));
    assert_ok(prepare((lace_pass){.training = true, .by_site = true}));
    assert_ok(lace_engine_forward(now.engine, now.feed, NULL, &run));
    assert_ok(lace_tensor_gradient(&run, now.engine->results[0], &dy, &accumulate));
    const int64_t values = dy.rows * dy.channels;
    float *seed = lace_pool_take(&device->memory, values, sizeof *seed), *host_seed = ones(values);
    assert_ok(device->backend->upload(device, seed, host_seed, values * sizeof *seed));
    lace_pool_give(&now.arrays, host_seed);
    assert_ok(lace_import_rows(device, seed, NULL, dy.rows, dy));
    assert_ok(lace_engine_finish(now.engine, now.feed, lace_tape_rewind(&run)));
    assert_ok(device->backend->download(device, found, flat, count * sizeof(float)));
    lace_pool_give(&now.engine->lasting, flat);
    return found;
}

/* Of the precisions only bf16 cannot hold these small numbers exactly. */
static void expect(float found, float expected) {
    const float slack = compute.precision == LACE_PRECISION_BF16 ? fabsf(expected) / 256 : 0;
    if (!(fabsf(found - expected) <= slack)) fail_msg("found %.9g, not %.9g", found, expected);
}

static void expect_output(bool by_site, const float *expected, int count) {
    const lace_output output = predict(by_site);
    assert_int_equal(output.rows * output.channels, count);
    for (int i = 0; i < count; i++) expect(output.values[i], expected[i]);
}

static void expect_sites(const int32_t *expected, int count) {
    int32_t *coords = NULL;
    int64_t sites = 0;
    assert_ok(lace_feed_sites(now.feed, LACE_FIRST_OUTPUT, &coords, &sites));
    assert_int_equal(sites * (1 + now.batch.dims), count);
    assert_memory_equal(coords, expected, count * sizeof *coords);
    lace_free(coords);
}

#define CASE(name) static void name(void **state __attribute__((unused)))

CASE(the_base_case_in_evaluation) {
    use_network(FLOATS(1, 10, 100), LINE "'layers': [{" SAME "'kernel': 3, 'channels': 1}]");
    use_batch(1, INTS(0, 0, 0, 1, 0, 2), FLOATS(1, 2, 3));
    expect_output(false, FLOATS(210, 321, 32));
}

CASE(no_sites) {
    use_network(NULL, 0, "'dims': 1, 'channels': 64, " TWICE(SAME "'kernel': 3, 'channels': 64"));
    use_ones_on_a_line(0, 1);
    assert_int_equal(predict(false).rows, 0);
    const float *found = gradients();
    for (int i = 0; i < 2 * 3 * 64 * 64; i++) expect(found[i], 0);
}

CASE(an_empty_last_sample) {
    use_network(NULL, 0, LINE "'layers': [{'type': 'global_pool', 'mode': 'sum'}]");
    use_batch(3, INTS(1, 0), FLOATS(5));
    expect_output(false, FLOATS(0, 5, 0));
}

CASE(repeated_coordinates) {
    use_network(FLOATS(1), LINE "'layers': [{" SAME "'kernel': 3, 'channels': 1}]");
    use_batch(1, INTS(0, 0, 0, 0, 0, 1), FLOATS(1, 2, 4));
    expect_output(false, FLOATS(5.5F, 5.5F, 5.5F));
}

CASE(negative_coordinates) {
    use_network(FLOATS(1, 10), LINE "'layers': [{" HALVE "}]");
    use_batch(1, INTS(0, -2, 0, -1, 0, 0, 0, 1), FLOATS(1, 2, 3, 4));
    expect_output(true, FLOATS(21, 43));
    expect_sites(INTS(0, -1, 0, 0));
    use_network(FLOATS(1, 10), LINE "'size': 4, 'layers': [{" HALVE "}]");
    assert_fails(prepare((lace_pass){0}), "row 0 has coordinate -2");
}

CASE(the_far_corner_of_a_huge_field) {
    use_network(NULL, 0,
                "'dims': 2, 'channels': 1, 'size': 65536, "
                "'layers': [{'type': 'max_pool', 'kernel': 2}]");
    use_batch(32, INTS(31, 65535, 65535), FLOATS(7));
    expect_output(true, FLOATS(7));
    expect_sites(INTS(31, 32767, 32767));
}

CASE(dilation) {
    use_network(FLOATS(1, 10, 100),
                LINE "'layers': [{" SAME "'kernel': 3, 'dilation': 2, 'channels': 1}]");
    use_batch(1, INTS(0, 0, 0, 1, 0, 2), FLOATS(1, 2, 3));
    expect_output(false, FLOATS(310, 20, 31));
}

CASE(an_inverse_layer_keeps_edge_sites) {
    use_network(FLOATS(1, 10),
                LINE "'size': 5, 'layers': [{" HALVE "}, {'type': 'conv_transpose', 'to': 'input',"
                     "'kernel': 2, 'stride': 2, 'channels': 1, 'bias': false}]");
    use_batch(1, INTS(0, 0, 0, 1, 0, 4), FLOATS(1, 2, 3));
    expect_output(true, FLOATS(21, 210, 0));
    expect_sites(INTS(0, 0, 0, 1, 0, 4));
}

CASE(odd_channel_counts) {
    for (int in = 1; in <= 9; in++)
        for (int out = 1; out <= 13; out++) {
            use_network(FLOATS(1),
                        "'dims': 3, 'channels': %d, 'layers': [{" SAME "'kernel': 5, "
                        "'channels': %d}]",
                        in, out);
            use_ones_in_a_cube(5);
            const float *values = predict(false).values;
            for (int c = 0; c < out; c++) {
                expect(values[62 * out + c], 125.0F * (float)in);
                expect(values[124 * out + c], 27.0F * (float)in);
            }
        }
}

CASE(long_sums_do_not_overflow) {
    use_network(FLOATS(1), LINE "'layers': [{" SAME "'kernel': 3, 'channels': 1}]");
    use_ones_on_a_line(100000, 2);
    assert_memory_equal(gradients(), ((float[]){0, 100000, 0}), 3 * sizeof(float));
}

CASE(batch_norm_on_one_site) {
    use_network(NULL, 0, LINE "'layers': [{'name': 'n', 'type': 'batch_norm', 'eps': 3}]");
    use_batch(1, INTS(0, 0), FLOATS(6));
    expect(gradients()[lace_model_find_tensor(now.model, "n.weight")->offset], 3);
    expect_output(false, FLOATS(3)); /* so the running figures have not moved */
}

CASE(a_negative_maximum) {
    use_network(FLOATS(1), LINE "'layers': [{'type': 'linear', 'channels': 1, 'bias': false},"
                                "{'type': 'max_pool', 'kernel': 2}]");
    use_batch(1, INTS(0, 0, 0, 1), FLOATS(-3, -1));
    expect_output(true, FLOATS(-1));
    expect(gradients()[0], -1); /* the input at the site that took the gradient */
}

CASE(a_global_mean_keeps_every_channel) {
    use_network(NULL, 0, "'dims': 1, 'channels': 2, 'layers': [{'type': 'global_pool'}]");
    use_batch(2, INTS(0, 0, 0, 1, 1, 0), FLOATS(1, 10, 3, 30, 5, 50));
    expect_output(false, FLOATS(2, 20, 5, 50));
}

CASE(each_window_has_its_own_map) {
    use_network(FLOATS(1), "'dims': 3, 'channels': 1, 'layers': ["
                           "{'name': 'a', " SAME "'kernel': [1, 3, 3], 'channels': 1},"
                           "{'name': 'b', " SAME "'kernel': 3, 'channels': 1, 'inputs': ['input']},"
                           "{'type': 'concat', 'inputs': ['a', 'b']}]");
    use_ones_in_a_cube(3);
    const float *centre = predict(false).values + 13 * 2;
    expect(centre[0], 9);
    expect(centre[1], 27);
}

CASE(mismatched_arrays) {
    use_network(NULL, 0, LINE "'layers': [{'type': 'global_pool'}]");
    use_batch(1, INTS(0, 0, 0, 1, 0, 2, 0, 3, 0, 4), FLOATS(1, 2, 3, 4, 5, 6));
    assert_fails(prepare((lace_pass){0}), "5 coordinate rows but 6 feature rows");
}

CASE(the_off_header_of_modelnet) {
    const char *path = scratch_text("glued.off", "OFF3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n");
    lace_source *source = NULL;
    lace_raw raw = {0};
    assert_ok(lace_source_open(path, &(lace_open_options){0}, &source));
    assert_ok(source->get(source, 0, &now.arrays, &raw));
    assert_true(raw.shape.points == 3 && raw.shape.faces == 1);
    lace_source_free(source);
}

static void need_long_tests(void) {
    if (getenv("LACENET_TEST_LONG")) return;
    print_message("skipped: set LACENET_TEST_LONG for features over 2 GiB\n");
    skip();
}

CASE(features_over_2_gib) {
    enum { SITES = 7342720 };
    need_long_tests();
    use_network(FLOATS(1),
                "'dims': 1, 'channels': 192, 'layers': [{" SAME "'kernel': 3, 'channels': %d}]",
                compute.device == LACE_DEVICE_REFERENCE ? 1 : 192);
    use_ones_on_a_line(SITES, 2);
    const lace_output output = predict(false);
    assert_int_equal(output.rows, SITES);
    for (int64_t i = 0; i < output.rows * output.channels; i++)
        if (output.values[i] != 192) fail_msg("value %lld is %g", (long long)i, output.values[i]);
}

/* Two layers, so that there is an input gradient too. A CPU gets fewer sites, to be quick. */
static void use_a_crowd(void) {
    const bool full = compute.device == LACE_DEVICE_CUDA ||
                      (compute.device == LACE_DEVICE_CPU && getenv("LACENET_TEST_LONG"));
    const int32_t rows = full ? 100000 : compute.device == LACE_DEVICE_CPU ? 600 : 10;
    use_network(
        NULL, 0,
        "'dims': 2, 'channels': 128, 'size': %d, " TWICE(SAME "'kernel': 3, 'channels': 128"),
        (int)sqrt(4 * rows));
    now.batch = random_batch(now.model, 2, rows, 1);
}

static uLong digest(void) {
    int32_t *coords = NULL;
    const lace_output output = predict(true);
    int64_t sites = 0;
    assert_ok(lace_feed_sites(now.feed, LACE_FIRST_OUTPUT, &coords, &sites));
    uLong sum = crc32_z(0, (const Bytef *)coords, sites * 3 * sizeof *coords);
    lace_free(coords);
    sum = crc32_z(sum, (const Bytef *)output.values, sites * output.channels * sizeof(float));
    return crc32_z(sum, (const Bytef *)gradients(), now.model->info.value_count * sizeof(float));
}

static const char *program;

CASE(the_same_bits_every_time) {
    use_a_crowd();
    const uLong first = digest();
    for (int run = 1; run < 20; run++) assert_int_equal(digest(), first);
    free_batch(&now.batch);
    char command[1000];
    snprintf(command, sizeof command, "'%s' %d %d %lu", program, compute.device, compute.precision,
             first);
    assert_int_equal(system(command), 0);
}

static int repeat_in_a_new_process(char **words) {
    compute = compute_on(atoi(words[0]), 3);
    compute.precision = atoi(words[1]);
    use_a_crowd();
    const bool same = digest() == strtoul(words[2], NULL, 10);
    free_batch(&now.batch);
    drop_case(NULL);
    return !same;
}

static size_t memory_held(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd + now.engine->device.memory.held +
           now.engine->weight_pool.held + now.engine->lasting.held + now.feed->device.memory.held;
}

CASE(memory_is_flat_over_10000_steps) {
    enum { STEPS = 10000, WARM_UP = 1000 };
    use_network(NULL, 0,
                "'dims': 2, 'channels': 1, 'layers': [{" SAME "'kernel': 3, 'channels': 2},"
                "{'type': 'batch_norm'}, {'type': 'max_pool', 'kernel': 2}, "
                "{'type': 'global_pool', 'activation': 'softmax'}]");
    lace_learner *learner = NULL;
    assert_ok(lace_learner_create(now.engine, &learner));
    size_t warm = 0;
    for (int step = 0; step < STEPS; step++) {
        if (step == WARM_UP) warm = memory_held();
        lace_batch batch = random_batch(now.model, 1 + step % 3, step % 11, step);
        assert_ok(lace_learner_prepare(learner, now.feed, &batch, step));
        assert_ok(lace_learner_step(learner, now.feed, 0.01));
        free_batch(&batch);
    }
    assert_in_range(memory_held(), 0, warm + STEPS); /* under a byte a step */
    lace_learner_free(learner);
}

#define LISTED(name) cmocka_unit_test_teardown(name, drop_case)

static int run_cases(const char *device) {
    static const char *const precisions[] = {"", "fp32", "tf32", "bf16", "fp16"};
    const struct CMUnitTest light[] = {
        LISTED(the_base_case_in_evaluation),
        LISTED(no_sites),
        LISTED(an_empty_last_sample),
        LISTED(repeated_coordinates),
        LISTED(negative_coordinates),
        LISTED(the_far_corner_of_a_huge_field),
        LISTED(dilation),
        LISTED(an_inverse_layer_keeps_edge_sites),
        LISTED(odd_channel_counts),
        LISTED(long_sums_do_not_overflow),
        LISTED(batch_norm_on_one_site),
        LISTED(a_negative_maximum),
        LISTED(a_global_mean_keeps_every_channel),
        LISTED(each_window_has_its_own_map),
        LISTED(mismatched_arrays),
        LISTED(the_off_header_of_modelnet),
    };
    const struct CMUnitTest heavy[] = {LISTED(the_same_bits_every_time),
                                       LISTED(memory_is_flat_over_10000_steps),
                                       LISTED(features_over_2_gib)};
    print_message("%s, %s\n", device, precisions[compute.precision]);
    const bool thorough =
        compute.precision == LACE_PRECISION_FP32 ||
        (compute.device == LACE_DEVICE_CUDA && compute.precision == LACE_PRECISION_FP16);
    return cmocka_run_group_tests(light, NULL, NULL) +
           (thorough ? cmocka_run_group_tests(heavy, NULL, NULL) : 0);
}

/* Given a back end's name, tests that one alone. */
int main(int argc, char **argv) {
    static const char *const devices[] = {"", "cpu", "cuda", "reference"};
    if (argc == 4) return repeat_in_a_new_process(argv + 1);
    program = argv[0];
    int failures = 0;
    for (lace_device_kind kind = LACE_DEVICE_CPU; kind <= LACE_DEVICE_REFERENCE; kind++) {
        if (argc == 2 && strcmp(argv[1], devices[kind]) != 0) continue;
        compute = compute_on(kind, getenv("LACENET_TEST_LONG") ? 0 : 1);
        lace_device device;
        if (lace_device_open(&compute, &device) != LACE_OK) {
            print_message("skipped: %s\n", lace_last_error());
            continue;
        }
        lace_device_close(&device);
        const lace_precision last =
            kind == LACE_DEVICE_REFERENCE ? LACE_PRECISION_FP32 : LACE_PRECISION_FP16;
        for (; compute.precision <= last; compute.precision++) failures += run_cases(devices[kind]);
    }
    return failures != 0;
}
