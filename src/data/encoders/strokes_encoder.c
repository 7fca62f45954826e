/* Draws strokes: poses them, walks along them in even steps, and gives each site that the pen
 * touches the mean of the features of its steps. The axes are y, x and, in 3-D, time. */
#include "data/encoders/encoder.h"

#include "data/encoders/signature.h"
#include "data/encoders/transform.h"

#include <math.h>
#include <string.h>

enum { Y, X, TIME, AXES };
enum { DIRECTIONS = 8, ORIENTATIONS = 4, UNBOUNDED_EXTENT = 32, MOST_STEPS = 1 << 24 };
enum { MOST_CHANNELS = (2 << LACE_DEEPEST_SIGNATURE) + AXES };

static const double step_length = 0.5; /* sites */
static const double default_share_of_field = 0.75;

typedef enum stroke_features { INK, DIRECTED, UNDIRECTED, SIGNATURE } stroke_features;
static const char *const feature_names[] = {"ink", "directions", "undirected", "signature", NULL};

/* How one hand differs from another, beyond an affine map. */
typedef struct handwriting {
    double warp;    /* sites: the height of the waves that bend the drawing */
    double jitter;  /* sites: how far each stroke moves by itself */
    double reverse; /* the chance that a stroke is drawn from its other end */
} handwriting;

static const lace_field_spec hand_fields[] = {
    {"warp", LACE_FIELD_REAL, offsetof(handwriting, warp), .high = 1e5},
    {"jitter", LACE_FIELD_REAL, offsetof(handwriting, jitter), .high = 1e5},
    {"reverse", LACE_FIELD_REAL, offsetof(handwriting, reverse), .high = 1},
    {NULL}};

typedef struct stroke_settings {
    stroke_features features;
    int32_t depth;
    double window, extent, voxel, duration;
    bool position, progress, shrinks;
    lace_overflow overflow;
    json_t *augment;
    lace_distortion distortion;
    handwriting hand;
    lace_affine to_field;
} stroke_settings;

static const lace_field_spec fields[] = {
    {"features", LACE_FIELD_CHOICE, offsetof(stroke_settings, features), INK,
     .choices = feature_names},
    {"depth", LACE_FIELD_INT, offsetof(stroke_settings, depth), 2, 0, LACE_DEEPEST_SIGNATURE},
    {"window", LACE_FIELD_REAL, offsetof(stroke_settings, window), 2, 0.5, 1000},
    {"extent", LACE_FIELD_REAL, offsetof(stroke_settings, extent), 0, 1, 1e5},
    {"voxel", LACE_FIELD_REAL, offsetof(stroke_settings, voxel), .high = 1e12},
    {"duration", LACE_FIELD_REAL, offsetof(stroke_settings, duration), 0, 1, 1e5},
    {"position", LACE_FIELD_BOOL, offsetof(stroke_settings, position)},
    {"progress", LACE_FIELD_BOOL, offsetof(stroke_settings, progress)},
    {"overflow", LACE_FIELD_CHOICE, offsetof(stroke_settings, overflow), LACE_OVERFLOW_UNSAID,
     .choices = lace_overflow_names},
    {"augment", LACE_FIELD_JSON, offsetof(stroke_settings, augment)},
    {NULL}};

static int pen_channels(const stroke_settings *settings) {
    switch (settings->features) {
    case DIRECTED: return 1 + DIRECTIONS;
    case UNDIRECTED: return 1 + ORIENTATIONS;
    case SIGNATURE: return lace_signature_terms(settings->depth);
    default: return 1;
    }
}

static lace_status check_settings(const lace_encoder *encoder) {
    const stroke_settings *settings = encoder->settings;
    const lace_field *field = &encoder->field;
    if (settings->extent > 0 && settings->voxel > 0)
        return LACE_FAIL(LACE_ERROR_DATA, "give \"voxel\" or \"extent\", not both");
    if (settings->features != SIGNATURE) {
        LACE_TRY(lace_encoder_refuse_key(encoder, "depth", "\"features\" is \"signature\""));
        LACE_TRY(lace_encoder_refuse_key(encoder, "window", "\"features\" is \"signature\""));
    }
    if (field->dims < AXES) LACE_TRY(lace_encoder_refuse_key(encoder, "duration", "\"dims\" is 3"));
    if (!settings->shrinks) return LACE_OK;
    if (field->dims == AXES)
        LACE_TRY(lace_field_check_length("duration", settings->duration, field->size[TIME]));
    return lace_field_check_length("extent", settings->extent,
                                   LACE_MAX(field->size[Y], field->size[X]));
}

