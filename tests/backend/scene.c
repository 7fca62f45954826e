#include "scene.h"

field_kind draw_field_kind(trial *t) {
    if (one_in(t, 4)) return FIELD_UNBOUNDED;
    return one_in(t, 8) ? FIELD_HUGE : FIELD_SMALL;
}

cloud draw_cloud(trial *t, field_kind kind, int32_t dims, int32_t rows) {
    static const int32_t huge_sizes[] = {1000, 65536, (1 << 21) + 1, INT32_MAX - 16};
    cloud drawn = {kind, {dims, kind != FIELD_UNBOUNDED}, draw_int(t, 1, 4), rows};
    if (one_in(t, 8)) drawn.samples = draw_int(t, rows > 0, 1 + rows / 8);
    const double density = lace_random_between(&t->random, 0.1, 0.9);
    const double side = pow(rows / density / LACE_MAX(1, drawn.samples), 1.0 / dims);
    drawn.side = 1 + (int32_t)(kind == FIELD_SMALL ? side : 0.7 * side);
    for (int32_t axis = 0; axis < dims && kind != FIELD_UNBOUNDED; axis++) {
        const int32_t size = kind == FIELD_HUGE
                                 ? huge_sizes[draw_int(t, 0, LACE_COUNT_OF(huge_sizes) - 1)]
                                 : drawn.side + draw_int(t, -1, 1);
        drawn.field.size[axis] = LACE_MAX(1, size);
    }
    return drawn;
}

enum { CLUSTERS = 4 };

/* The first two clusters hug the two ends of every axis, and the third lies around zero. */
static int32_t draw_corner(trial *t, const lace_field *field, int32_t axis, int32_t side,
                           int32_t cluster) {
    const int32_t lowest = field->bounded ? 0 : INT32_MIN;
    const int32_t highest = field->bounded ? field->size[axis] - side : INT32_MAX - (side - 1);
    switch (cluster < CLUSTERS - 1 ? cluster : draw_int(t, 0, CLUSTERS - 1)) {
    case 0: return lowest;
    case 1: return highest;
    case 2: return LACE_MAX(lowest, -side / 2);
    default: return draw_int(t, lowest, highest);
    }
}

static int32_t *draw_coords(trial *t, const cloud *from) {
    const int32_t dims = from->field.dims;
    int32_t *coords = host_array(t, (int64_t)from->rows * (1 + dims), sizeof *coords);
    int32_t side[LACE_MAX_DIMS] = {0}, corner[CLUSTERS][LACE_MAX_DIMS] = {{0}};
    for (int32_t axis = 0; axis < dims; axis++) {
        side[axis] = from->kind == FIELD_SMALL ? from->field.size[axis] : from->side;
        if (from->field.bounded) side[axis] = LACE_MIN(side[axis], from->field.size[axis]);
        for (int32_t cluster = 0; cluster < CLUSTERS; cluster++)
            corner[cluster][axis] = draw_corner(t, &from->field, axis, side[axis], cluster);
    }
    const bool only_around_zero = one_in(t, 2) && from->kind == FIELD_UNBOUNDED;
    const int32_t empty =
        from->samples > 1 && one_in(t, 2) ? draw_int(t, 0, from->samples - 1) : -1;
    for (int64_t row = 0; row < from->rows; row++) {
        int32_t *site = coords + row * (1 + dims);
        const int32_t cluster = only_around_zero ? 2 : draw_int(t, 0, CLUSTERS - 1);
        do site[0] = draw_int(t, 0, from->samples - 1);
        while (site[0] == empty);
        for (int32_t axis = 0; axis < dims; axis++)
            site[1 + axis] = corner[cluster][axis] + draw_int(t, 0, side[axis] - 1);
    }
    return coords;
}

void make_sites(trial *t, const cloud *from, lace_sites *sites, lace_merge *merge) {
    const size_t bytes = (size_t)from->rows * (size_t)(1 + from->field.dims) * sizeof(int32_t);
    const int32_t *coords = input_bytes(t, draw_coords(t, from), bytes);
    *sites = (lace_sites){.field = from->field, .samples = from->samples};
    CALL(t, sites_from_coords, coords, from->rows, sites, merge);
}

static void make_sites_or_fill(trial *t, const cloud *from, bool full, lace_sites *sites) {
    lace_merge merge;
    if (full)
        *sites = (lace_sites){from->field, from->samples,
                              from->samples * lace_field_volume(&from->field), true, NULL};
    else
        make_sites(t, from, sites, &merge);
}

void settle_sites(trial *t) {
    require(t, "sites_settle", t->device->backend->sites_settle(t->device));
}

void record_sites(trial *t, const char *name, const lace_sites *sites) {
    describe(t, " %s=%ld%s", name, (long)sites->count, sites->full ? "(full)" : "");
    for (int32_t axis = 0; sites->field.bounded && axis < sites->field.dims; axis++)
        describe(t, "%c%d", axis == 0 ? '@' : 'x', sites->field.size[axis]);
    int32_t count = (int32_t)sites->count;
    record_host_ints(t, "count of sites", &count, 1);
    const int64_t values = sites->count * (1 + sites->field.dims);
    int32_t *coords = output_bytes(t, (size_t)values * sizeof *coords);
    CALL(t, sites_coords, sites, coords);
    record_ints(t, name, coords, values);
}

