/* Sums along a class tree. A block has a few columns, which depend on no others. A wide tree gets
 * a launch for each level, with many blocks to a column. A deep one gets a single launch, in which
 * each block goes through all the levels by itself. */
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

constexpr int COLUMNS = 8; /* of a block, along x: one 32-byte sector of a node's row */
constexpr int NODES = 64;  /* of a block at once, along y */
constexpr int THREADS = COLUMNS * NODES;

struct tree_sums {
    lace_tree_levels tree;
    int32_t width;
    const float *in;
    float *out;
    float *scratch; /* going down: [nodes, width] */

    __device__ int64_t column() const { return int64_t{blockIdx.x} * COLUMNS + threadIdx.x; }
    __device__ int64_t in_node(int64_t node) const { return node * width + column(); }
    __device__ int64_t in_leaf(int64_t leaf) const { return column() * tree.leaves + leaf; }
};

/* Calls body(first, end) for the block's groups of up to NODES positions in by_depth. */
template <typename Body>
__device__ __forceinline__ void for_own_groups(const lace_tree_levels &tree, int32_t level,
                                               Body body) {
    const int64_t end = tree.level_first[level + 1];
    for (int64_t first = int64_t{tree.level_first[level]} + blockIdx.y * NODES; first < end;
         first += gridDim.y * NODES)
        body(first, LACE_MIN(first + NODES, end));
}

__global__ void __launch_bounds__(THREADS)
    down_kernel(tree_sums job, int32_t first_step, int32_t end_step) {
    await_previous_kernel();
    for (int32_t level = first_step; level < end_step; level++) {
        for_own_groups(job.tree, level, [&](int64_t first, int64_t end) {
            if (first + threadIdx.y >= end || job.column() >= job.width) return;
            const int32_t node = job.tree.by_depth[first + threadIdx.y];
            const int32_t parent = job.tree.parents[node];
            const float above = parent >= 0 ? job.scratch[job.in_node(parent)] : 0.0F;
            const float sum = above + job.in[job.in_node(node)];
            job.scratch[job.in_node(node)] = sum;
            if (node < job.tree.leaves) job.out[job.in_leaf(node)] = sum;
        });
        __syncthreads();
    }
}

/* A node with more children than this is summed by the whole block. */
__device__ bool is_crowded(const lace_tree_levels &tree, int32_t node) {
    return tree.child_first[node + 1] - tree.child_first[node] > 4 * NODES;
}

/* Of every `step`-th child, from number `skip`. */
__device__ float sum_children(const tree_sums &job, int32_t node, int skip, int step) {
    const int64_t end = job.tree.child_first[node + 1];
    float sum = 0.0F;
#pragma unroll 8
    for (int64_t k = int64_t{job.tree.child_first[node]} + skip; k < end; k += step)
        sum += job.out[job.in_node(job.tree.children[k])];
    return sum;
}

__device__ void write_node(const tree_sums &job, int32_t node, float below) {
    job.out[job.in_node(node)] =
        below + (node < job.tree.leaves ? job.in[job.in_leaf(node)] : 0.0F);
}

__device__ void sum_crowded(const tree_sums &job, int32_t node) {
    __shared__ float parts[NODES][COLUMNS];
    const bool has_column = job.column() < job.width;
    if (has_column)
        parts[threadIdx.y][threadIdx.x] =
            sum_children(job, node, static_cast<int>(threadIdx.y), NODES);
    __syncthreads();
    if (has_column && threadIdx.y == 0) {
        float sum = 0.0F;
        for (const auto &part : parts) sum += part[threadIdx.x];
        write_node(job, node, sum);
    }
    __syncthreads();
}

/* The barrier that asks about crowded nodes also orders one level after another. */
__global__ void __launch_bounds__(THREADS)
    up_kernel(tree_sums job, int32_t first_step, int32_t end_step) {
    await_previous_kernel();
    const lace_tree_levels &tree = job.tree;
    for (int32_t step = first_step; step < end_step; step++)
        for_own_groups(tree, tree.levels - 1 - step, [&](int64_t first, int64_t end) {
            bool crowded = false;
            if (first + threadIdx.y < end && job.column() < job.width) {
                const int32_t node = tree.by_depth[first + threadIdx.y];
                crowded = is_crowded(tree, node);
                if (!crowded) write_node(job, node, sum_children(job, node, 0, 1));
            }
            if (!__syncthreads_or(crowded)) return;
            for (int64_t i = first; i < end; i++)
                if (is_crowded(tree, tree.by_depth[i])) sum_crowded(job, tree.by_depth[i]);
        });
}

lace_status run_levels(lace_device *device, void (*kernel)(tree_sums, int32_t, int32_t),
                       const tree_sums &job) {
    constexpr int64_t GROUPS_WORTH_A_LAUNCH = 4;
    constexpr int64_t BLOCKS_PER_PROCESSOR = 4;
    const int32_t levels = job.tree.levels;
    const int64_t groups = lace_divide_up(job.tree.nodes, NODES);
    launch_shape shape = {static_cast<unsigned>(lace_divide_up(job.width, COLUMNS)),
                          {COLUMNS, NODES}};
    if (job.width == 0 || groups <= GROUPS_WORTH_A_LAUNCH * levels)
        return launch(device, kernel, shape, job, 0, levels);
    const int64_t most = BLOCKS_PER_PROCESSOR * queue_of(device).processors;
    shape.blocks.y = static_cast<unsigned>(LACE_MIN(groups, lace_divide_up(most, shape.blocks.x)));
    for (int32_t step = 0; step < levels; step++)
        LACE_TRY(launch(device, kernel, shape, job, step, step + 1));
    return LACE_OK;
}

} // namespace

lace_status tree_down(lace_device *device, const lace_tree_levels *tree, int32_t width,
                      const float *offsets, float *weights) {
    float *scratch;
    LACE_TAKE(&device->memory, scratch, int64_t{tree->nodes} * width);
    LACE_TRY(run_levels(device, down_kernel, {*tree, width, offsets, weights, scratch}));
    lace_pool_give(&device->memory, scratch);
    return LACE_OK;
}

lace_status tree_up(lace_device *device, const lace_tree_levels *tree, int32_t width,
                    const float *leaf_gradients, float *node_gradients) {
    return run_levels(device, up_kernel, {*tree, width, leaf_gradients, node_gradients, nullptr});
}

} // namespace lace_cuda
