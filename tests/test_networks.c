/* Whole networks that between them use every layer, the random ones with their draws fixed by the
 * seed: the reference against finite differences, and the other back ends against the reference. */
#include "base/random.h"
#include "support/networks.h"

#define SOFTMAX "{'type': 'linear', 'channels': 3, 'activation': 'softmax'}"
#define POOLED "{'type': 'global_pool'}, " SOFTMAX
#define FRACTIONAL(keys)                                                                           \
    "{'dims': 2, 'channels': 2, 'size': 'auto', 'layers': ["                                       \
    "{'type': 'conv', 'channels': 5, 'kernel': 2, 'activation': 'tanh'},"                          \
    "{'type': 'fractional_max_pool', 'ratio': 1.6, " keys "},"                                     \
    "{'type': 'conv', 'channels': 4, 'kernel': 3, 'activation': 'softsign'},"                      \
    "{'type': 'fractional_max_pool', 'ratio': 1.4, " keys "},"                                     \
    "{'type': 'conv', 'channels': 4, 'kernel': 3}," SOFTMAX "]}"

static const char *const networks[] = {
    FRACTIONAL("'overlap': true"),
    FRACTIONAL("'overlap': false"),
    FRACTIONAL("'order': 'random'"),
    FRACTIONAL("'order': 'random', 'overlap': false"),

    /* Batchwise dropout through a pool, into PReLU, and widened for a norm and for the loss. */
    "{'dims': 2, 'channels': 3, 'size': 9, 'layers': ["
    "{'type': 'conv', 'channels': 10, 'kernel': 2, 'dropout': 0.3, 'activation': 'prelu'},"
    "{'type': 'avg_pool', 'kernel': 2},"
    "{'type': 'conv', 'channels': 12, 'kernel': 2, 'dropout': 0.5, 'activation': 'sigmoid'},"
    "{'type': 'dropout', 'rate': 0.25},"
    "{'type': 'linear', 'channels': 9, 'dropout': 0.4},"
    "{'type': 'batch_norm', 'activation': 'gauss'}," POOLED "]}",

    /* A residual U-Net without a size, labelled by row. */
    "{'dims': 3, 'channels': 2, 'background': 'zero', 'blocks': {'residual': ["
    "{'type': 'conv', 'channels': '$width', 'kernel': 3, 'submanifold': true, 'bias': false},"
    "{'name': 'body', 'type': 'batch_norm'},"
    "{'name': 'skip', 'type': 'shortcut', 'inputs': ['in'], 'channels': '$width'},"
    "{'type': 'add', 'inputs': ['body', 'skip'], 'activation': 'tanh'}]}, 'layers': ["
    "{'name': 'fine', 'block': 'residual', 'with': {'width': 6}, 'repeat': 2},"
    "{'type': 'conv', 'channels': 6, 'kernel': 2, 'stride': 2, 'groups': 2},"
    "{'type': 'conv', 'channels': 6, 'kernel': 3, 'submanifold': true, 'groups': 6},"
    "{'name': 'up', 'type': 'conv_transpose', 'channels': 4, 'kernel': 2, 'stride': 2, 'to': "
    "'fine'},"
    "{'type': 'concat', 'inputs': ['up', 'fine', 'input', 'up']},"
    "{'type': 'activation', 'activation': 'softsign'}," SOFTMAX "]}",

    /* Generative and saved-site transposes on a ground, and a sum of branches on unlike sites. */
    "{'dims': 2, 'channels': 2, 'size': [9, 7], 'layers': ["
    "{'name': 'a', 'type': 'conv', 'channels': 4, 'kernel': 3, 'padding': 1, 'activation': 'tanh'},"
    "{'name': 'down', 'type': 'conv', 'channels': 5, 'kernel': 3, 'stride': 2},"
    "{'name': 'b', 'type': 'conv_transpose', 'channels': 4, 'kernel': 3, 'stride': 2},"
    "{'name': 'c', 'type': 'conv_transpose', 'inputs': ['down'], 'channels': 4, 'kernel': 3,"
    " 'stride': 2, 'to': 'input', 'activation': 'sigmoid'},"
    "{'type': 'add', 'inputs': ['b', 'a', 'c'], 'activation': 'gauss'}," SOFTMAX "]}",

    /* TMVA's layers, with a frozen one among them, and a binary output. */
    "{'dims': 2, 'channels': 2, 'size': [5, 4], 'layers': ["
    "{'type': 'conv', 'channels': 3, 'kernel': [2, 3], 'activation': 'tanh'},"
    "{'name': 'flat', 'type': 'flatten'}, {'type': 'batch_norm', 'frozen': true}, {'type': "
    "'scale'},"
    "{'type': 'reshape', 'channels': 2, 'size': [3, 4]},"
    "{'type': 'conv', 'channels': 3, 'kernel': 3, 'activation': 'softmax'},"
    "{'name': 'again', 'type': 'flatten'}, {'type': 'concat', 'inputs': ['again', 'flat']},"
    "{'type': 'linear', 'channels': 1, 'activation': 'sigmoid'}]}",

    /* Listed taps, cells and given sites, and sums down and up onto a union. */
    "{'dims': 3, 'channels': 2, 'background': 'zero', 'layers': ["
    "{'name': 'a', 'type': 'conv', 'channels': 4, 'kernel': [3, 5, 3], 'taps': 'cross',"
    " 'submanifold': true, 'activation': 'tanh'},"
    "{'name': 'b', 'type': 'conv', 'channels': 4, 'kernel': 3, 'stride': 2, 'padding': 1,"
    " 'sites': 'cells', 'taps': [[2, 1, 1], [1, 1, 1], [0, 2, 1], [2, 2, 2]]},"
    "{'name': 'c', 'type': 'sum_pool', 'inputs': ['a'], 'kernel': 3, 'stride': 2},"
    "{'name': 'd', 'type': 'conv', 'inputs': ['a'], 'channels': 4, 'kernel': 2, 'stride': 2,"
    " 'to': 'c'},"
    "{'type': 'add', 'inputs': ['b', 'c', 'd'], 'sites': 'union', 'activation': 'tanh'},"
    "{'name': 'up', 'type': 'pool_transpose', 'kernel': 3, 'stride': 2, 'taps': 'cross'},"
    "{'type': 'concat', 'inputs': ['a', 'up'], 'sites': 'union'},"
    "{'type': 'avg_pool', 'kernel': 3, 'stride': 1, 'padding': 1, 'to': 'a'}," SOFTMAX "]}",

    /* From points to sites and back by their corners, after a choice of sites. */
    "{'dims': 2, 'channels': 1, 'size': 9, 'background': 'zero', 'layers': ["
    "{'name': 'score', 'type': 'max_pool', 'kernel': 2, 'padding': 1},"
    "{'type': 'points'}, {'name': 'p', 'type': 'linear', 'channels': 4, 'activation': 'tanh'},"
    "{'name': 'fine', 'type': 'splat', 'centred': false},"
    "{'name': 'coarse', 'type': 'splat', 'inputs': ['p'], 'to': 'score'},"
    "{'type': 'select', 'inputs': ['coarse', 'score'], 'most': 5},"
    "{'type': 'conv', 'channels': 4, 'kernel': 3, 'submanifold': true},"
    "{'name': 'far', 'type': 'interpolate'},"
    "{'name': 'near', 'type': 'interpolate', 'inputs': ['fine']},"
    "{'type': 'add', 'inputs': ['far', 'near']}," SOFTMAX "]}",

    /* Norms by row and by sample, arithmetic, cells and coordinates. */
    "{'dims': 2, 'channels': 2, 'size': 9, 'background': 'zero', 'layers': ["
    "{'name': 'a', 'type': 'linear', 'channels': 6, 'activation': 'gelu'},"
    "{'type': 'coordinates'}, {'name': 'where', 'type': 'affine', 'weight': 0.1, 'bias': -0.3},"
    "{'name': 'gate', 'type': 'slice', 'inputs': ['a'], 'first': 4, 'channels': 1,"
    " 'activation': 'exp'},"
    "{'name': 'b', 'type': 'layer_norm', 'inputs': ['a'], 'eps': 0.1},"
    "{'name': 'c', 'type': 'add', 'inputs': ['a', 'b'], 'activation': 'silu'},"
    "{'name': 'mean', 'type': 'cell_pool', 'width': 4},"
    "{'name': 'd', 'type': 'subtract', 'inputs': ['c', 'mean'], 'activation': 'elu'},"
    "{'name': 'e', 'type': 'divide', 'inputs': ['d', 'gate']},"
    "{'name': 'f', 'type': 'group_norm', 'groups': 2, 'eps': 0.1},"
    "{'name': 'g', 'type': 'multiply', 'inputs': ['f', 'c']},"
    "{'type': 'concat', 'inputs': ['g', 'where']}," SOFTMAX "]}",

    /* A class tree on a triangular lattice, scored by squared error. */
    "{'dims': 2, 'channels': 1, 'size': 8, 'lattice': 'simplex', 'layers': ["
    "{'type': 'conv', 'channels': 6, 'kernel': 3, 'activation': 'tanh'},"
    "{'type': 'global_pool', 'mode': 'sum'},"
    "{'type': 'tree_linear', 'parents': [4, 4, 5, 6, 5, 6, -1]}]}",
};

