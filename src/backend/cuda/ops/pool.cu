/* Pools over windows, and the gradients of all pools. Backward, each row of x gathers from the rows
 * of y that read it, so nothing is added atomically. */
#include "backend/cuda/maps/site_set.cuh"
#include "backend/cuda/maps/walk.cuh"
#include "backend/cuda/ops/pool.cuh"
#include "backend/cuda/primitives/reduce.cuh"
#include "backend/cuda/slots.cuh"

#include <utility>

namespace lace_cuda {
namespace {

bool has_lists(const lace_pooling &pooling) {
    return pooling.map && storage_of(pooling.map).lists.first;
}

/* Calls visit(entry, taps) for what a window reads, in order. In a list, the first ABSENT tap
 * stands for them all. */
template <bool LISTED, typename Visit>
__device__ __forceinline__ void for_each_read(const map_storage &map, int32_t row, Visit visit) {
    if (!LISTED) return for_each_entry<TO_FINE>(map, row, [&](int32_t entry) { visit(entry, 1); });
    const window_lists &lists = map.lists;
    const absence absent = lists.absences ? lists.absences[row] : absence{};
    const int32_t end = lists.first[row + 1];
#pragma unroll 1
    for (int32_t place = lists.first[row]; place <= end; place++) {
        if (absent.taps > 0 && place == absent.place) visit(LACE_TAP_ABSENT, absent.taps);
        if (place < end) visit(lists.rows[place], 1);
    }
}

/* Several taps' loads travel together. */
template <typename Pack>
__device__ __forceinline__ void take_from_table(const lace_pooling &pooling, const tap_table &table,
                                                int32_t row, int64_t column, int32_t background,
                                                reducer<Pack> &pool) {
    constexpr int BATCH = 4;
    using bits = typename Pack::bits;
    const auto *x = static_cast<const bits *>(pooling.x.data) + column;
    const int64_t packs = pooling.x.channels / Pack::width;
#pragma unroll 1
    for (int32_t first = 0; first < table.taps; first += BATCH) {
        int32_t reads[BATCH];
        bits values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            reads[i] = first + i < table.taps ? table.at(first + i, row) : LACE_TAP_OUTSIDE;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (reads[i] == LACE_TAP_ABSENT) reads[i] = background;
            if (reads[i] >= 0) values[i] = x[reads[i] * packs];
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (reads[i] < 0) continue;
            pool.take(pooling.reduction, Pack::of_bits(values[i]), reads[i]);
        }
    }
}

enum class source { LISTS, TABLE, WINDOW };

template <typename Pack, source FROM>
__global__ void __launch_bounds__(BLOCK)
    pool_windows_kernel(lace_pooling pooling, map_storage map, int32_t background) {
    await_previous_kernel();
    const int64_t packs = pooling.y.channels / Pack::width;
    for (int64_t i = grid_thread(); i < pooling.y.rows * packs; i += grid_threads()) {
        const auto row = static_cast<int32_t>(i / packs);
        const int64_t column = i - row * packs;
        reducer<Pack> pool;
        const auto take = [&](int32_t entry, int32_t taps) {
            const int32_t read = entry == LACE_TAP_ABSENT ? background : entry;
            if (read < 0) return;
            Pack values = Pack::load(pooling.x.data, read * packs + column);
            if (taps > 1 && pooling.reduction != LACE_REDUCE_MAX)
                values *= static_cast<float>(taps);
            pool.take(pooling.reduction, values, read);
            pool.count += taps - 1;
        };
        if (row < map.reads.rows && FROM == source::TABLE)
            take_from_table(pooling, map.reads, row, column, background, pool);
        else if (row < map.reads.rows)
            for_each_read<FROM == source::LISTS>(map, row, take);
        if (pool.count == 0) take(LACE_TAP_ABSENT, 1);
        if (pooling.reduction == LACE_REDUCE_AVG && pool.count > 1)
            pool.result *= 1.0F / static_cast<float>(pool.count);
        pool.result.store(pooling.y.data, i);
        if (pooling.choice)
            reinterpret_cast<choices<Pack::width> *>(pooling.choice)[i] = pool.chosen;
    }
}

/* How much of the gradient of a row of y goes to each site that it read, and to the background. */
struct shares {
    float site, background;
};

template <bool LISTED>
lace_status share_windows(lace_device *device, const lace_pooling &pooling, shares *out) {
    const map_storage map = storage_of(pooling.map);
    const bool grounded = background_of(pooling.x, pooling.map->fine) != NO_ROW;
    if (pooling.reduction == LACE_REDUCE_SUM)
        return for_each(device, pooling.y.rows, [=] __device__(int64_t row) {
            out[row] = shares{1.0F, 0.0F};
        });
    return for_each(device, pooling.y.rows, [=] __device__(int64_t row) {
        float sites = 0.0F;
        float absent = 0.0F;
        if (row < map.reads.rows)
            for_each_read<LISTED>(map, static_cast<int32_t>(row), [&](int32_t entry, int32_t taps) {
                sites += entry >= 0;
                absent += grounded && entry == LACE_TAP_ABSENT ? taps : 0;
            });
        out[row] = sites > 0.0F ? shares{1.0F / (sites + absent), absent / (sites + absent)}
                                : shares{0.0F, 1.0F};
    });
}

lace_status share_samples(lace_device *device, const lace_pooling &pooling, shares *out) {
    const int32_t samples = pooling.sites->samples;
    const bool averages = pooling.reduction == LACE_REDUCE_AVG;
    int32_t *starts;
    LACE_TRY(sample_starts(device, pooling.sites, &starts));
    LACE_TRY(for_each(device, pooling.y.rows, [=] __device__(int64_t row) {
        const int32_t sites = row < samples ? starts[row + 1] - starts[row] : 0;
        out[row] = sites > 0 ? shares{averages ? 1.0F / static_cast<float>(sites) : 1.0F, 0.0F}
                             : shares{0.0F, 1.0F};
    }));
    lace_pool_give(&device->memory, starts);
    return LACE_OK;
}

struct pool_gradient {
    lace_gradients gradients;
    const int32_t *choice; /* for a maximum */
    const shares *share;   /* for the others */
    int32_t sites;         /* of x, and so its background row if it has one */

