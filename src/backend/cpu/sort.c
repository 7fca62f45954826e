/* Sorts rows of coordinates by radix sort. An item is a 64-bit word with the row's index in its
 * low bits and a key above, packed from as many columns as fit. Nearly always that is all of them;
 * if not, the sort is repeated from the last columns to the first, which works as it is stable. */
#include "backend/cpu/sites.h"

#include <string.h>

enum { MOST_DIGIT_BITS = 11, ROWS_PER_STRIP = 1024, CYCLES_PER_ROW = 6 };

/* What one thread knows of its share of the rows. */
typedef struct share {
    int32_t low[LACE_MAX_COLUMNS], high[LACE_MAX_COLUMNS];
    bool sorted;
    uint32_t places[1 << MOST_DIGIT_BITS]; /* counts of each digit, then where the next one goes */
} share;

typedef struct sorting {
    lace_site_list *list;
    int threads;
    int64_t share_rows, share_count;
    share *shares;
    uint64_t *items, *spare;
    int index_bits;
    int32_t first_column, end_column; /* those in the key */
    int digit_shift, digit_bits;
} sorting;

static int bits_for(uint64_t largest) { return largest ? 64 - __builtin_clzll(largest) : 0; }

static int column_bits(const lace_site_list *list, int32_t column) {
    return bits_for((uint64_t)((int64_t)list->high[column] - list->low[column]));
}

static uint64_t index_mask(const sorting *job) { return (UINT64_C(1) << job->index_bits) - 1; }

static void for_shares(sorting *job, lace_range_task *task) {
    lace_parallel_for(job->threads, job->list->count, job->share_rows, task, job);
}

static void measure_share(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sorting *job = context;
    share *mine = &job->shares[begin / job->share_rows];
    const int64_t columns = job->list->columns;
    for (int64_t strip = begin; strip < end; strip += ROWS_PER_STRIP) {
        const int64_t strip_end = LACE_MIN(strip + ROWS_PER_STRIP, end);
        for (int64_t column = 0; column < columns; column++) {
            const int32_t *values = job->list->coords + column;
            int32_t low = strip == begin ? INT32_MAX : mine->low[column];
            int32_t high = strip == begin ? INT32_MIN : mine->high[column];
            for (int64_t row = strip; row < strip_end; row++) {
                low = LACE_MIN(low, values[row * columns]);
                high = LACE_MAX(high, values[row * columns]);
            }
            mine->low[column] = low;
            mine->high[column] = high;
        }
    }
}

static void measure(sorting *job) {
    lace_site_list *list = job->list;
    for_shares(job, measure_share);
    for (int32_t column = 0; column < list->columns; column++) {
        list->low[column] = list->count ? INT32_MAX : 0;
        list->high[column] = list->count ? INT32_MIN : 0;
        for (const share *each = job->shares; each < job->shares + job->share_count; each++) {
            list->low[column] = LACE_MIN(list->low[column], each->low[column]);
            list->high[column] = LACE_MAX(list->high[column], each->high[column]);
        }
    }
}

/* Gives the items new keys, keeping the order that sorting by later columns left. */
static void key_share(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sorting job = *(const sorting *)context;
    const lace_site_list list = *job.list;
    const uint64_t mask = index_mask(&job);
    uint64_t *items = job.items;
    bool sorted = true;
    for (int64_t strip = begin; strip < end; strip += ROWS_PER_STRIP) {
        const int64_t strip_end = LACE_MIN(strip + ROWS_PER_STRIP, end);
        for (int64_t i = strip; i < strip_end; i++)
            items[i] = job.end_column == list.columns ? (uint64_t)i : items[i] & mask;
        int shift = job.index_bits;
        for (int32_t column = job.end_column - 1; column >= job.first_column; column--) {
            const int32_t *values = list.coords + column;
            const int64_t low = list.low[column];
            for (int64_t i = strip; low != list.high[column] && i < strip_end; i++)
                items[i] |= (uint64_t)(values[(items[i] & mask) * list.columns] - low) << shift;
            shift += column_bits(&list, column);
        }
        for (int64_t i = LACE_MAX(strip, begin + 1); sorted && i < strip_end; i++)
            sorted = (items[i - 1] & ~mask) <= items[i];
    }
    job.shares[begin / job.share_rows].sorted = sorted;
}

