/* What the "train" section asks for: optimisers, schedules, clipping, accumulation and the rest. */
#include "support/networks.h"
#include "train/labels.h"
#include "train/rescale.h"

static const char SMALL[] =
    "{'dims': 2, 'channels': 2, 'size': 7, 'layers': ["
    "{'name': 'a', 'type': 'conv', 'channels': 6, 'kernel': 2, 'activation': 'leaky_relu'},"
    "{'type': 'max_pool', 'kernel': 2},"
    "{'name': 'b', 'type': 'conv', 'channels': 8, 'kernel': 3, 'activation': 'relu'},"
    "{'name': 'c', 'type': 'linear', 'channels': 20, 'activation': 'softmax'}]}";

typedef struct fixture {
    lace_model *model;
    lace_batch batch;
    lace_compute compute;
} fixture;

static int set_up(void **state) {
    static fixture shared;
    shared.model = random_model(SMALL);
    shared.batch = random_batch(shared.model, 6, 9, 1);
    shared.compute = compute_on(LACE_DEVICE_AUTO, 1);
    *state = &shared;
    return 0;
}

static int tear_down(void **state) {
    fixture *given = *state;
    free_batch(&given->batch);
    lace_model_free(given->model);
    return 0;
}

static lace_model *train_with(const fixture *given, const char *train, const lace_batch *batch,
                              int steps) {
    lace_model *model = with_training(given->model, train);
    lace_model *result = trained(model, given->compute, batch, steps, NULL);
    lace_model_free(model);
    return result;
}

static const float *values_of(const lace_model *model, const char *name) {
    const float *values = NULL;
    assert_ok(lace_model_tensor(model, name, &values, NULL));
    return values;
}

static double change(const fixture *given, const lace_model *after, const char *name, int index) {
    return (double)values_of(after, name)[index] - values_of(given->model, name)[index];
}

static void first_steps_follow_their_formulas(void **state) {
    const fixture *given = *state;
    lace_model *plain = train_with(given, "{'lr': 1}", &given->batch, 1);
    const double g = -change(given, plain, "c.bias", 0);
    lace_model_free(plain);
    const struct {
        const char *train;
        double step;
    } cases[] = {
        {"{'optimizer': 'nag', 'lr': 0.5, 'momentum': 0.8}", 0.5 * 0.2 * 1.8 * g},
        {"{'optimizer': 'adam', 'lr': 0.1, 'eps': 0.01}", 0.1 * g / (fabs(g) + 0.01)},
        {"{'optimizer': 'adagrad', 'lr': 0.1, 'eps': 0.01}", 0.1 * g / sqrt(g * g + 0.01)},
        {"{'optimizer': 'rmsprop', 'lr': 0.1, 'eps': 0.01}", 0.1 * g / sqrt(0.1 * g * g + 0.01)},
        {"{'optimizer': 'adadelta', 'eps': 0.01}", g * 0.1 / sqrt(0.05 * g * g + 0.01)},
    };
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        lace_model *after = train_with(given, cases[i].train, &given->batch, 1);
        assert_true(fabs(-change(given, after, "c.bias", 0) / cases[i].step - 1) < 1e-4);
        lace_model_free(after);
    }
}

static void schedules_have_their_shapes(void **state) {
    (void)state;
    lace_train_settings settings = {.lr = 2, .lr_decay = 0.5, .warmup = 0.25};
    const struct {
        lace_schedule schedule;
        int64_t step;
        double rate;
    } cases[] = {{LACE_SCHEDULE_CONSTANT, 99, 2},
                 {LACE_SCHEDULE_EXPONENTIAL, 9, 2},
                 {LACE_SCHEDULE_EXPONENTIAL, 20, 2 * exp(-1)},
                 {LACE_SCHEDULE_COSINE, 0, 2},
                 {LACE_SCHEDULE_COSINE, 50, 1},
                 {LACE_SCHEDULE_ONE_CYCLE, 0, 2 / 25.0},
                 {LACE_SCHEDULE_ONE_CYCLE, 25, 2},
                 {LACE_SCHEDULE_ONE_CYCLE, 100, 2 / 25e4}};
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        settings.schedule = cases[i].schedule;
        assert_true(fabs(lace_learning_rate(&settings, cases[i].step, 100, 10) - cases[i].rate) <
                    1e-12);
    }
}

static void clipping_bounds_the_whole_step(void **state) {
    const fixture *given = *state;
    lace_model *after = train_with(given, "{'lr': 10, 'clip': 0.01}", &given->batch, 1);
    double squares = 0;
    for (int64_t i = 0; i < lace_model_describe(after)->value_count; i++)
        squares += pow(lace_model_values(after)[i] - lace_model_values(given->model)[i], 2);
    assert_true(fabs(sqrt(squares) - 0.1) < 1e-4);
    lace_model_free(after);
}

