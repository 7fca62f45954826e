/* The losses, their gradient and the tally, in one launch. */
#include "backend/cuda/primitives/reduce.cuh"
#include "backend/cuda/primitives/warp.cuh"
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

enum score { LOSS, WEIGHT, ITEMS, MISTAKES, SCORES };
using scores = double[SCORES];

/* One channel of a row, as the loss sees it. */
struct prediction {
    float x;
    float value;    /* after the softmax or sigmoid */
    float surprise; /* what cross-entropy needs of x alone */
};

struct scoring {
    lace_loss loss;
    lace_merge merge; /* with no `first` if there is none */
    lace_dtype dtype;

    __device__ bool is_binary() const {
        return loss.x.channels == 1 && loss.kind != LACE_LOSS_SOFTMAX;
    }

    /* The row's positions in the list of items. */
    __device__ longlong2 items_of(int64_t row) const {
        if (!merge.first) return {row, row < loss.items ? row + 1 : row};
        if (row >= loss.sites) return {0, 0};
        return {merge.first[row], merge.first[row + 1]};
    }

    __device__ float target_of(int64_t item, int32_t label, int64_t channel) const {
        if (!loss.labels) return loss.targets[item * loss.x.channels + channel];
        return static_cast<float>(is_binary() ? label : label == channel);
    }

    /* By the threads along x. Nothing is larger than NaN, so one in the first channel stays. */
    __device__ int32_t predicted_label(int64_t start, float largest) const {
        const float first = load_value(dtype, loss.x.data, start);
        if (is_binary()) return first > (loss.kind == LACE_LOSS_SIGMOID ? 0.0F : 0.5F);
        int32_t best = isnan(first) ? 0 : INT32_MAX;
        for (int64_t c = threadIdx.x; c < loss.x.channels; c += blockDim.x)
            if (load_value(dtype, loss.x.data, start + c) == largest)
                best = min(best, static_cast<int32_t>(c));
        return least_along_x(best);
    }

    __device__ prediction predict(float x, const softmax_terms &terms) const {
        if (loss.kind == LACE_LOSS_SOFTMAX)
            return {x, expf(x - terms.largest) / terms.sum, logf(terms.sum) + (terms.largest - x)};
        if (loss.kind == LACE_LOSS_SIGMOID)
            return {x, lace_activate(LACE_SIGMOID, x), log1pf(expf(-fabsf(x)))};
        return {x, x, 0.0F};
    }

    /* A channel's share of an item's loss, before any averaging over the channels. */
    __device__ float cost(const prediction &made, float target) const {
        if (loss.kind == LACE_LOSS_SOFTMAX) return target != 0.0F ? made.surprise : 0.0F;
        if (loss.kind == LACE_LOSS_SIGMOID)
            return fmaxf(made.x, 0.0F) - target * made.x + made.surprise;
        return (made.x - target) * (made.x - target);
    }

    /* Each thread takes its channels through all of the row's items. */
    __device__ void score_row(int64_t row, int64_t start, scores &sums) const {
        const longlong2 items = items_of(row);
        const softmax_terms terms = softmax_of(dtype, loss.x, start);
        const int32_t predicted = predicted_label(start, terms.largest);
        const float share =
            loss.kind == LACE_LOSS_SOFTMAX ? 1.0F : 1.0F / static_cast<float>(loss.x.channels);
        const float factor = (loss.kind == LACE_LOSS_SQUARED ? 2.0F : 1.0F) * share * loss.factor *
                             loss.tally->loss_scale;
        for (int64_t c = threadIdx.x; c < loss.x.channels; c += blockDim.x) {
            const prediction made = predict(load_value(dtype, loss.x.data, start + c), terms);
            float gradient = 0.0F;
            for (int64_t i = items.x; i < items.y; i++) {
                const int64_t item = merge.first ? merge.members[i] : i;
                const int32_t label = loss.labels ? loss.labels[item] : predicted;
                if (label < 0) continue;
                const float weight = loss.weights ? loss.weights[item] : 1.0F;
                const float target = target_of(item, label, c);
                gradient += weight * (made.value - target);
                sums[LOSS] += weight * share * cost(made, target);
                if (c != 0) continue;
                sums[WEIGHT] += weight;
                sums[ITEMS] += 1.0;
                sums[MISTAKES] += label != predicted;
            }
            if (loss.dx.data) store_value(dtype, loss.dx.data, start + c, factor * gradient);
        }
    }
};

