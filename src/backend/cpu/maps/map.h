/* Kernel maps on the CPU: for each tap, a list of the pairs of rows that it joins.
 *
 * Both site sets are sorted and a tap only scales and shifts coordinates, so a list rises on both
 * sides at once. It therefore serves either direction, and the pairs of any range of rows are one
 * stretch of it. Between full sets the same stretches are worked out when they are asked for. */
#ifndef LACE_BACKEND_CPU_MAPS_MAP_H
#define LACE_BACKEND_CPU_MAPS_MAP_H

#include "backend/cpu/table.h"

/* Row to[i] reads row from[i]. No row is in `to` twice. */
typedef struct lace_pairs {
    const int32_t *to, *from;
    int64_t count;
} lace_pairs;

static inline lace_pairs lace_pairs_reversed(lace_pairs pairs) {
    return (lace_pairs){pairs.from, pairs.to, pairs.count};
}

/* What a map has in the place of its taps' lists, where lace_map_suits_lists. */
typedef struct lace_window_lists {
    int64_t *first; /* [coarse rows + 1], places in `rows`; NULL in other maps */
    int32_t *rows;  /* each window's fine rows, in the order of its taps */
    /* Under a ground window, how many taps of each are ABSENT. The background's row is listed where
     * the first of them comes; if there is none, the window's last place is unused. */
    int32_t *absent;
    int64_t *first_reader; /* [fine rows + 1], places in `readers` */
    int32_t *readers;      /* the coarse rows that read each fine row, rising, or -1 */
} lace_window_lists;

enum { LACE_MAP_MARKS = 64 };

/* `own` of a map. In its lists `to` is the coarse side. */
typedef struct lace_cpu_map {
    int32_t *positions;  /* [taps, LACE_MAX_DIMS] */
    lace_pairs *pairs;   /* [taps], or NULL between full sets */
    lace_pairs *outside; /* [taps]: in `to`, the rows for which a tap is OUTSIDE; or NULL */
    int64_t pair_count;
    /* How many pairs come before each even cut of the coarse rows; NULL where work is even. */
    int64_t *pairs_before; /* [LACE_MAP_MARKS + 1] */
    bool tangled; /* regions share a start, so the fine side repeats rows and does not rise */
    lace_window_lists windows;
} lace_cpu_map;

static inline bool lace_map_has_outside(const lace_map *map) {
    return map->window.ground && !map->window.submanifold;
}

/* Whether a tap of some coarse site may. If not, `outside` is not kept: it is all the rest. */
static inline bool lace_map_reads_background(const lace_map *map) {
    return map->window.ground && (map->window.submanifold || !map->fine->full);
}

/* One thread's way through a map. With no map, each row reads itself at the only tap. */
typedef struct lace_walk {
    const lace_map *map;
    bool to_fine;
    int32_t *resume;    /* [taps]: where each list's last stretch ended, which saves a search */
    int32_t *to, *from; /* room for pairs that are not stored */
} lace_walk;

/* Makes a walk for each thread, for at most `rows` rows at a time. Give it back to the pool. */
lace_status lace_walks_take(lace_device *device, const lace_map *map, bool to_fine, int threads,
                            int64_t rows, lace_walk **walks);
/* The pairs of a tap with begin <= to < end. They last until the walk's next call. */
lace_pairs lace_walk_pairs(const lace_walk *walk, int32_t tap, int64_t begin, int64_t end);
/* Likewise, in `to`, the coarse rows that `outside` lists. */
lace_pairs lace_walk_outside(const lace_walk *walk, int32_t tap, int64_t begin, int64_t end);
/* Writes what each tap of those coarse rows reads, as [end - begin, taps]. */
void lace_walk_table(const lace_walk *walk, int64_t begin, int64_t end, int32_t *table);

/* Counts the pairs between two full sets. */
int64_t lace_map_count_full_pairs(const lace_map *map);
/* The fraction of the rows that holds a given fraction of the pairs, roughly. */
double lace_map_rows_holding(const lace_map *map, double pairs);

#endif