static void accumulating_equal_batches_equals_one(void **state) {
    const fixture *given = *state;
    lace_model *once = train_with(given, "{'optimizer': 'nag'}", &given->batch, 2);
    lace_model *thrice =
        train_with(given, "{'optimizer': 'nag', 'accumulate': 3}", &given->batch, 7);
    assert_true(update_distance(given->model, thrice, once) < 1e-4);
    lace_model_free(once);
    lace_model_free(thrice);
}

static void a_class_without_weight_is_ignored(void **state) {
    const fixture *given = *state;
    lace_batch batch = given->batch;
    batch.labels = (const int32_t[]){0, 1, 2, 1, 0, 2};
    lace_model *weighted = train_with(
        given, "{'lr': 1, 'class_weights': [3,0,3,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]}", &batch, 1);
    batch.labels = (const int32_t[]){0, -1, 2, -1, 0, 2};
    lace_model *ignoring = train_with(given, "{'lr': 1}", &batch, 1);
    assert_true(update_distance(given->model, weighted, ignoring) < 1e-4);
    batch.weights = (const float[]){4, 4, 4, 4, 4, 4};
    lace_model *heavier = train_with(given, "{'lr': 0.25}", &batch, 1);
    assert_true(update_distance(given->model, heavier, ignoring) < 1e-4);
    lace_model_free(weighted);
    lace_model_free(ignoring);
    lace_model_free(heavier);
}

static void index_learning_touches_only_the_batchs_classes(void **state) {
    const fixture *given = *state;
    lace_batch batch = given->batch;
    batch.labels = (const int32_t[]){18, 3, 12, 3, 6, 9};
    lace_model *after = train_with(given, "{'index_learning': true, 'lr': 1}", &batch, 1);
    double sum = 0;
    for (int index = 0; index < 20; index++) {
        const double moved = change(given, after, "c.bias", index);
        assert_true((moved != 0) == (index % 3 == 0 && index != 0 && index != 15));
        sum += moved;
    }
    assert_true(fabs(sum) < 1e-5); /* the softmax covered those classes and no others */
    lace_model_free(after);
}

static void batchwise_dropout_updates_one_submatrix(void **state) {
    const fixture *given = *state;
    lace_model *model = random_model(
        "{'dims': 2, 'channels': 2, 'size': 7, 'train': {'l2': 0.1}, 'layers': ["
        "{'type': 'conv', 'channels': 10, 'kernel': 7, 'dropout': 0.5, 'activation': 'tanh'},"
        "{'name': 'b', 'type': 'linear', 'channels': 12, 'dropout': 0.25, 'activation': 'tanh'},"
        "{'type': 'linear', 'channels': 20, 'activation': 'softmax'}]}");
    lace_model *after = trained(model, given->compute, &given->batch, 1, NULL);
    int changed = 0;
    for (int i = 0; i < 10 * 12; i++)
        changed += values_of(after, "b.weight")[i] != values_of(model, "b.weight")[i];
    assert_int_equal(changed, 5 * 9);
    lace_model_free(after);
    lace_model_free(model);
}

static void rescaling_keeps_the_function(void **state) {
    const fixture *given = *state;
    lace_engine *engine = NULL;
    lace_learner *learner = NULL;
    lace_feed *feed = NULL;
    lace_model *after = NULL;
    assert_ok(lace_engine_create(given->model, &given->compute, &engine));
    assert_ok(lace_learner_create(engine, &learner));
    assert_ok(lace_feed_create(engine, &feed));
    assert_ok(lace_learner_prepare(learner, feed, &given->batch, 0));
    assert_ok(lace_learner_rescale(learner, feed));
    assert_ok(lace_engine_model(engine, &after));

    /* This network's activations start well below one, so they must grow. */
    assert_true(values_of(after, "a.weight")[0] / values_of(given->model, "a.weight")[0] > 1.05);
    int64_t count = 0;
    float *expected = predicted(given->model, given->compute, &given->batch, &count);
    float *found = predicted(after, given->compute, &given->batch, &count);
    assert_true(relative_distance(found, expected, count) < 1e-5);
    lace_free(expected);
    lace_free(found);
    lace_model_free(after);
    lace_feed_free(feed);
    lace_learner_free(learner);
    lace_engine_free(engine);
}

