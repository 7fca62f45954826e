/* Times one dense event at a time through the C API on one thread, for tmva.py.
 * Usage: bench_single_event MODEL EVENTS, where EVENTS is raw float32, [events, field, channels].
 * Prints microseconds an event for each of several rounds, and the sum of the first outputs. */
#include "base/file.h"
#include "base/parallel.h"
#include "net/model.h"

#include <stdio.h>

enum { ROUNDS = 9 };

static lace_status time_rounds(const lace_model *model, lace_session *session,
                               const lace_buffer *events) {
    const lace_model_info *info = lace_model_describe(model);
    lace_batch batch = {.size = sizeof batch,
                        .samples = 1,
                        .dims = info->field.dims,
                        .channels = info->channels,
                        .feature_rows = lace_field_volume(&info->field)};
    const int64_t values = batch.feature_rows * batch.channels;
    const int64_t count = events->size / (int64_t)sizeof(float) / values;
    double sum = 0;
    printf("{\"microseconds\": [");
    for (int round = 0; round < ROUNDS; round++) {
        sum = 0;
        const double start = lace_seconds();
        for (int64_t event = 0; event < count; event++) {
            lace_output output = {.size = sizeof output};
            batch.features = (const float *)events->data + event * values;
            LACE_TRY(lace_session_predict(session, &batch, &output));
            sum += output.values[0];
        }
        printf("%s%.3f", round ? ", " : "", (lace_seconds() - start) * 1e6 / (double)count);
    }
    printf("], \"sum\": %.9g}\n", sum);
    return LACE_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: %s MODEL EVENTS\n", argv[0]), 2;
    const lace_compute compute = {sizeof compute, LACE_DEVICE_CPU, .threads = 1};
    lace_model *model = NULL;
    lace_session *session = NULL;
    lace_buffer events = {0};
    lace_status status = lace_model_load(argv[1], &model);
    if (status == LACE_OK) status = lace_session_create(model, &compute, &session);
    if (status == LACE_OK) status = lace_file_read(argv[2], &events);
    if (status == LACE_OK) status = time_rounds(model, session, &events);
    if (status != LACE_OK) fprintf(stderr, "%s\n", lace_last_error());
    lace_buffer_free(&events);
    lace_session_free(session);
    lace_model_free(model);
    return status != LACE_OK;
}
