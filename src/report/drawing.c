/* Choosing the dots of a drawing, and their colours. */
#include "report/drawing.h"

#include "base/order.h"
#include "data/encoders/cloud_encoder.h"
#include "formats/clouds/las/asprs.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const lace_color WHITE = {{255, 255, 255}}, INK = {{20, 30, 60}}, NEGATIVE = {{200, 50, 30}};
static const lace_color SITE = {{50, 110, 190}}, UNKNOWN = {{215, 215, 215}};
/* Even the weakest feature shows that its site is active. */
static const double FAINTEST = 0.12;

static lace_color color_of(lace_class_mark mark) {
    return (lace_color){{mark.color[0], mark.color[1], mark.color[2]}};
}

static const lace_asprs_class *standard_class(const lace_dataset *dataset, int32_t class) {
    const char *column =
        json_string_value(json_object_get(dataset->encoder->input, "label_column"));
    int64_t id;
    return lace_encodes_clouds(dataset->encoder) && class < dataset->classes.count &&
                   lace_span_integer(lace_span_of(dataset->classes.items[class]), &id)
               ? lace_asprs_class_of(dataset->source, column, id)
               : NULL;
}

void lace_class_title(const lace_dataset *dataset, int32_t class, char *title, size_t size) {
    const lace_asprs_class *standard = class < 0 ? NULL : standard_class(dataset, class);
    const char *name = class == -1 ? "not scored"
                       : class < 0 ? "not the model's"
                                   : dataset->classes.items[class];
    snprintf(title, size, "%s%s%s", name, standard ? " " : "", standard ? standard->name : "");
}

lace_color lace_class_color(const lace_dataset *dataset, int32_t class) {
    if (class < 0) return class == -1 ? UNKNOWN : INK;
    const lace_asprs_class *standard = standard_class(dataset, class);
    if (standard) return (lace_color){{standard->color[0], standard->color[1], standard->color[2]}};
    const lace_encoder *encoder = dataset->encoder;
    const lace_label_map *map = lace_encodes_clouds(encoder) ? lace_cloud_label_map(encoder) : NULL;
    return color_of(map && class < map->class_count ? map->marks[class]
                                                    : lace_class_mark_of(class));
}

static lace_status begin(const lace_dataset *dataset, const lace_field *field, int64_t count,
                         lace_pool *pool, lace_drawing *drawing) {
    *drawing = (lace_drawing){.field = *field,
                              .simplex = dataset->encoder->simplex,
                              .scene = dataset->source->kind == LACE_RAW_CLOUD,
                              .count = count};
    LACE_TAKE(pool, drawing->dots, count);
    memset(drawing->dots, 0, count * sizeof *drawing->dots);
    return LACE_OK;
}

void lace_drawing_span(const lace_drawing *drawing, double *values, int64_t count, double span[2]) {
    enum { OUTERMOST_ONE_IN = 100 };
    const int64_t outermost = drawing->scene ? count / OUTERMOST_ONE_IN : 0;
    qsort(values, count, sizeof *values, lace_order_double);
    span[0] = count ? values[outermost] : 0;
    span[1] = count ? values[count - 1 - outermost] : 0;
}

void lace_drawing_axis_span(const lace_drawing *drawing, int axis, double *scratch,
                            double span[2]) {
    int64_t count = 0;
    for (const lace_dot *dot = drawing->dots; dot < drawing->dots + drawing->count; dot++)
        if (lace_bulk_holds(&drawing->bulk, dot->at)) scratch[count++] = dot->at[axis];
    lace_drawing_span(drawing, scratch, count, span);
}

static void find_bulk(lace_drawing *drawing) {
    static const lace_bulk everything = {{{-INFINITY, -INFINITY, -INFINITY}},
                                         {{INFINITY, INFINITY, INFINITY}}};
    _Static_assert(sizeof(lace_dot) % sizeof(double) == 0, "dots lie a whole stride apart");
    drawing->bulk = drawing->scene ? lace_bulk_of((const double *)drawing->dots, drawing->count,
                                                  sizeof(lace_dot) / sizeof(double))
                                   : everything;
}

static lace_status color_by_last_axis(lace_drawing *drawing, lace_pool *pool) {
    static const lace_color first = {{30, 80, 200}}, last = {{250, 180, 20}};
    const int axis = drawing->field.dims - 1;
    double *scratch, span[2];
    LACE_TAKE(pool, scratch, drawing->count);
    lace_drawing_axis_span(drawing, axis, scratch, span);
    for (lace_dot *dot = drawing->dots; dot < drawing->dots + drawing->count; dot++)
        dot->color =
            lace_color_mix(first, last, (dot->at[axis] - span[0]) / fmax(span[1] - span[0], 1));
    lace_pool_give(pool, scratch);
    return LACE_OK;
}

