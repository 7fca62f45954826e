/* Site sets. One is stored as its sorted [count, 1 + dims] coordinates, and made by listing every
 * mention of a site, sorting the list and keeping those mentioned often enough. */
#include "backend/coords.h"
#include "backend/ref/lattice.h"

#include <stdlib.h>
#include <string.h>

typedef struct mention {
    int32_t site[1 + LACE_MAX_DIMS]; /* unused axes are 0 */
    int32_t votes;
    int64_t order; /* its place in the list before sorting */
} mention;

typedef struct mention_list {
    mention *items;
    int64_t count, capacity;
} mention_list;

/* The sites of one sample with low <= coordinate < high on every axis. */
typedef struct site_box {
    int32_t sample, dims;
    int64_t low[LACE_MAX_DIMS], high[LACE_MAX_DIMS];
} site_box;

enum { ENOUGH_VOTES = INT32_MAX };

static lace_status mention_site(mention_list *list, const int32_t *site, int32_t dims,
                                int32_t votes) {
    LACE_RESERVE(list->items, list->capacity, list->count + 1);
    mention *item = &list->items[list->count];
    *item = (mention){.votes = votes, .order = list->count++};
    memcpy(item->site, site, (size_t)(1 + dims) * sizeof *site);
    return LACE_OK;
}

static int64_t box_volume(const site_box *box) {
    int64_t volume = 1;
    for (int32_t axis = 0; axis < box->dims; axis++)
        if (box->high[axis] <= box->low[axis]) return 0;
    for (int32_t axis = 0; axis < box->dims; axis++)
        if (!lace_multiply(volume, box->high[axis] - box->low[axis], &volume)) return INT64_MAX;
    return volume;
}

/* Writes the box's site number `index`, the last axis fastest. */
static void box_site(const site_box *box, int64_t index, int32_t *site) {
    site[0] = box->sample;
    for (int32_t axis = box->dims - 1; axis >= 0; axis--) {
        const int64_t width = box->high[axis] - box->low[axis];
        /* NOLINTNEXTLINE(*.DivideZero): a box with a site has width */
        site[1 + axis] = (int32_t)(box->low[axis] + index % width);
        index /= width;
    }
}

static site_box whole_field(const lace_field *field, int32_t sample) {
    site_box box = {.sample = sample, .dims = field->dims};
    for (int32_t axis = 0; axis < field->dims; axis++) box.high[axis] = field->size[axis];
    return box;
}

static lace_status too_many_sites(void) {
    return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "a batch cannot have %d active sites or more",
                     INT32_MAX);
}

static lace_status mention_box(mention_list *list, const site_box *box, int32_t votes) {
    const int64_t volume = box_volume(box);
    if (volume >= INT32_MAX) return too_many_sites();
    for (int64_t index = 0; index < volume; index++) {
        int32_t site[1 + LACE_MAX_DIMS];
        box_site(box, index, site);
        LACE_TRY(mention_site(list, site, box->dims, votes));
    }
    return LACE_OK;
}

static int compare_mentions(const void *left, const void *right) {
    const mention *a = left;
    const mention *b = right;
    const int order = lace_ref_compare(a->site, b->site, LACE_MAX_DIMS);
    return order != 0 ? order : (a->order > b->order) - (a->order < b->order);
}

/* Whether item i of a sorted list is the last mention of its site. */
static bool ends_site(const mention_list *list, int64_t i) {
    return i + 1 == list->count ||
           lace_ref_compare(list->items[i].site, list->items[i + 1].site, LACE_MAX_DIMS) != 0;
}

/* Sorts the list, and makes `sites` of those with at least `needed` votes. */
static lace_status elect(lace_device *device, mention_list *list, int32_t needed,
                         lace_sites *sites) {
    const int64_t width = 1 + sites->field.dims;
    int32_t *coords;
    LACE_TAKE(&device->memory, coords, list->count * width);
    if (list->count > 0)
        qsort(list->items, (size_t)list->count, sizeof *list->items, compare_mentions);
    int64_t count = 0;
    int64_t votes = 0;
    for (int64_t i = 0; i < list->count; i++) {
        votes += list->items[i].votes;
        if (!ends_site(list, i)) continue;
        if (votes >= needed)
            memcpy(coords + count++ * width, list->items[i].site, (size_t)width * sizeof *coords);
        votes = 0;
    }
    if (count >= INT32_MAX) return too_many_sites();
    sites->count = count;
    sites->full = false;
    sites->own = coords;
    return LACE_OK;
}

