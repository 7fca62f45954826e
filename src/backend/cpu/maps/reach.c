/* The sites that a window reaches from another set: each site names those it is joined to, and
 * the names are sorted and counted. */
#include "backend/cpu/maps/reach.h"

#include "backend/cpu/maps/arrays.h"
#include "backend/cpu/maps/axis.h"

#include <string.h>

enum { ROWS_PER_TASK = 1024, CYCLES_PER_ROW = 60 };

/* Along one axis, the coordinates that a site is joined to on the other side of the window. */
typedef struct progression {
    int64_t first, step, count;
} progression;

typedef struct reaching {
    const lace_window *window;
    const lace_field *target;
    bool to_fine;
    lace_site_list source;
    int64_t *firsts; /* for each task, how many names it has; then where they go */
    int32_t *names;  /* NULL while counting */
} reaching;

/* The terms of a progression that lie in a field. */
static inline progression clip(progression all, const lace_field *field, int32_t axis) {
    const int64_t low = field->bounded ? 0 : INT32_MIN;
    const int64_t high = field->bounded ? field->size[axis] - 1 : INT32_MAX;
    if (all.first >= low && all.first + (all.count - 1) * all.step <= high) return all;
    const int64_t begin = LACE_MAX(-lace_divide_down(all.first - low, all.step), 0);
    const int64_t end = LACE_MIN(lace_divide_down(high - all.first, all.step) + 1, all.count);
    return (progression){all.first + begin * all.step, all.step, LACE_MAX(end - begin, 0)};
}

static progression read_by(const lace_window *window, int32_t axis, int32_t coarse) {
    const int64_t first = lace_axis_read(window, axis, coarse, 0);
    if (window->region_end[axis])
        return (progression){first, 1, window->region_end[axis][coarse] - first};
    return (progression){first, window->dilation[axis], window->kernel[axis]};
}

static progression dilated_readers_of(const lace_window *window, int32_t axis, int32_t fine) {
    progression readers = {0, 1, 0};
    for (int32_t k = window->kernel[axis] - 1; k >= 0; k--) {
        const int64_t j = lace_axis_first_reader(window, axis, fine, k);
        if (lace_axis_read(window, axis, j, k) != fine) continue;
        if (readers.count == 0) readers.first = j;
        if (readers.count++ == 1) readers.step = j - readers.first;
    }
    return readers;
}

static inline progression readers_of(const reaching *job, int32_t axis, int32_t fine) {
    const lace_window *window = job->window;
    int64_t first, end;
    if (window->region_start[axis]) {
        first = lace_count_up_to(window->region_end[axis], job->target->size[axis], fine);
        end = lace_count_up_to(window->region_start[axis], job->target->size[axis], fine);
    } else if (window->dilation[axis] == 1) {
        first = lace_axis_first_reader(window, axis, fine, window->kernel[axis] - 1);
        end = lace_axis_first_reader(window, axis, fine + INT64_C(1), 0);
    } else {
        return dilated_readers_of(window, axis, fine);
    }
    return (progression){first, 1, LACE_MAX(end - first, 0)};
}

/* For a window that has taps at only some of its positions. */
static bool joined_by_tap(const reaching *job, const int32_t *site, const int32_t *name) {
    const lace_window *window = job->window;
    const int32_t *fine = job->to_fine ? name : site, *coarse = job->to_fine ? site : name;
    int32_t position[LACE_MAX_DIMS];
    int64_t sum = 0;
    for (int32_t axis = 0; axis < window->dims; axis++) {
        const int64_t along = fine[1 + axis] - lace_axis_read(window, axis, coarse[1 + axis], 0);
        sum += position[axis] = (int32_t)(along / window->dilation[axis]);
    }
    return window->listed ? lace_window_find_listed(window, position) >= 0
                          : sum < window->kernel[0];
}

/* Counts the names that a site gives, and writes them to `names` unless that is NULL. */
__attribute__((always_inline)) static inline int64_t
name_joined(const reaching *job, const int32_t *site, int32_t *names) {
    const int32_t dims = job->window->dims;
    progression along[LACE_MAX_DIMS];
    int32_t name[LACE_MAX_COLUMNS] = {site[0]};
    int64_t left = 1, count = 0;
    for (int32_t axis = 0; axis < dims; axis++) {
        along[axis] = clip(job->to_fine ? read_by(job->window, axis, site[1 + axis])
                                        : readers_of(job, axis, site[1 + axis]),
                           job->target, axis);
        name[1 + axis] = (int32_t)along[axis].first;
        left *= along[axis].count;
    }
    const bool whole = !job->window->simplex && !job->window->listed;
    if (!names && whole) return left;
    for (; left > 0; left--) {
        if (whole || joined_by_tap(job, site, name)) {
            for (int32_t column = 0; names && column <= dims; column++) *names++ = name[column];
            count++;
        }
        for (int32_t axis = dims - 1; left > 1 && axis >= 0; axis--) {
            const int64_t next = name[1 + axis] + along[axis].step;
            const bool more = next < along[axis].first + along[axis].count * along[axis].step;
            name[1 + axis] = (int32_t)(more ? next : along[axis].first);
            if (more) break;
        }
    }
    return count;
}

int64_t lace_name_readers(const lace_window *window, const lace_field *coarse, const int32_t *site,
                          int32_t *names) {
    return name_joined(&(reaching){window, coarse}, site, names);
}

static void name_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const reaching *job = context;
    const int64_t columns = job->source.columns;
    int64_t *first = &job->firsts[begin / ROWS_PER_TASK];
    int64_t count = job->names ? *first : 0;
    for (int64_t row = begin; row < end; row++)
        count += name_joined(job, job->source.coords + row * columns,
                             job->names ? job->names + count * columns : NULL);
    *first = count;
}

