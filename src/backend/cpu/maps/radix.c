/* The highest digit first splits the items into buckets that fit in cache. Each bucket is then
 * sorted by one thread, from its lowest digit up. */
#include "backend/cpu/maps/radix.h"

#include <string.h>

enum { TOP_BITS = 11, DIGIT_BITS = 9, BUCKET_BITS = 10, CYCLES_PER_ITEM = 12 };

typedef struct digit {
    int shift, bits;
} digit;

static void count_digits(const uint64_t *items, int64_t count, digit by, uint32_t *counts) {
    const uint64_t mask = (UINT64_C(1) << by.bits) - 1;
    memset(counts, 0, sizeof *counts << by.bits);
    for (int64_t i = 0; i < count; i++) counts[items[i] >> by.shift & mask]++;
}

/* Turns `sets` of counts, one after another, into the places where each set's items go. */
static void counts_to_places(uint32_t *counts, int64_t sets, digit by) {
    uint32_t place = 0;
    for (int64_t value = 0; value < 1 << by.bits; value++) {
        for (int64_t set = 0; set < sets; set++) {
            const uint32_t count = counts[set << by.bits | value];
            counts[set << by.bits | value] = place;
            place += count;
        }
    }
}

static void place_items(const uint64_t *items, int64_t count, digit by, uint32_t *places,
                        uint64_t *to) {
    const uint64_t mask = (UINT64_C(1) << by.bits) - 1;
    for (int64_t i = 0; i < count; i++) to[places[items[i] >> by.shift & mask]++] = items[i];
}

typedef struct sorting {
    uint64_t *items, *spare;
    int low_bit;
    digit top;
    int64_t share;    /* items for each thread */
    uint32_t *places; /* for each share and value of the top digit */
    const uint32_t *bucket_ends;
} sorting;

static uint32_t *places_of(const sorting *job, int64_t begin) {
    return job->places + (begin / job->share << job->top.bits);
}

static void count_share(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sorting *job = context;
    count_digits(job->items + begin, end - begin, job->top, places_of(job, begin));
}

static void place_share(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sorting *job = context;
    place_items(job->items + begin, end - begin, job->top, places_of(job, begin), job->spare);
}

/* Sorts a bucket by the bits below the top digit, and brings it back from `spare`. */
static void sort_bucket(const sorting *job, int64_t first, int64_t count) {
    const int bits = job->top.shift - job->low_bit;
    const int widest = LACE_MIN(DIGIT_BITS, lace_bits_for((uint64_t)count) + 1);
    uint64_t *from = job->spare + first, *to = job->items + first;
    digit by = {job->low_bit, 0};
    for (int passes = count > 1 ? (bits + widest - 1) / widest : 0; passes > 0; passes--) {
        uint32_t places[1 << DIGIT_BITS];
        by.shift += by.bits;
        by.bits = (job->top.shift - by.shift) / passes;
        count_digits(from, count, by, places);
        counts_to_places(places, 1, by);
        place_items(from, count, by, places, to);
        uint64_t *placed = to;
        to = from;
        from = placed;
    }
    if (to == job->items + first) memcpy(to, from, (size_t)count * sizeof *to);
}

static void sort_buckets(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sorting *job = context;
    for (int64_t bucket = begin; bucket < end; bucket++) {
        const int64_t first = bucket ? job->bucket_ends[bucket - 1] : 0;
        sort_bucket(job, first, job->bucket_ends[bucket] - first);
    }
}

lace_status lace_radix_sort(lace_device *device, uint64_t *items, int64_t count, int low_bit,
                            int end_bit) {
    if (count == 0 || low_bit == end_bit) return LACE_OK;
    const int threads = lace_cpu_threads(device, count * CYCLES_PER_ITEM);
    const int wanted = LACE_MAX(lace_bits_for((uint64_t)count) - BUCKET_BITS, 1);
    const int bits = LACE_MIN(LACE_MIN(wanted, TOP_BITS), end_bit - low_bit);
    sorting job = {items, NULL, low_bit, {end_bit - bits, bits}, lace_divide_up(count, threads)};
    const int64_t shares = lace_divide_up(count, job.share);
    LACE_TAKE(&device->memory, job.spare, count);
    LACE_TAKE(&device->memory, job.places, shares << bits);
    lace_parallel_for(threads, count, job.share, count_share, &job);
    counts_to_places(job.places, shares, job.top);
    lace_parallel_for(threads, count, job.share, place_share, &job);
    job.bucket_ends = places_of(&job, count - 1);
    lace_parallel_for(threads, 1 << bits, 1, sort_buckets, &job);
    lace_pool_give(&device->memory, job.places);
    lace_pool_give(&device->memory, job.spare);
    return LACE_OK;
}
