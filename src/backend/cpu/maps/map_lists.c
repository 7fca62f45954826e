/* Finds a map's pairs by merging sorted lists.
 *
 * Sites are numbered within a box that holds the fine set and every coarse site's window, so that
 * a tap is a constant step in that key. One merge of the coarse sites' keys with the fine ones
 * then finds a run of taps, neighbours along the last axis. If the box has too many sites to
 * number, each pair is searched for by its coordinates instead. */
#include "backend/cpu/maps/map_lists.h"

#include "backend/cpu/maps/arrays.h"
#include "backend/cpu/maps/axis.h"
#include "backend/cpu/maps/sites.h"

#include <string.h>

enum {
    ROWS_PER_TASK = 2048,
    LONGEST_RUN = 3,
    LOOK_AHEAD = 4,          /* fine keys compared at once, and so sentinels after the last */
    PAIRS_PER_WAVE = 1 << 21 /* bounds the room for pairs that are not yet counted */
};

typedef struct listing listing;
/* Finds the pairs of coarse rows `begin` to `end` for `length` taps. */
typedef void finder(const listing *job, int32_t tap, int32_t length, int64_t begin, int64_t end);

struct listing {
    const lace_map *map;
    lace_site_list fine, coarse;
    int threads;
    int64_t low[LACE_MAX_COLUMNS], step[LACE_MAX_COLUMNS]; /* of the numbering */
    int64_t *fine_keys, *coarse_keys;                      /* NULL without one */

    /* Taps are done in waves. A task leaves its pairs at the place of its first row. */
    finder *find;
    int32_t first_tap, end_tap;
    int64_t tasks;      /* for each tap */
    int32_t *to, *from; /* [taps of a wave, coarse rows] */
    int64_t *counts;    /* [taps of a wave, tasks] and one more; then places in `kept` */
    int32_t *kept_to, *kept_from;
};

/* Where a task writes the pairs of one tap. */
typedef struct findings {
    int32_t *to, *from;
    int64_t *count;
} findings;

static findings findings_of(const listing *job, int32_t tap, int64_t begin) {
    const int64_t index = tap - job->first_tap;
    const int64_t place = index * job->coarse.count + begin;
    return (findings){job->to + place, job->from + place,
                      &job->counts[index * job->tasks + begin / ROWS_PER_TASK]};
}

static const int32_t *position_of(const listing *job, int64_t tap) {
    return ((const lace_cpu_map *)job->map->own)->positions + tap * LACE_MAX_DIMS;
}

/* Chooses the numbering, and says whether it fits. */
static bool number_box(listing *job) {
    const lace_window *window = &job->map->window;
    int64_t volume = 1;
    for (int32_t column = window->dims; column >= 0; column--) {
        int64_t low = job->coarse.low[column], high = job->coarse.high[column], extent;
        if (column > 0) {
            low = lace_axis_read(window, column - 1, low, 0);
            high = lace_axis_read(window, column - 1, high, window->kernel[column - 1] - 1);
        }
        job->low[column] = LACE_MIN(low, job->fine.low[column]);
        job->step[column] = volume;
        if (__builtin_sub_overflow(LACE_MAX(high, job->fine.high[column]) + 1, job->low[column],
                                   &extent) ||
            !lace_multiply(volume, extent, &volume))
            return false;
    }
    return true;
}

static void key_fine_sites(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const listing *job = context;
    const int64_t columns = job->fine.columns;
    int64_t *keys = job->fine_keys;
    memset(keys + begin, 0, (size_t)(end - begin) * sizeof *keys);
    for (int64_t column = 0; column < columns; column++) {
        const int32_t *values = job->fine.coords + column;
        const int64_t low = job->low[column], step = job->step[column];
        for (int64_t row = begin; row < end; row++)
            keys[row] += (values[row * columns] - low) * step;
    }
}

/* A coarse site's key is that of the corner of its window. */
static void key_coarse_sites(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const listing *job = context;
    const lace_window window = job->map->window;
    const int64_t columns = job->coarse.columns;
    int64_t *keys = job->coarse_keys;
    for (int64_t row = begin; row < end; row++)
        keys[row] = (job->coarse.coords[row * columns] - job->low[0]) * job->step[0];
    for (int32_t axis = 0; axis < window.dims; axis++) {
        const int32_t *values = job->coarse.coords + 1 + axis;
        const int64_t low = job->low[1 + axis], step = job->step[1 + axis];
        for (int64_t row = begin; row < end; row++)
            keys[row] += (lace_axis_read(&window, axis, values[row * columns], 0) - low) * step;
    }
}