static const char PLAIN_STEP[] = "{'optimizer': 'sgd', 'lr': 1, 'momentum': 0}";

static double loss_of(const lace_model *model, const lace_batch *batch) {
    double loss = 0;
    lace_model_free(trained(model, compute_on(LACE_DEVICE_REFERENCE, 1), batch, 1, &loss));
    return loss;
}

/* Moving a tensor along its own step must lower the loss as fast as that step predicts. */
static void check_tensor(lace_model *model, const lace_model *stepped, const lace_batch *batch,
                         const lace_tensor_info *tensor, int network) {
    const double nudge = 2e-3;
    float *values = lace_model_values(model) + tensor->offset;
    const float *after = lace_model_values(stepped) + tensor->offset;
    float *before = lace_alloc(tensor->count, sizeof *before);
    memcpy(before, values, (size_t)tensor->count * sizeof *before);
    lace_random random = {3};
    double *direction = lace_alloc(tensor->count, sizeof *direction), expected = 0, length = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        /* Some of the direction is random, so that a gradient wrongly zero shows too. */
        direction[i] = (after[i] - before[i] > 0 ? 1 : -1) + lace_random_between(&random, -1, 1);
        expected += direction[i] * (before[i] - after[i]);
        length += direction[i] * direction[i];
    }
    double losses[2];
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < tensor->count; i++)
            values[i] = (float)(before[i] + (side ? nudge : -nudge) * direction[i] / sqrt(length));
        losses[side] = loss_of(model, batch);
    }
    memcpy(values, before, (size_t)tensor->count * sizeof *before);
    lace_free(before);
    lace_free(direction);
    const double found = (losses[1] - losses[0]) / (2 * nudge);
    expected /= sqrt(length);
    if (!(fabs(found - expected) <= 0.02 * fabs(expected) + 1e-4 * fmax(losses[0], 1)))
        fail_msg("network %d, %s: slope %g by differences, %g by the step", network, tensor->name,
                 found, expected);
}

