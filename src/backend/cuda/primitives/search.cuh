/* Searching anything that rises. */
#ifndef LACE_BACKEND_CUDA_PRIMITIVES_SEARCH_CUH
#define LACE_BACKEND_CUDA_PRIMITIVES_SEARCH_CUH

#include <cstdint>

namespace lace_cuda {

/* The first index from `low` to `high` that is not `below`, or `high`. */
template <typename Below>
__device__ __forceinline__ uint32_t bisect(uint32_t low, uint32_t high, Below below) {
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (below(middle))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* As bisect from 0 to `count`, in time that grows with the answer's distance from `hint`. */
template <typename Below>
__device__ __forceinline__ uint32_t gallop(uint32_t count, uint32_t hint, Below below) {
    uint32_t low = 0;
    uint32_t high = count;
    uint32_t probe = hint < count ? hint : count - 1;
    for (uint32_t step = 1; probe - low < high - low; step *= 2) {
        if (below(probe)) {
            low = probe + 1;
            probe += step;
        } else {
            high = probe;
            probe -= step;
        }
    }
    return bisect(low, high, below);
}

} // namespace lace_cuda

#endif