/* The coarse sites whose windows touch the padding: all but an inner box in each sample. */
typedef struct border {
    const lace_sites *coarse;
    int64_t low[LACE_MAX_DIMS], high[LACE_MAX_DIMS]; /* of the box; `high` is beyond it */
    int64_t count;                                   /* INT32_MAX if there are too many */
} border;

static border find_border(const lace_window *window, const lace_field *fine,
                          const lace_sites *coarse) {
    border found = {coarse};
    int64_t outer = 0, inner = coarse->samples; /* over the axes so far */
    for (int32_t axis = 0; axis < window->dims; axis++) {
        const int64_t size = coarse->field.size[axis];
        const int32_t last =
            LACE_MIN(window->kernel[axis], window->simplex ? window->kernel[0] : INT32_MAX) - 1;
        const int64_t low = LACE_MIN(lace_axis_first_reader(window, axis, 0, 0), size);
        const int64_t high = lace_axis_first_reader(window, axis, fine->size[axis], last);
        found.low[axis] = low;
        found.high[axis] = LACE_MAX(low, LACE_MIN(high, size));
        const int64_t width = found.high[axis] - low;
        outer = LACE_MIN(outer * size + inner * (size - width), INT32_MAX);
        inner = LACE_MIN(inner * width, INT32_MAX);
    }
    found.count = outer;
    return found;
}

/* Names the sites that begin with `site` up to `axis`. `outer` says that all of them count. */
static int32_t *name_border(const border *edge, int32_t *site, int32_t axis, bool outer,
                            int32_t *names) {
    const lace_field *field = &edge->coarse->field;
    if (axis == field->dims) {
        for (int32_t column = 0; column <= axis; column++) *names++ = site[column];
        return names;
    }
    bool more_border = false;
    for (int32_t later = axis + 1; later < field->dims; later++)
        more_border |= edge->high[later] - edge->low[later] < field->size[later];
    for (int64_t j = 0; j < field->size[axis]; j++) {
        const bool inner = !outer && j >= edge->low[axis] && j < edge->high[axis];
        site[1 + axis] = (int32_t)j;
        if (inner && !more_border)
            j = edge->high[axis] - 1;
        else
            names = name_border(edge, site, axis + 1, !inner, names);
    }
    return names;
}

/* Lists the names that the source's sites give, and then the border's. */
static lace_status list_names(lace_device *device, reaching *job, const border *edge,
                              lace_site_list *list) {
    const int64_t rows = job->source.count, columns = job->source.columns;
    const int64_t tasks = lace_divide_up(rows, ROWS_PER_TASK);
    const int threads = lace_cpu_threads(device, rows * CYCLES_PER_ROW);
    LACE_TAKE(&device->memory, job->firsts, tasks);
    lace_parallel_for(threads, rows, ROWS_PER_TASK, name_rows, job);
    const int64_t linked = lace_counts_to_places(job->firsts, tasks);
    if (linked + edge->count >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "a layer's windows reach too many sites (%d or more); use a smaller batch",
                         INT32_MAX);
    LACE_TAKE(&device->memory, job->names, (linked + edge->count) * columns);
    lace_parallel_for(threads, rows, ROWS_PER_TASK, name_rows, job);
    int32_t *names = job->names + linked * columns;
    for (int32_t site[LACE_MAX_COLUMNS] = {0}; edge->count && site[0] < edge->coarse->samples;
         site[0]++)
        names = name_border(edge, site, 0, false, names);
    lace_pool_give(&device->memory, job->firsts);
    *list = (lace_site_list){job->names, linked + edge->count, (int32_t)columns};
    return LACE_OK;
}

/* Drops the sites named fewer than `needed` times, unless by a row from `first_sure` on. */
static void drop_rare(lace_site_groups *groups, int32_t needed, int64_t first_sure) {
    lace_site_list *sites = groups->sites;
    const int64_t columns = sites->columns;
    int64_t kept = 0;
    for (int64_t site = 0; site < sites->count; site++) {
        const int32_t begin = groups->first[site], end = groups->first[site + 1];
        if (end - begin < needed && groups->members[end - 1] < first_sure) continue;
        memmove(sites->coords + kept++ * columns, sites->coords + site * columns,
                (size_t)columns * sizeof *sites->coords);
    }
    sites->count = kept;
}

static lace_status reach(lace_device *device, const lace_sites *source, const lace_window *window,
                         bool to_fine, lace_sites *target) {
    reaching job = {window, &target->field, to_fine};
    const bool with_border = !to_fine && window->ground && !window->region_start[0];
    const border edge = with_border ? find_border(window, &source->field, target) : (border){0};
    lace_site_list list;
    lace_site_groups groups;
    LACE_TRY(lace_site_list_take(device, source, &job.source));
    LACE_TRY(list_names(device, &job, &edge, &list));
    lace_site_list_give(device, source, &job.source);
    LACE_TRY(lace_group_sites(device, list.coords, list.count, list.columns, &groups));
    if (!to_fine && window->min_active > 1)
        drop_rare(&groups, window->min_active, list.count - edge.count);
    lace_sites_adopt(target, groups.sites);
    lace_pool_give(&device->memory, groups.members);
    lace_pool_give(&device->memory, groups.first);
    lace_pool_give(&device->memory, list.coords);
    return LACE_OK;
}

lace_status lace_cpu_sites_gather(lace_device *device, const lace_sites *fine,
                                  const lace_window *window, lace_sites *coarse) {
    return reach(device, fine, window, false, coarse);
}

lace_status lace_cpu_sites_spread(lace_device *device, const lace_sites *coarse,
                                  const lace_window *window, lace_sites *fine) {
    return reach(device, coarse, window, true, fine);
}
