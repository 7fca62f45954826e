#include "report/cloud_picture.h"

#include "base/order.h"
#include "data/encoders/label_map.h"
#include "datasets/scenes.h"
#include "report/drawing.h"
#include "report/scores.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RIGHT, UP, NEAR };
enum { MOST_DOTS = 1 << 20, MARGIN = 4, SCALE_HEIGHT = 26, TEXT_HEIGHT = 14 };

const lace_color lace_right_color = {{150, 190, 225}}, lace_wrong_color = {{215, 40, 35}};

/* From dark to light, so that it reads in grey too. */
lace_color lace_ramp_color(double share) {
    static const lace_color stops[] = {
        {{60, 15, 90}}, {{50, 95, 160}}, {{35, 160, 140}}, {{125, 205, 85}}, {{245, 225, 60}}};
    const double place = fmin(fmax(share, 0), 1) * (LACE_COUNT_OF(stops) - 1);
    const int below = LACE_MIN((int)place, LACE_COUNT_OF(stops) - 2);
    return lace_color_mix(stops[below], stops[below + 1], place - below);
}

/* An upright slab. */
typedef struct section {
    double start[2], along[2], length, thickness;
} section;

static lace_status read_section(const char *text, section *slab) {
    enum { THICKNESSES_IN_LENGTH = 50 };
    double numbers[5] = {0};
    const bool thick = lace_numbers_parse(text, 5, numbers);
    const bool read = thick || lace_numbers_parse(text, 4, numbers);
    const double dx = numbers[2] - numbers[0], dy = numbers[3] - numbers[1], length = hypot(dx, dy);
    *slab = (section){{numbers[0], numbers[1]},
                      {dx / length, dy / length},
                      length,
                      thick ? numbers[4] : length / THICKNESSES_IN_LENGTH};
    if (read && isnormal(length) && slab->thickness > 0) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_ARGUMENT,
                     "--section takes two places and perhaps a thickness, as X1,Y1,X2,Y2,2; not "
                     "\"%.80s\"",
                     text);
}

/* Turns the point so that the slab runs along x. False if it lies outside. */
static bool enter_section(const section *slab, double *at) {
    const double x = at[0] - slab->start[0], y = at[1] - slab->start[1];
    at[0] = x * slab->along[0] + y * slab->along[1];
    at[1] = y * slab->along[0] - x * slab->along[1];
    return at[0] >= 0 && at[0] <= slab->length && fabs(at[1]) <= slab->thickness / 2;
}

static lace_status add_dot(lace_cloud_picture *picture, lace_cloud_dot dot) {
    dot.lot = (uint32_t)lace_key(0, (uint64_t)picture->seen++);
    if (dot.lot & picture->thinning) return LACE_OK;
    LACE_RESERVE(picture->dots, picture->capacity, picture->count + 1);
    picture->dots[picture->count++] = dot;
    if (picture->count < MOST_DOTS) return LACE_OK;
    picture->thinning = 2 * picture->thinning + 1;
    picture->count = 0;
    for (int64_t i = 0; i < MOST_DOTS; i++)
        if (!(picture->dots[i].lot & picture->thinning))
            picture->dots[picture->count++] = picture->dots[i];
    return LACE_OK;
}

/* The first cloud's middle lies in no other tile of a survey. */
static bool lies_on_first(lace_cloud_picture *picture, const char *file, const lace_shape *shape) {
    const lace_bulk bulk = lace_bulk_of(shape->xyz, shape->points, 3);
    if (!picture->first_file) {
        picture->first_file = file;
        lace_bulk_measure(&bulk, shape->xyz, shape->points, &picture->middle, NULL);
        memcpy(picture->metres, shape->metres, sizeof picture->metres);
        return false;
    }
    const double *middle = picture->middle.at;
    return (file != picture->first_file || shape->file_rows) && middle[0] > bulk.low.at[0] &&
           middle[0] < bulk.high.at[0] && middle[1] > bulk.low.at[1] && middle[1] < bulk.high.at[1];
}

