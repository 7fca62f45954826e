/* Groups rows of coordinates by site. Each row becomes a 64-bit item with its index in the low bits
 * and a key above, packed from as many columns as fit. Nearly always that is all of them; if not,
 * the sort is repeated from the last columns to the first, which works because it is stable. */
#include "backend/cpu/maps/site_groups.h"

#include "backend/cpu/maps/radix.h"

#include <string.h>

enum { ROWS_PER_TASK = 2048, CYCLES_PER_ROW = 8 };

/* What one task finds out about its rows. */
typedef struct share {
    int32_t low[LACE_MAX_COLUMNS], high[LACE_MAX_COLUMNS];
    bool sorted;
    int64_t sites; /* that begin among them */
} share;

typedef struct grouping {
    const int32_t *coords;
    int64_t rows, tasks;
    int threads;
    lace_site_groups groups;
    share *shares;

    uint64_t *items;
    int index_bits;
    int32_t first_column, end_column; /* those in the key */
} grouping;

static int column_bits(const lace_site_list *list, int32_t column) {
    return lace_bits_for((uint64_t)((int64_t)list->high[column] - list->low[column]));
}

static uint64_t low_bits(int count) { return (UINT64_C(1) << count) - 1; }

static void for_rows(grouping *job, lace_range_task *task) {
    lace_parallel_for(job->threads, job->rows, ROWS_PER_TASK, task, job);
}

static void measure_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const grouping *job = context;
    share *mine = &job->shares[begin / ROWS_PER_TASK];
    const int64_t columns = job->groups.sites->columns;
    for (int64_t column = 0; column < columns; column++) {
        int32_t low = INT32_MAX, high = INT32_MIN;
        for (int64_t at = begin * columns + column; at < end * columns; at += columns) {
            low = LACE_MIN(low, job->coords[at]);
            high = LACE_MAX(high, job->coords[at]);
        }
        mine->low[column] = low;
        mine->high[column] = high;
    }
}

static void measure(grouping *job) {
    lace_site_list *sites = job->groups.sites;
    for_rows(job, measure_rows);
    for (int64_t task = 0; task < job->tasks; task++) {
        const share *each = &job->shares[task];
        for (int32_t column = 0; column < sites->columns; column++) {
            if (!task || each->low[column] < sites->low[column])
                sites->low[column] = each->low[column];
            if (!task || each->high[column] > sites->high[column])
                sites->high[column] = each->high[column];
        }
    }
}

/* Gives the items new keys, keeping the order that sorting by later columns left. */
static void key_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const grouping job = *(const grouping *)context;
    const lace_site_list box = *job.groups.sites;
    const uint64_t mask = low_bits(job.index_bits);
    uint64_t *items = job.items;
    for (int64_t i = begin; i < end; i++)
        items[i] = job.end_column == box.columns ? (uint64_t)i : items[i] & mask;
    int shift = job.index_bits;
    for (int32_t column = job.end_column - 1; column >= job.first_column; column--) {
        const int32_t *values = job.coords + column;
        const int64_t low = box.low[column];
        if (low == box.high[column]) continue;
        for (int64_t i = begin; i < end; i++)
            items[i] |= (uint64_t)(values[(items[i] & mask) * box.columns] - low) << shift;
        shift += column_bits(&box, column);
    }
    int64_t rising = begin + 1;
    while (rising < end && (items[rising - 1] & ~mask) <= items[rising]) rising++;
    job.shares[begin / ROWS_PER_TASK].sorted = rising == end;
}

static bool is_sorted(const grouping *job) {
    for (int64_t task = 0; task < job->tasks; task++) {
        const uint64_t *first = job->items + task * ROWS_PER_TASK;
        if (!job->shares[task].sorted) return false;
        if (task && (first[-1] & ~low_bits(job->index_bits)) > *first) return false;
    }
    return true;
}

/* Sorts by as many columns before `end_column` as fit in an item. */
static lace_status sort_by_columns(lace_device *device, grouping *job) {
    const lace_site_list *box = job->groups.sites;
    int end_bit = job->index_bits;
    job->first_column = job->end_column;
    while (job->first_column > 0 && end_bit + column_bits(box, job->first_column - 1) <= 64)
        end_bit += column_bits(box, --job->first_column);
    for_rows(job, key_rows);
    if (is_sorted(job)) return LACE_OK;
    return lace_radix_sort(device, job->items, job->rows, job->index_bits, end_bit);
}

