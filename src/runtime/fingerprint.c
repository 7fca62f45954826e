#include "runtime/fingerprint.h"

#include "base/parallel.h"
#include "base/random.h"

#include <string.h>

enum { LANES = 8, LINE_BYTES = LANES * sizeof(uint64_t) };
static const uint64_t KEY_STEP = 0x9E3779B97F4A7C15ULL;

typedef struct job {
    const lace_engine *engine;
    const lace_weight_layout *layouts;
    _Atomic uint64_t sum;
} job;

/* A product of a word's halves, each mixed with its position's key, as vector units can do it. */
static inline void absorb(const char *line, uint64_t *restrict keys, uint64_t *restrict sums) {
    uint64_t words[LANES];
    memcpy(words, line, sizeof words);
    for (int i = 0; i < LANES; i++) {
        const uint64_t mixed = words[i] ^ keys[i];
        sums[i] += (uint64_t)(uint32_t)mixed * (uint32_t)(mixed >> 32) + words[i];
        keys[i] += KEY_STEP;
    }
}

static uint64_t of_bytes(const char *bytes, size_t count, uint64_t key) {
    uint64_t keys[LANES], sums[LANES] = {0};
    char rest[LINE_BYTES] = {0};
    for (int i = 0; i < LANES; i++) keys[i] = lace_key(key, (uint64_t)i);
    for (; count >= LINE_BYTES; count -= LINE_BYTES, bytes += LINE_BYTES) absorb(bytes, keys, sums);
    memcpy(rest, bytes, count);
    absorb(rest, keys, sums);
    for (int i = 0; i < LANES; i++) key = lace_key(key, sums[i]);
    return key;
}

static void add_tensors(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    job *all = context;
    for (int64_t i = begin; i < end; i++) {
        const lace_weight_layout layout = all->layouts ? all->layouts[i] : (lace_weight_layout){0};
        const int64_t bytes = all->engine->model->tensors[i].count * lace_type_bytes(layout.type);
        uint64_t key = lace_key((uint64_t)i, layout.type);
        for (int axis = 0; axis < 3; axis++) key = lace_key(key, (uint64_t)layout.strides[axis]);
        all->sum += of_bytes((const char *)all->engine->weights[i], (size_t)bytes, key);
    }
}

uint64_t lace_weights_fingerprint(const lace_engine *engine, const lace_weight_layout *layouts) {
    job all = {engine, layouts};
    lace_parallel_for(engine->device.threads, engine->model->info.tensor_count, 1, add_tensors,
                      &all);
    return all.sum | 1;
}
