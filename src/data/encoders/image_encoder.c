/* Makes sites of the pixels that differ from the background, or of those that differ between one
 * frame and the next. The axes are row, column and, for frames, time. */
#include "data/encoders/encoder.h"

#include "data/encoders/levels.h"
#include "data/encoders/transform.h"

#include <math.h>
#include <string.h>

enum { ROW, COLUMN, TIME, AXES };
enum { MOST_SITES = 1 << 28 };

typedef enum image_colors { COLORS_OF_MODEL, COLORS_GREY, COLORS_RGB } image_colors;
static const char *const color_names[] = {"auto", "grey", "rgb", NULL};

/* The limits of a random change of the active pixels' features. */
typedef struct color_jitter {
    double brightness; /* added, as a share of white */
    double contrast;   /* the logarithm of a factor for all channels */
    double tint;       /* the same, for each channel */
} color_jitter;

static const lace_field_spec jitter_fields[] = {
    {"brightness", LACE_FIELD_REAL, offsetof(color_jitter, brightness), .high = 1},
    {"contrast", LACE_FIELD_REAL, offsetof(color_jitter, contrast), .high = 2},
    {"tint", LACE_FIELD_REAL, offsetof(color_jitter, tint), .high = 2},
    {NULL}};

typedef struct image_settings {
    image_colors colors;
    double background, threshold, white, extent;
    lace_overflow overflow;
    bool shrinks;
    json_t *augment;
    lace_distortion distortion;
    color_jitter jitter;
} image_settings;

static const lace_field_spec fields[] = {
    {"colors", LACE_FIELD_CHOICE, offsetof(image_settings, colors), .choices = color_names},
    {"background", LACE_FIELD_REAL, offsetof(image_settings, background), 0, 0, LACE_WHITE},
    {"threshold", LACE_FIELD_REAL, offsetof(image_settings, threshold), 0, -1, LACE_WHITE},
    {"white", LACE_FIELD_REAL, offsetof(image_settings, white), 0, 1e-30, 1e39},
    {"extent", LACE_FIELD_REAL, offsetof(image_settings, extent), 0, 1, 1e5},
    {"overflow", LACE_FIELD_CHOICE, offsetof(image_settings, overflow), LACE_OVERFLOW_UNSAID,
     .choices = lace_overflow_names},
    {"augment", LACE_FIELD_JSON, offsetof(image_settings, augment)},
    {NULL}};

static lace_status configure(lace_encoder *encoder) {
    image_settings *settings = encoder->settings;
    const lace_field *field = &encoder->field;
    LACE_TRY_IN(lace_distortion_read(settings->augment, &settings->distortion, jitter_fields,
                                     &settings->jitter),
                "augment");
    const bool colored = settings->colors == COLORS_OF_MODEL ? encoder->model_channels == LACE_RGB
                                                             : settings->colors == COLORS_RGB;
    encoder->channels = colored ? LACE_RGB : LACE_GREY;
    settings->shrinks = lace_overflow_shrinks(settings->overflow, encoder->revision, field);
    if (!settings->shrinks) return LACE_OK;
    return lace_field_check_length("extent", settings->extent,
                                   LACE_MAX(field->size[ROW], field->size[COLUMN]));
}

static lace_status configure_image(lace_encoder *encoder, const lace_raw *example) {
    (void)example;
    if (encoder->field.dims == 2) return configure(encoder);
    return LACE_FAIL(LACE_ERROR_DATA, "images need a network of 2 dimensions, not %d%s",
                     encoder->field.dims,
                     encoder->field.dims == AXES ? "; for video set \"encoder\": \"frames\"" : "");
}

static lace_status configure_frames(lace_encoder *encoder, const lace_raw *example) {
    (void)example;
    if (encoder->field.dims == AXES) return configure(encoder);
    return LACE_FAIL(LACE_ERROR_DATA, "frames need a network of 3 dimensions, not %d",
                     encoder->field.dims);
}