/* Ten steps on batches of several sizes. */
static lace_model *train_engine(const lace_model *model, lace_engine *engine) {
    lace_learner *learner = NULL;
    lace_feed *feed = NULL;
    lace_model *after = NULL;
    assert_ok(lace_learner_create(engine, &learner));
    assert_ok(lace_feed_create(engine, &feed));
    for (int step = 0; step < 10; step++) {
        lace_batch batch = random_batch(model, 3 + step % 3, 40 + 30 * step, (uint64_t)step);
        assert_ok(lace_learner_prepare(learner, feed, &batch, step));
        assert_ok(lace_learner_step(learner, feed, 0.05));
        free_batch(&batch);
    }
    assert_ok(lace_engine_model(engine, &after));
    lace_feed_free(feed);
    lace_learner_free(learner);
    lace_engine_free(engine);
    return after;
}

/* Under a memory limit a GPU's launches are never held back for a burst. */
static void assert_thrift_changes_no_bit(lace_device_kind device) {
    lace_compute compute = compute_on(device, 1);
    compute.precision = LACE_PRECISION_BF16;
    lace_model *model = random_model(
        "{'dims': 3, 'channels': 2, 'background': 'zero', 'layers': ["
        "{'type': 'conv', 'channels': 16, 'kernel': 3, 'submanifold': true},"
        "{'name': 'a', 'type': 'batch_norm', 'activation': 'relu'},"
        "{'type': 'conv', 'channels': 16, 'kernel': 3, 'submanifold': true},"
        "{'name': 'b', 'type': 'batch_norm'},"
        "{'name': 'c', 'type': 'add', 'inputs': ['a', 'b'], 'activation': 'relu'},"
        "{'type': 'concat', 'inputs': ['a', 'c']},"
        "{'type': 'linear', 'channels': 8}, {'type': 'batch_norm', 'activation': 'relu'},"
        "{'type': 'linear', 'channels': 5, 'activation': 'softmax'}]}");
    const lace_resources limited = {sizeof limited, .memory_limit = 1 << 30};
    lace_engine *plain = NULL, *thrifty = NULL;
    assert_ok(lace_engine_create_with(model, &compute, &limited, &plain));
    assert_ok(lace_engine_create(model, &compute, &thrifty));
    plain->device.least_remade_bytes = 0;
    thrifty->device.least_remade_bytes = 1;
    lace_model *expected = train_engine(model, plain), *found = train_engine(model, thrifty);
    assert_true(values_of(found, "b.running_mean")[0] != values_of(model, "b.running_mean")[0]);
    assert_true(update_distance(model, found, expected) == 0);
    lace_model_free(found);
    lace_model_free(expected);
    lace_model_free(model);
}

static void remaking_tensors_changes_no_bit(void **state) {
    (void)state;
    assert_thrift_changes_no_bit(LACE_DEVICE_REFERENCE);
}

static void remaking_and_bursts_change_no_bit_on_a_gpu(void **state) {
    (void)state;
    need_gpu();
    assert_thrift_changes_no_bit(LACE_DEVICE_CUDA);
}

static void a_bad_batch_is_reported_and_changes_nothing(void **state) {
    const fixture *given = *state;
    lace_batch poisoned = random_batch(given->model, 6, 9, 1);
    ((float *)poisoned.features)[3] = NAN;
    lace_trainer *trainer = NULL;
    lace_model *good = NULL, *kept = NULL;
    double loss = 0;
    assert_ok(lace_trainer_create(given->model, &given->compute, 0, 0, &trainer));
    assert_ok(lace_trainer_step(trainer, &given->batch, &loss));
    assert_ok(lace_trainer_model(trainer, &good));
    assert_fails(lace_trainer_step(trainer, &poisoned, &loss), "row 1 of \"features\"");
    assert_ok(lace_trainer_model(trainer, &kept));
    assert_true(update_distance(given->model, kept, good) == 0);
    assert_ok(lace_trainer_step(trainer, &given->batch, &loss));
    lace_trainer_free(trainer);
    lace_model_free(good);
    lace_model_free(kept);
    free_batch(&poisoned);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_steps_follow_their_formulas),
        cmocka_unit_test(schedules_have_their_shapes),
        cmocka_unit_test(clipping_bounds_the_whole_step),
        cmocka_unit_test(accumulating_equal_batches_equals_one),
        cmocka_unit_test(a_class_without_weight_is_ignored),
        cmocka_unit_test(index_learning_touches_only_the_batchs_classes),
        cmocka_unit_test(batchwise_dropout_updates_one_submatrix),
        cmocka_unit_test(rescaling_keeps_the_function),
        cmocka_unit_test(remaking_tensors_changes_no_bit),
        cmocka_unit_test(remaking_and_bursts_change_no_bit_on_a_gpu),
        cmocka_unit_test(a_bad_batch_is_reported_and_changes_nothing),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
