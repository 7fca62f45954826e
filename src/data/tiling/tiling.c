/* Each point in use has a slot: columns lie one after another, and within one the points keep the
 * cloud's order. The scratch file holds a record for each slot, then a class for each. */
#include "data/tiling/tiling.h"

#include "base/buffer.h"
#include "base/order.h"
#include "data/encoders/vector3.h"
#include "data/tiling/tile_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The optional arrays of a shape that travel with its points. */
static const struct {
    size_t offset;
    int64_t width;
} attributes[] = {{offsetof(lace_shape, intensity), 1},
                  {offsetof(lace_shape, colors), 3},
                  {offsetof(lace_shape, normals), 3},
                  {offsetof(lace_shape, returns), 2}};
enum { ATTRIBUTES = LACE_COUNT_OF(attributes) };

/* A record is this, then the attributes that the cloud has. */
typedef struct record_head {
    int64_t row; /* in the cloud */
    lace_v3 place;
} record_head;

typedef struct column {
    int64_t points, first_slot;
    int64_t passed;             /* points that the pass under way has seen */
    int64_t in_chunk, next_row; /* while a chunk is grouped */
} column;

/* A loaded point: its row in the cloud, and its place among the records read. */
typedef struct loaded_point {
    int64_t row, record;
} loaded_point;

struct lace_tiling {
    double width;
    lace_buffer name; /* that the scratch file had */
    int file;
    lace_pool lasting, scratch;
    lace_cell_table columns;
    lace_tile_plan plan;
    bool has[ATTRIBUTES];
    int64_t record_bytes, slots, rows_stored;
    const lace_tile *tile; /* the one loaded, */
    loaded_point *loaded;  /* and its points in the cloud's order */
};

static const float **attribute_of(const lace_shape *shape, int attribute) {
    return (const float **)((const char *)shape + attributes[attribute].offset);
}

static bool is_used(const lace_shape *chunk, int64_t point) {
    return lace_v3_finite(lace_v3_row(chunk->xyz, point)) &&
           !(chunk->left_out && chunk->left_out[point]);
}

/* Most files have runs of points in one column, so the last one found is tried first. */
static bool is_column(const lace_tiling *tiling, int32_t number, lace_cell cell) {
    return number >= 0 && memcmp(&tiling->columns.cells[number], &cell, sizeof cell) == 0;
}

static column *column_at(const lace_tiling *tiling, int32_t number) {
    return (column *)tiling->columns.items + number;
}

static lace_status fail_scratch(const lace_tiling *tiling, int error) {
    return LACE_FAIL(LACE_ERROR_IO, "%s: cannot use this scratch file: %s", tiling->name.data,
                     strerror(error));
}

static lace_status fail_changed(void) {
    return LACE_FAIL(LACE_ERROR_DATA, "the cloud's file changed while it was being read");
}

typedef enum direction { READ, WRITE } direction;

static lace_status transfer(const lace_tiling *tiling, direction way, void *memory, int64_t bytes,
                            int64_t offset) {
    for (char *at = memory; bytes > 0;) {
        const ssize_t moved = way == READ ? pread(tiling->file, at, (size_t)bytes, offset)
                                          : pwrite(tiling->file, at, (size_t)bytes, offset);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) return moved < 0 ? fail_scratch(tiling, errno) : fail_changed();
        at += moved;
        offset += moved;
        bytes -= moved;
    }
    return LACE_OK;
}

static lace_status move_records(const lace_tiling *tiling, direction way, char *records,
                                int64_t slot, int64_t count) {
    return transfer(tiling, way, records, count * tiling->record_bytes,
                    slot * tiling->record_bytes);
}

static lace_status move_classes(const lace_tiling *tiling, direction way, int32_t *classes,
                                int64_t slot, int64_t count) {
    const int64_t bytes = sizeof *classes, start = tiling->slots * tiling->record_bytes;
    return transfer(tiling, way, classes, count * bytes, start + slot * bytes);
}

static lace_status open_scratch(lace_tiling *tiling, const char *path) {
    lace_buffer_print(&tiling->name, "%s.tiles.XXXXXX", path);
    LACE_TRY(tiling->name.status);
    tiling->file = mkostemp(tiling->name.data, O_CLOEXEC);
    if (tiling->file < 0)
        return LACE_FAIL(LACE_ERROR_IO, "%s: cannot write there: %s", path, strerror(errno));
    unlink(tiling->name.data);
    return LACE_OK;
}

lace_status lace_tiling_create(double overlap, const char *path, lace_tiling **tiling) {
    LACE_NEW(*tiling, 1);
    **tiling = (lace_tiling){
        .width = overlap, .file = -1, .columns = {&(*tiling)->lasting, sizeof(column)}};
    const lace_status status = open_scratch(*tiling, path);
    if (status != LACE_OK) {
        lace_tiling_free(*tiling);
        *tiling = NULL;
    }
    return status;
}