static lace_status make_keys(lace_device *device, listing *job) {
    LACE_TAKE(&device->memory, job->fine_keys, job->fine.count + LOOK_AHEAD);
    lace_parallel_for(job->threads, job->fine.count, ROWS_PER_TASK, key_fine_sites, job);
    for (int i = 0; i < LOOK_AHEAD; i++) job->fine_keys[job->fine.count + i] = INT64_MAX;
    job->coarse_keys = job->fine_keys;
    if (job->map->window.submanifold) return LACE_OK;
    LACE_TAKE(&device->memory, job->coarse_keys, job->coarse.count);
    lace_parallel_for(job->threads, job->coarse.count, ROWS_PER_TASK, key_coarse_sites, job);
    return LACE_OK;
}

/* What a tap adds to a coarse key. A submanifold map keys its sites once, by their centres. */
static int64_t key_offset(const listing *job, int32_t tap) {
    const lace_window *window = &job->map->window;
    int64_t offset = 0;
    for (int32_t axis = 0; axis < window->dims; axis++) {
        const int64_t read = lace_axis_read(window, axis, 0, position_of(job, tap)[axis]);
        const int64_t origin = window->submanifold ? 0 : lace_axis_read(window, axis, 0, 0);
        offset += (read - origin) * job->step[1 + axis];
    }
    return offset;
}

static int64_t first_key_from(const int64_t *keys, int64_t count, int64_t wanted) {
    int64_t passed = 0;
    for (; count > 1; count -= count / 2)
        passed += keys[passed + count / 2 - 1] < wanted ? count / 2 : 0;
    return passed;
}

/* Lists the coarse rows for which some tap of the run finds a site, with the first such site. */
static int64_t merge_keys(const listing *job, int64_t offset, int32_t length, int64_t begin,
                          int64_t end, findings near) {
    const int64_t *keys = job->fine_keys, *coarse = job->coarse_keys;
    int64_t at = first_key_from(keys, job->fine.count + 1, coarse[begin] + offset);
    int64_t count = 0;
    for (int64_t row = begin; row < end; row++) {
        const int64_t wanted = coarse[row] + offset;
        while (keys[at + LOOK_AHEAD - 1] < wanted) at += LOOK_AHEAD;
        at += (keys[at] < wanted) + (keys[at + 1] < wanted) + (keys[at + 2] < wanted);
        near.to[count] = (int32_t)row;
        near.from[count] = (int32_t)at;
        count += keys[at] < wanted + length;
    }
    return count;
}

static void find_by_key(const listing *job, int32_t tap, int32_t length, int64_t begin,
                        int64_t end) {
    const int64_t *keys = job->fine_keys, *coarse = job->coarse_keys;
    const int64_t offset = key_offset(job, tap);
    const findings near = findings_of(job, tap + length - 1, begin); /* the last to be written */
    const int64_t near_count = merge_keys(job, offset, length, begin, end, near);
    for (int32_t k = 0; k < length; k++) {
        const findings found = findings_of(job, tap + k, begin);
        int64_t count = 0;
        for (int64_t i = 0; i < near_count; i++) {
            const int32_t row = near.to[i], at = near.from[i];
            const bool hit = keys[at] == coarse[row] + offset + k;
            near.from[i] = at + hit;
            found.to[count] = row;
            found.from[count] = at;
            count += hit;
        }
        *found.count = count;
    }
}

static bool is_inside(const listing *job, int32_t tap, int64_t row) {
    const int32_t *site = job->coarse.coords + row * job->coarse.columns;
    bool inside = true;
    for (int32_t axis = 0; axis < job->map->window.dims; axis++)
        inside &= lace_axis_is_inside(&job->map->window, &job->map->fine->field, axis,
                                      site[1 + axis], position_of(job, tap)[axis]);
    return inside;
}

