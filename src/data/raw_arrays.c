#include "data/raw_arrays.h"

#include <string.h>

enum { MOST_OWN_ARRAYS = 10 };

static void add(lace_raw_arrays *list, lace_array array) {
    if (array.values) list->items[list->count++] = array;
}

static void add_shape(lace_raw_arrays *list, const lace_shape *shape) {
    const int64_t points = shape->points;
    add(list, (lace_array){"points", LACE_ARRAY_FLOAT64, 2, {points, 3}, shape->xyz});
    add(list, (lace_array){"intensity", LACE_ARRAY_FLOAT32, 1, {points}, shape->intensity});
    add(list, (lace_array){"colors", LACE_ARRAY_FLOAT32, 2, {points, 3}, shape->colors});
    add(list, (lace_array){"normals", LACE_ARRAY_FLOAT32, 2, {points, 3}, shape->normals});
    add(list, (lace_array){"returns", LACE_ARRAY_FLOAT32, 2, {points, 2}, shape->returns});
    add(list, (lace_array){"labels", LACE_ARRAY_INT32, 1, {points}, shape->labels});
    if (shape->triangle_count == 0) return;
    add(list, (lace_array){
                  "triangles", LACE_ARRAY_INT32, 2, {shape->triangle_count, 3}, shape->triangles});
}

static void add_sites(lace_raw_arrays *list, const lace_raw_sites *sites) {
    const int64_t rows = sites->rows;
    add(list, (lace_array){"coords", LACE_ARRAY_INT32, 2, {rows, sites->dims}, sites->coords});
    add(list,
        (lace_array){"features", LACE_ARRAY_FLOAT32, 2, {rows, sites->channels}, sites->features});
    add(list, (lace_array){"labels", LACE_ARRAY_INT32, 1, {rows}, sites->labels});
    add(list,
        (lace_array){"targets", LACE_ARRAY_FLOAT32, 1, {sites->target_count}, sites->targets});
    for (int32_t i = 0; i < sites->array_count; i++) {
        const lace_view *view = &sites->arrays[i].values;
        const bool again = i > 0 && !strcmp(view->name, sites->arrays[i - 1].values.name);
        if (!again && sites->arrays[i].rows != LACE_ROWS_SITES)
            add(list,
                (lace_array){view->name, view->type, 2, {view->rows, view->columns}, view->data});
    }
}

static void add_strokes(lace_raw_arrays *list, const lace_strokes *strokes) {
    const int32_t count = strokes->count, points = count ? strokes->first[count] : 0;
    add(list, (lace_array){"points", LACE_ARRAY_FLOAT64, 2, {points, 3}, strokes->points});
    add(list, (lace_array){"starts", LACE_ARRAY_INT32, 1, {count}, strokes->first});
}

static lace_status stack_frames(const lace_image *clip, lace_pool *spare, char *stack) {
    const size_t bytes = (size_t)lace_image_levels(clip) * lace_level_bytes(clip->type);
    for (int32_t i = 0; i < clip->frames; i++) {
        lace_image frame;
        lace_pool_reset(spare);
        LACE_TRY(lace_image_frame(clip, i, spare, &frame));
        if (frame.channels != clip->channels || frame.type != clip->type)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "frame %d differs from the first in its channels or their depth, so "
                             "they make no array",
                             i + 1);
        memcpy(stack + (size_t)i * bytes, frame.pixels, bytes);
    }
    return LACE_OK;
}

static lace_status add_image(lace_raw_arrays *list, const lace_image *image, lace_pool *scratch) {
    static const lace_array_type types[] = {[LACE_LEVEL_UINT8] = LACE_ARRAY_UINT8,
                                            [LACE_LEVEL_UINT16] = LACE_ARRAY_UINT16,
                                            [LACE_LEVEL_FLOAT32] = LACE_ARRAY_FLOAT32};
    lace_array pixels = {"pixels", types[image->type], 0, .values = image->pixels};
    if (image->frames > 1) {
        char *stack = lace_pool_take(scratch, image->frames * lace_image_levels(image),
                                     lace_level_bytes(image->type));
        if (!stack) return LACE_ERROR_MEMORY;
        lace_pool spare = {0};
        const lace_status status = stack_frames(image, &spare, stack);
        lace_pool_free(&spare);
        LACE_TRY(status);
        pixels.values = stack;
        pixels.shape[pixels.rank++] = image->frames;
    }
    pixels.shape[pixels.rank++] = image->height;
    pixels.shape[pixels.rank++] = image->width;
    pixels.shape[pixels.rank++] = image->channels;
    add(list, pixels);
    return LACE_OK;
}

static void add_event(lace_raw_arrays *list, const lace_event *event) {
    add(list, (lace_array){"features", LACE_ARRAY_FLOAT32, 1, {event->value_count}, event->values});
    add(list,
        (lace_array){"targets", LACE_ARRAY_FLOAT32, 1, {event->target_count}, event->targets});
}

lace_status lace_raw_arrays_read(lace_raw_arrays *list, const lace_source *source, int64_t index) {
    lace_raw *raw = &list->raw;
    list->count = 0;
    lace_pool_reset(&list->memory);
    LACE_TRY(lace_source_get(source, index, &list->memory, raw));
    LACE_TAKE(&list->memory, list->items,
              MOST_OWN_ARRAYS + (raw->kind == LACE_RAW_SITES ? raw->sites.array_count : 0));
    switch (raw->kind) {
    case LACE_RAW_SITES: add_sites(list, &raw->sites); break;
    case LACE_RAW_STROKES: add_strokes(list, &raw->strokes); break;
    case LACE_RAW_IMAGE: LACE_TRY(add_image(list, &raw->image, &list->memory)); break;
    case LACE_RAW_EVENT: add_event(list, &raw->event); break;
    case LACE_RAW_MESH:
    case LACE_RAW_CLOUD: add_shape(list, &raw->shape); break;
    }
    if (source->labelling == LACE_LABEL_PER_SAMPLE)
        add(list, (lace_array){"label", LACE_ARRAY_INT32, .values = &raw->label});
    if (source->weighted)
        add(list, (lace_array){"weight", LACE_ARRAY_FLOAT32, .values = &raw->weight});
    return LACE_OK;
}