void lace_tiling_free(lace_tiling *tiling) {
    if (!tiling) return;
    if (tiling->file >= 0) close(tiling->file);
    lace_buffer_free(&tiling->name);
    lace_pool_free(&tiling->lasting);
    lace_pool_free(&tiling->scratch);
    lace_free(tiling->plan.tiles);
    lace_free(tiling);
}

lace_status lace_tiling_count(lace_tiling *tiling, const lace_shape *chunk) {
    for (int a = 0; a < ATTRIBUTES; a++) tiling->has[a] = *attribute_of(chunk, a) != NULL;
    int32_t number = -1;
    for (int64_t i = 0; i < chunk->points; i++) {
        if (!is_used(chunk, i)) continue;
        const lace_cell cell = lace_column_of(chunk->xyz + 3 * i, tiling->width);
        if (!is_column(tiling, number, cell))
            LACE_TRY(lace_cell_add(&tiling->columns, cell, &number));
        column_at(tiling, number)->points++;
    }
    return LACE_OK;
}

lace_status lace_tiling_plan(lace_tiling *tiling, int64_t most_points, int64_t *tiles,
                             int64_t *largest) {
    tiling->record_bytes = sizeof(record_head);
    for (int a = 0; a < ATTRIBUTES; a++)
        if (tiling->has[a]) tiling->record_bytes += attributes[a].width * (int64_t)sizeof(float);
    int64_t *points;
    LACE_TAKE(&tiling->scratch, points, tiling->columns.count);
    for (int32_t c = 0; c < tiling->columns.count; c++) {
        column_at(tiling, c)->first_slot = tiling->slots;
        points[c] = column_at(tiling, c)->points;
        tiling->slots += points[c];
    }
    LACE_TRY(lace_tile_plan_make(&tiling->columns, points, most_points, &tiling->scratch,
                                 &tiling->plan));
    *tiles = tiling->plan.count;
    *largest = 0;
    for (int64_t t = 0; t < *tiles; t++)
        *largest = LACE_MAX(*largest, tiling->plan.tiles[t].points);
    return LACE_OK;
}

/* A chunk's points in use, column by column. A run's slots follow one another. */
typedef struct grouped_chunk {
    int64_t count, run_count;
    int64_t *rows; /* in the chunk */
    struct run {
        int32_t column;
        int64_t start, length, slot;
    } * runs;
} grouped_chunk;

static lace_status place_runs(lace_tiling *tiling, grouped_chunk *groups) {
    for (struct run *run = groups->runs; run < groups->runs + groups->run_count; run++) {
        column *its = column_at(tiling, run->column);
        *run =
            (struct run){run->column, groups->count, its->in_chunk, its->first_slot + its->passed};
        its->next_row = run->start;
        its->in_chunk = 0;
        its->passed += run->length;
        if (its->passed > its->points) return fail_changed();
        if (its->passed == its->points) its->passed = 0; /* ready for the next pass */
        groups->count += run->length;
    }
    return LACE_OK;
}

static lace_status group(lace_tiling *tiling, const lace_shape *chunk, grouped_chunk *groups) {
    int32_t *column_of;
    *groups = (grouped_chunk){0};
    lace_pool_reset(&tiling->scratch);
    LACE_TAKE(&tiling->scratch, column_of, chunk->points);
    LACE_TAKE(&tiling->scratch, groups->rows, chunk->points);
    LACE_TAKE(&tiling->scratch, groups->runs, LACE_MIN(chunk->points, tiling->columns.count));
    int32_t number = -1;
    for (int64_t i = 0; i < chunk->points; i++) {
        column_of[i] = -1;
        if (!is_used(chunk, i)) continue;
        const lace_cell cell = lace_column_of(chunk->xyz + 3 * i, tiling->width);
        if (!is_column(tiling, number, cell)) number = lace_cell_find(&tiling->columns, cell);
        if (number < 0) return fail_changed();
        column_of[i] = number;
        if (column_at(tiling, column_of[i])->in_chunk++ == 0)
            groups->runs[groups->run_count++].column = column_of[i];
    }
    LACE_TRY(place_runs(tiling, groups));
    for (int64_t i = 0; i < chunk->points; i++)
        if (column_of[i] >= 0) groups->rows[column_at(tiling, column_of[i])->next_row++] = i;
    return LACE_OK;
}

