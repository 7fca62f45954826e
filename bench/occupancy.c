/* Times one 3 x 3 convolution on fields of given occupancy, for occupancy.py.
 * Usage: bench_occupancy MASKS CHANNELS cpu|cuda THREADS PRECISION...
 * MASKS is a safetensors file whose "masks" are U8 [cases, samples, side, side]. A full mask is
 * given as a dense batch, the others as sites. Prints a line of JSON for each precision and case:
 * milliseconds for the layer on a batch that is ready on the device, and for making it ready. */
#include "base/parallel.h"
#include "base/pool.h"
#include "base/random.h"
#include "formats/containers/safetensors.h"
#include "net/prepare.h"
#include "net/results.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MASKS = 1, CHANNELS, DEVICE, THREADS, PRECISIONS };
enum { ROUNDS = 7, GPU_CALLS = 10, PREPARATIONS = 3 };

static const char *const precision_names[] = {"", "fp32", "tf32", "bf16", "fp16"};

typedef struct bench {
    const lace_stored_tensor *masks;
    int32_t samples, side, channels;
    float *features; /* enough for a dense batch */
    int32_t *coords;
    lace_compute compute;
    lace_safetensors file;
    lace_model *model;
    lace_pool pool;
} bench;

static lace_batch batch_of(const bench *b, int64_t index) {
    const int64_t area = (int64_t)b->side * b->side, sites = b->samples * area;
    const uint8_t *mask = (const uint8_t *)b->masks->data + index * sites;
    int64_t rows = 0;
    for (int64_t site = 0; site < sites; site++) {
        if (!mask[site]) continue;
        int32_t *coords = b->coords + 3 * rows++;
        coords[0] = (int32_t)(site / area);
        coords[1] = (int32_t)(site % area / b->side);
        coords[2] = (int32_t)(site % b->side);
    }
    const bool dense = rows == sites;
    return (lace_batch){sizeof(lace_batch),
                        b->samples,
                        2,
                        b->channels,
                        .coord_rows = dense ? 0 : rows,
                        .coords = dense ? NULL : b->coords,
                        .feature_rows = rows,
                        .features = b->features};
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static lace_status time_case(const bench *b, lace_engine *engine, lace_feed *feed, int64_t index) {
    lace_device *device = lace_engine_device(engine);
    const lace_batch batch = batch_of(b, index);
    const int calls = b->compute.device == LACE_DEVICE_CUDA ? GPU_CALLS : 1;
    double prepare = INFINITY, rounds[ROUNDS];
    lace_feed_costs costs;
    for (int i = 0; i < PREPARATIONS; i++) {
        const double start = lace_seconds();
        LACE_TRY(lace_feed_prepare(feed, &batch, &(lace_pass){.layer = LACE_FIRST_OUTPUT}));
        LACE_TRY(lace_feed_measure(feed, &costs));
        prepare = fmin(prepare, lace_seconds() - start);
    }
    for (int round = 0; round < ROUNDS; round++) {
        const double start = lace_seconds();
        for (int call = 0; call < calls; call++) LACE_TRY(lace_engine_predict(engine, feed, NULL));
        LACE_TRY(device->backend->wait(device));
        rounds[round] = (lace_seconds() - start) / calls;
    }
    qsort(rounds, ROUNDS, sizeof *rounds, compare_doubles);
    printf("{\"precision\": \"%s\", \"occupancy\": %.4f, \"ms\": %.4f, \"prepare_ms\": %.4f}\n",
           precision_names[b->compute.precision],
           (double)batch.feature_rows / b->samples / b->side / b->side, rounds[ROUNDS / 2] * 1e3,
           prepare * 1e3);
    return LACE_OK;
}

static lace_status time_precision(bench *b, const char *name) {
    b->compute.precision = LACE_PRECISION_FP32;
    while (strcmp(name, precision_names[b->compute.precision]) != 0)
        if (b->compute.precision++ == LACE_PRECISION_FP16)
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "unknown precision %s", name);
    lace_engine *engine = NULL;
    lace_feed *feed = NULL;
    LACE_TRY(lace_engine_create(b->model, &b->compute, &engine));
    lace_status status = lace_feed_create(engine, &feed);
    for (int64_t index = 0; index < b->masks->shape[0] && status == LACE_OK; index++)
        status = time_case(b, engine, feed, index);
    lace_feed_free(feed);
    lace_engine_free(engine);
    return status;
}

static lace_status set_up(bench *b, char **argv) {
    LACE_TRY(lace_safetensors_read(argv[MASKS], &b->file));
    b->masks = lace_safetensors_find(&b->file, "masks");
    if (!b->masks || b->masks->rank != 4 || b->masks->shape[2] != b->masks->shape[3])
        return LACE_FAIL(LACE_ERROR_DATA, "%s has no square masks", argv[MASKS]);
    b->samples = (int32_t)b->masks->shape[1];
    b->side = (int32_t)b->masks->shape[2];
    b->channels = (int32_t)strtol(argv[CHANNELS], NULL, 10);
    b->compute = (lace_compute){
        sizeof b->compute, strcmp(argv[DEVICE], "cuda") == 0 ? LACE_DEVICE_CUDA : LACE_DEVICE_CPU,
        .threads = (int32_t)strtol(argv[THREADS], NULL, 10)};
    char network[512];
    snprintf(network, sizeof network,
             "{\"format\": 1, \"dims\": 2, \"channels\": %d, \"size\": [%d, %d], \"layers\": "
             "[{\"type\": \"conv\", \"channels\": %d, \"kernel\": 3, \"padding\": 1}]}",
             b->channels, b->side, b->side, b->channels);
    LACE_TRY(lace_model_create(network, 0, &b->model));
    const int64_t sites = (int64_t)b->samples * b->side * b->side;
    LACE_TAKE(&b->pool, b->coords, 3 * sites);
    LACE_TAKE(&b->pool, b->features, sites * b->channels);
    lace_random random = {0};
    for (int64_t i = 0; i < sites * b->channels; i++)
        b->features[i] = (float)lace_random_between(&random, -1, 1);
    return LACE_OK;
}

int main(int argc, char **argv) {
    if (argc <= PRECISIONS)
        return fprintf(stderr, "usage: %s MASKS CHANNELS DEVICE THREADS PRECISION...\n", argv[0]),
               2;
    bench b = {0};
    lace_status status = set_up(&b, argv);
    for (int i = PRECISIONS; i < argc && status == LACE_OK; i++)
        status = time_precision(&b, argv[i]);
    if (status != LACE_OK) fprintf(stderr, "%s\n", lace_last_error());
    lace_model_free(b.model);
    lace_safetensors_free(&b.file);
    lace_pool_free(&b.pool);
    return status != LACE_OK;
}