    /* Adds what pack i of y, in row `reader`, gives to `row` of x. */
    template <typename Pack>
    __device__ __forceinline__ void collect(int64_t reader, int64_t i, int32_t row,
                                            Pack &sum) const {
        const Pack dy = Pack::load(gradients.dy.data, i);
        if (share) {
            const float factor = row < sites ? share[reader].site : share[reader].background;
            for (int k = 0; k < Pack::width; k++) sum[k] += factor != 0.0F ? factor * dy[k] : 0.0F;
        } else {
            const auto chosen = reinterpret_cast<const choices<Pack::width> *>(choice)[i];
            for (int k = 0; k < Pack::width; k++) sum[k] += chosen.rows[k] == row ? dy[k] : 0.0F;
        }
    }
};

template <typename Visit>
__device__ __forceinline__ void for_each_reader(const map_storage &map, int32_t row, Visit visit) {
    for_each_entry<TO_COARSE>(map, row, [&](int32_t reader) {
        if (reader >= 0) visit(reader);
    });
}

template <typename Visit>
__device__ __forceinline__ void for_each_reader(const site_set &set, int32_t row, Visit visit) {
    visit(set.at(row).sample);
}

/* Writes pack i of dx. */
template <typename Pack, typename Readers>
struct site_gradient {
    pool_gradient job;
    Readers readers;

    __device__ __forceinline__ void operator()(int64_t i) const {
        const int64_t packs = job.gradients.dx.channels / Pack::width;
        const auto row = static_cast<int32_t>(i / packs);
        const int64_t column = i - row * packs;
        Pack sum = {};
        for_each_reader(readers, row, [&](int32_t reader) {
            job.collect(reader, reader * packs + column, row, sum);
        });
        sum.deliver(job.gradients.dx.data, i, job.gradients.accumulate);
    }
};

/* The background's gradient is a sum down dy. A few sites' gradients share its launch. */
template <typename Pack, typename Readers>
lace_status pool_gradients(lace_device *device, const pool_gradient &job, const Readers &readers) {
    constexpr int64_t FEW_PACKS = 1 << 19;
    const lace_dtype dtype = device->dtype;
    const lace_matrix dx = job.gradients.dx;
    const bool grounded = dx.rows > job.sites;
    side_work<site_gradient<Pack, Readers>> sites = {int64_t{job.sites} * dx.channels / Pack::width,
                                                     {job, readers}};
    if (!grounded || sites.count > FEW_PACKS)
        LACE_TRY(for_each(device, std::exchange(sites.count, 0), sites.visit));
    if (!grounded) return LACE_OK;
    return column_sums<Pack, 1>(
        device, job.gradients.dy.rows, dx.channels, matrices<0>{},
        [=] __device__(const strips &) {
            return [=](int64_t row, int64_t i, const Pack *, Pack *sums) {
                job.collect(row, i, job.sites, *sums);
            };
        },
        [=] __device__(int32_t channel, const double *sums) {
            deliver_value(dtype, dx.data, int64_t{job.sites} * dx.channels + channel,
                          static_cast<float>(*sums), job.gradients.accumulate);
        },
        sites);
}

} // namespace

lace_status pool_forward(lace_device *device, const lace_pooling *pooling) {
    if (!pooling->map) return pool_samples(device, *pooling);
    const lace_matrix y = pooling->y;
    return with_pack(device->dtype, y.channels, [&](auto kind) {
        using Pack = decltype(kind);
        const auto kernel = has_lists(*pooling) ? pool_windows_kernel<Pack, source::LISTS>
                            : storage_of(pooling->map).dense
                                ? pool_windows_kernel<Pack, source::WINDOW>
                                : pool_windows_kernel<Pack, source::TABLE>;
        return launch(device, kernel, spread_over(device, y.rows * y.channels / kind.width),
                      *pooling, storage_of(pooling->map),
                      background_of(pooling->x, pooling->map->fine));
    });
}

lace_status pool_backward(lace_device *device, const lace_pooling *pooling,
                          const lace_gradients *gradients) {
    if (!gradients->dx.data) return LACE_OK;
    shares *share = nullptr;
    if (pooling->reduction != LACE_REDUCE_MAX) {
        LACE_TAKE(&device->memory, share, pooling->y.rows);
        const auto by_window = has_lists(*pooling) ? share_windows<true> : share_windows<false>;
        LACE_TRY((pooling->map ? by_window : share_samples)(device, *pooling, share));
    }
    const lace_sites *sites = pooling->map ? pooling->map->fine : pooling->sites;
    const pool_gradient job = {*gradients, pooling->choice, share,
                               static_cast<int32_t>(sites->count)};
    LACE_TRY(with_pack(device->dtype, pooling->x.channels, [&](auto kind) {
        using Pack = decltype(kind);
        return pooling->map ? pool_gradients<Pack>(device, job, storage_of(pooling->map))
                            : pool_gradients<Pack>(device, job, site_set_of(sites));
    }));
    lace_pool_give(&device->memory, share);
    return LACE_OK;
}

} // namespace lace_cuda
