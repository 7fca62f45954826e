/* The sites that a window reaches from another set: each site names those it is joined to, and
 * the names are sorted and counted. */
#include "backend/cpu/arrays.h"
#include "backend/cpu/axis.h"
#include "backend/cpu/sites.h"

enum { ROWS_PER_TASK = 1024, CYCLES_PER_ROW = 60 };

/* A coordinate on the other side of the window, and the kernel position that joins them. */
typedef struct link {
    int32_t coordinate, position;
} link;

typedef struct reaching {
    const lace_window *window;
    const lace_field *target;
    bool to_fine;
    lace_site_list source;
    int64_t most_links; /* of one coordinate */
    link *links;        /* [threads, dims, most_links] */
    int64_t *firsts;    /* for each task, how many names it has; then where they go */
    int32_t *names;     /* NULL while counting */
} reaching;

static int32_t link_to_regions(const reaching *job, int32_t axis, int32_t fine, link *links) {
    const int32_t *starts = job->window->region_start[axis];
    const int32_t *ends = job->window->region_end[axis];
    const int32_t size = job->target->size[axis];
    int32_t count = 0;
    for (int64_t j = lace_count_up_to(ends, size, fine); j < size && starts[j] <= fine; j++)
        links[count++] = (link){(int32_t)j, fine - starts[j]};
    return count;
}

static int32_t link_along(const reaching *job, int32_t axis, int32_t from, link *links) {
    const lace_window *window = job->window;
    if (!job->to_fine && window->region_start[axis]) return link_to_regions(job, axis, from, links);
    int32_t count = 0;
    for (int32_t k = 0; k < window->kernel[axis]; k++) {
        if (job->to_fine) {
            links[count] = (link){(int32_t)lace_axis_read(window, axis, from, k), k};
            count += lace_axis_is_inside(window, job->target, axis, from, k);
        } else {
            const int64_t j = lace_axis_first_reader(window, axis, from, k);
            const int exact = lace_axis_read(window, axis, j, k) == from;
            links[count] = (link){(int32_t)j, k};
            count += exact & lace_axis_holds(job->target, axis, j);
        }
    }
    return count;
}

/* Counts a site's names, one for each choice of a link on every axis, and writes them to `names`
 * unless that is NULL. */
static int64_t name_linked(const reaching *job, const int32_t *site, link *links, int32_t *names) {
    const lace_window *window = job->window;
    const int32_t dims = window->dims;
    int32_t counts[LACE_MAX_DIMS] = {0}, chosen[LACE_MAX_DIMS] = {0};
    int64_t choices = 1, count = 0;
    for (int32_t axis = 0; axis < dims; axis++) {
        counts[axis] = link_along(job, axis, site[1 + axis], links + axis * job->most_links);
        choices *= counts[axis];
    }
    if (!names && !window->simplex) return choices;
    for (; choices > 0; choices--) {
        int32_t positions = 0;
        for (int32_t axis = 0; window->simplex && axis < dims; axis++)
            positions += links[axis * job->most_links + chosen[axis]].position;
        count += positions < window->kernel[0];
        if (names && positions < window->kernel[0]) {
            *names++ = site[0];
            for (int32_t axis = 0; axis < dims; axis++)
                *names++ = links[axis * job->most_links + chosen[axis]].coordinate;
        }
        for (int32_t axis = dims - 1; choices > 1 && ++chosen[axis] == counts[axis]; axis--)
            chosen[axis] = 0;
    }
    return count;
}

static void name_rows(void *context, int64_t begin, int64_t end, int worker) {
    const reaching *job = context;
    const int64_t columns = job->source.columns;
    link *links = job->links + worker * job->window->dims * job->most_links;
    int64_t *first = &job->firsts[begin / ROWS_PER_TASK];
    int64_t count = job->names ? *first : 0;
    for (int64_t row = begin; row < end; row++)
        count += name_linked(job, job->source.coords + row * columns, links,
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
    for (int32_t axis = 0; axis < job->window->dims; axis++) {
        const int64_t regions = job->window->region_start[axis] ? job->target->size[axis] : 0;
        job->most_links = LACE_MAX(job->most_links, job->window->kernel[axis] + regions);
    }
    job->most_links = lace_round_up(job->most_links, LACE_CACHE_LINE / sizeof(link));
    LACE_TAKE(&device->memory, job->links, threads * job->window->dims * job->most_links);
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
    lace_pool_give(&device->memory, job->links);
    *list = (lace_site_list){job->names, linked + edge->count, (int32_t)columns};
    return LACE_OK;
}

/* Drops the sites named fewer than `needed` times, unless by a row from `first_sure` on. */
static void drop_rare(lace_site_groups *groups, int32_t needed, int64_t first_sure) {
    int64_t kept = 0;
    for (int64_t group = 0; group < groups->count; group++) {
        const int32_t begin = groups->first[group], end = groups->first[group + 1];
        if (end - begin >= needed || groups->members[end - 1] >= first_sure)
            groups->first[kept++] = begin;
    }
    groups->count = kept;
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
    LACE_TRY(lace_group_sites(device, &list, &groups));
    if (!to_fine && window->min_active > 1)
        drop_rare(&groups, window->min_active, list.count - edge.count);
    LACE_TRY(lace_keep_sites(device, &list, &groups, target));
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
