/* Convolves a block of rows at a time. The block's sums stay in cache while its pairs are run tap
 * by tap, so nothing is multiplied for an absent neighbour and the output is written once.
 * Each sum takes its terms in the same order however the work is cut. */
#include "backend/cpu/conv/conv_sweep.h"

#include "backend/cpu/conv/conv_patches.h"

enum {
    BLOCK_FLOATS = 32768,      /* sums that leave most of a small L2 cache for x and the weights */
    PATCH_BLOCK_FLOATS = 4096, /* patches need no long lists, so theirs can stay in L1 */
    MOST_ROWS = 1024,
    FEWEST_ROWS = 48,
    WIDEST_SLICE = 128,
    BLOCKS_PER_THREAD = 4,
    TASKS_PER_THREAD = 32
};

typedef struct sweeping {
    const lace_conv_sweep *sweep;
    const lace_row_kernels *kernels;
    void (*multiply)(const lace_product *product);
    lace_patches patches;
    int64_t blocks, block_rows;    /* a block is one slice of some rows */
    int32_t slice_columns, slices; /* in each group */
    lace_walk *walks;
    float *sums; /* a block for each thread */
} sweeping;

static void shift_outside(const lace_product *product, lace_pairs outside) {
    for (int64_t i = 0; i < outside.count; i++) {
        float *sums = product->sums + (outside.to[i] - product->first_row) * product->sums_stride;
        for (int32_t column = 0; column < product->columns; column++)
            sums[column] += product->shift[column];
    }
}

static void multiply_taps(const sweeping *job, const lace_walk *walk, int64_t end, int64_t channel,
                          lace_product *product) {
    const lace_conv_sweep *sweep = job->sweep;
    const lace_panels *weights = product->weights;
    for (product->slot = 0; product->slot < weights->taps; product->slot++) {
        const int32_t tap = lace_panel_slot(weights, product->slot);
        if (sweep->shifts) {
            product->shift = sweep->shifts + (int64_t)tap * sweep->y.channels + channel;
            shift_outside(product, lace_walk_outside(walk, tap, product->first_row, end));
        }
        product->pairs = lace_walk_pairs(walk, tap, product->first_row, end);
        if (product->pairs.count) job->multiply(product);
    }
}

static void sweep_block(const sweeping *job, int64_t begin, int32_t group, int32_t first,
                        lace_lookahead *ahead, int worker) {
    const lace_conv_sweep *sweep = job->sweep;
    const lace_panels *weights = sweep->flow.weights;
    const int64_t end = LACE_MIN(begin + job->block_rows, sweep->flow.rows);
    const int64_t channel = (int64_t)group * weights->columns + first;
    const int32_t columns = LACE_MIN(job->slice_columns, weights->padded - first);
    lace_product product = {
        .x = job->patches.x + lace_panel_input(weights, group, first),
        .x_stride = sweep->flow.x.channels,
        .offsets = &(const int64_t){0},
        .segments = 1,
        .depth = weights->depth,
        .weights = weights,
        .group = group,
        .first = first,
        .columns = columns,
        .sums = job->sums + worker * job->block_rows * job->slice_columns,
        .sums_stride = columns,
        .first_row = begin,
        .ahead = ahead,
    };
    job->kernels->fill((lace_rows){product.sums, columns, end - begin, columns},
                       sweep->start ? sweep->start + channel : NULL);
    if (job->patches.segments) {
        product.pairs = lace_patch_pairs(&job->patches, &job->walks[worker], begin, end);
        product.offsets = job->patches.offsets;
        product.segments = job->patches.segments;
        product.depth *= job->patches.run;
        job->multiply(&product);
    } else {
        multiply_taps(job, &job->walks[worker], end, channel, &product);
    }
    const int64_t place = begin * sweep->y.channels + channel;
    const lace_rows y = {(float *)sweep->y.data + place, sweep->y.channels, end - begin,
                         LACE_MIN(columns, weights->columns - first)};
    job->kernels->finish(y, product.sums, columns, sweep->residual ? sweep->residual + place : NULL,
                         sweep->activation);
}

