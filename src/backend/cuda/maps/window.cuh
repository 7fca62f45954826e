/* Fields and windows as kernels see them: always with four axes, the unused ones first and of
 * size 1, so that loops over axes unroll and the last axis has a fixed place. */
#ifndef LACE_BACKEND_CUDA_MAPS_WINDOW_CUH
#define LACE_BACKEND_CUDA_MAPS_WINDOW_CUH

#include "backend/cuda/primitives/search.cuh"
#include "backend/cuda/runtime/queue.cuh"

namespace lace_cuda {

constexpr int AXES = LACE_MAX_DIMS;

struct site {
    int32_t sample;
    int32_t at[AXES];
};

/* The coordinates from `low` to `high`, both included. */
struct box {
    int32_t low[AXES], high[AXES];

    __host__ __device__ int64_t extent(int axis) const {
        return int64_t{high[axis]} - low[axis] + 1;
    }

    __device__ bool holds(int axis, int64_t at) const {
        return (at >= low[axis]) & (at <= high[axis]);
    }

    /* In a full site set that fills this box, which then starts at 0. */
    __device__ site site_at(int32_t row) const {
        site result;
        auto rest = static_cast<uint32_t>(row);
#pragma unroll
        for (int axis = AXES - 1; axis >= 0; axis--) {
            const uint32_t size = high[axis] + 1U;
            const uint32_t quotient = size == 1 ? rest : rest / size;
            result.at[axis] = static_cast<int32_t>(rest - quotient * size);
            rest = quotient;
        }
        result.sample = static_cast<int32_t>(rest);
        return result;
    }

    __device__ int32_t row_of(const site &where) const {
        int32_t row = where.sample;
        for (int axis = 0; axis < AXES; axis++) row = row * (high[axis] + 1) + where.at[axis];
        return row;
    }
};

box box_of(const lace_field &field);

/* A place in a kernel. */
struct position {
    int32_t at[AXES];
};

/* A coordinate that no field holds. */
constexpr int64_t NOWHERE = INT64_MIN;

struct window_axis {
    int32_t kernel, stride, padding, dilation;
    /* Fractional pooling: a start and an end for each coarse coordinate, or NULL. */
    const int2 *regions;
    int32_t region_count;
    /* The ways a fine coordinate is read: the kernel, or the most regions that share one. */
    int32_t readers;

    /* The fine coordinate that `coarse` reads at kernel position k. */
    __device__ int64_t fine_at(int32_t coarse, int32_t k) const {
        if (!regions) return int64_t{coarse} * stride - padding + int64_t{k} * dilation;
        const int2 region = regions[coarse];
        return k < region.y - region.x ? region.x + k : NOWHERE;
    }

    /* The coarse coordinate that reads `fine` at kernel position k, or whose region is the k-th
     * to hold it. */
    __device__ int64_t coarse_at(int32_t fine, int32_t k) const {
        if (regions) return region_holding(fine, k);
        const int64_t start = int64_t{fine} + padding - int64_t{k} * dilation;
        if ((stride & (stride - 1)) == 0)
            return start & (stride - 1) ? NOWHERE : start >> (__ffs(stride) - 1);
        const int64_t quotient = start / stride;
        return quotient * stride == start ? quotient : NOWHERE;
    }

    /* The first k at which `fine` can be read, and the step to the next. */
    __device__ int32_t reader_step() const { return regions || dilation != 1 ? 1 : stride; }

    __device__ int32_t first_reader(int32_t fine) const {
        const int64_t step = reader_step();
        const int64_t start = int64_t{fine} + padding;
        if ((step & (step - 1)) == 0) return static_cast<int32_t>(start & (step - 1));
        const int64_t rest = start % step;
        return static_cast<int32_t>(rest < 0 ? rest + step : rest);
    }

    __device__ int64_t region_holding(int32_t fine, int32_t k) const {
        const auto low = static_cast<int32_t>(
            bisect(0, region_count, [&](uint32_t j) { return regions[j].y <= fine; }));
        return k < region_count - low && regions[low + k].x <= fine ? low + k : NOWHERE;
    }
};

/* A lace_window between two fields. */
struct window {
    window_axis axes[AXES];
    box fine, coarse;
    int32_t sum_limit; /* positions that sum to this or more are not taps */
    int32_t beyond;    /* what a tap reads beyond the fine field: LACE_TAP_OUTSIDE or _ABSENT */
    /* Listed taps, or NULL. A map of them is never dense, so only `walk` knows of them. */
    const position *positions;
    int32_t listed;

    /* Slow on a simplex lattice: look it up once for many rows. */
    __device__ position position_of(int32_t tap) const {
        if (sum_limit == INT32_MAX) return position_in_box(tap);
        for (int32_t index = 0;; index++) {
            const position k = position_in_box(index);
            if (k.at[0] + k.at[1] + k.at[2] + k.at[3] < sum_limit && tap-- == 0) return k;
        }
    }

    __device__ position position_in_box(uint32_t index) const {
        position k;
#pragma unroll
        for (int axis = AXES - 1; axis >= 0; axis--) {
            const uint32_t kernel = axes[axis].kernel;
            const uint32_t quotient = kernel == 1 ? index : index / kernel;
            k.at[axis] = static_cast<int32_t>(index - quotient * kernel);
            index = quotient;
        }
        return k;
    }

    /* Between full site sets: the fine row that a coarse site reads at k, or `beyond`. */
    __device__ int32_t fine_row(site where, const position &k) const {
        bool inside = true;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            const int64_t at = axes[axis].fine_at(where.at[axis], k.at[axis]);
            inside &= fine.holds(axis, at);
            where.at[axis] = static_cast<int32_t>(at);
        }
        return inside ? fine.row_of(where) : beyond;
    }

    /* Between full site sets: the coarse row that reads a fine site at k, or LACE_TAP_ABSENT. */
    __device__ int32_t coarse_row(site where, const position &k) const {
        bool inside = true;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            const int64_t at = axes[axis].coarse_at(where.at[axis], k.at[axis]);
            inside &= coarse.holds(axis, at);
            where.at[axis] = static_cast<int32_t>(at);
        }
        return inside ? coarse.row_of(where) : LACE_TAP_ABSENT;
    }
};

/* Any regions or listed taps are uploaded to the device's pool. */
lace_status window_make(lace_device *device, const lace_window &from, const lace_field &fine,
                        const lace_field &coarse, window *made);

} // namespace lace_cuda

#endif