lace_status lace_cloud_picture_add(lace_cloud_picture *picture, const lace_dataset *dataset,
                                   const lace_answers *answers) {
    if (picture->stacked) return LACE_OK;
    section slab = {0};
    lace_raw raw;
    if (picture->section) LACE_TRY(read_section(picture->section, &slab));
    lace_pool_reset(&picture->scratch);
    LACE_TRY(lace_source_get(dataset->source, answers->indices[0], &picture->scratch, &raw));
    picture->stacked =
        lies_on_first(picture, lace_dataset_file(dataset, answers->indices[0]), &raw.shape);
    for (int64_t row = 0; row < answers->rows && !picture->stacked; row++) {
        lace_cloud_dot dot = {.truth = answers->labels ? answers->labels[row] : -1, .guess = -1};
        memcpy(dot.at, raw.shape.xyz + 3 * answers->file_rows[row], sizeof dot.at);
        if (dot.truth == LACE_CONTEXT_LABEL || (picture->section && !enter_section(&slab, dot.at)))
            continue;
        if (answers->values) {
            const lace_point_answer answer =
                lace_answer_of(answers->values + row * answers->channels, answers->channels);
            dot.guess = answer.class;
            dot.confidence = answer.confidence;
        }
        LACE_TRY(add_dot(picture, dot));
    }
    return LACE_OK;
}

typedef struct framing {
    lace_cloud_picture *picture;
    lace_bulk bulk;
    double axes[3][3]; /* of the view */
    double *values;
} framing;

static double along(const framing *work, const double *axis, const lace_cloud_dot *dot) {
    const double *metres = work->picture->metres;
    const double z = metres[0] > 0 ? dot->at[2] * metres[1] / metres[0] : dot->at[2];
    return axis[0] * dot->at[0] + axis[1] * dot->at[1] + axis[2] * z;
}

/* Of the bulk, without a thin fringe such as a scan's farthest returns. */
static void find_span(const framing *work, const double *axis, double span[2]) {
    enum { FRINGE_ONE_IN = 200 };
    const lace_cloud_picture *picture = work->picture;
    double *values = work->values;
    int64_t count = 0;
    for (const lace_cloud_dot *dot = picture->dots; dot < picture->dots + picture->count; dot++)
        if (lace_bulk_holds(&work->bulk, dot->at)) values[count++] = along(work, axis, dot);
    span[0] = span[1] = 0;
    if (count == 0) return;
    qsort(values, (size_t)count, sizeof *values, lace_order_double);
    const double low = values[count / FRINGE_ONE_IN],
                 high = values[count - 1 - count / FRINGE_ONE_IN];
    const double spare = (high - low) * (axis[2] == 0 ? 0.1 : 0.5);
    span[0] = fmax(values[0], low - spare);
    span[1] = fmin(values[count - 1], high + spare);
}

static void choose_view(framing *work) {
    static const struct {
        const char *name;
        double turn, tilt; /* from looking north along the ground */
    } views[] = {{"top", 0, M_PI_2}, {"front", 0, 0}, {"side", -M_PI_2, 0}, {"slant", 0.55, 0.55}};
    lace_cloud_picture *picture = work->picture;
    const double *low = work->bulk.low.at, *high = work->bulk.high.at;
    find_span(work, (double[]){0, 0, 1}, picture->heights);
    const bool flat =
        2 * (picture->heights[1] - picture->heights[0]) < fmax(high[0] - low[0], high[1] - low[1]);
    if (!picture->view) picture->view = picture->section ? "front" : flat ? "top" : "slant";
    int chosen = 0;
    for (int i = 0; i < LACE_COUNT_OF(views); i++)
        if (!strcmp(picture->view, views[i].name)) chosen = i;
    const double sine = sin(views[chosen].turn), cosine = cos(views[chosen].turn);
    const double rise = sin(views[chosen].tilt), run = chosen ? cos(views[chosen].tilt) : 0;
    memcpy(work->axes,
           (double[3][3]){{cosine, -sine, 0},
                          {sine * rise, cosine * rise, run},
                          {-sine * run, -cosine * run, rise}},
           sizeof work->axes);
}