/* Each block fetches its share of what the next rows read, and of what the next block writes. */
static lace_lookahead look_ahead(const sweeping *job, int64_t block) {
    const lace_conv_sweep *sweep = job->sweep;
    const lace_engine *engine = sweep->flow.weights->engine;
    const int64_t across = (int64_t)job->slices * sweep->flow.weights->groups;
    const double share = 1.0 / (double)job->blocks;
    const double next = (double)(block + across) * share;
    const lace_matrix residual = {(float *)sweep->residual, sweep->y.rows, sweep->y.channels};
    lace_lookahead ahead = {0};
    lace_lookahead_add(&ahead, sweep->y, next - share, LACE_MIN(next, 1.0));
    if (residual.data != sweep->y.data)
        lace_lookahead_add(&ahead, residual, next - share, LACE_MIN(next, 1.0));
    if (!job->patches.segments)
        lace_lookahead_add(&ahead, sweep->flow.x, next, LACE_MIN(next + share, 1.0));
    const int64_t pairs = job->patches.segments ? sweep->flow.rows : lace_flow_pairs(&sweep->flow);
    lace_lookahead_pace(&ahead, (double)pairs * share * (double)across * job->slice_columns /
                                    (engine->tile_rows * engine->panel));
    return ahead;
}

static void sweep_blocks(void *context, int64_t begin, int64_t end, int worker) {
    const sweeping *job = context;
    const int32_t groups = job->sweep->flow.weights->groups;
    for (int64_t i = begin; i < end; i++) {
        lace_lookahead ahead = look_ahead(job, i);
        sweep_block(job, i / job->slices / groups * job->block_rows,
                    (int32_t)(i / job->slices % groups),
                    (int32_t)(i % job->slices) * job->slice_columns, &ahead, worker);
    }
}

/* Cuts the output into blocks, and gives their number. Where rows are too few to keep the threads
 * busy it cuts columns first, so that each thread reads only a part of the weights. */
static int64_t cut_blocks(sweeping *job, int threads) {
    const lace_panels *weights = job->sweep->flow.weights;
    const int64_t rows = job->sweep->flow.rows;
    /* Skipping zeros has a cost for each strip of pairs, and needs wide slices. */
    const bool skips = job->multiply != weights->engine->multiply;
    const int64_t panel = skips ? WIDEST_SLICE : weights->engine->panel;
    const int64_t widest = WIDEST_SLICE << skips;
    const int64_t wanted = threads > 1 ? (int64_t)threads * BLOCKS_PER_THREAD : 1;
    const int64_t floats = (job->patches.segments ? PATCH_BLOCK_FLOATS : BLOCK_FLOATS) << skips;
    const int64_t width = LACE_MIN(weights->padded, widest);
    int64_t blocks =
        lace_divide_up(rows, LACE_MAX(LACE_MIN(floats / width, MOST_ROWS), FEWEST_ROWS));
    const int64_t slices = LACE_MAX(lace_divide_up(weights->padded, widest),
                                    lace_divide_up(wanted, blocks * weights->groups));
    job->slice_columns = (int32_t)lace_round_up(lace_divide_up(weights->padded, slices), panel);
    job->slice_columns = LACE_MIN(job->slice_columns,
                                  (int32_t)lace_round_up(weights->padded, weights->engine->panel));
    job->slices = (int32_t)lace_divide_up(weights->padded, job->slice_columns);
    const int64_t across = (int64_t)job->slices * weights->groups;
    blocks = LACE_MAX(blocks, LACE_MIN(lace_divide_up(wanted, across), rows / FEWEST_ROWS));
    job->block_rows = lace_divide_up(rows, blocks);
    return lace_divide_up(rows, job->block_rows) * across;
}

lace_status lace_cpu_sweep(lace_device *device, const lace_conv_sweep *sweep) {
    const lace_flow *flow = &sweep->flow;
    if (flow->rows == 0 || sweep->y.channels == 0) return LACE_OK;
    const int threads = lace_cpu_threads(device, lace_flow_cycles(flow));
    const lace_engine *engine = flow->weights->engine;
    const bool skips = engine->skipping_pays && engine->skipping_pays(flow->x, flow->weights);
    sweeping job = {sweep, lace_cpu_table_of(device)->rows,
                    skips ? engine->multiply_skipping : engine->multiply};
    LACE_TRY(lace_patches_take(device, flow, &job.patches));
    job.blocks = cut_blocks(&job, threads);
    LACE_TRY(
        lace_walks_take(device, flow->map, flow->to_fine, threads, job.block_rows, &job.walks));
    LACE_TAKE(&device->memory, job.sums, threads * job.block_rows * job.slice_columns);
    const int64_t tasks = threads > 1 ? (int64_t)threads * TASKS_PER_THREAD : 1;
    lace_parallel_for(threads, job.blocks, LACE_MAX(job.blocks / tasks, 1), sweep_blocks, &job);
    lace_pool_give(&device->memory, job.sums);
    lace_pool_give(&device->memory, job.walks);
    lace_patches_give(device, &job.patches);
    return LACE_OK;
}