lace_status lace_tiling_store(lace_tiling *tiling, const lace_shape *chunk) {
    for (int a = 0; a < ATTRIBUTES; a++)
        if (tiling->has[a] != (*attribute_of(chunk, a) != NULL)) return fail_changed();
    grouped_chunk groups;
    char *records;
    LACE_TRY(group(tiling, chunk, &groups));
    LACE_TAKE(&tiling->scratch, records, groups.count * tiling->record_bytes);
    char *at = records;
    for (int64_t i = 0; i < groups.count; i++) {
        const int64_t row = groups.rows[i];
        const record_head head = {tiling->rows_stored + row, lace_v3_row(chunk->xyz, row)};
        at = mempcpy(at, &head, sizeof head);
        for (int a = 0; a < ATTRIBUTES; a++)
            if (tiling->has[a])
                at = mempcpy(at, *attribute_of(chunk, a) + row * attributes[a].width,
                             (size_t)attributes[a].width * sizeof(float));
    }
    tiling->rows_stored += chunk->points;
    for (const struct run *run = groups.runs; run < groups.runs + groups.run_count; run++)
        LACE_TRY(move_records(tiling, WRITE, records + run->start * tiling->record_bytes, run->slot,
                              run->length));
    return LACE_OK;
}

static int by_row(const void *a, const void *b) {
    return LACE_COMPARE(((const loaded_point *)a)->row, ((const loaded_point *)b)->row);
}

/* Gathers one part of each record, `offset` bytes into it, in the cloud's order. */
static void *unpack(lace_tiling *tiling, const char *records, size_t offset, size_t bytes) {
    char *values = lace_pool_take(&tiling->scratch, tiling->tile->points, bytes);
    for (int64_t i = 0; values && i < tiling->tile->points; i++)
        memcpy(values + (size_t)i * bytes,
               records + tiling->loaded[i].record * tiling->record_bytes + offset, bytes);
    return values;
}

static lace_status read_tile(lace_tiling *tiling, char *records) {
    int64_t count = 0;
    for (int32_t c = 0; c < tiling->columns.count; c++) {
        if (!lace_tile_holds(tiling->tile, tiling->columns.cells[c], 1)) continue;
        const column *its = column_at(tiling, c);
        LACE_TRY(move_records(tiling, READ, records + count * tiling->record_bytes, its->first_slot,
                              its->points));
        count += its->points;
    }
    /* The points of a site are summed in this order, which must not depend on the tile. */
    for (int64_t i = 0; i < count; i++) {
        tiling->loaded[i].record = i;
        memcpy(&tiling->loaded[i].row, records + i * tiling->record_bytes, sizeof(int64_t));
    }
    qsort(tiling->loaded, (size_t)count, sizeof *tiling->loaded, by_row);
    return LACE_OK;
}

lace_status lace_tiling_load(lace_tiling *tiling, int64_t tile, lace_shape *shape) {
    tiling->tile = &tiling->plan.tiles[tile];
    *shape = (lace_shape){.points = tiling->tile->points};
    char *records;
    lace_pool_reset(&tiling->scratch);
    LACE_TAKE(&tiling->scratch, records, shape->points * tiling->record_bytes);
    LACE_TAKE(&tiling->scratch, tiling->loaded, shape->points);
    LACE_TRY(read_tile(tiling, records));
    shape->xyz = unpack(tiling, records, offsetof(record_head, place), sizeof(lace_v3));
    if (!shape->xyz) return LACE_ERROR_MEMORY;
    size_t offset = sizeof(record_head);
    for (int a = 0; a < ATTRIBUTES; a++) {
        if (!tiling->has[a]) continue;
        const size_t bytes = (size_t)attributes[a].width * sizeof(float);
        *attribute_of(shape, a) = unpack(tiling, records, offset, bytes);
        if (!*attribute_of(shape, a)) return LACE_ERROR_MEMORY;
        offset += bytes;
    }
    lace_pool_give(&tiling->scratch, records);
    return LACE_OK;
}

lace_status lace_tiling_keep(lace_tiling *tiling, const int32_t *classes) {
    int32_t *by_record;
    LACE_TAKE(&tiling->scratch, by_record, tiling->tile->points);
    for (int64_t i = 0; i < tiling->tile->points; i++)
        by_record[tiling->loaded[i].record] = classes[i];
    for (int32_t c = 0; c < tiling->columns.count; c++) {
        const column *its = column_at(tiling, c);
        if (lace_tile_holds(tiling->tile, tiling->columns.cells[c], 0))
            LACE_TRY(move_classes(tiling, WRITE, by_record, its->first_slot, its->points));
        if (lace_tile_holds(tiling->tile, tiling->columns.cells[c], 1)) by_record += its->points;
    }
    return LACE_OK;
}

lace_status lace_tiling_collect(lace_tiling *tiling, const lace_shape *chunk, int32_t *classes) {
    grouped_chunk groups;
    int32_t *kept;
    LACE_TRY(group(tiling, chunk, &groups));
    LACE_TAKE(&tiling->scratch, kept, groups.count);
    for (const struct run *run = groups.runs; run < groups.runs + groups.run_count; run++)
        LACE_TRY(move_classes(tiling, READ, kept + run->start, run->slot, run->length));
    for (int64_t i = 0; i < chunk->points; i++) classes[i] = -1;
    for (int64_t i = 0; i < groups.count; i++) classes[groups.rows[i]] = kept[i];
    return LACE_OK;
}