/* The steps of a clip: one from each frame to the next, unless it must shrink to fit. */
static int32_t choose_steps(const lace_encoder *encoder, const lace_image *image) {
    const lace_field *field = &encoder->field;
    if (field->dims < AXES) return 0;
    if (!((const image_settings *)encoder->settings)->shrinks) return image->frames - 1;
    const double room =
        encoder->simplex ? lace_field_room(field, AXES, true) / sqrt(AXES) : field->size[TIME];
    return (int32_t)fmin(image->frames - 1, fmax(room, 1));
}

/* Sites for each pixel: by the extent, or else 1, unless the image must shrink to fit. */
static double choose_scale(const lace_encoder *encoder, const lace_image *image, int32_t steps) {
    const image_settings *settings = encoder->settings;
    const lace_field *field = &encoder->field;
    const double side = LACE_MAX(image->height, image->width);
    const double asked = settings->extent > 0 ? settings->extent / side : 1;
    if (!field->bounded || (settings->extent > 0 && !settings->shrinks)) return asked;
    if (!encoder->simplex)
        return fmin(asked, fmin(field->size[ROW] / (double)image->height,
                                field->size[COLUMN] / (double)image->width));
    if (!settings->shrinks) return fmin(asked, lace_field_room(field, 2, true) / side);
    /* Its corners too must lie in the ball that the triangle or tetrahedron holds. */
    const double ball = lace_field_room(field, field->dims, true);
    const double diagonal = sqrt(fmax(ball * ball - (double)steps * steps, 1));
    return fmin(asked, diagonal / hypot(image->height, image->width));
}

/* Where a map only shifts and flips, whole pixels are put on whole sites to keep them sharp. */
static bool snap_to_sites(lace_affine *map) {
    for (int i = 0; i < AXES; i++)
        for (int j = 0; j < AXES; j++)
            if (fabs(map->matrix[i][j]) != (i == j)) return false;
    for (int axis = 0; axis < AXES; axis++) map->shift[axis] = ceil(map->shift[axis] - 0.5);
    return true;
}

/* How the sites of a field look into a grid of levels. A flat image has one time, 0. */
typedef struct grid_view {
    lace_affine to_grid;
    bool snapped;
    double limit[AXES];            /* of the image, in the grid */
    int32_t low[AXES], high[AXES]; /* the sites that may see it */
} grid_view;

static void bound_view(const lace_field *field, const lace_affine *to_field, grid_view *view) {
    for (int axis = 0; axis < AXES; axis++) {
        double low = to_field->shift[axis], high = low;
        for (int j = 0; j < AXES; j++) {
            low += fmin(0, to_field->matrix[axis][j] * view->limit[j]);
            high += fmax(0, to_field->matrix[axis][j] * view->limit[j]);
        }
        const bool bounded = field->bounded && axis < field->dims;
        const double least = bounded ? 0 : INT32_MIN,
                     most = bounded ? field->size[axis] : INT32_MAX;
        view->low[axis] = (int32_t)fmin(fmax(floor(low), least), most);
        view->high[axis] = (int32_t)fmin(fmax(ceil(high), least), most);
    }
}

static lace_status make_view(const lace_encoder *encoder, double sites_per_cell,
                             lace_random *augment, grid_view *view) {
    const image_settings *settings = encoder->settings;
    const int dims = encoder->field.dims;
    lace_affine map = lace_affine_identity(AXES);
    for (int axis = 0; axis < dims; axis++) lace_affine_shift(&map, axis, -view->limit[axis] / 2);
    lace_affine_scale(&map, ROW, sites_per_cell);
    lace_affine_scale(&map, COLUMN, sites_per_cell);
    if (augment) lace_affine_distort(&map, 2, &settings->distortion, augment);
    if (encoder->simplex) lace_affine_to_lattice(&map, dims);
    lace_affine_to_middle(&map, &encoder->field, encoder->simplex);
    view->snapped = snap_to_sites(&map);
    bound_view(&encoder->field, &map, view);
    if (lace_affine_invert(&map, &view->to_grid)) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "the image is scaled down to nothing");
}

