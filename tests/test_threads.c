/* One model serving many threads. `make test-threads` runs this under ThreadSanitizer. */
#include "support/networks.h"

#include <pthread.h>

enum { THREADS = 8, ROUNDS = 20 };

static const char network[] =
    "{'dims': 2, 'channels': 3, 'size': 12, 'layers': ["
    " {'name': 'a', 'type': 'conv', 'kernel': 3, 'channels': 9, 'activation': 'prelu'},"
    " {'type': 'conv', 'submanifold': true, 'kernel': 3, 'channels': 9},"
    " {'name': 'b', 'type': 'batch_norm'}, {'type': 'add', 'inputs': ['a', 'b']},"
    " {'type': 'max_pool', 'kernel': 2}, {'type': 'global_pool'},"
    " {'type': 'tree_linear', 'parents': [3, 3, 4, 4, -1], 'activation': 'softmax'}]}";

typedef struct client {
    pthread_t thread;
    pthread_barrier_t *ready;
    const lace_model *model;
    lace_batch batch;
    float *answers;
    int steady_rounds;
    bool own_error;
} client;

/* Whether this round's answers are those of the first. */
static bool ask(client *self, lace_session *session) {
    lace_output output = {.size = sizeof output};
    if (lace_session_predict(session, &self->batch, &output) != LACE_OK) return false;
    const size_t bytes = (size_t)(output.rows * output.channels) * sizeof(float);
    if (!self->answers) self->answers = memcpy(lace_alloc(1, bytes), output.values, bytes);
    return memcmp(self->answers, output.values, bytes) == 0;
}

/* It only takes notes, as cmocka's assertions belong to the main thread. */
static void *serve(void *argument) {
    client *self = argument;
    const lace_compute compute = compute_on(LACE_DEVICE_AUTO, 1);
    lace_session *session = NULL;
    lace_trainer *trainer = NULL;
    lace_model *copy = NULL;
    pthread_barrier_wait(self->ready);
    const bool made = lace_session_create(self->model, &compute, &session) == LACE_OK &&
                      lace_model_clone(self->model, &copy) == LACE_OK &&
                      lace_trainer_create(self->model, &compute, 1, 1, &trainer) == LACE_OK &&
                      lace_trainer_step(trainer, &self->batch, NULL) == LACE_OK;
    for (int round = 0; made && round < ROUNDS; round++) self->steady_rounds += ask(self, session);

    const char name[] = {'#', (char)('0' + self->batch.samples), '\0'};
    lace_output output = {.size = sizeof output};
    const lace_status status = lace_session_features(session, &self->batch, name, &output);
    pthread_barrier_wait(self->ready);
    self->own_error = status != LACE_OK && strstr(lace_last_error(), name);
    lace_trainer_free(trainer);
    lace_model_free(copy);
    lace_session_free(session);
    return NULL;
}

/* The threads are the first to compute, so they also race for whatever is set up once. */
static void each_thread_gets_its_own_answers(void **state) {
    (void)state;
    lace_model *model = random_model(network);
    pthread_barrier_t ready;
    pthread_barrier_init(&ready, NULL, THREADS);
    client clients[THREADS];
    for (int i = 0; i < THREADS; i++) {
        clients[i] = (client){.ready = &ready, model, random_batch(model, 2 + i, 20, i)};
        assert_int_equal(pthread_create(&clients[i].thread, NULL, serve, &clients[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(clients[i].thread, NULL);
    for (client *one = clients; one < clients + THREADS; one++) {
        int64_t count = 0;
        float *alone = predicted(model, compute_on(LACE_DEVICE_AUTO, 1), &one->batch, &count);
        assert_int_equal(one->steady_rounds, ROUNDS);
        assert_memory_equal(one->answers, alone, (size_t)count * sizeof *alone);
        assert_true(one->own_error);
        lace_free(alone);
        lace_free(one->answers);
        free_batch(&one->batch);
    }
    pthread_barrier_destroy(&ready);
    lace_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_thread_gets_its_own_answers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