static lace_status configure(lace_encoder *encoder, const lace_raw *example) {
    (void)example;
    stroke_settings *settings = encoder->settings;
    const lace_field *field = &encoder->field;
    if (field->dims != 2 && field->dims != 3)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "strokes need a network of 2 dimensions, or 3 with time, not %d",
                         field->dims);
    LACE_TRY_IN(lace_distortion_read(settings->augment, &settings->distortion, hand_fields,
                                     &settings->hand),
                "augment");
    settings->shrinks = lace_overflow_shrinks(settings->overflow, encoder->revision, field);
    LACE_TRY(check_settings(encoder));
    if (settings->extent == 0)
        settings->extent =
            field->bounded ? default_share_of_field * lace_field_room(field, 2, encoder->simplex)
                           : UNBOUNDED_EXTENT;
    if (settings->duration == 0)
        settings->duration = field->bounded && field->dims == 3 && !encoder->simplex
                                 ? field->size[TIME] - 1
                                 : settings->extent;
    settings->to_field = lace_affine_onto_field(field, encoder->simplex);
    encoder->channels = pen_channels(settings) + 2 * settings->position + settings->progress;
    return LACE_OK;
}

/* Strokes as positions in sites from the middle. In 2-D their time is 0. */
typedef struct pen_path {
    int32_t strokes;
    const int32_t *first;
    double (*points)[AXES];
} pen_path;

/* Centres the drawing's box, and scales it by the voxel or else its longer side to the extent. */
static lace_affine fit(const lace_encoder *encoder, const pen_path *path) {
    const stroke_settings *settings = encoder->settings;
    double low[AXES] = {INFINITY, INFINITY, INFINITY},
           high[AXES] = {-INFINITY, -INFINITY, -INFINITY};
    for (int32_t p = 0; p < path->first[path->strokes]; p++)
        for (int axis = 0; axis < AXES; axis++) {
            low[axis] = LACE_MIN(low[axis], path->points[p][axis]);
            high[axis] = LACE_MAX(high[axis], path->points[p][axis]);
        }
    const double side = fmax(high[Y] - low[Y], high[X] - low[X]), time = high[TIME] - low[TIME];
    lace_affine map = lace_affine_identity(AXES);
    for (int axis = 0; axis < AXES; axis++)
        lace_affine_shift(&map, axis, -(low[axis] + high[axis]) / 2);
    const double fitted = side > 0 ? settings->extent / side : 0;
    for (int axis = Y; axis <= X; axis++)
        lace_affine_scale(&map, axis, settings->voxel > 0 ? 1 / settings->voxel : fitted);
    lace_affine_scale(&map, TIME,
                      time > 0 && encoder->field.dims == AXES ? settings->duration / time : 0);
    return map;
}

/* Moves each coordinate by a wave along each axis, about as long as the drawing is wide. */
static void warp(const stroke_settings *settings, lace_random *random, const pen_path *path) {
    for (int axis = Y; axis <= X; axis++)
        for (int along = Y; along <= X; along++) {
            const double height = settings->hand.warp * lace_random_between(random, 0, 1);
            const double pace = lace_random_between(random, M_PI, 3 * M_PI) / settings->extent;
            const double phase = lace_random_between(random, 0, 2 * M_PI);
            for (int32_t p = 0; p < path->first[path->strokes]; p++)
                path->points[p][axis] +=
                    height * sinf((float)(pace * path->points[p][along] + phase));
        }
}

