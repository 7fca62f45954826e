/* Visiting the taps of a window, and the rows that a map joins. */
#ifndef LACE_BACKEND_CUDA_MAPS_WALK_CUH
#define LACE_BACKEND_CUDA_MAPS_WALK_CUH

#include "backend/cuda/maps/map.cuh"

#include <numeric>

namespace lace_cuda {

enum direction { TO_FINE, TO_COARSE };

/* The most sites that one site reaches. A stride lets only every so many positions read it. */
inline int64_t most_reached(const window &shape, direction way) {
    if (shape.listed) return shape.listed;
    int64_t most = 1;
    for (const window_axis &along : shape.axes) {
        if (way == TO_FINE)
            most *= along.kernel;
        else if (along.regions)
            most *= along.readers;
        else
            most *=
                lace_divide_up(along.kernel, along.stride / std::gcd(along.stride, along.dilation));
    }
    return most;
}

/* One loop for each axis, so that the outer axes' arithmetic is done once for a whole column. */
template <direction WAY, bool INSIDE_ONLY, int AXIS, typename Visit>
__device__ __forceinline__ void walk_axis(const window &shape, const site &from, site to,
                                          int32_t sum_left, bool inside, Visit &visit) {
    if constexpr (AXIS == AXES) {
        visit(to, inside);
    } else {
        const window_axis &axis = shape.axes[AXIS];
        const box &field = WAY == TO_FINE ? shape.fine : shape.coarse;
        const bool by_region = WAY == TO_COARSE && axis.regions;
        const int32_t count = by_region ? axis.readers : min(axis.kernel, sum_left);
        constexpr bool STRIDES = INSIDE_ONLY && WAY == TO_COARSE;
        const int32_t first = STRIDES ? axis.first_reader(from.at[AXIS]) : 0;
        const int32_t step = STRIDES ? min(axis.reader_step(), count) : 1;
#pragma unroll 1
        for (int32_t k = first; k < count; k += step) {
            const int64_t at =
                WAY == TO_FINE ? axis.fine_at(from.at[AXIS], k) : axis.coarse_at(from.at[AXIS], k);
            const bool held = field.holds(AXIS, at);
            int32_t spent = k;
            if (by_region) spent = held ? from.at[AXIS] - axis.regions[at].x : 0;
            if (INSIDE_ONLY && !(held & (spent < sum_left))) continue;
            to.at[AXIS] = static_cast<int32_t>(at);
            walk_axis<WAY, INSIDE_ONLY, AXIS + 1>(shape, from, to, sum_left - spent,
                                                  inside & held & (spent < sum_left), visit);
        }
    }
}

template <direction WAY, typename Visit>
__device__ __forceinline__ void walk_listed(const window &shape, const site &from, Visit &visit) {
    const box &field = WAY == TO_FINE ? shape.fine : shape.coarse;
#pragma unroll 1
    for (int32_t tap = 0; tap < shape.listed; tap++) {
        const position k = shape.positions[tap];
        site to = from;
        bool inside = true;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            const window_axis &along = shape.axes[axis];
            const int64_t at = WAY == TO_FINE ? along.fine_at(from.at[axis], k.at[axis])
                                              : along.coarse_at(from.at[axis], k.at[axis]);
            inside &= field.holds(axis, at);
            to.at[axis] = static_cast<int32_t>(at);
        }
        visit(to, inside);
    }
}

/* Calls visit(site, inside) for each tap in order: with the fine site that a coarse one reads, or
 * the coarse site that reads a fine one. The site means nothing unless it is inside its field. */
template <direction WAY, typename Visit>
__device__ __forceinline__ void walk(const window &shape, const site &from, Visit visit) {
    if (shape.listed) return walk_listed<WAY>(shape, from, visit);
    walk_axis<WAY, false, 0>(shape, from, from, shape.sum_limit, true, visit);
}

/* Calls visit(site) for only those that are inside, and spends no time on the others. */
template <direction WAY, typename Visit>
__device__ __forceinline__ void walk_inside(const window &shape, const site &from, Visit visit) {
    auto each = [&](const site &where, bool inside) {
        if (inside) visit(where);
    };
    if (shape.listed) return walk_listed<WAY>(shape, from, each);
    walk_axis<WAY, true, 0>(shape, from, from, shape.sum_limit, true, each);
}

/* What a tap that is not inside the field reads. */
template <direction WAY>
__device__ __forceinline__ int32_t entry_beyond(const window &shape) {
    return WAY == TO_FINE ? shape.beyond : LACE_TAP_ABSENT;
}

/* Calls visit(entry) with each of a row's entries, whether or not the map has tables. A map with
 * lists has none TO_FINE. */
template <direction WAY, typename Visit>
__device__ __forceinline__ void for_each_entry(const map_storage &map, int32_t row, Visit visit) {
    if (map.dense) {
        const box &from = WAY == TO_FINE ? map.shape.coarse : map.shape.fine;
        const box &to = WAY == TO_FINE ? map.shape.fine : map.shape.coarse;
        auto each = [&](const site &where, bool inside) {
            visit(inside ? to.row_of(where) : entry_beyond<WAY>(map.shape));
        };
        const site own = from.site_at(row);
        walk_axis<WAY, false, 0>(map.shape, own, own, map.shape.sum_limit, true, each);
        return;
    }
    const tap_table &table = WAY == TO_FINE ? map.reads : map.readers;
    int32_t entry = table.at(0, row);
#pragma unroll 1
    for (int32_t tap = 1; tap <= table.taps; tap++) {
        const int32_t next = tap < table.taps ? table.at(tap, row) : 0; /* loads during the visit */
        visit(entry);
        entry = next;
    }
}

} // namespace lace_cuda

#endif
