/* Pools over windows and over samples. */
#include "cases.h"

/* Maxima are sometimes given many ties, only negative values, or NaN. */
static lace_matrix draw_pool_input(trial *t, lace_reduction reduction, int64_t rows,
                                   int32_t channels) {
    const bool awkward = reduction == LACE_REDUCE_MAX && !t->differencing;
    const bool ties = awkward && one_in(t, 3);
    const bool not_numbers = awkward && one_in(t, 6);
    float *values = draw_values(t, "x", rows * channels, -2.0, one_in(t, 3) ? -0.1 : 2.0);
    for (int64_t i = 0; i < rows * channels; i++) {
        if (ties) values[i] = floorf(values[i]);
        if (not_numbers && one_in(t, 20)) values[i] = NAN;
    }
    describe(t, "%s%s", ties ? " ties" : "", not_numbers ? " nan" : "");
    return input_matrix(t, values, rows, channels);
}

/* `pooling` comes with the sizes of x and y. */
static void run_pool(trial *t, lace_pooling pooling, bool training) {
    const int32_t channels = pooling.x.channels;
    const bool is_max = pooling.reduction == LACE_REDUCE_MAX;
    describe(t, " reduction=%d channels=%d", pooling.reduction, channels);
    pooling.x = draw_pool_input(t, pooling.reduction, pooling.x.rows, channels);
    pooling.y = output_matrix(t, pooling.y.rows, channels);
    if (training && is_max)
        pooling.choice = output_bytes(t, (size_t)(pooling.y.rows * channels) * sizeof(int32_t));
    KERNEL(t, pool_forward, &pooling);
    const int64_t terms = pooling.map ? pooling.map->taps : pooling.x.rows;
    const magnitude summed = pooling.reduction == LACE_REDUCE_SUM ? sum_of(terms) : ABOUT(1.0);
    record_matrix(t, "y", pooling.y, is_max ? EXACT : summed);
    if (!training) return;
    const lace_gradients gradients = draw_gradients(t, pooling.x, pooling.y, false);
    pooling.x.data = pooling.y.data = NULL;
    KERNEL(t, pool_backward, &pooling, &gradients);
    record_matrix(t, "dx", gradients.dx,
                  with_background(0.5, pooling.sites->count, channels, pooling.y.rows));
}

static void pool_windows(trial *t, bool wide) {
    const bool training = t->differencing || !one_in(t, 5);
    const int32_t channels = draw_channels(t, wide ? 24 : 300);
    const scene_request request = {
        LACE_USE_POOL | (training ? LACE_USE_BACKWARD : 0),
        (is_large(t) ? 1500000 : 60000) / (channels + 20) * (wide ? 4 : 1), .wide = wide};
    scene drawn;
    draw_scene(t, &request, channels, &drawn);
    const lace_map *map = &drawn.map;
    describe(t, lace_map_suits_lists(map) ? " listed" : " by taps");
    if (wide) record_map(t, map);
    const int32_t last = map->window.ground ? LACE_REDUCE_MAX : LACE_REDUCE_SUM;
    run_pool(t,
             (lace_pooling){map,
                            map->fine,
                            (lace_reduction)draw_int(t, LACE_REDUCE_AVG, last),
                            {NULL, map->fine->count + map->window.ground, channels},
                            {NULL, map->coarse->count + map->window.ground, channels}},
             training);
}

void case_window_pool(trial *t) { pool_windows(t, false); }

void case_wide_pool(trial *t) { pool_windows(t, true); }

void case_global_pool(trial *t) {
    const int32_t channels = draw_channels(t, 300);
    const bool ground = one_in(t, 2);
    lace_sites sites;
    draw_sites(t, draw_field_kind(t), 300000 / (channels + 10), &sites);
    describe(t, ground ? " ground" : " zero");
    const lace_reduction reduction = (lace_reduction)draw_int(t, LACE_REDUCE_AVG, LACE_REDUCE_SUM);
    run_pool(t,
             (lace_pooling){NULL,
                            &sites,
                            reduction,
                            {NULL, sites.count + ground, channels},
                            {NULL, sites.samples + ground, channels}},
             t->differencing || !one_in(t, 5));
}
