/* A chunk is written in one piece, its points grouped by column into runs. Each run begins with a
 * link to the one before it in its column, so memory holds only the last link of each column:
 *
 *     | link | record record ... | link | record ... | answer answer ... | link | ...
 *       a run                      a run               one for each record  the next chunk */
#include "data/tiling/tiling.h"

#include "base/order.h"

#include <stdlib.h>
#include <string.h>

/* The optional arrays of a shape that travel with its points, in words of 4 bytes. */
static const struct {
    size_t offset;
    int words;
} attributes[] = {{offsetof(lace_shape, intensity), 1},
                  {offsetof(lace_shape, colors), 3},
                  {offsetof(lace_shape, normals), 3},
                  {offsetof(lace_shape, returns), 2},
                  {offsetof(lace_shape, labels), 1}};
enum { ATTRIBUTES = LACE_COUNT_OF(attributes), WORD = 4, POINT_BYTES = 3 * sizeof(double) };

/* A record is a word of its row in the chunk and why it is left out, its place, and then the
 * attributes that the cloud has. */
enum { ROW_BITS = 24, ROW_MASK = (1 << ROW_BITS) - 1 };

typedef struct run_link {
    int64_t place; /* in the scratch file */
    int32_t chunk;
    int32_t first, count; /* of the chunk's records; none ends a chain */
} run_link;

typedef struct column {
    lace_column_counts counts;
    run_link last;
    int64_t in_chunk, next; /* while a chunk is grouped: its points, and where the next one goes */
} column;

typedef struct stored_chunk {
    int64_t answers_place;
    int32_t rows;
    bool context;
} stored_chunk;

typedef struct stored_answer {
    int32_t row;
    lace_point_answer answer;
} stored_answer;

typedef struct lace_run_of_points {
    run_link link;
    bool wanted;
} run_of_points;

/* A record's row in its chunk, and in the tile. */
typedef struct lace_point_origin {
    int32_t row, loaded;
} point_origin;

struct lace_tiling {
    lace_scratch *scratch;
    double width;
    int32_t ring;
    lace_pool memory;
    lace_cell_table columns;
    stored_chunk *chunks;
    int64_t chunk_count, chunk_capacity;
    lace_shape facts; /* the first chunk; its arrays only tell which there are */
    int64_t record_bytes;
};

static char **array_of(const lace_shape *shape, int attribute) {
    return (char **)((const char *)shape + attributes[attribute].offset);
}

static column *column_at(const lace_tiling *tiling, int32_t number) {
    return (column *)tiling->columns.items + number;
}

static lace_status fail_changed(void) {
    return LACE_FAIL(LACE_ERROR_DATA, "the cloud's file changed while it was being read");
}

/* Narrow columns let a tile come close to the size that is allowed. */
lace_status lace_tiling_create(lace_scratch *scratch, double overlap, double finest,
                               lace_tiling **tiling) {
    enum { WIDEST_RING = 6 };
    const int32_t ring = (int32_t)fmin(fmax(overlap / finest, 1), WIDEST_RING);
    LACE_NEW(*tiling, 1);
    **tiling = (lace_tiling){scratch, overlap / ring, ring,
                             .columns = {&(*tiling)->memory, sizeof(column)}};
    return LACE_OK;
}

void lace_tiling_free(lace_tiling *tiling) {
    if (!tiling) return;
    lace_pool_free(&tiling->memory);
    lace_free(tiling->chunks);
    lace_free(tiling);
}

int64_t lace_tiling_chunks(const lace_tiling *tiling) { return tiling->chunk_count; }

static lace_status note_chunk(lace_tiling *tiling, const lace_shape *chunk, bool context) {
    if (tiling->chunk_count == 0) tiling->facts = *chunk;
    tiling->record_bytes = WORD + POINT_BYTES;
    for (int a = 0; a < ATTRIBUTES; a++) {
        if (!*array_of(chunk, a) != !*array_of(&tiling->facts, a)) return fail_changed();
        if (*array_of(chunk, a)) tiling->record_bytes += (int64_t)attributes[a].words * WORD;
    }
    LACE_RESERVE(tiling->chunks, tiling->chunk_capacity, tiling->chunk_count + 1);
    tiling->chunks[tiling->chunk_count++] = (stored_chunk){0, (int32_t)chunk->points, context};
    return LACE_OK;
}

/* The column of each of a chunk's points, or -1; and the columns that have any. */
typedef struct grouping {
    int32_t *column_of, *touched;
    int32_t touched_count;
    int64_t records;
} grouping;

