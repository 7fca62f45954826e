#include "data/encoders/levels.h"

#include <math.h>
#include <string.h>

enum { MOST_STORED = LACE_RGB + 1 };

static int64_t cell_values(const lace_level_grid *grid) {
    return (int64_t)grid->rows * grid->columns * grid->channels;
}

static lace_status fail_without_white(const char *fault) {
    return LACE_FAIL(LACE_ERROR_DATA,
                     "its levels %s, and the model learnt from none such; give the level of white, "
                     "as in --set input.white=255",
                     fault);
}

/* Brings a pixel of more than 8 bits to their range. Its opacity has the range of its type. */
static void read_deep(lace_level_grid *grid, const lace_image *frame, int64_t at, float *pixel) {
    for (int c = 0; c < frame->channels; c++) {
        const bool opacity = frame->channels % 2 == 0 && c == frame->channels - 1;
        const double white = opacity || grid->white == 0 ? UINT16_MAX : grid->white;
        const float stored = lace_level_at(frame, at + c);
        if (!opacity) grid->brightest = LACE_MAX(grid->brightest, stored);
        const double level = (double)stored * LACE_WHITE / white;
        pixel[c] = (float)(grid->white == 0 ? round(level) : level);
    }
}

/* Adds a pixel in the grid's channels. What is transparent is background. */
static inline void add_pixel(lace_level_grid *grid, const lace_image *frame, int64_t at,
                             float weight, float *levels) {
    static const float luma[LACE_RGB] = {0.299F, 0.587F, 0.114F}; /* ITU-R BT.601 */
    const int stored = frame->channels;
    const float background = grid->background;
    float pixel[MOST_STORED] = {0};
    if (frame->type == LACE_LEVEL_UINT8)
        for (int c = 0; c < stored; c++) pixel[c] = ((const uint8_t *)frame->pixels)[at + c];
    else
        read_deep(grid, frame, at, pixel);
    if (stored % 2 == 0) weight *= pixel[stored - 1] / LACE_WHITE;
    if (stored >= LACE_RGB && grid->channels == LACE_GREY) {
        for (int c = 0; c < LACE_RGB; c++) *levels += weight * luma[c] * (pixel[c] - background);
        return;
    }
    for (int c = 0; c < grid->channels; c++)
        levels[c] += weight * (pixel[stored >= LACE_RGB ? c : 0] - background);
}

/* Averages blocks of pixels, so that shrinking an image by much does not skip any. */
static lace_status add_frame(lace_level_grid *grid, const lace_image *frame, float share,
                             float *sums) {
    if (frame->type == LACE_LEVEL_FLOAT32 && grid->white == 0)
        return fail_without_white("have no fixed range");
    const int32_t block = grid->block;
    int64_t at = 0;
    for (int32_t row = 0; row < frame->height; row++) {
        float *levels = sums + (int64_t)(row / block) * grid->columns * grid->channels;
        const int32_t height = LACE_MIN(block, frame->height - row / block * block);
        const float full_weight = share / ((float)height * (float)block);
        for (int32_t column = 0; column < frame->width; column += block, levels += grid->channels) {
            const int32_t width = LACE_MIN(block, frame->width - column);
            const float weight =
                width == block ? full_weight : share / ((float)height * (float)width);
            for (int32_t i = 0; i < width; i++, at += frame->channels)
                add_pixel(grid, frame, at, weight, levels);
        }
    }
    return LACE_OK;
}

/* A moment is one frame, or the mean of several where there are fewer moments than frames. */
static lace_status read_moment(lace_level_grid *grid, int64_t moment, float *levels) {
    const int64_t frames = grid->image->frames, moments = grid->steps + 1;
    const int64_t first = moment * frames / moments, end = (moment + 1) * frames / moments;
    memset(levels, 0, (size_t)cell_values(grid) * sizeof *levels);
    for (int64_t i = first; i < end; i++) {
        lace_image frame;
        lace_pool_reset(&grid->frame_memory);
        LACE_TRY(lace_image_frame(grid->image, (int32_t)i, &grid->frame_memory, &frame));
        LACE_TRY(add_frame(grid, &frame, 1 / (float)(end - first), levels));
    }
    return LACE_OK;
}

lace_status lace_level_grid_begin(lace_level_grid *grid, lace_pool *scratch) {
    grid->rows = (int32_t)lace_divide_up(grid->image->height, grid->block);
    grid->columns = (int32_t)lace_divide_up(grid->image->width, grid->block);
    grid->step = -1;
    LACE_TAKE(scratch, grid->levels, cell_values(grid));
    if (grid->steps == 0) return read_moment(grid, 0, grid->levels);
    LACE_TAKE(scratch, grid->earlier, cell_values(grid));
    LACE_TAKE(scratch, grid->later, cell_values(grid));
    return LACE_OK;
}

lace_status lace_level_grid_seek(lace_level_grid *grid, int32_t step) {
    if (grid->steps == 0 || step == grid->step) return LACE_OK;
    if (grid->step < 0 || step != grid->step + 1) LACE_TRY(read_moment(grid, step, grid->later));
    float *spare = grid->earlier;
    grid->earlier = grid->later;
    grid->later = spare;
    LACE_TRY(read_moment(grid, step + 1, grid->later));
    for (int64_t i = 0; i < cell_values(grid); i++)
        grid->levels[i] = grid->later[i] - grid->earlier[i];
    grid->step = step;
    return LACE_OK;
}

lace_status lace_level_grid_check(const lace_level_grid *grid) {
    if (grid->white > 0 || grid->brightest == 0 || grid->brightest > UINT8_MAX) return LACE_OK;
    return fail_without_white("use only the lower 8 of their 16 bits");
}

void lace_level_grid_end(lace_level_grid *grid) { lace_pool_free(&grid->frame_memory); }
