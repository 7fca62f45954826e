/* Makes sites of the pixels that differ from the background, or of those that differ between one
 * frame and the next. The axes are row, column and, for frames, time. */
#include "data/encoders/encoder.h"

#include "data/encoders/transform.h"

#include <math.h>
#include <string.h>

enum { ROW, COLUMN, TIME, AXES };
enum { GREY = 1, RGB = 3, WHITE = 255, MOST_SITES = 1 << 28 };

typedef enum image_colors { COLORS_OF_DATA, COLORS_GREY, COLORS_RGB } image_colors;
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
    double background, threshold, extent;
    json_t *augment;
    lace_distortion distortion;
    color_jitter jitter;
} image_settings;

static const lace_field_spec fields[] = {
    {"colors", LACE_FIELD_CHOICE, offsetof(image_settings, colors), .choices = color_names},
    {"background", LACE_FIELD_REAL, offsetof(image_settings, background), 0, 0, WHITE},
    {"threshold", LACE_FIELD_REAL, offsetof(image_settings, threshold), 0, -1, WHITE},
    {"extent", LACE_FIELD_REAL, offsetof(image_settings, extent), 0, 1, 1e5},
    {"augment", LACE_FIELD_JSON, offsetof(image_settings, augment)},
    {NULL}};

static lace_status configure(lace_encoder *encoder, const lace_raw *example) {
    image_settings *settings = encoder->settings;
    LACE_TRY_IN(lace_distortion_read(settings->augment, &settings->distortion, jitter_fields,
                                     &settings->jitter),
                "augment");
    const bool colored = settings->colors == COLORS_OF_DATA
                             ? example && example->image.channels >= RGB
                             : settings->colors == COLORS_RGB;
    encoder->channels = colored ? RGB : GREY;
    return LACE_OK;
}

static lace_status configure_image(lace_encoder *encoder, const lace_raw *example) {
    if (encoder->field.dims == 2) return configure(encoder, example);
    return LACE_FAIL(LACE_ERROR_DATA, "images need a network of 2 dimensions, not %d%s",
                     encoder->field.dims,
                     encoder->field.dims == AXES ? "; for video set \"encoder\": \"frames\"" : "");
}

static lace_status configure_frames(lace_encoder *encoder, const lace_raw *example) {
    if (encoder->field.dims == AXES) return configure(encoder, example);
    return LACE_FAIL(LACE_ERROR_DATA, "frames need a network of 3 dimensions, not %d",
                     encoder->field.dims);
}

/* Grey levels less the background, or less the frame before. */
typedef struct level_grid {
    int32_t size[AXES], channels;
    float *levels; /* [time, row, column, channels] */
} level_grid;

/* Adds a pixel in the encoder's channels. What is transparent is background. */
static inline void add_pixel(const uint8_t *pixel, int stored, int channels, float background,
                             float weight, float *levels) {
    static const float luma[RGB] = {0.299F, 0.587F, 0.114F}; /* ITU-R BT.601 */
    if (stored % 2 == 0) weight *= (float)pixel[stored - 1] / WHITE;
    if (stored >= RGB && channels == GREY) {
        for (int c = 0; c < RGB; c++) *levels += weight * luma[c] * ((float)pixel[c] - background);
        return;
    }
    for (int c = 0; c < channels; c++)
        levels[c] += weight * ((float)pixel[stored >= RGB ? c : 0] - background);
}

/* Averages blocks of pixels, so that shrinking an image by much does not skip any. */
static void reduce_frame(const lace_image *image, int32_t frame, int32_t block, float background,
                         level_grid *grid) {
    const int64_t row_values = (int64_t)grid->size[COLUMN] * grid->channels;
    const uint8_t *pixel = (const uint8_t *)image->pixels +
                           (int64_t)frame * image->height * image->width * image->channels;
    for (int32_t row = 0; row < image->height; row++) {
        float *levels =
            grid->levels + ((int64_t)frame * grid->size[ROW] + row / block) * row_values;
        const int32_t height = LACE_MIN(block, image->height - row / block * block);
        const float full_weight = 1 / ((float)height * (float)block);
        for (int32_t column = 0; column < image->width; column += block, levels += grid->channels) {
            const int32_t width = LACE_MIN(block, image->width - column);
            const float weight = width == block ? full_weight : 1 / ((float)height * (float)width);
            for (int32_t i = 0; i < width; i++, pixel += image->channels)
                add_pixel(pixel, image->channels, grid->channels, background, weight, levels);
        }
    }
}

static lace_status make_levels(const lace_encoder *encoder, const lace_image *image, int32_t block,
                               lace_pool *scratch, level_grid *grid) {
    const image_settings *settings = encoder->settings;
    *grid = (level_grid){{(int32_t)lace_divide_up(image->height, block),
                          (int32_t)lace_divide_up(image->width, block), image->frames},
                         encoder->channels};
    const int64_t frame_values = (int64_t)grid->size[ROW] * grid->size[COLUMN] * grid->channels;
    LACE_TAKE(scratch, grid->levels, image->frames * frame_values);
    memset(grid->levels, 0, (size_t)(image->frames * frame_values) * sizeof *grid->levels);
    for (int32_t frame = 0; frame < image->frames; frame++)
        reduce_frame(image, frame, block, (float)settings->background, grid);
    if (encoder->field.dims < AXES) return LACE_OK;
    grid->size[TIME]--;
    for (int64_t i = 0; i < grid->size[TIME] * frame_values; i++)
        grid->levels[i] = grid->levels[i + frame_values] - grid->levels[i];
    return LACE_OK;
}

