/* Sums along a class tree, one column at a time. */
#include "backend/ref/ref.h"

lace_status lace_ref_tree_down(lace_device *device, const lace_tree_levels *tree, int32_t width,
                               const float *offsets, float *weights) {
    double *sums;
    LACE_TRY(lace_ref_take_zeros(device, tree->nodes, &sums));
    for (int64_t column = 0; column < width; column++) {
        for (int32_t i = 0; i < tree->nodes; i++) {
            const int64_t node = tree->by_depth[i];
            const int32_t parent = tree->parents[node];
            sums[node] = offsets[node * width + column] + (parent >= 0 ? sums[parent] : 0.0);
        }
        lace_ref_store(weights + column * tree->leaves, sums, tree->leaves, false);
    }
    lace_pool_give(&device->memory, sums);
    return LACE_OK;
}

lace_status lace_ref_tree_up(lace_device *device, const lace_tree_levels *tree, int32_t width,
                             const float *leaf_gradients, float *node_gradients) {
    double *sums;
    LACE_TRY(lace_ref_take_zeros(device, tree->nodes, &sums));
    for (int64_t column = 0; column < width; column++) {
        for (int32_t i = tree->nodes - 1; i >= 0; i--) {
            const int64_t node = tree->by_depth[i];
            sums[node] = node < tree->leaves ? leaf_gradients[column * tree->leaves + node] : 0.0;
            for (int32_t k = tree->child_first[node]; k < tree->child_first[node + 1]; k++)
                sums[node] += sums[tree->children[k]];
            node_gradients[node * width + column] = (float)sums[node];
        }
    }
    lace_pool_give(&device->memory, sums);
    return LACE_OK;
}
