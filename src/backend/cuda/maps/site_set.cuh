/* How a site set is stored, and how its rows are found. */
#ifndef LACE_BACKEND_CUDA_MAPS_SITE_SET_CUH
#define LACE_BACKEND_CUDA_MAPS_SITE_SET_CUH

#include "backend/cuda/maps/window.cuh"

namespace lace_cuda {

constexpr int KEY_BITS = 64;

inline int bits_for(uint64_t largest) { return largest ? KEY_BITS - __builtin_clzll(largest) : 0; }

/* Negative, zero or positive, in the order of rows. */
__device__ __forceinline__ int compare(const site &a, const site &b) {
    if (a.sample != b.sample) return a.sample < b.sample ? -1 : 1;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++)
        if (a.at[axis] != b.at[axis]) return a.at[axis] < b.at[axis] ? -1 : 1;
    return 0;
}

/* Packs the sites of a box into keys that sort as the sites do, with only the bits that the box
 * needs. There is room for one sample more than exists, which sorts after every site. */
struct key_layout {
    box bounds;
    int32_t samples;
    int32_t shift[AXES], sample_shift;
    uint32_t mask[AXES];
    int32_t bits; /* above KEY_BITS there are no keys, and whole sites are kept instead */

    __host__ __device__ bool fits() const { return bits <= KEY_BITS; }

    __device__ bool holds(const site &where) const {
        bool inside = true;
        for (int axis = 0; axis < AXES; axis++)
            inside &= (where.at[axis] >= bounds.low[axis]) & (where.at[axis] <= bounds.high[axis]);
        return inside;
    }

    __device__ uint32_t offset(int32_t at, int axis) const {
        return static_cast<uint32_t>(at) - static_cast<uint32_t>(bounds.low[axis]);
    }

    __device__ uint64_t key_of(const site &where) const {
        uint64_t key = static_cast<uint64_t>(where.sample) << sample_shift;
        for (int axis = 0; axis < AXES; axis++)
            key |= uint64_t{offset(where.at[axis], axis)} << shift[axis];
        return key;
    }

    __device__ site site_of(uint64_t key) const {
        site where;
        where.sample = static_cast<int32_t>(key >> sample_shift);
        for (int axis = 0; axis < AXES; axis++)
            where.at[axis] = static_cast<int32_t>(
                (static_cast<uint32_t>(key >> shift[axis]) & mask[axis]) + bounds.low[axis]);
        return where;
    }
};

key_layout key_layout_for(const box &bounds, int32_t samples);

/* What `lace_sites.own` points to, on the host. A full set has neither keys nor sites. */
struct site_set {
    key_layout layout;
    uint64_t *keys;   /* rising, if the layout fits */
    site *sites;      /* rising, if it does not */
    int32_t *pending; /* the count, on the GPU, until the host knows it; then NULL */
    int32_t count;    /* an upper bound while it is pending */

    __host__ __device__ bool full() const { return !keys && !sites; }

    __device__ int32_t rows() const { return pending ? *pending : count; }

    __device__ site at(int32_t row) const {
        if (keys) return layout.site_of(keys[row]);
        return sites ? sites[row] : layout.bounds.site_at(row);
    }
};

site_set site_set_of(const lace_sites *sites);

/* Takes [samples + 1] from the pool, and writes each sample's first row and then the count. */
lace_status sample_starts(lace_device *device, const lace_sites *sites, int32_t **starts);

/* Looks up sites that lie near each other. It remembers the gap between keys where the last
 * search ended, so a run along the last axis costs one search. */
class site_finder {
  public:
    __device__ site_finder(const site_set &set, int32_t hint)
        : set_(set), count_(set.rows()), place_(hint) {}

    /* A row, or LACE_TAP_ABSENT. */
    __device__ __forceinline__ int32_t find(const site &where) {
        if (!set_.layout.holds(where)) return LACE_TAP_ABSENT;
        if (set_.keys) return find_key(set_.layout.key_of(where));
        if (!set_.sites) return set_.layout.bounds.row_of(where);
        const site *sites = set_.sites;
        place_ = gallop(count_, place_, [&](uint32_t i) { return compare(sites[i], where) < 0; });
        const bool found = place_ < count_ && compare(sites[place_], where) == 0;
        return found ? static_cast<int32_t>(place_) : LACE_TAP_ABSENT;
    }

  private:
    __device__ __forceinline__ int32_t find_key(uint64_t key) {
        const uint64_t *keys = set_.keys;
        if (key < gap_start_ || key > next_key_)
            move_to(gallop(count_, place_, [=](uint32_t i) { return keys[i] < key; }), key);
        if (key != next_key_) return LACE_TAP_ABSENT;
        move_to(place_ + 1, key + 1);
        return static_cast<int32_t>(place_ - 1);
    }

    __device__ __forceinline__ void move_to(uint32_t place, uint64_t gap_start) {
        place_ = place;
        gap_start_ = gap_start;
        next_key_ = place < count_ ? set_.keys[place] : UINT64_MAX;
    }

    const site_set &set_;
    const uint32_t count_;
    uint32_t place_;
    uint64_t gap_start_ = 1, next_key_ = 0; /* no key from the first is below the second */
};

/* Where to start looking in `to` for the surroundings of a row of `from`. */
__device__ __forceinline__ int32_t row_hint(int32_t row, int32_t from_rows, int32_t to_rows) {
    if (from_rows == to_rows) return row;
    return __float2int_rz(static_cast<float>(row) / static_cast<float>(from_rows) *
                          static_cast<float>(to_rows));
}

} // namespace lace_cuda

#endif