/* Times stay in their order. */
static void reverse(double (*points)[AXES], int32_t count) {
    for (int32_t early = 0, late = count - 1; early < late; early++, late--)
        for (int axis = Y; axis <= X; axis++) {
            const double held = points[early][axis];
            points[early][axis] = points[late][axis];
            points[late][axis] = held;
        }
}

static void vary_hand(const stroke_settings *settings, lace_random *random, const pen_path *path) {
    const handwriting *hand = &settings->hand;
    if (hand->warp > 0) warp(settings, random, path);
    for (int32_t s = 0; s < path->strokes; s++) {
        double(*points)[AXES] = path->points + path->first[s];
        const int32_t count = path->first[s + 1] - path->first[s];
        if (lace_random_unit(random) < hand->reverse) reverse(points, count);
        for (int axis = Y; axis <= X; axis++) {
            const double offset = lace_random_between(random, -hand->jitter, hand->jitter);
            for (int32_t p = 0; p < count; p++) points[p][axis] += offset;
        }
    }
}

/* Values far from 0, such as Unix times, are measured from their least. Others are taken as floats,
 * which is what stored models were trained on. */
static void take_points(const lace_strokes *strokes, const pen_path *path) {
    static const double far = 256; /* lengths of the drawing */
    static const int column_of[AXES] = {[Y] = 1, [X] = 0, [TIME] = 2};
    const int64_t count = strokes->first[strokes->count];
    for (int axis = 0; axis < AXES; axis++) {
        const double *values = strokes->points + column_of[axis];
        double low = INFINITY, high = -INFINITY;
        for (int64_t p = 0; p < count; p++) {
            low = LACE_MIN(low, values[AXES * p]);
            high = LACE_MAX(high, values[AXES * p]);
        }
        const bool as_floats = fmax(-low, high) <= far * (high - low);
        for (int64_t p = 0; p < count; p++)
            path->points[p][axis] = as_floats ? (float)values[AXES * p] : values[AXES * p] - low;
    }
}

static void shrink_into_field(const lace_encoder *encoder, const pen_path *path, lace_affine *map) {
    const stroke_settings *settings = encoder->settings;
    double factor = 1;
    for (int32_t p = 0; p < path->first[path->strokes]; p++) {
        double posed[LACE_MAX_DIMS];
        lace_affine_apply(map, path->points[p], posed);
        factor = fmin(factor, lace_field_shrinkage(&encoder->field, &settings->to_field, posed));
    }
    for (int axis = 0; axis < AXES; axis++) lace_affine_scale(map, axis, factor);
}

static lace_status pose(const lace_encoder *encoder, const lace_strokes *strokes,
                        lace_random *augment, lace_pool *scratch, pen_path *path) {
    const stroke_settings *settings = encoder->settings;
    const int32_t count = strokes->first[strokes->count];
    *path = (pen_path){strokes->count, strokes->first};
    LACE_TAKE(scratch, path->points, count);
    take_points(strokes, path);
    lace_affine map = fit(encoder, path);
    if (settings->shrinks) shrink_into_field(encoder, path, &map);
    if (augment) lace_affine_distort(&map, 2, &settings->distortion, augment);
    for (int32_t p = 0; p < count; p++) {
        double posed[LACE_MAX_DIMS];
        lace_affine_apply(&map, path->points[p], posed);
        memcpy(path->points[p], posed, sizeof *path->points);
    }
    if (augment) vary_hand(settings, augment, path);
    return LACE_OK;
}

static double distance(const double *a, const double *b) {
    double sum = 0;
    for (int axis = 0; axis < AXES; axis++) sum += (b[axis] - a[axis]) * (b[axis] - a[axis]);
    return sqrt(sum);
}

/* Writes points a step apart along a stroke, with both its ends, and gives how many. */
static int32_t walk_stroke(double (*points)[AXES], int32_t count, double (*steps)[AXES]) {
    int32_t made = 0;
    memcpy(steps[made++], points[0], sizeof *steps);
    double ahead = step_length; /* from the point in hand to the next step */
    for (int32_t p = 0; p + 1 < count; p++) {
        const double length = distance(points[p], points[p + 1]);
        while (ahead < length) {
            for (int axis = 0; axis < AXES; axis++)
                steps[made][axis] =
                    points[p][axis] + (points[p + 1][axis] - points[p][axis]) * (ahead / length);
            made++;
            ahead += step_length;
        }
        ahead -= length;
    }
    if (count > 1) memcpy(steps[made++], points[count - 1], sizeof *steps);
    return made;
}