/* Most files have runs of points in one column, so the last one found is tried first. */
static lace_status group(lace_tiling *tiling, const lace_shape *chunk, const double *within,
                         grouping *groups) {
    int32_t number = -1;
    lace_cell last = {{0}};
    for (int64_t i = 0; i < chunk->points; i++) {
        const double *at = chunk->xyz + 3 * i;
        groups->column_of[i] = -1;
        if (within &&
            !(at[0] >= within[0] && at[1] >= within[1] && at[0] <= within[2] && at[1] <= within[3]))
            continue;
        const lace_cell cell = lace_column_of(at, tiling->width);
        if (number < 0 || cell.at[0] != last.at[0] || cell.at[1] != last.at[1])
            LACE_TRY(lace_cell_add(&tiling->columns, last = cell, &number));
        groups->column_of[i] = number;
        groups->records++;
        if (column_at(tiling, number)->in_chunk++ == 0)
            groups->touched[groups->touched_count++] = number;
    }
    return LACE_OK;
}

static void link_runs(lace_tiling *tiling, const grouping *groups, int64_t place, char *bytes) {
    const int32_t chunk = (int32_t)tiling->chunk_count - 1;
    int64_t at = 0, first = 0;
    for (int32_t i = 0; i < groups->touched_count; i++) {
        column *its = column_at(tiling, groups->touched[i]);
        memcpy(bytes + at, &its->last, sizeof its->last);
        its->last = (run_link){place + at, chunk, (int32_t)first, (int32_t)its->in_chunk};
        its->counts.points += its->in_chunk;
        if (!tiling->chunks[chunk].context) its->counts.wanted += its->in_chunk;
        its->next = at + (int64_t)sizeof its->last;
        at = its->next + its->in_chunk * tiling->record_bytes;
        first += its->in_chunk;
        its->in_chunk = 0;
    }
}

/* Copies of a constant size need no call. */
static void copy_words(char *to, const char *from, int words) {
    if (words == 1) memcpy(to, from, WORD);
    if (words == 2) memcpy(to, from, (size_t)2 * WORD);
    if (words == 3) memcpy(to, from, (size_t)3 * WORD);
}

static void write_record(const lace_shape *chunk, int64_t row, char *record) {
    const uint32_t head =
        (uint32_t)row | (chunk->left_out ? (uint32_t)chunk->left_out[row] << ROW_BITS : 0);
    record = mempcpy(record, &head, WORD);
    record = mempcpy(record, chunk->xyz + 3 * row, POINT_BYTES);
#pragma GCC unroll 5
    for (int a = 0; a < ATTRIBUTES; a++) {
        const int64_t bytes = (int64_t)attributes[a].words * WORD;
        if (!*array_of(chunk, a)) continue;
        copy_words(record, *array_of(chunk, a) + row * bytes, attributes[a].words);
        record += bytes;
    }
}

lace_status lace_tiling_add(lace_tiling *tiling, const lace_shape *chunk, bool context,
                            const double *within, lace_pool *work) {
    grouping groups = {0};
    char *bytes;
    if (chunk->points > ROW_MASK)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "a chunk may have %d points", ROW_MASK);
    LACE_TRY(note_chunk(tiling, chunk, context));
    LACE_TAKE(work, groups.column_of, chunk->points);
    LACE_TAKE(work, groups.touched, chunk->points);
    LACE_TRY(group(tiling, chunk, within, &groups));
    const int64_t size =
        groups.touched_count * (int64_t)sizeof(run_link) + groups.records * tiling->record_bytes;
    const int64_t place = lace_scratch_claim(tiling->scratch, size);
    tiling->chunks[tiling->chunk_count - 1].answers_place = lace_scratch_claim(
        tiling->scratch, context ? 0 : groups.records * (int64_t)sizeof(stored_answer));
    LACE_TAKE(work, bytes, size);
    link_runs(tiling, &groups, place, bytes);
    for (int64_t row = 0; row < chunk->points; row++) {
        if (groups.column_of[row] < 0) continue;
        column *its = column_at(tiling, groups.column_of[row]);
        write_record(chunk, row, bytes + its->next);
        its->next += tiling->record_bytes;
    }
    const lace_status status = lace_scratch_write(tiling->scratch, place, bytes, size);
    lace_pool_reset(work);
    return status;
}

lace_status lace_tiling_plan(const lace_tiling *tiling, bool rings, int64_t most_points,
                             lace_tile_plan *plan) {
    return lace_tile_plan_make(&tiling->columns, rings ? tiling->ring : 0,
                               isinf(tiling->width) ? INT64_MAX : most_points, plan);
}

