/* The functions that fill the back end's table. backend/backend.h says what each does. */
#ifndef LACE_BACKEND_CUDA_SLOTS_CUH
#define LACE_BACKEND_CUDA_SLOTS_CUH

#include "backend/cuda/runtime/queue.cuh"

namespace lace_cuda {

lace_status open(lace_device *device);
void close(lace_device *device);
const char *describe(const lace_device *device);
lace_status wait(lace_device *device);
lace_status follow(lace_device *device, lace_device *leader);
lace_status begin_burst(lace_device *device);
lace_status end_burst(lace_device *device);
lace_status check_memory(const lace_device *device, const void *memory, bool on_gpu);
lace_status borrow_stream(lace_device *device, void *stream);

lace_status upload(lace_device *device, void *to, const void *host, size_t bytes);
lace_status download(lace_device *device, void *host, const void *from, size_t bytes);
lace_status copy(lace_device *device, void *to, const void *from, size_t bytes);
lace_status zero(lace_device *device, void *memory, size_t bytes);

lace_status points_step(lace_device *device, const lace_point_work *work);
lace_status group_points(lace_device *device, const lace_voxel_work *work, int32_t *count);
lace_status voxelize(lace_device *device, const double *points, int64_t rows, int32_t dims,
                     double voxel, int32_t *coords);
lace_status sites_from_coords(lace_device *device, const int32_t *coords, int64_t rows,
                              lace_sites *sites, lace_merge *merge);
lace_status sites_gather(lace_device *device, const lace_sites *fine, const lace_window *window,
                         lace_sites *coarse);
lace_status sites_spread(lace_device *device, const lace_sites *coarse, const lace_window *window,
                         lace_sites *fine);
lace_status sites_settle(lace_device *device);
lace_status sites_coords(lace_device *device, const lace_sites *sites, int32_t *coords);
lace_status sites_select(lace_device *device, const lace_selection *selection, int32_t *coords,
                         int64_t *count);
lace_status sites_corners(lace_device *device, const lace_corners *corners);
lace_status sites_locate(lace_device *device, const lace_cover *cover, int32_t *found);
lace_status index_group(lace_device *device, const int32_t *site_of_row, int64_t rows,
                        int64_t segments, int32_t *first, int32_t *members);
lace_status sites_extents(lace_device *device, const lace_layout *layout);
lace_status sites_cells(lace_device *device, const lace_layout *layout, int32_t width,
                        int32_t *cells);
lace_status sites_order(lace_device *device, const lace_curve *curve, int32_t *order);
lace_status map_build(lace_device *device, lace_map *map);
lace_status maps_build(lace_device *device, lace_map *const *maps, int32_t count);
lace_status map_table(lace_device *device, const lace_map *map, int32_t *host);
lace_status map_pairs(lace_device *device, const lace_map *map, int64_t *pairs);

lace_status segment_reduce(lace_device *device, const lace_segment_reduce *reduce);
lace_status gather_rows(lace_device *device, const lace_row_gather *gather);
lace_status blend_rows(lace_device *device, const lace_blend *blend);
lace_status find_excess(lace_device *device, const lace_view *values, const float *scale,
                        float largest, int32_t *fault);
lace_status spread_gradient(lace_device *device, const lace_update_part *part, const float *compact,
                            float *whole);

size_t filter_bytes(const lace_device *device, const lace_filter *filter);
lace_status filters_pack(lace_device *device, const lace_filter *filters, int32_t count);
lace_status conv_forward(lace_device *device, const lace_conv *conv);
lace_status conv_backward(lace_device *device, const lace_conv *conv,
                          const lace_gradients *gradients);

lace_status pool_forward(lace_device *device, const lace_pooling *pooling);
lace_status pool_backward(lace_device *device, const lace_pooling *pooling,
                          const lace_gradients *gradients);
lace_status flatten(lace_device *device, const lace_flattening *flattening);
lace_status unflatten(lace_device *device, const lace_flattening *flattening);

lace_status activate_forward(lace_device *device, const lace_pointwise *pointwise);
lace_status activate_backward(lace_device *device, const lace_pointwise *pointwise,
                              const lace_gradients *gradients);
lace_status norm_forward(lace_device *device, const lace_norm *norm);
lace_status norm_repeat(lace_device *device, const lace_norm *norm);
lace_status norm_backward(lace_device *device, const lace_norm *norm,
                          const lace_gradients *gradients);
lace_status add(lace_device *device, lace_matrix a, lace_matrix b, lace_activation activation,
                lace_matrix y);
lace_status copy_columns(lace_device *device, const lace_column_copy *copy);
lace_status dropout(lace_device *device, const lace_dropout *dropout);
lace_status arithmetic(lace_device *device, const lace_arithmetic *job);
lace_status row_norm_forward(lace_device *device, const lace_row_norm *norm);
lace_status row_norm_backward(lace_device *device, const lace_row_norm *norm,
                              const lace_gradients *gradients);
size_t int8_filter_bytes(const lace_device *device, const lace_int8_filter *filter);
lace_status int8_filter_pack(lace_device *device, const lace_int8_filter *filter);
lace_status int8_conv(lace_device *device, const lace_int8_conv *conv);
lace_status rescale(lace_device *device, const lace_rescale *job);
lace_status sum_samples(lace_device *device, const lace_sample_sum *job);

lace_status attend(lace_device *device, const lace_attention *job);
lace_status rotate(lace_device *device, const lace_rotation *job);

lace_status find_boxes(lace_device *device, const lace_box_work *work, lace_box_tally *tally);

lace_status tree_down(lace_device *device, const lace_tree_levels *tree, int32_t width,
                      const float *offsets, float *weights);
lace_status tree_up(lace_device *device, const lace_tree_levels *tree, int32_t width,
                    const float *leaf_gradients, float *node_gradients);

lace_status loss(lace_device *device, const lace_loss *loss);
lace_status lovasz_step(lace_device *device, const lace_lovasz *work);
lace_status accumulate(lace_device *device, float *to, const float *from, int64_t count);
lace_status update(lace_device *device, const lace_update *update);

} // namespace lace_cuda

#endif
