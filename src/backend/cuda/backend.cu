/* The CUDA back end's table. */
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

lace_backend make_table() {
    lace_backend table = {};
    table.name = "cuda";
    table.open = open;
    table.close = close;
    table.describe = describe;
    table.upload = upload;
    table.download = download;
    table.copy = copy;
    table.zero = zero;
    table.wait = wait;
    table.follow = follow;
    table.begin_burst = begin_burst;
    table.end_burst = end_burst;
    table.check_memory = check_memory;
    table.borrow_stream = borrow_stream;
    table.stream = [](const lace_device *device) -> void * { return queue_of(device).stream; };
    table.enter = enter;
    table.leave = leave;
    table.points_step = points_step;
    table.group_points = group_points;
    table.voxelize = voxelize;
    table.sites_from_coords = sites_from_coords;
    table.sites_gather = sites_gather;
    table.sites_spread = sites_spread;
    table.sites_settle = sites_settle;
    table.sites_coords = sites_coords;
    table.sites_select = sites_select;
    table.sites_corners = sites_corners;
    table.sites_locate = sites_locate;
    table.index_group = index_group;
    table.sites_extents = sites_extents;
    table.sites_cells = sites_cells;
    table.sites_order = sites_order;
    table.map_build = map_build;
    table.maps_build = maps_build;
    table.map_table = map_table;
    table.map_pairs = map_pairs;
    table.segment_reduce = segment_reduce;
    table.gather_rows = gather_rows;
    table.blend_rows = blend_rows;
    table.find_excess = find_excess;
    table.filter_bytes = filter_bytes;
    table.filters_pack = filters_pack;
    table.conv_forward = conv_forward;
    table.conv_backward = conv_backward;
    table.pool_forward = pool_forward;
    table.pool_backward = pool_backward;
    table.flatten = flatten;
    table.unflatten = unflatten;
    table.activate_forward = activate_forward;
    table.activate_backward = activate_backward;
    table.norm_forward = norm_forward;
    table.norm_repeat = norm_repeat;
    table.norm_backward = norm_backward;
    table.add = add;
    table.copy_columns = copy_columns;
    table.dropout = dropout;
    table.arithmetic = arithmetic;
    table.row_norm_forward = row_norm_forward;
    table.row_norm_backward = row_norm_backward;
    table.int8_filter_bytes = int8_filter_bytes;
    table.int8_filter_pack = int8_filter_pack;
    table.int8_conv = int8_conv;
    table.rescale = rescale;
    table.sum_samples = sum_samples;
    table.attend = attend;
    table.rotate = rotate;
    table.find_boxes = find_boxes;
    table.tree_down = tree_down;
    table.tree_up = tree_up;
    table.loss = loss;
    table.lovasz_step = lovasz_step;
    table.accumulate = accumulate;
    table.spread_gradient = spread_gradient;
    table.update = update;
    return table;
}

} // namespace
} // namespace lace_cuda

const lace_backend *lace_cuda_backend(void) {
    static const lace_backend table = lace_cuda::make_table();
    return &table;
}