static lace_status merge_mentions(lace_device *device, const mention_list *list, int64_t sites,
                                  lace_merge *merge) {
    int32_t *site_of_row, *first, *members;
    LACE_TAKE(&device->memory, site_of_row, list->count);
    LACE_TAKE(&device->memory, first, sites + 1);
    LACE_TAKE(&device->memory, members, list->count);
    int32_t site = 0;
    first[0] = 0;
    for (int64_t i = 0; i < list->count; i++) {
        members[i] = (int32_t)list->items[i].order;
        site_of_row[members[i]] = site;
        if (ends_site(list, i)) first[++site] = (int32_t)(i + 1);
    }
    *merge = (lace_merge){list->count, site_of_row, first, members};
    return LACE_OK;
}

lace_status lace_ref_sites_from_coords(lace_device *device, const int32_t *coords, int64_t rows,
                                       lace_sites *sites, lace_merge *merge) {
    const int32_t dims = sites->field.dims;
    mention_list list = {0};
    lace_status status = lace_coords_check(sites, coords, rows);
    for (int64_t row = 0; row < rows && status == LACE_OK; row++)
        status = mention_site(&list, coords + row * (1 + dims), dims, 1);
    if (status == LACE_OK) status = elect(device, &list, 1, sites);
    if (status == LACE_OK) status = merge_mentions(device, &list, sites->count, merge);
    lace_free(list.items);
    return status;
}

/* Sets one axis of `box` to the coarse coordinates that read `fine` at kernel position k. */
static void find_readers(const lace_window *window, const lace_field *coarse, int32_t axis,
                         int64_t fine, int64_t k, site_box *box) {
    box->low[axis] = box->high[axis] = 0;
    if (window->region_start[axis]) {
        /* Several regions may share a start; they are neighbours, since starts and ends rise. */
        for (int64_t j = 0; j < coarse->size[axis]; j++) {
            if (window->region_start[axis][j] + k != fine) continue;
            if (fine >= window->region_end[axis][j]) continue;
            if (box->high[axis] == 0) box->low[axis] = j;
            box->high[axis] = j + 1;
        }
        return;
    }
    const int64_t origin = fine + window->padding[axis] - k * window->dilation[axis];
    const int64_t j = origin / window->stride[axis];
    if (origin % window->stride[axis] != 0 || !lace_ref_in_field(coarse, axis, j)) return;
    box->low[axis] = j;
    box->high[axis] = j + 1;
}

/* Mentions each coarse site once for every fine site in its window. */
static lace_status mention_readers(mention_list *list, const lace_window *window,
                                   const int32_t *positions, const int32_t *fine, int64_t rows,
                                   const lace_field *coarse) {
    const int64_t taps = lace_window_taps(window);
    for (int64_t row = 0; row < rows; row++) {
        const int32_t *site = fine + row * (1 + window->dims);
        for (int64_t tap = 0; tap < taps; tap++) {
            site_box box = {.sample = site[0], .dims = window->dims};
            for (int32_t axis = 0; axis < window->dims; axis++)
                find_readers(window, coarse, axis, site[1 + axis],
                             positions[tap * LACE_MAX_DIMS + axis], &box);
            LACE_TRY(mention_box(list, &box, 1));
        }
    }
    return LACE_OK;
}