static bool has_whole_keys(const grouping *job) {
    return job->end_column == job->groups.sites->columns;
}

static const int32_t *coords_of(const grouping *job, uint64_t item) {
    return job->coords + (item & low_bits(job->index_bits)) * job->groups.sites->columns;
}

/* Leaves in `first`, from `begin` on, the items that begin a site, and counts them. */
static void find_sites(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const grouping job = *(const grouping *)context;
    const uint64_t mask = low_bits(job.index_bits);
    const size_t row_bytes = (size_t)job.groups.sites->columns * sizeof *job.coords;
    const bool whole = has_whole_keys(&job);
    int64_t count = 0;
    for (int64_t i = begin; i < end; i++) {
        job.groups.members[i] = (int32_t)(job.items[i] & mask);
        job.groups.first[begin + count] = (int32_t)i;
        if (i == 0)
            count++;
        else if (whole)
            count += (job.items[i] ^ job.items[i - 1]) > mask;
        else
            count += memcmp(coords_of(&job, job.items[i]), coords_of(&job, job.items[i - 1]),
                            row_bytes) != 0;
    }
    job.shares[begin / ROWS_PER_TASK].sites = count;
}

/* A whole key holds the coordinates, which saves fetching them from all over the rows. */
static void write_sites(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const grouping job = *(const grouping *)context;
    const lace_site_list sites = *job.groups.sites;
    const int32_t *first = job.groups.first;
    int shift = job.index_bits;
    for (int32_t column = sites.columns - 1; column >= 0; column--) {
        int32_t *values = sites.coords + column;
        const uint64_t mask = low_bits(column_bits(&sites, column));
        const int64_t low = sites.low[column];
        if (has_whole_keys(&job))
            for (int64_t site = begin; site < end; site++)
                values[site * sites.columns] =
                    (int32_t)(low + (int64_t)(job.items[first[site]] >> shift % 64 & mask));
        else
            for (int64_t site = begin; site < end; site++)
                values[site * sites.columns] = coords_of(&job, job.items[first[site]])[column];
        shift += column_bits(&sites, column);
    }
}

static lace_status list_sites(lace_device *device, grouping *job) {
    lace_site_list *sites = job->groups.sites;
    int32_t *first = job->groups.first;
    for_rows(job, find_sites);
    for (int64_t task = 0; task < job->tasks; task++) {
        memmove(first + sites->count, first + task * ROWS_PER_TASK,
                (size_t)job->shares[task].sites * sizeof *first);
        sites->count += job->shares[task].sites;
    }
    first[sites->count] = (int32_t)job->rows;
    LACE_TAKE(&device->memory, sites->coords, sites->count * sites->columns);
    lace_parallel_for(job->threads, sites->count, ROWS_PER_TASK, write_sites, job);
    return LACE_OK;
}

lace_status lace_group_sites(lace_device *device, const int32_t *coords, int64_t rows,
                             int32_t columns, lace_site_groups *groups) {
    LACE_TAKE(&device->memory, groups->sites, 1);
    LACE_TAKE(&device->memory, groups->first, rows + 1);
    LACE_TAKE(&device->memory, groups->members, rows);
    *groups->sites = (lace_site_list){.columns = columns};
    grouping job = {coords,
                    rows,
                    lace_divide_up(rows, ROWS_PER_TASK),
                    lace_cpu_threads(device, rows * CYCLES_PER_ROW),
                    *groups,
                    .index_bits = lace_bits_for((uint64_t)rows),
                    .first_column = columns};
    LACE_TAKE(&device->memory, job.shares, job.tasks);
    LACE_TAKE(&device->memory, job.items, rows);
    measure(&job);
    do {
        job.end_column = job.first_column;
        LACE_TRY(sort_by_columns(device, &job));
    } while (job.first_column > 0);
    LACE_TRY(list_sites(device, &job));
    lace_pool_give(&device->memory, job.items);
    lace_pool_give(&device->memory, job.shares);
    return LACE_OK;
}
