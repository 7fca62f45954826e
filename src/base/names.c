#include "base/names.h"

#include <string.h>

/* FNV-1a. */
static uint64_t hash(const char *name, size_t length) {
    uint64_t value = 0xCBF29CE484222325ULL;
    for (size_t i = 0; i < length; i++) value = (value ^ (unsigned char)name[i]) * 0x100000001B3ULL;
    return value ^ (value >> 32);
}

/* The slot that holds the name's position plus one, or the empty one where that belongs. */
static int32_t *slot_of(const lace_names *names, const char *name, size_t length) {
    length = strnlen(name, length);
    for (uint64_t probe = hash(name, length);; probe++) {
        int32_t *slot = &names->slots[probe & (uint64_t)(names->slot_count - 1)];
        if (!*slot) return slot;
        const char *item = names->items[*slot - 1];
        if (strncmp(item, name, length) == 0 && item[length] == '\0') return slot;
    }
}

int32_t lace_names_find(const lace_names *names, const char *name, size_t length) {
    return names->count ? *slot_of(names, name, length) - 1 : -1;
}

static lace_status grow_slots(lace_names *names) {
    const int64_t slot_count = LACE_MAX(2 * names->slot_count, 16);
    int32_t *slots = NULL;
    LACE_NEW(slots, slot_count);
    lace_free(names->slots);
    names->slots = slots;
    names->slot_count = slot_count;
    for (int32_t i = 0; i < names->count; i++)
        *slot_of(names, names->items[i], strlen(names->items[i])) = i + 1;
    return LACE_OK;
}

lace_status lace_names_add(lace_names *names, const char *name, size_t length, int32_t *position) {
    if (names->count >= names->slot_count / 2) LACE_TRY(grow_slots(names));
    int32_t *slot = slot_of(names, name, length);
    if (!*slot) {
        if (names->count == INT32_MAX) return LACE_FAIL(LACE_ERROR_DATA, "too many names");
        LACE_RESERVE(names->items, names->capacity, names->count + 1);
        names->items[names->count] = lace_copy_text(name, length);
        if (!names->items[names->count]) return LACE_ERROR_MEMORY;
        *slot = ++names->count;
    }
    if (position) *position = *slot - 1;
    return LACE_OK;
}

void lace_names_free(lace_names *names) {
    for (int32_t i = 0; i < names->count; i++) lace_free(names->items[i]);
    lace_free(names->items);
    lace_free(names->slots);
    *names = (lace_names){0};
}