/* Each pixel keeps the nearest dot that covers it. */
static void place_dots(const framing *work, const double corner[2], int32_t size,
                       double *nearness) {
    const lace_cloud_picture *picture = work->picture;
    const int32_t height = picture->height - SCALE_HEIGHT;
    for (int32_t i = 0; i < picture->count; i++) {
        const lace_cloud_dot *dot = &picture->dots[i];
        const double x = (along(work, work->axes[RIGHT], dot) - corner[RIGHT]) * picture->scale;
        const double y = (corner[UP] - along(work, work->axes[UP], dot)) * picture->scale;
        /* A point that is not scored hides none that lies level with it. */
        const double near =
            along(work, work->axes[NEAR], dot) * picture->scale - (dot->truth == -1 ? size : 0);
        if (!lace_bulk_holds(&work->bulk, dot->at) ||
            !(x > -size && x < picture->width && y > -size && y < height))
            continue;
        const int32_t left = (int32_t)lround(x - size / 2.0), top = (int32_t)lround(y - size / 2.0);
        for (int32_t row = LACE_MAX(top, 0); row < LACE_MIN(top + size, height); row++)
            for (int32_t at = row * picture->width + LACE_MAX(left, 0);
                 at < row * picture->width + LACE_MIN(left + size, picture->width); at++) {
                if (picture->shown[at] >= 0 && nearness[at] >= near) continue;
                picture->shown[at] = i;
                nearness[at] = near;
            }
    }
}

/* Closes the narrow gaps that a scanner's pattern leaves, along the rows or down the columns. */
static void close_gaps(const lace_cloud_picture *picture, bool down, int32_t widest,
                       double *nearness) {
    const int32_t step = down ? picture->width : 1,
                  length = down ? picture->height : picture->width;
    for (int32_t line = 0; line < (down ? picture->width : picture->height); line++) {
        const int32_t first = down ? line : line * picture->width;
        for (int32_t at = first, last = -1; at < first + length * step; at += step) {
            if (picture->shown[at] < 0) continue;
            for (int32_t gap = last + step;
                 last >= 0 && at - last <= (widest + 1) * step && gap < at; gap += step) {
                const int32_t source = gap - last < at - gap ? last : at;
                picture->shown[gap] = picture->shown[source];
                nearness[gap] = nearness[source];
            }
            last = at;
        }
    }
}

/* What lies just behind an edge is darker, which brings out roofs and crowns. */
static void shade_edges(const lace_cloud_picture *picture, const double *nearness) {
    enum { FULL_STEP_PIXELS = 40 };
    static const double darkest = 0.3;
    for (int32_t at = picture->width + 1; at < picture->width * picture->height; at++) {
        double step = 0;
        for (int32_t side = 1; side <= picture->width; side += picture->width - 1)
            if (picture->shown[at] >= 0 && picture->shown[at - side] >= 0)
                step = fmax(step, nearness[at - side] - nearness[at]);
        picture->shades[at] = (float)(darkest * fmin(step / FULL_STEP_PIXELS, 1));
    }
}

lace_status lace_cloud_picture_frame(lace_cloud_picture *picture, int32_t width) {
    enum { LARGEST_DOT = 5 };
    _Static_assert(sizeof(lace_cloud_dot) % sizeof(double) == 0, "dots lie a whole stride apart");
    if (picture->section && picture->count == 0)
        return LACE_FAIL(LACE_ERROR_DATA, "no point lies in the --section; `info` gives the box");
    framing work = {picture, lace_bulk_of((const double *)picture->dots, picture->count,
                                          sizeof(lace_cloud_dot) / sizeof(double))};
    lace_pool *pool = &picture->scratch;
    lace_pool_reset(pool);
    LACE_TAKE(pool, work.values, picture->count);
    choose_view(&work);
    double across[2], up[2], *nearness;
    find_span(&work, work.axes[RIGHT], across);
    find_span(&work, work.axes[UP], up);
    const double wide = across[1] - across[0], high = up[1] - up[0];
    picture->scale = (width - 2 * MARGIN) / (fmax(wide, high) > 0 ? fmax(wide, high) : 1);
    picture->width = width;
    picture->height = (int32_t)ceil(high * picture->scale) + 2 * MARGIN + SCALE_HEIGHT;
    const int64_t pixels = (int64_t)width * picture->height;
    LACE_TAKE(pool, picture->shown, pixels);
    LACE_TAKE(pool, picture->shades, pixels);
    LACE_TAKE(pool, nearness, pixels);
    memset(picture->shown, -1, (size_t)pixels * sizeof *picture->shown);
    memset(picture->shades, 0, (size_t)pixels * sizeof *picture->shades);
    int64_t count = 1;
    for (int64_t i = 0; i < picture->count; i++)
        count += lace_bulk_holds(&work.bulk, picture->dots[i].at);
    const double spacing = picture->scale * sqrt(wide * high / (double)count);
    const double corner[] = {(across[0] + across[1] - width / picture->scale) / 2,
                             up[1] + MARGIN / picture->scale};
    const int32_t size =
        (int32_t)fmin(ceil(1.5 * spacing + 0.01), picture->section ? 2 : LARGEST_DOT);
    place_dots(&work, corner, size, nearness);
    if (picture->section) return LACE_OK;
    close_gaps(picture, false, size, nearness);
    close_gaps(picture, true, size, nearness);
    shade_edges(picture, nearness);
    return LACE_OK;
}