/* Running figures, fixed tensors and a tree's offsets do not step by their plain gradient. */
static bool steps_plainly(const lace_model *model, const lace_tensor_info *tensor) {
    const json_t *layer =
        json_array_get(json_object_get(lace_model_json(model), "layers"), (size_t)tensor->layer);
    const char *type = lace_model_layer(model, tensor->layer).type;
    return !strstr(tensor->name, "running_") && !json_object_get(layer, "frozen") &&
           strcmp(type, "scale") != 0 && (strcmp(type, "tree_linear") != 0 || tensor->rank == 1);
}

static void reference_gradients_match_finite_differences(void **state) {
    (void)state;
    for (int n = 0; n < LACE_COUNT_OF(networks); n++) {
        lace_model *given = random_model(networks[n]), *model = with_training(given, PLAIN_STEP);
        lace_batch batch = random_batch(model, 4, 12, 5);
        lace_model *stepped = trained(model, compute_on(LACE_DEVICE_REFERENCE, 1), &batch, 1, NULL);
        for (int32_t i = 0; i < lace_model_describe(model)->tensor_count; i++)
            if (steps_plainly(model, lace_model_tensor_at(model, i)))
                check_tensor(model, stepped, &batch, lace_model_tensor_at(model, i), n);
        free_batch(&batch);
        lace_model_free(stepped);
        lace_model_free(model);
        lace_model_free(given);
    }
}