/* Bilinear. False outside the image. */
static inline bool look(const lace_level_grid *grid, const grid_view *view, const double *at,
                        float *levels) {
    for (int axis = ROW; axis <= COLUMN; axis++)
        if (!(at[axis] >= 0 && at[axis] < view->limit[axis])) return false;
    const int channels = grid->channels;
    const int64_t pitch = (int64_t)grid->columns * channels;
    const double y = LACE_MAX(at[ROW] - 0.5, 0), x = LACE_MAX(at[COLUMN] - 0.5, 0);
    const int32_t row = (int32_t)y, column = (int32_t)x;
    const float *corner = grid->levels + row * pitch + (int64_t)column * channels;
    if (view->snapped) {
        for (int c = 0; c < channels; c++) levels[c] = corner[c];
        return true;
    }
    const int64_t below = row + 1 < grid->rows ? pitch : 0;
    const int right = column + 1 < grid->columns ? channels : 0;
    const float down = (float)(y - row), across = (float)(x - column);
    for (int c = 0; c < channels; c++, corner++) {
        const float upper = corner[0] + across * (corner[right] - corner[0]);
        const float lower = corner[below] + across * (corner[below + right] - corner[below]);
        levels[c] = upper + down * (lower - upper);
    }
    return true;
}

/* The active sites so far. */
typedef struct site_list {
    int64_t rows, capacity;
    int32_t *coords;
    float *levels;
} site_list;

static lace_status reserve_sites(const lace_encoder *encoder, double more, lace_pool *scratch,
                                 site_list *sites) {
    const double needed = (double)sites->rows + more;
    if (needed > MOST_SITES)
        return LACE_FAIL(
            LACE_ERROR_UNSUPPORTED,
            "the image covers %.0f sites, beyond the limit of %d: set a smaller \"extent\"", needed,
            MOST_SITES);
    if (sites->coords && needed <= (double)sites->capacity) return LACE_OK;
    const int64_t dims = encoder->field.dims, channels = encoder->channels;
    site_list larger = {sites->rows, LACE_MAX((int64_t)needed, 2 * sites->capacity)};
    LACE_TAKE(scratch, larger.coords, larger.capacity * dims);
    LACE_TAKE(scratch, larger.levels, larger.capacity * channels);
    if (sites->coords) {
        memcpy(larger.coords, sites->coords, (size_t)(sites->rows * dims) * sizeof(int32_t));
        memcpy(larger.levels, sites->levels, (size_t)(sites->rows * channels) * sizeof(float));
    }
    lace_pool_give(scratch, sites->coords);
    lace_pool_give(scratch, sites->levels);
    *sites = larger;
    return LACE_OK;
}

static void find_in_grid(const grid_view *view, int32_t row, int32_t time, double *at) {
    lace_affine_apply(&view->to_grid,
                      (double[LACE_MAX_DIMS]){row + 0.5, view->low[COLUMN] + 0.5, time + 0.5}, at);
}

/* Adds the active sites of one time, with their levels. */
static void sample_plane(const lace_encoder *encoder, const lace_level_grid *grid,
                         const grid_view *view, int32_t time, site_list *sites) {
    const float threshold = (float)((const image_settings *)encoder->settings)->threshold;
    const int dims = encoder->field.dims;
    int64_t rows = sites->rows;
    for (int32_t row = view->low[ROW]; row < view->high[ROW]; row++) {
        double at[LACE_MAX_DIMS] = {0};
        find_in_grid(view, row, time, at);
        for (int32_t column = view->low[COLUMN]; column < view->high[COLUMN]; column++) {
            float *levels = sites->levels + rows * grid->channels;
            bool active = false;
            if (look(grid, view, at, levels))
                for (int c = 0; c < grid->channels; c++) active |= fabsf(levels[c]) > threshold;
            int32_t *site = sites->coords + rows * dims;
            site[ROW] = row;
            site[COLUMN] = column;
            if (dims == AXES) site[TIME] = time;
            rows += active;
            for (int axis = ROW; axis <= COLUMN; axis++)
                at[axis] += view->to_grid.matrix[axis][COLUMN];
        }
    }
    sites->rows = rows;
}

