#include "data/encoders/cell_table.h"

#include "base/random.h"

#include <string.h>

enum { FIRST_CAPACITY = 1024, MOST_CELLS = 1 << 29 };

/* The slot that holds the cell, or the empty one where it belongs. */
static int32_t *slot_of(const lace_cell_table *table, lace_cell cell) {
    uint64_t hash = 0;
    for (int axis = 0; axis < 3; axis++) hash = lace_key(hash, (uint64_t)cell.at[axis]);
    for (const uint64_t mask = 2 * (uint64_t)table->capacity - 1;; hash++) {
        int32_t *slot = &table->slots[hash & mask];
        if (*slot < 0 || memcmp(&table->cells[*slot], &cell, sizeof cell) == 0) return slot;
    }
}

int32_t lace_cell_find(const lace_cell_table *table, lace_cell cell) {
    return table->count > 0 ? *slot_of(table, cell) : -1;
}

static lace_status enlarge(lace_cell_table *table) {
    if (table->capacity == MOST_CELLS)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "the shape covers more than %d cells", MOST_CELLS);
    lace_cell_table larger = *table;
    larger.capacity = LACE_MAX(2 * table->capacity, FIRST_CAPACITY);
    LACE_TAKE(table->pool, larger.cells, larger.capacity);
    LACE_TAKE(table->pool, larger.slots, 2 * (int64_t)larger.capacity);
    larger.items = lace_pool_take(table->pool, larger.capacity, table->item_bytes);
    if (!larger.items) return LACE_ERROR_MEMORY;
    memset(larger.slots, -1, 2 * (size_t)larger.capacity * sizeof *larger.slots);
    memset(larger.items, 0, (size_t)larger.capacity * table->item_bytes);
    if (table->count > 0) memcpy(larger.items, table->items, table->count * table->item_bytes);
    for (int32_t i = 0; i < table->count; i++) {
        larger.cells[i] = table->cells[i];
        *slot_of(&larger, table->cells[i]) = i;
    }
    lace_pool_give(table->pool, table->cells);
    lace_pool_give(table->pool, table->slots);
    lace_pool_give(table->pool, table->items);
    *table = larger;
    return LACE_OK;
}

lace_status lace_cell_add(lace_cell_table *table, lace_cell cell, int32_t *number) {
    if (table->count == table->capacity) LACE_TRY(enlarge(table));
    int32_t *slot = slot_of(table, cell);
    if (*slot < 0) {
        *slot = table->count++;
        table->cells[*slot] = cell;
    }
    *number = *slot;
    return LACE_OK;
}
