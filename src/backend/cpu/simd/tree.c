/* Sums along a class tree, a level at a time, with the nodes of a level in parallel. */
#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"

typedef struct climbing {
    const lace_tree_levels *tree;
    lace_matrix sums;     /* a row for each node */
    const float *offsets; /* on the way down only */
    float *leaves;        /* [width, leaves] */
    const int32_t *level; /* its nodes */
} climbing;

static void sum_nodes(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const climbing job = *(const climbing *)context;
    const lace_tree_levels *tree = job.tree;
    const int32_t width = job.sums.channels;
    for (int64_t i = begin; i < end; i++) {
        const int64_t node = job.level[i];
        float *sums = lace_row_of(job.sums, node);
        if (job.offsets) {
            const int32_t parent = tree->parents[node];
            put_span(sums, job.offsets + node * width, width, false);
            if (parent >= 0) put_span(sums, lace_row_of(job.sums, parent), width, true);
        } else if (node >= tree->leaves) {
            const int32_t first = tree->child_first[node];
            zero_span(sums, width);
            add_up_many(
                (lace_rows){job.sums.data, width, tree->child_first[node + 1] - first, width},
                tree->children + first, sums);
        }
    }
}

static void sum_level(const lace_device *device, climbing *job, int32_t level) {
    const int32_t *first = job->tree->level_first + level;
    job->level = job->tree->by_depth + first[0];
    lace_pass(device, first[1] - first[0], job->sums.channels, sum_nodes, job);
}

/* Each item is LACE_LINE_FLOATS leaves, so that threads seldom write to one cache line. */
static void transpose_leaves(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const climbing job = *(const climbing *)context;
    const int64_t leaves = job.tree->leaves, last = LACE_MIN(end * LACE_LINE_FLOATS, leaves);
    for (int64_t first = begin * LACE_LINE_FLOATS; first < last; first += LACE_LANES) {
        const int64_t count = LACE_MIN(LACE_LANES, last - first);
        float *rows[LACE_LANES] = {0};
        for (int64_t i = 0; i < count; i++) rows[i] = lace_row_of(job.sums, first + i);
        if (job.offsets)
            rows_to_columns(rows, count, job.sums.channels, job.leaves + first, leaves);
        else
            columns_to_rows(job.leaves + first, leaves, job.sums.channels, rows, count, NULL);
    }
}

static void transpose(const lace_device *device, climbing *job) {
    lace_pass(device, lace_divide_up(job->tree->leaves, LACE_LINE_FLOATS),
              2 * LACE_LINE_FLOATS * (int64_t)job->sums.channels, transpose_leaves, job);
}

static lace_status tree_down(lace_device *device, const lace_tree_levels *tree, int32_t width,
                             const float *offsets, float *weights) {
    climbing job = {tree, .offsets = offsets, .leaves = weights};
    LACE_TRY(lace_matrix_take(device, tree->nodes, width, &job.sums));
    for (int32_t level = 0; level < tree->levels; level++) sum_level(device, &job, level);
    transpose(device, &job);
    lace_pool_give(&device->memory, job.sums.data);
    return LACE_OK;
}

static lace_status tree_up(lace_device *device, const lace_tree_levels *tree, int32_t width,
                           const float *leaf_gradients, float *node_gradients) {
    climbing job = {tree, {node_gradients, tree->nodes, width}, .leaves = (float *)leaf_gradients};
    transpose(device, &job);
    for (int32_t level = tree->levels - 1; level >= 0; level--) sum_level(device, &job, level);
    return LACE_OK;
}

void LACE_SIMD(lace_install_tree)(lace_cpu_table *table) {
    table->backend.tree_down = tree_down;
    table->backend.tree_up = tree_up;
}
