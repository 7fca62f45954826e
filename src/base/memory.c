#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20 };

static void *refuse(double bytes) {
    lace_error_set("out of memory asking for %.0f MB; try a smaller batch or less data at a time",
                   bytes / 1e6);
    return NULL;
}

void *lace_alloc(int64_t count, size_t item_bytes) {
    int64_t bytes = 0;
    void *memory = NULL;
    if (lace_multiply(count, (int64_t)item_bytes, &bytes)) memory = calloc(LACE_MAX(bytes, 1), 1);
    return memory ? memory : refuse((double)count * (double)item_bytes);
}

static bool is_huge(size_t bytes) { return bytes >= (size_t)2 * HUGE_PAGE; }

void *lace_alloc_aligned(size_t bytes) {
    const bool huge = is_huge(bytes);
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : ALIGNMENT, LACE_MAX(bytes, 1)) != 0)
        return refuse((double)bytes);
#ifdef MADV_HUGEPAGE
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE); /* gathers otherwise miss the TLB */
#endif
    return memory;
}

char *lace_copy_text(const char *text, size_t length) {
    char *copy = lace_alloc((int64_t)length + 1, 1);
    if (copy && length) memcpy(copy, text, length);
    return copy;
}

void lace_free(void *memory) { free(memory); }

void lace_free_aligned(void *memory, size_t bytes) {
    if (is_huge(bytes)) madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_DONTNEED);
    lace_free(memory);
}

lace_status lace_reserve(void *array_address, int64_t *capacity, int64_t count, size_t item_bytes) {
    void *array = NULL;
    memcpy(&array, array_address, sizeof array);
    if (array && count <= *capacity) return LACE_OK;
    const int64_t grown = LACE_MAX(count, *capacity + *capacity / 2 + 8);
    int64_t bytes = 0;
    const bool fits = lace_multiply(grown, (int64_t)item_bytes, &bytes);
    array = fits ? realloc(array, LACE_MAX(bytes, 1)) : NULL;
    if (!array) return refuse((double)grown * (double)item_bytes), LACE_ERROR_MEMORY;
    memcpy(array_address, &array, sizeof array);
    *capacity = grown;
    return LACE_OK;
}

lace_status lace_adopt_struct(void *ours, size_t bytes, const void *theirs, const char *name) {
    memset(ours, 0, bytes);
    *(size_t *)ours = bytes;
    if (!theirs) return LACE_OK;
    if (*(const size_t *)theirs != bytes)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "%s.size is %zu; set it to sizeof(%s), which is %zu in this version", name,
                         *(const size_t *)theirs, name, bytes);
    memcpy(ours, theirs, bytes);
    return LACE_OK;
}
