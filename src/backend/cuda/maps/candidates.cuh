/* Making a site set from candidates that come in any order and may repeat.
 * In a box of modest volume they are marked in a bitmap, which is then read in order. Otherwise
 * each has a slot in a list, which is sorted. */
#ifndef LACE_BACKEND_CUDA_MAPS_CANDIDATES_CUH
#define LACE_BACKEND_CUDA_MAPS_CANDIDATES_CUH

#include "backend/cuda/maps/site_set.cuh"
#include "backend/cuda/primitives/sort.cuh"

namespace lace_cuda {

constexpr int WORD_BITS = 32;

struct candidates {
    key_layout layout;
    int64_t slots;
    uint32_t *bitmap;  /* or NULL, for a list */
    sort_buffers list; /* keys, and the slots that they came from */
    site *sites;       /* in place of the keys, if the layout does not fit */
    site_set *made;

    /* The site must lie in the layout's box. */
    __device__ void put(int64_t slot, const site &where) const {
        if (bitmap) {
            const uint64_t key = layout.key_of(where);
            atomicOr(bitmap + key / WORD_BITS, 1U << (key % WORD_BITS));
            return;
        }
        list.values[slot] = static_cast<int32_t>(slot);
        if (sites)
            sites[slot] = where;
        else
            list.keys[slot] = layout.key_of(where);
    }

    /* Every slot must be either put or left. */
    __device__ void leave(int64_t first, int64_t end) const {
        if (bitmap) return;
        const int32_t *low = layout.bounds.low;
        const site after_all = {layout.samples, {low[0], low[1], low[2], low[3]}};
        for (int64_t slot = first; slot < end; slot++) put(slot, after_all);
    }
};

bool suits_bitmap(const key_layout &layout, int64_t slots);
/* The most sites that there can be. */
int64_t most_sites(const key_layout &layout, int64_t slots);

/* Takes all the memory that a bitmap needs, so that no failure can leave it marked. */
lace_status candidates_begin(lace_device *device, const key_layout &layout, int64_t slots,
                             bool in_bitmap, candidates *found);
/* Not needed for a bitmap, or for a list that was put in order. */
lace_status candidates_sort(lace_device *device, candidates *found);
/* Leaves the count pending. `merge`, which may be NULL, needs a list with no slot left. */
lace_status candidates_finish(lace_device *device, const candidates &found, lace_sites *sites,
                              lace_merge *merge);

} // namespace lace_cuda

#endif