/* Sites for each pixel: the extent, or else 1 unless the image must shrink to fit. */
static double choose_scale(const lace_encoder *encoder, const lace_image *image) {
    const image_settings *settings = encoder->settings;
    const lace_field *field = &encoder->field;
    const double side = LACE_MAX(image->height, image->width);
    if (settings->extent > 0) return settings->extent / side;
    if (!field->bounded) return 1;
    if (encoder->simplex) return fmin(1, lace_field_room(field, 2, true) / side);
    return fmin(1, fmin(field->size[ROW] / (double)image->height,
                        field->size[COLUMN] / (double)image->width));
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

/* Bilinear within a frame. False outside the image. */
static inline bool look(const level_grid *grid, const grid_view *view, const double *at,
                        float *levels) {
    for (int axis = 0; axis < AXES; axis++)
        if (!(at[axis] >= 0 && at[axis] < view->limit[axis])) return false;
    const int channels = grid->channels;
    const int64_t pitch = (int64_t)grid->size[COLUMN] * channels;
    const double y = LACE_MAX(at[ROW] - 0.5, 0), x = LACE_MAX(at[COLUMN] - 0.5, 0);
    const int32_t row = (int32_t)y, column = (int32_t)x;
    const float *corner = grid->levels + ((int64_t)at[TIME] * grid->size[ROW] + row) * pitch +
                          (int64_t)column * channels;
    if (view->snapped) {
        for (int c = 0; c < channels; c++) levels[c] = corner[c];
        return true;
    }
    const int64_t below = row + 1 < grid->size[ROW] ? pitch : 0;
    const int right = column + 1 < grid->size[COLUMN] ? channels : 0;
    const float down = (float)(y - row), across = (float)(x - column);
    for (int c = 0; c < channels; c++, corner++) {
        const float upper = corner[0] + across * (corner[right] - corner[0]);
        const float lower = corner[below] + across * (corner[below + right] - corner[below]);
        levels[c] = upper + down * (lower - upper);
    }
    return true;
}

/* Writes the active sites with their levels, and gives how many there are. */
static int64_t sample_sites(const lace_encoder *encoder, const level_grid *grid,
                            const grid_view *view, int32_t *coords, float *levels) {
    const float threshold = (float)((const image_settings *)encoder->settings)->threshold;
    const int dims = encoder->field.dims;
    int64_t rows = 0;
    for (int32_t time = view->low[TIME]; time < view->high[TIME]; time++)
        for (int32_t row = view->low[ROW]; row < view->high[ROW]; row++) {
            double at[LACE_MAX_DIMS] = {0};
            lace_affine_apply(
                &view->to_grid,
                (double[LACE_MAX_DIMS]){row + 0.5, view->low[COLUMN] + 0.5, time + 0.5}, at);
            for (int32_t column = view->low[COLUMN]; column < view->high[COLUMN]; column++) {
                float *site_levels = levels + rows * grid->channels;
                bool active = false;
                if (look(grid, view, at, site_levels))
                    for (int c = 0; c < grid->channels; c++)
                        active |= fabsf(site_levels[c]) > threshold;
                coords[rows * dims + ROW] = row;
                coords[rows * dims + COLUMN] = column;
                if (dims == AXES) coords[rows * dims + TIME] = time;
                rows += active;
                for (int axis = 0; axis < AXES; axis++)
                    at[axis] += view->to_grid.matrix[axis][COLUMN];
            }
        }
    return rows;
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
        const float divisor = (float)(WHITE / exp(contrast + tint));
        for (int64_t i = c; i < rows * encoder->channels; i += encoder->channels)
            values[i] = values[i] / divisor + offset;
    }
}

static lace_status encode(const lace_encoder *encoder, const lace_raw *raw, lace_random *augment,
                          lace_pool *scratch, lace_encoded *encoded) {
    const lace_image *image = &raw->image;
    if (encoder->field.dims == AXES && image->frames < 2)
        return LACE_FAIL(LACE_ERROR_DATA, "differences need a folder of at least two frames");
    const double scale = choose_scale(encoder, image);
    const int32_t block = (int32_t)fmax(1, 1 / scale);
    level_grid grid;
    LACE_TRY(make_levels(encoder, image, block, scratch, &grid));
    grid_view view = {
        .limit = {image->height / (double)block, image->width / (double)block, grid.size[TIME]}};
    LACE_TRY(make_view(encoder, scale * block, augment, &view));

    double sites = 1;
    for (int axis = 0; axis < AXES; axis++) sites *= (double)view.high[axis] - view.low[axis];
    if (sites > MOST_SITES)
        return LACE_FAIL(
            LACE_ERROR_UNSUPPORTED,
            "the image covers %.0f sites, beyond the limit of %d: set a smaller \"extent\"", sites,
            MOST_SITES);
    int32_t *coords = NULL;
    float *features = NULL;
    LACE_TAKE(scratch, coords, (int64_t)sites * encoder->field.dims);
    LACE_TAKE(scratch, features, (int64_t)sites * encoder->channels);
    const int64_t rows = sample_sites(encoder, &grid, &view, coords, features);
    levels_to_features(encoder, augment, rows, features);
    *encoded = (lace_encoded){.rows = rows, .coords = coords, .features = features};
    return LACE_OK;
}

const lace_encoder_type lace_image_encoder = {.name = "image",
                                              .kind = LACE_RAW_IMAGE,
                                              .fields = fields,
                                              .settings_bytes = sizeof(image_settings),
                                              .configure = configure_image,
                                              .encode = encode};
const lace_encoder_type lace_frames_encoder = {.name = "frames",
                                               .kind = LACE_RAW_IMAGE,
                                               .fields = fields,
                                               .settings_bytes = sizeof(image_settings),
                                               .configure = configure_frames,
                                               .encode = encode};