void record_map(trial *t, const lace_map *map) {
    const int64_t count = map->coarse->count * map->taps;
    int32_t *table = host_array(t, count, sizeof *table);
    for (int64_t i = 0; i < count; i++) table[i] = INT32_MIN;
    CALL(t, map_table, map, table);
    record_host_ints(t, "table", table, count);
    int64_t pairs = -1;
    CALL(t, map_pairs, map, &pairs);
    const int32_t narrowed = (int32_t)pairs;
    record_host_ints(t, "pairs", &narrowed, 1);
}

void draw_sites(trial *t, field_kind kind, int32_t most_rows, lace_sites *sites) {
    const int32_t dims = draw_int(t, 1, LACE_MAX_DIMS);
    const cloud from = draw_cloud(t, kind, dims, draw_rows(t, most_rows));
    describe(t, " dims=%d samples=%d", dims, from.samples);
    make_sites_or_fill(t, &from, kind == FIELD_SMALL && one_in(t, 4), sites);
    settle_sites(t);
    record_sites(t, "sites", sites);
}

/* How many input rows to draw, so that the coarse sites have about `most_taps` taps at most. */
static int32_t rows_for(trial *t, const lace_window *window, const scene_request *request) {
    enum { MOST_ROWS = 20000, GROWTH = 3 };
    const int64_t taps = lace_window_taps(window);
    const bool grows = !window->submanifold && window->stride[0] == 1;
    const int32_t most =
        (int32_t)LACE_MAX(2, LACE_MIN(MOST_ROWS, request->most_taps / taps / (grows ? GROWTH : 1)));
    return request->usual ? draw_int(t, most / 2, most) : draw_rows(t, most);
}

/* The coarse sites are usually gathered from the fine, but a map must join any two sets. */
static void draw_both_sides(trial *t, const scene_request *request, const cloud *fine,
                            const lace_field *field, scene *drawn) {
    const lace_window *window = &drawn->map.window;
    const bool small = fine->kind == FIELD_SMALL;
    const bool dense = small && !request->wide && one_in(t, 6);
    cloud coarse = *fine;
    coarse.field = *field;
    coarse.rows = fine->rows / 2;
    drawn->map.fine = drawn->map.coarse = &drawn->fine;
    if (window->submanifold) {
        make_sites_or_fill(t, fine, dense, &drawn->fine);
        return;
    }
    drawn->map.coarse = &drawn->coarse;
    const bool spreads = !window->ground && !window->region_start[0] &&
                         !(request->uses & (LACE_USE_CONV | LACE_USE_POOL));
    if (spreads && !dense && one_in(t, 3)) {
        describe(t, " spread");
        coarse.rows = (int32_t)lace_divide_up(coarse.rows, 4);
        make_sites_or_fill(t, &coarse, small && one_in(t, 8), &drawn->coarse);
        drawn->fine = (lace_sites){.field = fine->field, .samples = fine->samples};
        CALL(t, sites_spread, &drawn->coarse, window, &drawn->fine);
        return;
    }
    make_sites_or_fill(t, fine, dense || (small && one_in(t, 12)), &drawn->fine);
    if (dense || (!request->usual && one_in(t, 6))) {
        describe(t, " unrelated");
        make_sites_or_fill(t, &coarse, dense || (small && one_in(t, 2)), &drawn->coarse);
    } else {
        drawn->coarse = (lace_sites){.field = *field, .samples = fine->samples};
        CALL(t, sites_gather, &drawn->fine, window, &drawn->coarse);
    }
}

/* Every site that touches padding is active under a ground window: too many, in a huge field. */
static bool may_be_ground(field_kind kind, const lace_window *window) {
    for (int32_t axis = 0; kind == FIELD_HUGE && axis < window->dims; axis++)
        if (window->padding[axis] > 0 && !window->submanifold) return false;
    return kind != FIELD_UNBOUNDED && !window->listed;
}

void draw_scene(trial *t, const scene_request *request, int32_t widest, scene *drawn) {
    const int32_t dims =
        request->usual ? draw_int(t, 2, 3) + request->crowded : draw_int(t, 1, LACE_MAX_DIMS);
    const field_kind kind = draw_field_kind(t);
    lace_map *map = &drawn->map;
    *map = (lace_map){.window = draw_window(t, dims, request), .widest = widest};
    map->window.ground = may_be_ground(kind, &map->window) && !request->crowded &&
                         !(request->uses & LACE_USE_TRANSPOSE) && one_in(t, 2);
    const int32_t thinning = request->wide ? 30 : 1;
    cloud fine = draw_cloud(t, kind, dims, thinning * rows_for(t, &map->window, request));
    fine.rows /= thinning;
    make_room(&fine.field, &map->window);
    const bool fractional = kind == FIELD_SMALL &&
                            !(request->uses & (LACE_USE_CONV | LACE_USE_TRANSPOSE)) && one_in(t, 4);
    const lace_field coarse = fractional ? draw_regions(t, &fine.field, request->wide, &map->window)
                                         : coarse_field(&fine.field, &map->window);
    describe(t, " samples=%d", fine.samples);
    describe_window(t, &map->window);
    draw_both_sides(t, request, &fine, &coarse, drawn);
    settle_sites(t);
    record_sites(t, "fine", map->fine);
    if (map->coarse != map->fine) record_sites(t, "coarse", map->coarse);
    map->taps = lace_window_taps(&map->window);
    map->uses = request->uses;
    if (!map->uses) map->uses = fractional ? LACE_USE_POOL : LACE_USE_CONV;
    CALL(t, map_build, map);
}
