/* A convolution's forward and backward passes, put together from the kernels beside this file.
 * docs/cuda-convolution.md explains how they work. */
#include "backend/cuda/conv/depthwise.cuh"
#include "backend/cuda/conv/narrow.cuh"
#include "backend/cuda/conv/wgrad/split_k.cuh"
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

bool is_ground(const lace_conv *conv) { return conv->map && conv->map->window.ground; }

/* What each coarse row reads, or which rows read each fine one. Without a map, x's rows. */
neighbour_table neighbours_of(const lace_conv *conv, bool by_fine) {
    neighbour_table made = {table_kind::SAME_ROW};
    made.background = LACE_TAP_ABSENT;
    made.first_tap_sum = -1;
    if (!conv->map) {
        made.table.rows = static_cast<int32_t>(conv->x.rows);
        return made;
    }
    const map_storage &storage = storage_of(conv->map);
    const table_kind dense = by_fine ? table_kind::DENSE_READERS : table_kind::DENSE_READS;
    made.kind = storage.dense ? dense : table_kind::TABLE;
    made.table = by_fine ? storage.readers : storage.reads;
    made.shape = storage.shape;
    if (is_ground(conv) && !by_fine) made.background = static_cast<int32_t>(conv->map->fine->count);
    return made;
}

/* A GEMM that makes the fine rows or the coarse ones, in sorted order if the map has one. */
gemm_task gemm_onto(const lace_conv *conv, bool fine, const packed_weights &weights) {
    gemm_task task = {neighbours_of(conv, fine)};
    task.weights = weights;
    if (!conv->map || weights.depthwise || is_narrow(weights)) return task;
    const conv_layouts &layouts = *storage_of(conv->map).conv;
    task.mirrored = fine && layouts.reads.rows && lace_window_is_symmetric(&conv->map->window);
    task.order = fine && !task.mirrored ? layouts.readers : layouts.reads;
    return task;
}

lace_status run(lace_device *device, const gemm_task &task, lace_moments *moments = nullptr) {
    if (is_narrow(task.weights)) return run_narrow(device, task);
    return task.weights.depthwise ? run_depthwise(device, task) : run_gemm(device, task, moments);
}

wgrad_task wgrad_of(const lace_conv *conv, int64_t dz_rows, padded_rows dz,
                    const packed_weights &shape) {
    wgrad_task task = {neighbours_of(conv, false)};
    if (conv->map) task.lists = storage_of(conv->map).conv->pairs;
    task.transposed = conv->transposed;
    task.positions = static_cast<int32_t>(conv->transposed ? conv->x.rows : dz_rows);
    task.dz = dz;
    task.shape = shape;
    return task;
}

/* The background's gradient is one more row of the same GEMM: at each tap it reads the sum of
 * the rows of dz that read the background there. Those sums follow dz's own rows. */
lace_status input_gradient(lace_device *device, const lace_conv *conv,
                           const lace_gradients *gradients, padded_rows dz) {
    gemm_task task =
        gemm_onto(conv, !conv->transposed, packed_filter_of(device, conv->filter).backward);
    if (is_ground(conv)) task.from.first_tap_sum = static_cast<int32_t>(gradients->dy.rows);
    task.x = dz;
    task.residual = gradients->accumulate ? gradients->dx.data : nullptr;
    task.y = gradients->dx;
    return run(device, task);
}

} // namespace

lace_status conv_forward(lace_device *device, const lace_conv *conv) {
    const packed_filter packed = packed_filter_of(device, conv->filter);
    gemm_task task = gemm_onto(conv, conv->transposed, packed.forward);
    task.bias = conv->filter->bias || conv->filter->norm.scale ? packed.bias : nullptr;
    task.residual = conv->residual.data;
    task.activation = conv->activation;
    task.y = conv->y;
    LACE_TRY(pad_rows(device, conv->x, &task.x));
    LACE_TRY(run(device, task, conv->moments));
    release_rows(device, conv->x, task.x);
    return LACE_OK;
}

lace_status int8_conv(lace_device *device, const lace_int8_conv *conv) {
    lace_conv shape = {conv->map, conv->transposed};
    shape.x = {conv->x.data, conv->x.rows, conv->x.channels};
    gemm_task task = gemm_onto(&shape, conv->transposed, packed_int8_weights(conv->filter));
    task.y = {conv->y.data, conv->y.rows, conv->y.channels};
    task.quantized = {conv->epilogue, conv->y, device->dtype};
    LACE_TRY(pad_int8_rows(device, shape.x, &task.x));
    LACE_TRY(run_gemm(device, task));
    release_rows(device, shape.x, task.x);
    return LACE_OK;
}

lace_status conv_backward(lace_device *device, const lace_conv *conv,
                          const lace_gradients *gradients) {
    const lace_matrix dy = gradients->dy;
    const bool tap_sums = is_ground(conv) && gradients->dx.data;
    const int32_t planes = tap_sums ? 1 + conv->filter->taps : gradients->bias != nullptr;
    split_k_sums totals = {packed_filter_of(device, conv->filter).forward};
    totals.weight = gradients->weight;
    totals.strides =
        lace_filter_strides_for(conv->filter, conv->filter->in.count, conv->filter->out.count);
    totals.bias = gradients->bias;
    padded_rows dz;
    LACE_TRY(prepare_gradient(device, conv, dy, neighbours_of(conv, false), planes, &dz,
                              &totals.columns));
    if (tap_sums) totals.tap_sums = {dz.data + dy.rows * dz.pitch, dz.pitch};
    wgrad_task wgrad = wgrad_of(conv, dy.rows, dz, totals.shape);
    if (gradients->weight) LACE_TRY(pad_rows(device, conv->x, &wgrad.x));
    const float *column_values = totals.columns.values;
    if (tap_sums) {
        LACE_TRY(reduce_split_k(device, totals));
        totals.columns = {};
    }
    /* The input gradient goes first, and the other fills its idle SMs. */
    wgrad.overlaps = gradients->dx.data && gradients->dx.rows && gradients->dx.channels;
    if (wgrad.overlaps) LACE_TRY(input_gradient(device, conv, gradients, dz));
    if (gradients->weight) {
        LACE_TRY(wgrad.shape.depthwise
                     ? run_depthwise_wgrad(device, wgrad, totals.strides, totals.weight)
                     : run_wgrad(device, wgrad, &totals.weights));
        release_rows(device, conv->x, wgrad.x);
    }
    LACE_TRY(reduce_split_k(device, totals));
    lace_pool_give(&device->memory, totals.weights.first_slice);
    lace_pool_give(&device->memory, totals.weights.values);
    lace_pool_give(&device->memory, column_values);
    release_rows(device, dy, dz);
    return LACE_OK;
}

} // namespace lace_cuda