void lace_tiling_box(const lace_tiling *tiling, const lace_tile *tile, double box[4]) {
    for (int axis = 0; axis < 2; axis++) {
        const bool all = isinf(tiling->width);
        box[axis] = all ? -INFINITY : (double)tile->low[axis] * tiling->width;
        box[2 + axis] = all ? INFINITY : (double)(tile->high[axis] + 1) * tiling->width;
    }
}

static int by_place(const void *a, const void *b) {
    return LACE_COMPARE(((const run_of_points *)a)->link.place,
                        ((const run_of_points *)b)->link.place);
}

static lace_status add_run(run_of_points run, int64_t *capacity, lace_pool *pool,
                           lace_loaded_tile *loaded) {
    enum { FEWEST_RUNS = 1024 };
    if (loaded->run_count == *capacity) {
        run_of_points *more;
        *capacity = LACE_MAX(2 * *capacity, FEWEST_RUNS);
        LACE_TAKE(pool, more, *capacity);
        if (loaded->runs) memcpy(more, loaded->runs, (size_t)loaded->run_count * sizeof run);
        lace_pool_give(pool, loaded->runs);
        loaded->runs = more;
    }
    loaded->runs[loaded->run_count++] = run;
    if (run.wanted) loaded->wanted += run.link.count;
    return LACE_OK;
}

/* In the order of the scratch file, and so chunk by chunk. */
static lace_status list_runs(const lace_tiling *tiling, const lace_tile *tile, lace_pool *pool,
                             lace_loaded_tile *loaded) {
    int64_t step = 0, capacity = 0;
    for (int32_t c; (c = lace_tile_next_column(tile, &tiling->columns, &step)) >= 0;) {
        const bool inside = lace_tile_holds(tile, tiling->columns.cells[c], 0);
        for (run_link link = column_at(tiling, c)->last; link.count > 0;) {
            const run_of_points run = {link, inside && !tiling->chunks[link.chunk].context};
            LACE_TRY(add_run(run, &capacity, pool, loaded));
            LACE_TRY(lace_scratch_read(tiling->scratch, link.place, &link, sizeof link));
        }
    }
    qsort(loaded->runs, (size_t)loaded->run_count, sizeof *loaded->runs, by_place);
    return LACE_OK;
}

static lace_status take_arrays(const lace_tiling *tiling, int64_t points, lace_pool *pool,
                               lace_loaded_tile *loaded) {
    lace_shape *shape = &loaded->shape;
    *shape = tiling->facts;
    shape->points = points;
    shape->samples = NULL;
    shape->file_rows = NULL;
    LACE_TAKE(pool, shape->xyz, 3 * points);
    LACE_TAKE(pool, shape->left_out, points);
    LACE_TAKE(pool, loaded->context, points);
    LACE_TAKE(pool, loaded->origins, points);
    for (int a = 0; a < ATTRIBUTES; a++)
        if (*array_of(shape, a))
            LACE_TAKE(pool, *array_of(shape, a), points * attributes[a].words * WORD);
    return LACE_OK;
}

static void read_record(const char *record, const lace_shape *shape, int64_t row) {
    ((uint8_t *)shape->left_out)[row] = (uint8_t)record[ROW_BITS / 8];
    memcpy((double *)shape->xyz + 3 * row, record + WORD, POINT_BYTES);
    record += WORD + POINT_BYTES;
#pragma GCC unroll 5
    for (int a = 0; a < ATTRIBUTES; a++) {
        const int64_t bytes = (int64_t)attributes[a].words * WORD;
        if (!*array_of(shape, a)) continue;
        copy_words(*array_of(shape, a) + row * bytes, record, attributes[a].words);
        record += bytes;
    }
}

/* The points of a site are summed in their order, which must not depend on the tile. So each goes
 * to its rank among those of its chunk, which is found by counting bits. */