/* On either lattice, the sites of one time all see the same step of a clip. */
static lace_status sample_sites(const lace_encoder *encoder, lace_level_grid *grid,
                                const grid_view *view, lace_pool *scratch, site_list *sites) {
    const double plane = ((double)view->high[ROW] - view->low[ROW]) *
                         ((double)view->high[COLUMN] - view->low[COLUMN]);
    LACE_TRY(reserve_sites(encoder, plane, scratch, sites));
    LACE_TRY(lace_level_grid_begin(grid, scratch));
    for (int32_t time = view->low[TIME]; time < view->high[TIME]; time++) {
        double at[LACE_MAX_DIMS] = {0};
        find_in_grid(view, view->low[ROW], time, at);
        if (!(at[TIME] >= 0 && at[TIME] < view->limit[TIME])) continue;
        LACE_TRY(lace_level_grid_seek(grid, (int32_t)at[TIME]));
        LACE_TRY(reserve_sites(encoder, plane, scratch, sites));
        sample_plane(encoder, grid, view, time, sites);
    }
    return lace_level_grid_check(grid);
}

static void levels_to_features(const lace_encoder *encoder, lace_random *augment, int64_t rows,
                               float *values) {
    const color_jitter *jitter = &((const image_settings *)encoder->settings)->jitter;
    const double contrast =
        augment ? lace_random_between(augment, -jitter->contrast, jitter->contrast) : 0;
    const float offset =
        augment ? (float)lace_random_between(augment, -jitter->brightness, jitter->brightness) : 0;
    for (int c = 0; c < encoder->channels; c++) {
        const double tint = augment ? lace_random_between(augment, -jitter->tint, jitter->tint) : 0;
        const float divisor = (float)(LACE_WHITE / exp(contrast + tint));
        for (int64_t i = c; i < rows * encoder->channels; i += encoder->channels)
            values[i] = values[i] / divisor + offset;
    }
}

static lace_status encode(const lace_encoder *encoder, const lace_raw *raw, lace_random *augment,
                          lace_pool *scratch, lace_encoded *encoded) {
    const image_settings *settings = encoder->settings;
    const lace_image *image = &raw->image;
    if (encoder->field.dims == AXES && image->frames < 2)
        return LACE_FAIL(LACE_ERROR_DATA, "differences need a folder of at least two frames");
    const int32_t steps = choose_steps(encoder, image);
    const double scale = choose_scale(encoder, image, steps);
    const int32_t block = (int32_t)fmax(1, 1 / scale);
    grid_view view = {
        .limit = {image->height / (double)block, image->width / (double)block, LACE_MAX(steps, 1)}};
    LACE_TRY(make_view(encoder, scale * block, augment, &view));

    lace_level_grid grid = {.image = image,
                            .channels = encoder->channels,
                            .block = block,
                            .steps = steps,
                            .background = (float)settings->background,
                            .white = settings->white};
    site_list sites = {0};
    const lace_status status = sample_sites(encoder, &grid, &view, scratch, &sites);
    lace_level_grid_end(&grid);
    LACE_TRY(status);
    levels_to_features(encoder, augment, sites.rows, sites.levels);
    *encoded = (lace_encoded){.rows = sites.rows, .coords = sites.coords, .features = sites.levels};
    return LACE_OK;
}

const lace_encoder_type lace_image_encoder = {.name = "image",
                                              .kind = LACE_RAW_IMAGE,
                                              .fields = fields,
                                              .settings_bytes = sizeof(image_settings),
                                              .configure = configure_image,
                                              .encode = encode,
                                              .revision = 2,
                                              .needs_revision = lace_network_may_overflow};
const lace_encoder_type lace_frames_encoder = {.name = "frames",
                                               .kind = LACE_RAW_IMAGE,
                                               .fields = fields,
                                               .settings_bytes = sizeof(image_settings),
                                               .configure = configure_frames,
                                               .encode = encode,
                                               .revision = 2,
                                               .needs_revision = lace_network_may_overflow};