static void follow_reference(lace_compute compute, double tolerance) {
    const lace_compute reference = compute_on(LACE_DEVICE_REFERENCE, 1);
    for (int n = 0; n < LACE_COUNT_OF(networks); n++) {
        lace_model *given = random_model(networks[n]);
        lace_model *model = with_training(given, "{'optimizer': 'nag', 'lr': 0.05, 'clip': 3}");
        lace_batch batch = random_batch(model, 7, 25, 6);
        lace_model *expected = trained(model, reference, &batch, 3, NULL);
        lace_model *found = trained(model, compute, &batch, 3, NULL);
        int64_t count = 0;
        float *wanted = predicted(expected, reference, &batch, &count);
        float *given_back = predicted(expected, compute, &batch, &count);
        const double outputs = relative_distance(given_back, wanted, count);
        const double updates = update_distance(model, found, expected);
        if (outputs > tolerance || updates > 20 * tolerance)
            fail_msg("network %d: outputs off by %g, updates by %g", n, outputs, updates);

        compute.threads += 2;
        lace_model *again = trained(model, compute, &batch, 3, NULL);
        compute.threads -= 2;
        assert_memory_equal(lace_model_values(again), lace_model_values(found),
                            (size_t)lace_model_describe(model)->value_count * sizeof(float));
        lace_free(wanted);
        lace_free(given_back);
        free_batch(&batch);
        lace_model *models[] = {given, model, expected, found, again};
        for (int i = 0; i < LACE_COUNT_OF(models); i++) lace_model_free(models[i]);
    }
}

static void cpu_follows_the_reference(void **state) {
    (void)state;
    follow_reference(compute_on(LACE_DEVICE_CPU, 1), 1e-5);
}

static void cuda_follows_the_reference(void **state) {
    (void)state;
    need_gpu();
    static const double tolerances[] = {[LACE_PRECISION_FP32] = 1e-5,
                                        [LACE_PRECISION_TF32] = 3e-3,
                                        [LACE_PRECISION_BF16] = 2e-2,
                                        [LACE_PRECISION_FP16] = 4e-3};
    lace_compute compute = compute_on(LACE_DEVICE_CUDA, 1);
    for (; compute.precision <= LACE_PRECISION_FP16; compute.precision++)
        follow_reference(compute, tolerances[compute.precision]);
}

static void an_empty_batch_trains_and_predicts(void **state) {
    (void)state;
    for (int n = 0; n < LACE_COUNT_OF(networks); n++)
        for (int32_t samples = 0; samples < 2; samples++) {
            lace_model *model = random_model(networks[n]);
            const lace_model_info *info = lace_model_describe(model);
            lace_batch batch = random_batch(model, 1, 0, 1);
            batch.samples = samples;
            batch.label_rows = info->per_sample ? samples : 0;
            double loss = NAN;
            lace_model_free(trained(model, compute_on(LACE_DEVICE_AUTO, 1), &batch, 2, &loss));
            assert_true(isfinite(loss));
            int64_t count = -1;
            lace_free(predicted(model, compute_on(LACE_DEVICE_AUTO, 1), &batch, &count));
            assert_int_equal(count, batch.label_rows * info->outputs);
            free_batch(&batch);
            lace_model_free(model);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reference_gradients_match_finite_differences),
        cmocka_unit_test(cpu_follows_the_reference),
        cmocka_unit_test(cuda_follows_the_reference),
        cmocka_unit_test(an_empty_batch_trains_and_predicts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
