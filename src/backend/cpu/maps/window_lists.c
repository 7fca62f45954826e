/* Each fine site finds the few windows that hold it, and a counting sort turns that into each
 * window's sites. Rows rise as taps do, so they come out in the order of the taps. */
#include "backend/cpu/maps/window_lists.h"

#include "backend/cpu/maps/arrays.h"
#include "backend/cpu/maps/axis.h"
#include "backend/cpu/maps/reach.h"
#include "backend/tap_box.h"

#include <string.h>

enum { ROWS_PER_TASK = 1024, CYCLES_PER_ROW = 200 };

typedef struct listing {
    const lace_map *map;
    lace_site_list fine, coarse;
    lace_window_lists lists;
    int32_t *names; /* the coordinates of `lists.readers` */
} listing;

static void for_rows(const lace_device *device, int64_t rows, lace_range_task *task, listing *job) {
    lace_parallel_for(lace_cpu_threads(device, rows * CYCLES_PER_ROW), rows, ROWS_PER_TASK, task,
                      job);
}

static int64_t name_readers(const listing *job, int64_t row, int32_t *names) {
    return lace_name_readers(&job->map->window, &job->map->coarse->field,
                             job->fine.coords + row * job->fine.columns, names);
}

static void count_readers(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const listing *job = context;
    for (int64_t row = begin; row < end; row++)
        job->lists.first_reader[row] = name_readers(job, row, NULL);
}

static void find_readers(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const listing *job = context;
    const int64_t columns = job->coarse.columns, *first = job->lists.first_reader;
    for (int64_t row = begin; row < end; row++)
        name_readers(job, row, job->names + first[row] * columns);
    for (int64_t i = first[begin]; i < first[end]; i++) {
        int64_t wanted[LACE_MAX_COLUMNS];
        for (int64_t column = 0; column < columns; column++)
            wanted[column] = job->names[i * columns + column];
        job->lists.readers[i] = (int32_t)lace_site_list_find(&job->coarse, wanted);
    }
}

static lace_status list_readers(lace_device *device, listing *job) {
    lace_window_lists *lists = &job->lists;
    const int64_t rows = job->fine.count;
    LACE_TAKE(&device->memory, lists->first_reader, rows + 1);
    for_rows(device, rows, count_readers, job);
    lists->first_reader[rows] = lace_counts_to_places(lists->first_reader, rows);
    LACE_TAKE(&device->memory, lists->readers, lists->first_reader[rows]);
    LACE_TAKE(&device->memory, job->names, lists->first_reader[rows] * job->coarse.columns);
    for_rows(device, rows, find_readers, job);
    lace_pool_give(&device->memory, job->names);
    return LACE_OK;
}

/* Under a ground window each list ends in a place for the background. */
static lace_status list_windows(lace_device *device, listing *job, int64_t *pairs) {
    lace_window_lists *lists = &job->lists;
    const int64_t windows = job->coarse.count, spare = job->map->window.ground;
    LACE_TAKE(&device->memory, lists->first, windows + 1);
    int64_t *next = lists->first + 1; /* where each list goes on, and so at last where it ends */
    for (int64_t window = 0; window < windows; window++) next[window] = spare;
    for (int64_t i = 0; i < lists->first_reader[job->fine.count]; i++)
        if (lists->readers[i] >= 0) next[lists->readers[i]]++;
    const int64_t places = lace_counts_to_places(next, windows);
    LACE_TAKE(&device->memory, lists->rows, places);
    for (int32_t row = 0; row < job->fine.count; row++)
        for (int64_t i = lists->first_reader[row]; i < lists->first_reader[row + 1]; i++)
            if (lists->readers[i] >= 0) lists->rows[next[lists->readers[i]]++] = row;
    lists->first[0] = 0;
    for (int64_t window = 0; window < windows; window++) next[window] += spare;
    *pairs = places - spare * windows;
    return LACE_OK;
}

static lace_tap_box taps_inside(const lace_map *map, const int32_t *coarse) {
    const lace_window *window = &map->window;
    const lace_field *field = &map->fine->field;
    lace_tap_box taps = {.sum_limit = window->simplex ? window->kernel[0] : INT32_MAX};
    for (int32_t axis = 0; axis < LACE_MAX_DIMS; axis++) taps.axes[axis].end = 1;
    for (int32_t axis = 0; axis < window->dims; axis++) {
        const int32_t *ends = window->region_end[axis];
        int64_t high = field->bounded ? field->size[axis] - 1 : INT32_MAX;
        if (ends) high = LACE_MIN(high, ends[coarse[axis]] - 1);
        taps.axes[axis] = lace_tap_range_within(
            lace_axis_read(window, axis, coarse[axis], 0), ends ? 1 : window->dilation[axis],
            window->kernel[axis], field->bounded ? 0 : INT32_MIN, high);
    }
    return taps;
}

/* How many of a window's rows come before its first ABSENT tap. */
static int64_t rows_before_absence(const listing *job, const lace_tap_box *taps,
                                   const int32_t *rows, int64_t count) {
    int32_t position[LACE_MAX_DIMS], coordinates[LACE_MAX_DIMS] = {0};
    lace_tap_box_begin(taps, position);
    for (int64_t i = 0; i < count; i++) {
        memcpy(coordinates, job->fine.coords + (int64_t)rows[i] * job->fine.columns + 1,
               (size_t)job->map->window.dims * sizeof *coordinates);
        if (!lace_tap_box_pass(taps, position, coordinates)) return i;
    }
    return count;
}

static void place_background(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const listing *job = context;
    const lace_window_lists *lists = &job->lists;
    for (int64_t window = begin; window < end; window++) {
        const lace_tap_box taps =
            taps_inside(job->map, job->coarse.coords + window * job->coarse.columns + 1);
        int32_t *rows = lists->rows + lists->first[window];
        const int64_t count = lists->first[window + 1] - lists->first[window] - 1;
        /* A window with no tap inside gives the background too. */
        lists->absent[window] = (int32_t)LACE_MAX(lace_tap_box_count(&taps) - count, count == 0);
        if (lists->absent[window] == 0) continue;
        const int64_t place = rows_before_absence(job, &taps, rows, count);
        memmove(rows + place + 1, rows + place, (size_t)(count - place) * sizeof *rows);
        rows[place] = (int32_t)job->fine.count;
    }
}

lace_status lace_map_list_windows(lace_device *device, const lace_map *map) {
    lace_cpu_map *own = map->own;
    listing job = {map};
    LACE_TRY(lace_site_list_take(device, map->fine, &job.fine));
    LACE_TRY(lace_site_list_take(device, map->coarse, &job.coarse));
    LACE_TRY(list_readers(device, &job));
    LACE_TRY(list_windows(device, &job, &own->pair_count));
    if (map->window.ground) {
        LACE_TAKE(&device->memory, job.lists.absent, job.coarse.count);
        for_rows(device, job.coarse.count, place_background, &job);
    }
    lace_site_list_give(device, map->coarse, &job.coarse);
    lace_site_list_give(device, map->fine, &job.fine);
    own->windows = job.lists;
    return LACE_OK;
}