static lace_status resample(const pen_path *path, lace_pool *scratch, pen_path *even) {
    double most_steps = 0;
    for (int32_t s = 0; s < path->strokes; s++) {
        most_steps += 3; /* its ends, and one for rounding */
        for (int32_t p = path->first[s] + 1; p < path->first[s + 1]; p++)
            most_steps += distance(path->points[p - 1], path->points[p]) / step_length;
    }
    if (!(most_steps <= MOST_STEPS))
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "the strokes are longer than the limit of %.0f sites",
                         MOST_STEPS * step_length);
    int32_t *first = NULL;
    LACE_TAKE(scratch, first, path->strokes + 1);
    *even = (pen_path){path->strokes, first};
    LACE_TAKE(scratch, even->points, (int64_t)most_steps);
    first[0] = 0;
    for (int32_t s = 0; s < path->strokes; s++) {
        const int32_t count = path->first[s + 1] - path->first[s];
        first[s + 1] = first[s];
        if (count > 0)
            first[s + 1] +=
                walk_stroke(path->points + path->first[s], count, even->points + first[s]);
    }
    return LACE_OK;
}

/* Splits a unit vector between the axis and the diagonal on either side of it. Direction 0 is
 * right, and they go on clockwise; of four, opposite ones are the same. */
static void split_direction(const double *from, const double *to, int bins, float *features) {
    const double down = to[Y] - from[Y], right = to[X] - from[X];
    const double length = sqrt(down * down + right * right);
    if (length == 0) return;
    const int straight = fabs(right) >= fabs(down) ? (right > 0 ? 0 : 4) : (down > 0 ? 2 : 6);
    const int diagonal = down > 0 ? (right > 0 ? 1 : 3) : (right > 0 ? 7 : 5);
    /* NOLINTNEXTLINE(*.DivideZero): directions have bins */
    features[straight % bins] += (float)(fabs(fabs(right) - fabs(down)) / length);
    features[diagonal % bins] += (float)(M_SQRT2 * LACE_MIN(fabs(right), fabs(down)) / length);
}

/* Of the stroke within the window on either side of step `at`, in units of the window. */
static void add_signature(const stroke_settings *settings, const pen_path *path, int32_t stroke,
                          int32_t at, float *features) {
    const int32_t reach = (int32_t)(settings->window / step_length);
    const int32_t last = LACE_MIN(at + reach, path->first[stroke + 1] - 1);
    float signature[MOST_CHANNELS];
    lace_signature_begin(settings->depth, signature);
    for (int32_t p = LACE_MAX(at - reach, path->first[stroke]); p < last; p++) {
        const double *from = path->points[p], *to = path->points[p + 1];
        const float step[] = {(float)((to[Y] - from[Y]) / settings->window),
                              (float)((to[X] - from[X]) / settings->window)};
        lace_signature_extend(settings->depth, step, signature);
    }
    for (int i = 1; i < lace_signature_terms(settings->depth); i++) features[i] += signature[i];
}

/* Channel 0, the ink, counts the steps. */
static void add_features(const stroke_settings *settings, const pen_path *path, int32_t stroke,
                         int32_t at, float *features) {
    features[0] += 1;
    if (settings->features == SIGNATURE)
        add_signature(settings, path, stroke, at, features);
    else if (settings->features != INK)
        split_direction(path->points[LACE_MAX(at - 1, path->first[stroke])],
                        path->points[LACE_MIN(at + 1, path->first[stroke + 1] - 1)],
                        settings->features == DIRECTED ? DIRECTIONS : ORIENTATIONS, features + 1);
    features += pen_channels(settings);
    for (int axis = Y; settings->position && axis <= X; axis++)
        *features++ += (float)(2 * path->points[at][axis] / settings->extent);
    if (settings->progress)
        *features += (float)(2 * at + 1) / (float)path->first[path->strokes] - 1;
}