/* A region may be narrower than the kernel. */
static void find_in_regions(const listing *job, int32_t tap, int32_t length, int64_t begin,
                            int64_t end) {
    find_by_key(job, tap, length, begin, end);
    for (int32_t each = tap; each < tap + length; each++) {
        const findings found = findings_of(job, each, begin);
        int64_t count = 0;
        for (int64_t i = 0; i < *found.count; i++) {
            found.to[count] = found.to[i];
            found.from[count] = found.from[i];
            count += is_inside(job, each, found.to[i]);
        }
        *found.count = count;
    }
}

static void find_by_search(const listing *job, int32_t tap, int32_t length, int64_t begin,
                           int64_t end) {
    (void)length; /* 1 without keys */
    const findings found = findings_of(job, tap, begin);
    int64_t count = 0;
    for (int64_t row = begin; row < end; row++) {
        if (!is_inside(job, tap, row)) continue;
        const int32_t *site = job->coarse.coords + row * job->coarse.columns;
        int64_t wanted[LACE_MAX_COLUMNS] = {site[0]};
        for (int32_t axis = 0; axis < job->map->window.dims; axis++)
            wanted[1 + axis] = lace_axis_read(&job->map->window, axis, site[1 + axis],
                                              position_of(job, tap)[axis]);
        found.to[count] = (int32_t)row;
        found.from[count] = (int32_t)lace_site_list_find(&job->fine, wanted);
        count += found.from[count] >= 0;
    }
    *found.count = count;
}

static void find_outside(const listing *job, int32_t tap, int32_t length, int64_t begin,
                         int64_t end) {
    for (int32_t each = tap; each < tap + length; each++) {
        const findings found = findings_of(job, each, begin);
        int64_t count = 0;
        for (int64_t row = begin; row < end; row++) {
            found.to[count] = found.from[count] = (int32_t)row;
            count += !is_inside(job, each, row);
        }
        *found.count = count;
    }
}

/* How many taps from `tap` on, and before `end`, have keys that follow each other. */
static int32_t run_length(const listing *job, int32_t tap, int32_t end) {
    int32_t length = 1;
    while (job->fine_keys && length < LACE_MIN(LONGEST_RUN, end - tap) &&
           key_offset(job, tap + length) == key_offset(job, tap) + length)
        length++;
    return length;
}

static void find_wave(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const listing *job = context;
    for (int32_t tap = job->first_tap, length; tap < job->end_tap; tap += length) {
        length = run_length(job, tap, job->end_tap);
        job->find(job, tap, length, begin, end);
    }
}

static void keep_wave(void *context, int64_t begin, int64_t end, int worker) {
    (void)end, (void)worker;
    const listing *job = context;
    for (int32_t tap = job->first_tap; tap < job->end_tap; tap++) {
        const findings found = findings_of(job, tap, begin);
        const int64_t place = found.count[0];
        const size_t bytes = (size_t)(found.count[1] - place) * sizeof *found.to;
        memcpy(job->kept_to + place, found.to, bytes);
        memcpy(job->kept_from + place, found.from, bytes);
    }
}

static lace_status list_wave(lace_device *device, listing *job, lace_pairs *lists) {
    const int64_t counts = (job->end_tap - job->first_tap) * job->tasks;
    lace_parallel_for(job->threads, job->coarse.count, ROWS_PER_TASK, find_wave, job);
    const int64_t total = job->counts[counts] = lace_counts_to_places(job->counts, counts);
    LACE_TAKE(&device->memory, job->kept_to, 2 * total);
    job->kept_from = job->kept_to + total;
    lace_parallel_for(job->threads, job->coarse.count, ROWS_PER_TASK, keep_wave, job);
    for (int32_t tap = job->first_tap; tap < job->end_tap; tap++) {
        const int64_t *places = findings_of(job, tap, 0).count;
        lists[tap] = (lace_pairs){job->kept_to + places[0], job->kept_from + places[0],
                                  places[job->tasks] - places[0]};
    }
    return LACE_OK;
}

/* Fills in the first `taps` of `lists` with what `find` finds. */
static lace_status list_taps(lace_device *device, listing *job, finder *find, int32_t taps,
                             lace_pairs *lists) {
    const int64_t rows = job->coarse.count;
    const int64_t most = lace_round_up(PAIRS_PER_WAVE / (rows + 1) + 1, LONGEST_RUN);
    const int32_t wave = (int32_t)LACE_MIN(taps, most);
    job->find = find;
    job->tasks = lace_divide_up(rows, ROWS_PER_TASK);
    LACE_TAKE(&device->memory, job->counts, wave * job->tasks + 1);
    LACE_TAKE(&device->memory, job->to, 2 * rows * wave);
    job->from = job->to + rows * wave;
    for (job->first_tap = 0; job->first_tap < taps; job->first_tap = job->end_tap) {
        job->end_tap = job->first_tap + LACE_MIN(wave, taps - job->first_tap);
        LACE_TRY(list_wave(device, job, lists));
    }
    lace_pool_give(&device->memory, job->to);
    lace_pool_give(&device->memory, job->counts);
    return LACE_OK;
}