lace_status lace_drawing_of_sites(const lace_dataset *dataset, const lace_field *field,
                                  const int32_t *coords, int64_t count, lace_pool *pool,
                                  lace_drawing *drawing) {
    LACE_TRY(begin(dataset, field, count, pool, drawing));
    for (int64_t row = 0; row < count; row++) {
        drawing->dots[row].color = SITE;
        for (int axis = 0; axis < field->dims; axis++)
            drawing->dots[row].at[axis] = coords[row * (1 + field->dims) + 1 + axis];
    }
    find_bulk(drawing);
    return field->dims == LACE_MAX_DIMS ? color_by_last_axis(drawing, pool) : LACE_OK;
}

static void place_dot(const lace_batch *batch, const lace_field *field, int64_t row,
                      lace_dot *dot) {
    int64_t rest = row; /* of a dense batch */
    for (int axis = field->dims - 1; axis >= 0; axis--) {
        const int64_t at = row * (1 + field->dims) + 1 + axis;
        if (batch->coords) {
            dot->at[axis] = batch->coords[at];
        } else if (batch->points) {
            dot->at[axis] = floor(batch->points[at] / batch->voxel);
        } else {
            dot->at[axis] = (double)(rest % field->size[axis]);
            rest /= field->size[axis];
        }
    }
}

/* Each channel's range over the sample. */
typedef struct range {
    float low, high;
} range;

static lace_color photo_color(const float *features, const range *ranges) {
    const double low = fminf(fminf(fminf(ranges[0].low, ranges[1].low), ranges[2].low), 0);
    const double high = fmaxf(fmaxf(ranges[0].high, ranges[1].high), ranges[2].high);
    lace_color color;
    for (int c = 0; c < 3; c++)
        color.rgb[c] = (uint8_t)(UINT8_MAX * fmin(fmax((features[c] - low) / (high - low), 0), 1));
    return color;
}

static double strength(float feature, range span) {
    return fmaxf(fabsf(feature) / fmaxf(fabsf(span.low), fabsf(span.high)), 0); /* 0 for NaN */
}

/* One channel is ink. Of several, each has a hue, and the strongest that varies prevails. */
static lace_color feature_color(const float *features, const range *ranges, int32_t channels) {
    if (channels == 1)
        return lace_color_mix(WHITE, features[0] < 0 ? NEGATIVE : INK,
                              FAINTEST + strength(features[0], ranges[0]));
    lace_color color = INK;
    double total = 0;
    for (int32_t c = 0; c < channels; c++) {
        const double weight = pow(strength(features[c], ranges[c]), 4);
        if (ranges[c].low == ranges[c].high || weight == 0) continue;
        total += weight;
        color = lace_color_mix(color, color_of(lace_class_mark_of(c)), weight / total);
    }
    return color;
}

lace_status lace_drawing_of_sample(const lace_dataset *dataset, const lace_batch *batch,
                                   lace_pool *pool, lace_drawing *drawing) {
    const lace_field *field = &dataset->encoder->field;
    const int32_t channels = batch->channels;
    LACE_TRY(begin(dataset, field, batch->feature_rows, pool, drawing));
    for (int64_t row = 0; row < drawing->count; row++)
        place_dot(batch, field, row, &drawing->dots[row]);
    find_bulk(drawing);
    if (field->dims == LACE_MAX_DIMS || (field->dims == 3 && drawing->scene))
        return color_by_last_axis(drawing, pool);
    range *ranges = NULL;
    LACE_TAKE(pool, ranges, channels);
    for (int32_t c = 0; c < channels; c++) ranges[c] = (range){INFINITY, -INFINITY};
    for (int64_t i = 0; i < drawing->count * channels; i++) {
        if (!lace_bulk_holds(&drawing->bulk, drawing->dots[i / channels].at)) continue;
        range *span = &ranges[i % channels];
        *span =
            (range){fminf(span->low, batch->features[i]), fmaxf(span->high, batch->features[i])};
    }
    const bool photo = dataset->source->kind == LACE_RAW_IMAGE && channels == 3;
    for (int64_t row = 0; row < drawing->count; row++) {
        const float *features = batch->features + row * channels;
        drawing->dots[row].color =
            photo ? photo_color(features, ranges) : feature_color(features, ranges, channels);
    }
    return LACE_OK;
}