static lace_status rank_records(const char *records, int64_t record_bytes, int64_t count,
                                int32_t rows, int64_t first, lace_pool *pool,
                                point_origin *origins) {
    enum { BITS = 32 };
    struct {
        uint32_t present;
        int32_t before;
    } * words;
    const int64_t word_count = lace_divide_up(rows, BITS);
    LACE_TAKE(pool, words, word_count);
    memset(words, 0, (size_t)word_count * sizeof *words);
    for (int64_t i = 0; i < count; i++) {
        uint32_t head;
        memcpy(&head, records + i * record_bytes, WORD);
        const uint32_t row = head & ROW_MASK;
        words[row / BITS].present |= 1U << row % BITS;
        origins[i].row = (int32_t)row;
    }
    words[0].before = (int32_t)first;
    for (int64_t w = 1; w < word_count; w++)
        words[w].before = words[w - 1].before + __builtin_popcount(words[w - 1].present);
    for (int64_t i = 0; i < count; i++) {
        const uint32_t row = (uint32_t)origins[i].row;
        origins[i].loaded =
            words[row / BITS].before +
            __builtin_popcount(words[row / BITS].present & ((1U << row % BITS) - 1));
    }
    lace_pool_give(pool, words);
    return LACE_OK;
}

/* Loads the runs of one chunk, from `run` to `end`, after the `*done` points before them. */
static lace_status load_runs(const lace_tiling *tiling, const run_of_points *run,
                             const run_of_points *end, lace_pool *pool, lace_loaded_tile *loaded,
                             int64_t *done) {
    const int64_t bytes = tiling->record_bytes;
    const int32_t rows = tiling->chunks[run->link.chunk].rows;
    point_origin *origins = loaded->origins + *done;
    char *records;
    int64_t count = 0;
    LACE_TAKE(pool, records, rows * bytes);
    for (const run_of_points *each = run; each < end; count += each++->link.count)
        LACE_TRY(lace_scratch_read(tiling->scratch, each->link.place + (int64_t)sizeof each->link,
                                   records + count * bytes, each->link.count * bytes));
    LACE_TRY(rank_records(records, bytes, count, rows, *done, pool, origins));
    const lace_shape shape = loaded->shape;
    for (int64_t i = 0; run < end; run++)
        for (const int64_t stop = i + run->link.count; i < stop; i++) {
            read_record(records + i * bytes, &shape, origins[i].loaded);
            loaded->context[origins[i].loaded] = !run->wanted;
        }
    *done += count;
    lace_pool_give(pool, records);
    return LACE_OK;
}

lace_status lace_tiling_load(const lace_tiling *tiling, const lace_tile *tile, lace_pool *pool,
                             lace_loaded_tile *loaded) {
    if (tile->points >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "%lld points are more than one tile can hold",
                         (long long)tile->points);
    *loaded = (lace_loaded_tile){{0}};
    LACE_TRY(take_arrays(tiling, tile->points, pool, loaded));
    LACE_TRY(list_runs(tiling, tile, pool, loaded));
    const run_of_points *runs = loaded->runs;
    for (int64_t first = 0, end = 0, done = 0; first < loaded->run_count; first = end) {
        while (end < loaded->run_count && runs[end].link.chunk == runs[first].link.chunk) end++;
        LACE_TRY(load_runs(tiling, runs + first, runs + end, pool, loaded, &done));
    }
    return LACE_OK;
}

lace_status lace_tiling_keep(const lace_tiling *tiling, const lace_loaded_tile *loaded,
                             const lace_point_answer *answers, lace_pool *pool) {
    const int64_t bytes = sizeof(stored_answer);
    const point_origin *origins = loaded->origins;
    for (int64_t r = 0; r < loaded->run_count; origins += loaded->runs[r++].link.count) {
        const run_link *link = &loaded->runs[r].link;
        if (!loaded->runs[r].wanted) continue;
        stored_answer *stored;
        LACE_TAKE(pool, stored, link->count);
        for (int32_t i = 0; i < link->count; i++)
            stored[i] = (stored_answer){origins[i].row, answers[origins[i].loaded]};
        LACE_TRY(lace_scratch_write(tiling->scratch,
                                    tiling->chunks[link->chunk].answers_place + link->first * bytes,
                                    stored, link->count * bytes));
        lace_pool_give(pool, stored);
    }
    return LACE_OK;
}

lace_status lace_tiling_collect(const lace_tiling *tiling, int64_t chunk, int64_t points,
                                lace_pool *pool, lace_point_answer *answers) {
    if (chunk >= tiling->chunk_count || tiling->chunks[chunk].context ||
        tiling->chunks[chunk].rows != points)
        return fail_changed();
    stored_answer *stored;
    LACE_TAKE(pool, stored, points);
    LACE_TRY(lace_scratch_read(tiling->scratch, tiling->chunks[chunk].answers_place, stored,
                               points * (int64_t)sizeof *stored));
    for (int64_t i = 0; i < points; i++) answers[stored[i].row] = stored[i].answer;
    lace_pool_give(pool, stored);
    return LACE_OK;
}