static lace_color color_of(const lace_cloud_picture *picture, const lace_dataset *dataset,
                           lace_cloud_theme theme, const lace_cloud_dot *dot) {
    const double *heights = picture->heights;
    switch (theme) {
    case LACE_THEME_TRUTH: return lace_class_color(dataset, dot->truth);
    case LACE_THEME_PREDICTION: return lace_class_color(dataset, dot->guess);
    case LACE_THEME_CONFIDENCE: return lace_ramp_color(dot->confidence);
    case LACE_THEME_ERRORS:
        if (dot->truth == -1) return lace_class_color(dataset, -1);
        return dot->truth == dot->guess ? lace_right_color : lace_wrong_color;
    case LACE_THEME_HEIGHT: break;
    }
    const double z = along(&(framing){(lace_cloud_picture *)picture}, (double[]){0, 0, 1}, dot);
    return lace_ramp_color((z - heights[0]) / (heights[1] - heights[0]));
}

/* A bar of 1, 2 or 5 times a power of ten. */
static void paint_scale(const lace_cloud_picture *picture, lace_canvas *canvas, int32_t left,
                        int32_t top) {
    const double unit = picture->metres[0] > 0 ? picture->metres[0] : 1;
    const double most = picture->width / 4.0 / picture->scale * unit;
    const double power = pow(10, floor(log10(most)));
    const double length = power * (most >= 5 * power ? 5 : most >= 2 * power ? 2 : 1);
    const int32_t pixels = (int32_t)lround(length / unit * picture->scale);
    lace_buffer text = {0};
    lace_buffer_print(&text, "%g %s", length, picture->metres[0] > 0 ? "m" : "units");
    lace_canvas_fill(canvas, (lace_box){left, top + TEXT_HEIGHT / 2 - 2, pixels, 4},
                     (lace_color){{40, 40, 40}});
    if (text.data)
        lace_canvas_write(
            canvas, (lace_box){left + pixels + 2 * MARGIN, top, picture->width / 2, TEXT_HEIGHT},
            text.data);
    lace_buffer_free(&text);
}

void lace_cloud_picture_paint(const lace_cloud_picture *picture, const lace_dataset *dataset,
                              lace_cloud_theme theme, lace_canvas *canvas, int32_t left,
                              int32_t top) {
    const bool shaded = theme != LACE_THEME_CONFIDENCE; /* where dark would mean something */
    for (int32_t at = 0; at < picture->width * picture->height; at++) {
        if (picture->shown[at] < 0) continue;
        const lace_color color =
            color_of(picture, dataset, theme, &picture->dots[picture->shown[at]]);
        lace_canvas_fill(
            canvas, (lace_box){left + at % picture->width, top + at / picture->width, 1, 1},
            lace_color_mix(color, (lace_color){{0}}, shaded ? picture->shades[at] : 0));
    }
    paint_scale(picture, canvas, left + MARGIN, top + picture->height - SCALE_HEIGHT + 2 * MARGIN);
}

void lace_cloud_picture_free(lace_cloud_picture *picture) {
    lace_free(picture->dots);
    lace_pool_free(&picture->scratch);
}
