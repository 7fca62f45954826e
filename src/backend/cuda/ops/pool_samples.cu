/* Global pools, forward. Several blocks share a sample if samples are few and large. */
#include "backend/cuda/maps/site_set.cuh"
#include "backend/cuda/ops/pool.cuh"
#include "backend/cuda/primitives/reduce.cuh"

namespace lace_cuda {
namespace {

/* The sum or the maximum of some of a sample's rows, in one channel. */
struct partial {
    float value;
    int32_t row;
};

struct sample_pool {
    lace_pooling pooling;
    lace_dtype dtype;
    int32_t samples, background;
    const int32_t *starts;

    /* y's background row has no sites. */
    __device__ int32_t start(int64_t sample) const { return starts[LACE_MIN(sample, samples)]; }

    /* Combines `count` partials that lie `step` apart. */
    __device__ partial combine(const partial *parts, int count, int64_t step) const {
        partial all = parts[0];
        for (int i = 1; i < count; i++) {
            const partial part = parts[i * step];
            if (pooling.reduction != LACE_REDUCE_MAX)
                all.value += part.value;
            else if (part.row != NO_ROW && (all.row == NO_ROW || beats(part.value, all.value) ||
                                            (part.row < all.row && !beats(all.value, part.value))))
                all = part;
        }
        return all;
    }

    __device__ void finish(int64_t sample, int64_t channel, partial all) const {
        const int64_t channels = pooling.x.channels;
        const int32_t count = start(sample + 1) - start(sample);
        if (count == 0 && background != NO_ROW)
            all = {load_value(dtype, pooling.x.data, background * channels + channel), background};
        if (count > 0 && pooling.reduction == LACE_REDUCE_AVG)
            all.value /= static_cast<float>(count);
        store_value(dtype, pooling.y.data, sample * channels + channel, all.value);
        if (pooling.choice) pooling.choice[sample * channels + channel] = all.row;
    }
};

/* Blocks along x are the strips of each row of y; those along y share its sites. */
template <typename Pack>
__global__ void __launch_bounds__(BLOCK)
    pool_samples_kernel(sample_pool job, strips cut, partial *by_block) {
    await_previous_kernel();
    const int thread = static_cast<int>(threadIdx.x);
    const int64_t sample = blockIdx.x / cut.count;
    const int64_t strip = blockIdx.x % cut.count;
    const int rows_at_once = BLOCK / cut.lanes;
    const int64_t column = strip * cut.lanes + thread % cut.lanes;
    reducer<Pack> own;
    if (thread < rows_at_once * cut.lanes && column < cut.packs) {
        const int64_t first = blockIdx.y * rows_at_once + thread / cut.lanes;
        const int64_t end = job.start(sample + 1);
        for (int64_t row = job.start(sample) + first; row < end; row += gridDim.y * rows_at_once)
            own.take(job.pooling.reduction,
                     Pack::load(job.pooling.x.data, row * cut.packs + column),
                     static_cast<int32_t>(row));
    }
    __shared__ partial by_thread[BLOCK * Pack::width];
    for (int k = 0; k < Pack::width; k++)
        by_thread[thread * Pack::width + k] = {own.result[k], own.chosen.rows[k]};
    __syncthreads();
    const int width = cut.lanes * Pack::width;
    const int64_t channel = strip * width + thread;
    if (thread >= width || channel >= cut.channels) return;
    const partial all = job.combine(by_thread + thread, rows_at_once, width);
    if (gridDim.y == 1)
        job.finish(sample, channel, all);
    else
        by_block[(sample * cut.channels + channel) * gridDim.y + blockIdx.y] = all;
}

lace_status join_blocks(lace_device *device, const sample_pool &job, const partial *by_block,
                        int sharers) {
    const lace_matrix y = job.pooling.y;
    return for_each(device, y.rows * y.channels, [=] __device__(int64_t i) {
        job.finish(i / y.channels, i % y.channels, job.combine(by_block + i * sharers, sharers, 1));
    });
}

template <typename Pack>
lace_status pool_packs(lace_device *device, const sample_pool &job) {
    constexpr int BLOCKS_PER_PROCESSOR = 4;
    const lace_matrix y = job.pooling.y;
    const strips cut = cut_into_strips(y.channels, Pack::width);
    const int64_t jobs = y.rows * cut.count;
    const unsigned sharers =
        blocks_per_strip(job.pooling.x.rows / LACE_MAX(job.samples, 1), BLOCK / cut.lanes, jobs,
                         BLOCKS_PER_PROCESSOR * queue_of(device).processors);
    partial *by_block = nullptr;
    if (sharers > 1) LACE_TAKE(&device->memory, by_block, y.rows * y.channels * sharers);
    LACE_TRY(launch(device, pool_samples_kernel<Pack>, {{static_cast<unsigned>(jobs), sharers}},
                    job, cut, by_block));
    if (sharers > 1) LACE_TRY(join_blocks(device, job, by_block, static_cast<int>(sharers)));
    lace_pool_give(&device->memory, by_block);
    return LACE_OK;
}

} // namespace

lace_status pool_samples(lace_device *device, const lace_pooling &pooling) {
    int32_t *starts;
    LACE_TRY(sample_starts(device, pooling.sites, &starts));
    const sample_pool job = {pooling, device->dtype, pooling.sites->samples,
                             background_of(pooling.x, pooling.sites), starts};
    LACE_TRY(with_pack(device->dtype, pooling.x.channels,
                       [&](auto kind) { return pool_packs<decltype(kind)>(device, job); }));
    lace_pool_give(&device->memory, starts);
    return LACE_OK;
}

} // namespace lace_cuda