/* The second half of a symmetric window's taps join the same rows as the first, the other way. */
static lace_status mirror_taps(lace_device *device, const lace_map *map, lace_pairs *lists) {
    const int32_t half = map->taps / 2;
    for (int32_t tap = 0; tap < half; tap++)
        lists[map->taps - 1 - tap] = lace_pairs_reversed(lists[tap]);
    if (map->taps % 2 == 0) return LACE_OK;
    const int64_t count = map->coarse->count;
    int32_t *rows;
    LACE_TAKE(&device->memory, rows, count);
    for (int32_t row = 0; row < count; row++) rows[row] = row;
    lists[half] = (lace_pairs){rows, rows, count};
    return LACE_OK;
}

static bool regions_share_a_start(const lace_map *map) {
    for (int32_t axis = 0; axis < map->window.dims; axis++) {
        const int32_t *starts = map->window.region_start[axis];
        for (int32_t j = 1; starts && j < map->coarse->field.size[axis]; j++)
            if (starts[j] == starts[j - 1]) return true;
    }
    return false;
}

/* Whether the last position of a region, or either end of the coarse set, can be OUTSIDE. */
static bool may_read_outside(const listing *job) {
    const lace_window *window = &job->map->window;
    const lace_field *field = &job->map->fine->field;
    for (int32_t axis = 0; job->coarse.count && axis < window->dims; axis++) {
        const int64_t low = job->coarse.low[1 + axis], high = job->coarse.high[1 + axis];
        if (!lace_axis_is_inside(window, field, axis, low, 0)) return true;
        for (int64_t j = window->region_start[axis] ? low : high; j <= high; j++)
            if (!lace_axis_is_inside(window, field, axis, j, window->kernel[axis] - 1)) return true;
    }
    return false;
}

static lace_status list_all(lace_device *device, listing *job, lace_cpu_map *own) {
    const lace_map *map = job->map;
    const bool symmetric = lace_window_is_symmetric(&map->window);
    const bool outside = may_read_outside(job);
    finder *find = outside && map->window.region_start[0] ? find_in_regions : find_by_key;
    LACE_TAKE(&device->memory, own->pairs, map->taps);
    LACE_TRY(list_taps(device, job, job->fine_keys ? find : find_by_search,
                       symmetric ? map->taps / 2 : map->taps, own->pairs));
    if (symmetric) LACE_TRY(mirror_taps(device, map, own->pairs));
    for (int32_t tap = 0; tap < map->taps; tap++) own->pair_count += own->pairs[tap].count;
    if (!outside || !lace_map_has_outside(map) || map->fine->full) return LACE_OK;
    LACE_TAKE(&device->memory, own->outside, map->taps);
    return list_taps(device, job, find_outside, map->taps, own->outside);
}

lace_status lace_map_list_pairs(lace_device *device, const lace_map *map) {
    enum { CYCLES_PER_TAP = 4 };
    lace_cpu_map *own = map->own;
    listing job = {map};
    job.threads = lace_cpu_threads(device, map->coarse->count * map->taps * CYCLES_PER_TAP);
    own->tangled = regions_share_a_start(map);
    LACE_TRY(lace_site_list_take(device, map->fine, &job.fine));
    LACE_TRY(lace_site_list_take(device, map->coarse, &job.coarse));
    if (!own->tangled && number_box(&job)) LACE_TRY(make_keys(device, &job));
    LACE_TRY(list_all(device, &job, own));
    if (job.coarse_keys != job.fine_keys) lace_pool_give(&device->memory, job.coarse_keys);
    lace_pool_give(&device->memory, job.fine_keys);
    lace_site_list_give(device, map->coarse, &job.coarse);
    lace_site_list_give(device, map->fine, &job.fine);
    return LACE_OK;
}