/* An odd one keeps the threads' rows in different banks. */
__host__ __device__ int32_t staged_pitch(int32_t channels) { return channels | 1; }

/* Where each thread has a row, they pass through shared memory, so as to move in whole lines. */
__device__ void score_staged_rows(const scoring &job, scores &sums) {
    extern __shared__ float staged[];
    const lace_matrix x = job.loss.x;
    const uint32_t channels = x.channels, pitch = staged_pitch(x.channels);
    scoring near = job;
    near.loss.x.data = near.loss.dx.data = staged;
    near.dtype = LACE_F32;
    for (int64_t top = int64_t{blockIdx.x} * BLOCK; top < x.rows; top += gridDim.x * BLOCK) {
        const auto rows = static_cast<uint32_t>(LACE_MIN(x.rows - top, BLOCK));
        const auto for_values = [&](auto move) {
            __syncthreads();
#pragma unroll 4
            for (uint32_t i = threadIdx.y; i < rows * channels; i += BLOCK)
                move(top * channels + i, staged[i / channels * pitch + i % channels]);
            __syncthreads();
        };
        for_values([&](int64_t i, float &value) { value = load_value(job.dtype, x.data, i); });
        if (threadIdx.y < rows) near.score_row(top + threadIdx.y, threadIdx.y * pitch, sums);
        if (!job.loss.dx.data) continue;
        for_values(
            [&](int64_t i, float value) { store_value(job.dtype, job.loss.dx.data, i, value); });
    }
}

/* Gives the block's sums to its first thread. */
__device__ void sum_over_block(unsigned thread, scores &sums) {
    __shared__ scores by_warp[WIDE_ROW_THREADS / WARP];
#pragma unroll
    for (int k = 0; k < SCORES; k++) {
        sums[k] = warp_sum(sums[k]);
        if (thread % WARP == 0) by_warp[thread / WARP][k] = sums[k];
    }
    __syncthreads();
    for (unsigned warp = 1; thread == 0 && warp < blockDim.x * blockDim.y / WARP; warp++)
        for (int k = 0; k < SCORES; k++) sums[k] += by_warp[warp][k];
}

__global__ void __launch_bounds__(WIDE_ROW_THREADS)
    loss_kernel(scoring job, scores *by_block, unsigned *arrivals) {
    await_previous_kernel();
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    scores sums = {};
    if (blockDim.x == 1)
        score_staged_rows(job, sums);
    else
        for_own_rows(job.loss.x.rows,
                     [&](int64_t row) { job.score_row(row, row * job.loss.x.channels, sums); });
    sum_over_block(thread, sums);
    for (int k = 0; k < SCORES; k++) {
        if (thread == 0) by_block[blockIdx.x][k] = sums[k];
        sums[k] = 0.0;
    }
    if (!arrives_last(arrivals, gridDim.x)) return;
    for (unsigned block = thread; block < gridDim.x; block += blockDim.x * blockDim.y)
        for (int k = 0; k < SCORES; k++) sums[k] += __ldcg(&by_block[block][k]);
    sum_over_block(thread, sums);
    if (thread != 0) return;
    lace_tally &tally = *job.loss.tally;
    tally.loss += sums[LOSS];
    tally.weight += sums[WEIGHT];
    tally.items += sums[ITEMS];
    tally.mistakes += sums[MISTAKES];
}

/* A warp for each row would wait on its loads, where rows are many and short. */
launch_shape shape_for(const lace_device *device, const lace_matrix &x) {
    constexpr int64_t MANY_ROWS = 1024;
    const launch_shape shape = over_rows(device, x.rows, x.channels);
    if (x.channels > WARP || x.rows < MANY_ROWS) return shape;
    return {static_cast<unsigned>(LACE_MIN(lace_divide_up(x.rows, BLOCK), int64_t{shape.blocks.x})),
            dim3(1, BLOCK), BLOCK * staged_pitch(x.channels) * sizeof(float)};
}

} // namespace

lace_status loss(lace_device *device, const lace_loss *given) {
    const scoring job = {*given, given->merge ? *given->merge : lace_merge{}, device->dtype};
    const launch_shape shape = shape_for(device, given->x);
    scores *by_block;
    LACE_TAKE(&device->memory, by_block, shape.blocks.x);
    LACE_TRY(launch(device, loss_kernel, shape, job, by_block, queue_of(device).arrivals));
    lace_pool_give(&device->memory, by_block);
    return LACE_OK;
}

} // namespace lace_cuda
