/* A prefix sum in one launch, with no memory to clear first and the use of each sum fused in. */
#ifndef LACE_BACKEND_CUDA_PRIMITIVES_SCAN_CUH
#define LACE_BACKEND_CUDA_PRIMITIVES_SCAN_CUH

#include "backend/cuda/maps/geometry_state.cuh"
#include "backend/cuda/primitives/warp.cuh"

namespace lace_cuda {

/* Numbers the blocks in the order in which they start, so that a block waits only for some that
 * are running. The last ticket brings the counter back to 0.
 * This may come before await_previous_kernel, which hides its latency: only scans touch the
 * counter, and the next kernel starts no sooner than every block here has passed that call. */
__device__ __forceinline__ unsigned take_ticket(unsigned *counter) {
    __shared__ unsigned ticket;
    if (threadIdx.x == 0) ticket = atomicInc(counter, gridDim.x - 1);
    __syncthreads();
    return ticket;
}

/* Publishes the block's total, and sums those of the warps and blocks before this warp. */
__device__ __forceinline__ uint32_t sum_before_warp(uint32_t warp_total, unsigned ticket,
                                                    volatile uint64_t *totals, uint32_t number) {
    constexpr int WARPS = BLOCK / WARP;
    __shared__ uint32_t own[WARPS], earlier[WARPS];
    const int warp = static_cast<int>(threadIdx.x / WARP);
    if (threadIdx.x % WARP == 0) own[warp] = warp_total;
    __syncthreads();
    if (threadIdx.x == 0) {
        uint32_t total = 0;
        for (const uint32_t part : own) total += part;
        totals[ticket] = uint64_t{number} << 32 | total;
    }
    __syncwarp();
    uint32_t sum = 0;
    for (unsigned block = threadIdx.x; block < ticket; block += BLOCK) {
        uint64_t published = totals[block];
        while (published >> 32 != number) published = totals[block];
        sum += static_cast<uint32_t>(published);
    }
    sum = __reduce_add_sync(ALL_LANES, sum);
    if (threadIdx.x % WARP == 0) earlier[warp] = sum;
    __syncthreads();
    uint32_t before = 0;
    for (int other = 0; other < WARPS; other++)
        before += earlier[other] + (other < warp ? own[other] : 0);
    return before;
}

/* Each warp has a stretch of the items, which it reads once to count and again to use. */
template <typename Weigh, typename Use, typename Finish>
__global__ void __launch_bounds__(BLOCK)
    scan_kernel(int64_t count, int64_t stretch, unsigned *tickets, uint64_t *totals,
                uint32_t number, Weigh weigh, Use use, Finish finish) {
    const unsigned ticket = take_ticket(tickets);
    await_previous_kernel();
    const int64_t thread = int64_t{ticket} * BLOCK + threadIdx.x;
    const int64_t lane = threadIdx.x % WARP;
    const int64_t begin = thread / WARP * stretch;
    const int64_t end = LACE_MIN(begin + stretch, count);
    uint32_t total = 0;
#pragma unroll 4
    for (int64_t i = begin + lane; i < end; i += WARP) total += weigh(i);
    total = __reduce_add_sync(ALL_LANES, total);
    uint32_t before = sum_before_warp(total, ticket, totals, number);
    if (thread == grid_threads() - 1) finish(static_cast<int32_t>(before + total));
    for (int64_t first = begin; first < end; first += WARP) {
        const int64_t i = first + lane;
        const uint32_t weight = i < end ? weigh(i) : 0;
        const uint32_t through = before + warp_running_sum(weight);
        if (i < end) use(i, static_cast<int32_t>(through - weight), weight);
        before = __shfl_sync(ALL_LANES, through, WARP - 1);
    }
}

/* Calls use(i, sum of the weights before i, weigh(i)) for each i, and finish(sum of all) once. */
template <typename Weigh, typename Use, typename Finish>
lace_status scan(lace_device *device, int64_t count, Weigh weigh, Use use, Finish finish) {
    geometry_state *state;
    LACE_TRY(geometry_state_of(device, &state));
    const int64_t items = LACE_MAX(count, 1);
    const int64_t rounds = lace_divide_up(items, int64_t{SCAN_BLOCKS} * BLOCK);
    const auto blocks = static_cast<unsigned>(lace_divide_up(items, rounds * BLOCK));
    if (++state->scans == 0) state->scans = 1;
    return launch(device, scan_kernel<Weigh, Use, Finish>, {blocks}, count, rounds * WARP,
                  state->scan_tickets, state->scan_totals, state->scans, weigh, use, finish);
}

} // namespace lace_cuda

#endif
