#include "data/raw_cache.h"

#include <stdatomic.h>
#include <string.h>

enum { BUDGET_BYTES = 32 << 20, LARGEST_SAMPLE_BYTES = 256 << 10, ALIGNMENT = sizeof(double) };

struct lace_raw_cache {
    int64_t samples;
    lace_raw *_Atomic *kept;
    _Atomic int64_t spent;
};

/* Arrays laid end to end after their sample. Without `base` it only counts. */
typedef struct packing {
    char *base;
    int64_t bytes;
} packing;

static const void *pack(packing *into, const void *array, int64_t count, size_t item_bytes) {
    if (!array) return NULL;
    const int64_t offset = into->bytes, bytes = count * (int64_t)item_bytes;
    into->bytes += lace_round_up(bytes, ALIGNMENT);
    return into->base ? memcpy(into->base + offset, array, (size_t)bytes) : array;
}

static void pack_shape(packing *into, lace_shape *shape) {
    shape->xyz = pack(into, shape->xyz, shape->points, 3 * sizeof(double));
    shape->intensity = pack(into, shape->intensity, shape->points, sizeof(float));
    shape->colors = pack(into, shape->colors, shape->points, 3 * sizeof(float));
    shape->normals = pack(into, shape->normals, shape->points, 3 * sizeof(float));
    shape->returns = pack(into, shape->returns, shape->points, 2 * sizeof(float));
    shape->labels = pack(into, shape->labels, shape->points, sizeof(int32_t));
    shape->triangles = pack(into, shape->triangles, shape->triangle_count, 3 * sizeof(int32_t));
    shape->left_out = pack(into, shape->left_out, shape->points, sizeof(uint8_t));
    shape->samples = pack(into, shape->samples, shape->points, sizeof(int32_t));
    shape->extras =
        pack(into, shape->extras, shape->points * lace_shape_extra_count(shape), sizeof(double));
    shape->file_rows = pack(into, shape->file_rows, shape->points, sizeof(int64_t));
}

/* False for clips, and for the kinds that never come one to a file. */
static bool pack_arrays(packing *into, lace_raw *raw) {
    lace_strokes *strokes = &raw->strokes;
    lace_image *image = &raw->image;
    switch (raw->kind) {
    case LACE_RAW_STROKES:
        strokes->points =
            pack(into, strokes->points, strokes->first[strokes->count], 3 * sizeof(double));
        strokes->first = pack(into, strokes->first, strokes->count + 1, sizeof(int32_t));
        return true;
    case LACE_RAW_IMAGE:
        image->pixels =
            pack(into, image->pixels, lace_image_levels(image), lace_level_bytes(image->type));
        return image->frames == 1;
    case LACE_RAW_MESH:
    case LACE_RAW_CLOUD: pack_shape(into, &raw->shape); return true;
    default: return false;
    }
}

lace_status lace_raw_cache_create(int64_t samples, lace_raw_cache **cache) {
    LACE_NEW(*cache, 1);
    LACE_NEW((*cache)->kept, samples);
    (*cache)->samples = samples;
    return LACE_OK;
}

const lace_raw *lace_raw_cache_find(const lace_raw_cache *cache, int64_t index) {
    return cache->kept[index];
}

lace_status lace_raw_cache_offer(lace_raw_cache *cache, int64_t index, const lace_raw *raw) {
    lace_raw packed = *raw;
    packing size = {.bytes = sizeof packed};
    if (!pack_arrays(&size, &packed) || size.bytes > LARGEST_SAMPLE_BYTES ||
        atomic_fetch_add(&cache->spent, size.bytes) > BUDGET_BYTES - size.bytes)
        return LACE_OK;
    lace_raw *copy = lace_alloc(size.bytes, 1);
    if (!copy) return LACE_ERROR_MEMORY;
    *copy = *raw;
    pack_arrays(&(packing){(char *)copy, sizeof *copy}, copy);
    lace_raw *absent = NULL;
    if (!atomic_compare_exchange_strong(&cache->kept[index], &absent, copy)) lace_free(copy);
    return LACE_OK;
}

void lace_raw_cache_free(lace_raw_cache *cache) {
    if (!cache) return;
    for (int64_t i = 0; i < cache->samples; i++) lace_free(cache->kept[i]);
    lace_free((void *)cache->kept);
    lace_free(cache);
}