/* The sites touched so far. Unlike a lace_cell_table it is sized once, and its arrays are the
 * encoded sample's own. */
typedef struct site_canvas {
    int dims;
    int32_t channels, rows;
    int32_t *coords, *table;
    float *features;
    uint32_t mask;
} site_canvas;

static lace_status begin_canvas(const lace_encoder *encoder, int32_t most_rows, lace_pool *scratch,
                                site_canvas *canvas) {
    uint32_t slots = 2;
    while (slots < 2 * (uint32_t)most_rows) slots *= 2;
    *canvas = (site_canvas){encoder->field.dims, encoder->channels, .mask = slots - 1};
    LACE_TAKE(scratch, canvas->coords, (int64_t)most_rows * canvas->dims);
    LACE_TAKE(scratch, canvas->features, (int64_t)most_rows * canvas->channels);
    LACE_TAKE(scratch, canvas->table, slots);
    memset(canvas->table, -1, slots * sizeof *canvas->table);
    return LACE_OK;
}

static float *features_at(site_canvas *canvas, const int32_t *site) {
    const size_t site_bytes = (size_t)canvas->dims * sizeof *site;
    uint64_t hash = 0;
    for (int axis = 0; axis < canvas->dims; axis++) hash = lace_key(hash, (uint32_t)site[axis]);
    for (;; hash++) {
        int32_t *slot = &canvas->table[hash & canvas->mask];
        const int64_t row = *slot < 0 ? canvas->rows : *slot;
        float *features = canvas->features + row * canvas->channels;
        if (*slot < 0) {
            *slot = canvas->rows++;
            memcpy(canvas->coords + row * canvas->dims, site, site_bytes);
            return memset(features, 0, (size_t)canvas->channels * sizeof *features);
        }
        if (memcmp(canvas->coords + row * canvas->dims, site, site_bytes) == 0) return features;
    }
}

static bool find_site(const lace_encoder *encoder, const double *point, int32_t *site) {
    const stroke_settings *settings = encoder->settings;
    double place[LACE_MAX_DIMS];
    lace_affine_apply(&settings->to_field, point, place);
    for (int axis = 0; axis < settings->to_field.dims; axis++) {
        if (encoder->field.bounded ? !(place[axis] >= 0 && place[axis] < encoder->field.size[axis])
                                   : !(fabs(place[axis]) < INT32_MAX))
            return false;
        site[axis] = (int32_t)floor(place[axis]);
    }
    return true;
}

static lace_status encode(const lace_encoder *encoder, const lace_raw *raw, lace_random *augment,
                          lace_pool *scratch, lace_encoded *encoded) {
    pen_path posed, path;
    site_canvas canvas;
    LACE_TRY(pose(encoder, &raw->strokes, augment, scratch, &posed));
    LACE_TRY(resample(&posed, scratch, &path));
    LACE_TRY(begin_canvas(encoder, path.first[path.strokes], scratch, &canvas));
    for (int32_t stroke = 0; stroke < path.strokes; stroke++)
        for (int32_t at = path.first[stroke]; at < path.first[stroke + 1]; at++) {
            int32_t site[LACE_MAX_DIMS] = {0};
            if (find_site(encoder, path.points[at], site))
                add_features(encoder->settings, &path, stroke, at, features_at(&canvas, site));
        }
    for (int64_t row = 0; row < canvas.rows; row++) {
        float *features = canvas.features + row * canvas.channels;
        const float steps = features[0];
        for (int32_t c = 0; c < canvas.channels; c++) features[c] /= steps;
    }
    *encoded =
        (lace_encoded){.rows = canvas.rows, .coords = canvas.coords, .features = canvas.features};
    return LACE_OK;
}

const lace_encoder_type lace_strokes_encoder = {.name = "strokes",
                                                .kind = LACE_RAW_STROKES,
                                                .fields = fields,
                                                .settings_bytes = sizeof(stroke_settings),
                                                .configure = configure,
                                                .encode = encode,
                                                .revision = 2,
                                                .needs_revision = lace_network_may_overflow};