/* Mentions the coarse sites whose windows touch the padding at either end of one axis. */
static lace_status mention_border(mention_list *list, const lace_window *window,
                                  const int32_t *positions, int32_t axis, const lace_field *fine,
                                  const lace_sites *coarse) {
    const int64_t taps = lace_window_taps(window);
    const int64_t size = coarse->field.size[axis];
    int64_t span = 0;
    for (int64_t tap = 0; tap < taps; tap++)
        span = LACE_MAX(span, (int64_t)positions[tap * LACE_MAX_DIMS + axis]);
    span *= window->dilation[axis];
    const int64_t room = LACE_MAX(0, (int64_t)fine->size[axis] + window->padding[axis] - span);
    for (int32_t sample = 0; sample < coarse->samples; sample++) {
        site_box before = whole_field(&coarse->field, sample);
        site_box after = before;
        before.high[axis] =
            LACE_MIN(size, lace_divide_up(window->padding[axis], window->stride[axis]));
        after.low[axis] = lace_divide_up(room, window->stride[axis]);
        LACE_TRY(mention_box(list, &before, ENOUGH_VOTES));
        LACE_TRY(mention_box(list, &after, ENOUGH_VOTES));
    }
    return LACE_OK;
}

lace_status lace_ref_sites_gather(lace_device *device, const lace_sites *fine,
                                  const lace_window *window, lace_sites *coarse) {
    const bool with_border = window->ground && !window->region_start[0];
    int32_t *coords, *positions;
    LACE_TRY(lace_ref_take_coords(device, fine, &coords));
    LACE_TRY(lace_ref_take_positions(device, window, &positions));
    mention_list list = {0};
    lace_status status =
        mention_readers(&list, window, positions, coords, fine->count, &coarse->field);
    for (int32_t axis = 0; with_border && axis < window->dims && status == LACE_OK; axis++)
        status = mention_border(&list, window, positions, axis, &fine->field, coarse);
    if (status == LACE_OK) status = elect(device, &list, window->min_active, coarse);
    lace_free(list.items);
    lace_pool_give(&device->memory, positions);
    lace_pool_give(&device->memory, coords);
    return status;
}

static lace_status mention_reached(mention_list *list, const lace_window *window,
                                   const int32_t *positions, const int32_t *coarse, int64_t rows,
                                   const lace_field *fine) {
    const int64_t taps = lace_window_taps(window);
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            int32_t site[1 + LACE_MAX_DIMS];
            if (lace_ref_reach(window, fine, coarse + row * (1 + window->dims),
                               positions + tap * LACE_MAX_DIMS, site))
                LACE_TRY(mention_site(list, site, window->dims, 1));
        }
    }
    return LACE_OK;
}

lace_status lace_ref_sites_spread(lace_device *device, const lace_sites *coarse,
                                  const lace_window *window, lace_sites *fine) {
    int32_t *coords, *positions;
    LACE_TRY(lace_ref_take_coords(device, coarse, &coords));
    LACE_TRY(lace_ref_take_positions(device, window, &positions));
    mention_list list = {0};
    lace_status status =
        mention_reached(&list, window, positions, coords, coarse->count, &fine->field);
    if (status == LACE_OK) status = elect(device, &list, 1, fine);
    lace_free(list.items);
    lace_pool_give(&device->memory, positions);
    lace_pool_give(&device->memory, coords);
    return status;
}

lace_status lace_ref_sites_coords(lace_device *device, const lace_sites *sites, int32_t *coords) {
    const int64_t width = 1 + sites->field.dims;
    if (!sites->full)
        return device->backend->copy(device, coords, sites->own,
                                     (size_t)(sites->count * width) * sizeof *coords);
    const int64_t volume = lace_field_volume(&sites->field);
    for (int64_t row = 0; row < sites->count; row++) {
        const site_box box = whole_field(&sites->field, (int32_t)(row / volume));
        box_site(&box, row % volume, coords + row * width);
    }
    return LACE_OK;
}

lace_status lace_ref_voxelize(lace_device *device, const double *points, int64_t rows, int32_t dims,
                              double voxel, int32_t *coords) {
    (void)device;
    for (int64_t row = 0; row < rows; row++)
        lace_voxelize_row(points + row * (1 + dims), dims, voxel, coords + row * (1 + dims));
    return LACE_OK;
}