static bool is_sorted(const sorting *job) {
    for (int64_t i = 0; i < job->share_count; i++) {
        const uint64_t *first = job->items + i * job->share_rows;
        if (!job->shares[i].sorted || (i && (first[-1] & ~index_mask(job)) > *first)) return false;
    }
    return true;
}

static void count_digits(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sorting job = *(const sorting *)context;
    const uint64_t mask = (UINT64_C(1) << job.digit_bits) - 1;
    uint32_t *counts = job.shares[begin / job.share_rows].places;
    memset(counts, 0, sizeof *counts << job.digit_bits);
    for (int64_t i = begin; i < end; i++) counts[job.items[i] >> job.digit_shift & mask]++;
}

static void place_items(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sorting job = *(const sorting *)context;
    const uint64_t mask = (UINT64_C(1) << job.digit_bits) - 1;
    uint32_t *places = job.shares[begin / job.share_rows].places;
    for (int64_t i = begin; i < end; i++)
        job.spare[places[job.items[i] >> job.digit_shift & mask]++] = job.items[i];
}

static void sort_by_digit(sorting *job) {
    for_shares(job, count_digits);
    uint32_t place = 0;
    for (int digit = 0; digit < 1 << job->digit_bits; digit++) {
        for (share *each = job->shares; each < job->shares + job->share_count; each++) {
            const uint32_t count = each->places[digit];
            each->places[digit] = place;
            place += count;
        }
    }
    for_shares(job, place_items);
    uint64_t *placed = job->spare;
    job->spare = job->items;
    job->items = placed;
}

/* Sorts by as many columns before `end_column` as fit in an item. */
static void sort_by_columns(sorting *job) {
    int end_bit = job->index_bits;
    job->first_column = job->end_column;
    while (job->first_column > 0 && end_bit + column_bits(job->list, job->first_column - 1) <= 64)
        end_bit += column_bits(job->list, --job->first_column);
    for_shares(job, key_share);
    if (is_sorted(job)) return;
    const int key_bits = end_bit - job->index_bits;
    const int widest = LACE_MIN(MOST_DIGIT_BITS, job->index_bits); /* no more digits than rows */
    job->digit_bits = (int)lace_divide_up(key_bits, lace_divide_up(key_bits, widest));
    for (job->digit_shift = job->index_bits; job->digit_shift < end_bit;
         job->digit_shift += job->digit_bits)
        sort_by_digit(job);
}

static void split_into_groups(const sorting *job, lace_site_groups *groups) {
    const lace_site_list list = *job->list;
    const uint64_t mask = index_mask(job);
    const bool whole_key = job->end_column == list.columns;
    const uint64_t *items = job->items;
    int32_t *members = groups->members, *first = groups->first;
    int64_t count = 0;
    for (int64_t i = 0; i < list.count; i++) {
        members[i] = (int32_t)(items[i] & mask);
        first[count] = (int32_t)i;
        if (i == 0)
            count++;
        else if (whole_key)
            count += (items[i] ^ items[i - 1]) > mask;
        else
            count += memcmp(list.coords + (int64_t)members[i] * list.columns,
                            list.coords + (int64_t)members[i - 1] * list.columns,
                            (size_t)list.columns * sizeof *list.coords) != 0;
    }
    first[count] = (int32_t)list.count;
    groups->count = count;
}

lace_status lace_group_sites(lace_device *device, lace_site_list *list, lace_site_groups *groups) {
    sorting job = {list, lace_cpu_threads(device, list->count * CYCLES_PER_ROW)};
    job.share_rows = LACE_MAX(lace_divide_up(list->count, job.threads), 1);
    job.share_count = lace_divide_up(list->count, job.share_rows);
    job.index_bits = bits_for((uint64_t)list->count);
    LACE_TAKE(&device->memory, groups->first, list->count + 1);
    LACE_TAKE(&device->memory, groups->members, list->count);
    LACE_TAKE(&device->memory, job.shares, job.share_count);
    LACE_TAKE(&device->memory, job.items, list->count);
    LACE_TAKE(&device->memory, job.spare, list->count);
    measure(&job);
    job.first_column = list->columns;
    do {
        job.end_column = job.first_column;
        sort_by_columns(&job);
    } while (job.first_column > 0);
    split_into_groups(&job, groups);
    lace_pool_give(&device->memory, job.spare);
    lace_pool_give(&device->memory, job.items);
    lace_pool_give(&device->memory, job.shares);
    return LACE_OK;
}
