#include "formats/clouds/cloud_samples.h"

#include "base/buffer.h"
#include "base/names.h"

#include <math.h>
#include <string.h>

/* Beyond 2^53 neighbouring ids would have become one double. */
static lace_status spell_keys(const double *keys, int width, lace_buffer *text) {
    text->size = 0;
    for (int i = 0; i < width; i++) {
        if (!(fabs(keys[i]) < 0x1p53))
            return LACE_FAIL(LACE_ERROR_DATA, "%.17g cannot name a sample; number them from 0",
                             keys[i]);
        lace_buffer_print(text, "%a ", keys[i] + 0.0);
    }
    return text->status;
}

static lace_status number_points(const double *keys, int width, int64_t points, lace_buffer *text,
                                 lace_names *seen, int32_t *samples) {
    for (int64_t i = 0; i < points; i++, keys += width) {
        bool same = i > 0;
        for (int k = 0; k < width && same; k++) same = keys[k] == keys[k - width];
        if (same) {
            samples[i] = samples[i - 1];
            continue;
        }
        LACE_TRY_IN(spell_keys(keys, width, text), "point %lld", (long long)i + 1);
        LACE_TRY(lace_names_add(seen, text->data, (size_t)text->size, &samples[i]));
    }
    return LACE_OK;
}

lace_status lace_shape_number_samples(lace_shape *shape, const double *keys, int width,
                                      lace_pool *pool) {
    int32_t *samples;
    LACE_TAKE(pool, samples, shape->points);
    lace_buffer text = {0};
    lace_names seen = {0};
    const lace_status status = number_points(keys, width, shape->points, &text, &seen, samples);
    shape->samples = samples;
    shape->sample_count = seen.count;
    lace_names_free(&seen);
    lace_buffer_free(&text);
    return status;
}

typedef struct point_array {
    void *address; /* of the shape's pointer */
    size_t point_bytes;
} point_array;

enum { POINT_ARRAYS = 8 };

static void list_arrays(lace_shape *shape, point_array arrays[POINT_ARRAYS]) {
    const point_array list[POINT_ARRAYS] = {
        {&shape->xyz, 3 * sizeof(double)},
        {&shape->intensity, sizeof(float)},
        {&shape->colors, 3 * sizeof(float)},
        {&shape->normals, 3 * sizeof(float)},
        {&shape->returns, 2 * sizeof(float)},
        {&shape->labels, sizeof(int32_t)},
        {&shape->extras, lace_shape_extra_count(shape) * sizeof(double)},
        {&shape->left_out, sizeof(uint8_t)}};
    memcpy(arrays, list, sizeof list);
}

static const char *values_of(point_array array) {
    const char *values;
    memcpy(&values, array.address, sizeof values);
    return values;
}

static void set_values(point_array array, const char *values) {
    memcpy(array.address, &values, sizeof values);
}

lace_shape lace_shape_slice(const lace_shape *whole, int64_t first, int64_t count) {
    lace_shape part = *whole;
    point_array arrays[POINT_ARRAYS];
    list_arrays(&part, arrays);
    for (int a = 0; a < POINT_ARRAYS; a++)
        if (values_of(arrays[a]))
            set_values(arrays[a], values_of(arrays[a]) + first * arrays[a].point_bytes);
    part.points = count;
    part.faces = part.triangle_count = part.sample_count = 0;
    part.triangles = part.samples = NULL;
    return part;
}

static lace_status gather(lace_shape *shape, const int64_t *rows, lace_pool *pool) {
    point_array arrays[POINT_ARRAYS];
    list_arrays(shape, arrays);
    for (int a = 0; a < POINT_ARRAYS; a++) {
        const char *from = values_of(arrays[a]);
        if (!from) continue;
        const size_t bytes = arrays[a].point_bytes;
        char *to = lace_pool_take(pool, shape->points, bytes);
        if (!to) return LACE_ERROR_MEMORY;
        for (int64_t i = 0; i < shape->points; i++)
            memcpy(to + i * bytes, from + rows[i] * bytes, bytes);
        set_values(arrays[a], to);
    }
    return LACE_OK;
}

/* A counting sort, which keeps each sample's points in the file's order. */
lace_status lace_shape_split(const lace_shape *whole, int64_t first_row, lace_pool *pool,
                             lace_shape *parts) {
    const int32_t *samples = whole->samples, count = samples ? whole->sample_count : 1;
    int64_t *next, *rows;
    LACE_TAKE(pool, next, count + 1LL);
    LACE_TAKE(pool, rows, whole->points);
    memset(next, 0, (count + 1ULL) * sizeof *next);
    for (int64_t i = 0; i < whole->points; i++) next[1 + (samples ? samples[i] : 0)]++;
    for (int32_t s = 0; s < count; s++) next[s + 1] += next[s];
    for (int64_t i = 0; i < whole->points; i++) rows[next[samples ? samples[i] : 0]++] = i;

    lace_shape sorted = *whole;
    LACE_TRY(gather(&sorted, rows, pool));
    for (int64_t i = 0; i < whole->points; i++) rows[i] += first_row;
    for (int32_t s = 0; s < count; s++) {
        const int64_t first = s > 0 ? next[s - 1] : 0;
        parts[s] = lace_shape_slice(&sorted, first, next[s] - first);
        parts[s].file_rows = rows + first;
    }
    lace_pool_give(pool, next);
    return LACE_OK;
}
