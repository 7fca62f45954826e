/* The table of kernels that every back end fills. backend/ref is its executable definition.
 *
 * Calls on a device take effect in order, and may return before the work is done; host arguments
 * may be reused as soon as they return. Results repeat bit for bit, on any number of threads.
 * Kernels take scratch from the device's pools and give it back before they return. Sites, merges
 * and maps live in those pools until they are reset, and another device of the same back end may
 * use them once it follows their maker. */
#ifndef LACE_BACKEND_BACKEND_H
#define LACE_BACKEND_BACKEND_H

#include "backend/operands.h"
#include "base/pool.h"
#include "lacenet/session.h"

typedef struct lace_backend lace_backend;
typedef struct lace_point_work lace_point_work;
typedef struct lace_lovasz lace_lovasz;
typedef struct lace_voxel_work lace_voxel_work;
typedef struct lace_box_work lace_box_work;
typedef struct lace_box_tally lace_box_tally;
typedef struct lace_selection lace_selection;
typedef struct lace_corners lace_corners;
typedef struct lace_blend lace_blend;
typedef struct lace_arithmetic lace_arithmetic;
typedef struct lace_row_norm lace_row_norm;
typedef struct lace_layout lace_layout;
typedef struct lace_curve lace_curve;
typedef struct lace_attention lace_attention;
typedef struct lace_rotation lace_rotation;
typedef struct lace_int8_filter lace_int8_filter;
typedef struct lace_int8_conv lace_int8_conv;
typedef struct lace_rescale lace_rescale;
typedef struct lace_sample_sum lace_sample_sum;

/* A queue of work and its memory, for one thread at a time. It must not move once open. */
typedef struct lace_device {
    const lace_backend *backend;
    lace_precision precision; /* never DEFAULT. A back end may compute more exactly than asked */
    lace_dtype dtype;         /* of matrices; `open` sets it. Always F32 on the host */
    int32_t threads, gpu;
    /* Training makes the results of cheap steps again instead of keeping them, from this size up.
     * `open` sets it; 0 for never. */
    size_t least_remade_bytes;
    lace_pool memory; /* on the device; `open` sets its allocator unless that is the host's */
    lace_pool host;
    size_t fixed_bytes; /* that the back end holds outside the pools: see lace_device_charge */
    lace_gpu_access access;
    bool on_callers_stream;
    void *own;
} lace_device;

struct lace_backend {
    const char *name;
    bool on_host; /* device pointers are host pointers */

    lace_status (*open)(lace_device *device);
    void (*close)(lace_device *device);
    /* The processor and the kernels in use, such as "AVX2" or the GPU's name. */
    const char *(*describe)(const lace_device *device);
    lace_status (*upload)(lace_device *device, void *to, const void *host, size_t bytes);
    /* Waits for the result. */
    lace_status (*download)(lace_device *device, void *host, const void *from, size_t bytes);
    lace_status (*copy)(lace_device *device, void *to, const void *from, size_t bytes);
    lace_status (*zero)(lace_device *device, void *memory, size_t bytes);
    lace_status (*wait)(lace_device *device);
    /* Makes later work on `device` wait for the work queued so far on `leader`. */
    lace_status (*follow)(lace_device *device, lace_device *leader);
    /* Not on the host. Between these two, work may be held back and then queued together, which
     * takes the host less time if like work comes again and again. Only this thread may follow the
     * device, and none may use its stream. */
    lace_status (*begin_burst)(lace_device *device);
    lace_status (*end_burst)(lace_device *device);
    /* Not on the host: queues later work on a stream of the caller's. */
    lace_status (*borrow_stream)(lace_device *device, void *stream);
    /* Not on the host: fails if the caller's memory is plainly not where it is said to be. */
    lace_status (*check_memory)(const lace_device *device, const void *memory, bool on_gpu);
    /* Not on the host: the stream that work is queued on. */
    void *(*stream)(const lace_device *device);
    /* Not on the host. No slot changes the thread's current GPU, so others' CUDA code is called
     * between these two: the first makes the GPU current, and the second puts the caller's back. */
    lace_status (*enter)(const lace_device *device, void **callers);
    void (*leave)(const lace_device *device, void *callers);

    /* Geometry. The caller fills in a new site set's field and samples. */

    /* Runs one step of encoding raw points, on each of the work's rows: see point_work.h. */
    lace_status (*points_step)(lace_device *device, const lace_point_work *work);
    /* A detector's voxeliser, which gives the number of voxels: see voxel_work.h. Waits. */
    lace_status (*group_points)(lace_device *device, const lace_voxel_work *work, int32_t *count);
    /* Turns [rows, 1 + dims] points into coordinates, floor(point / voxel), the sample index
     * copied. A point that has no site gives a row that sites_from_coords refuses. */
    lace_status (*voxelize)(lace_device *device, const double *points, int64_t rows, int32_t dims,
                            double voxel, int32_t *coords);
    /* Finds the distinct rows of [rows, 1 + dims] coordinates. Fails, and names the row, if one
     * lies outside the samples or the field. */
    lace_status (*sites_from_coords)(lace_device *device, const int32_t *coords, int64_t rows,
                                     lace_sites *sites, lace_merge *merge);
    /* Finds the coarse sites, within their field, whose windows hold at least `min_active` fine
     * sites or, under a ground window without regions, have an OUTSIDE tap. */
    lace_status (*sites_gather)(lace_device *device, const lace_sites *fine,
                                const lace_window *window, lace_sites *coarse);
    /* Finds the fine sites, within their field, that some coarse site's window reaches. */
    lace_status (*sites_spread)(lace_device *device, const lace_sites *coarse,
                                const lace_window *window, lace_sites *fine);
    /* Their results are never `full`, and leave out what would lie beyond int32.
     * The three above accept pending counts and may leave one, so that a GPU is waited for once.
     * This resolves all that the device has made; they must not have moved. */
    lace_status (*sites_settle)(lace_device *device);
    /* Writes [count, 1 + dims] coordinates on the device. */
    lace_status (*sites_coords)(lace_device *device, const lace_sites *sites, int32_t *coords);
    /* Writes the coordinates of the sites that are kept, in order, and gives their number. Waits.
     * See selection.h. */
    lace_status (*sites_select)(lace_device *device, const lace_selection *selection,
                                int32_t *coords, int64_t *count);
    /* Finds the sites around points: see corners.h. */
    lace_status (*sites_corners)(lace_device *device, const lace_corners *corners);
    /* Writes, for each of a cover's rows, the coarse site that it lies in; or their count, if that
     * site is not active. Both sets are settled. */
    lace_status (*sites_locate)(lace_device *device, const lace_cover *cover, int32_t *found);
    /* Writes an index's `first`, [segments + 1], and `members` from its `site_of_row`, whose values
     * are below `segments`. */
    lace_status (*index_group)(lace_device *device, const int32_t *site_of_row, int64_t rows,
                               int64_t segments, int32_t *first, int32_t *members);
    /* Writes a layout's `extents` from its coordinates: see curves.h, as for the next two. */
    lace_status (*sites_extents)(lace_device *device, const lace_layout *layout);
    /* Writes the coordinates of each row's cell, of `width` sites a side. */
    lace_status (*sites_cells)(lace_device *device, const lace_layout *layout, int32_t width,
                               int32_t *cells);
    /* Lists the rows, sample by sample, in the order that a curve visits them. */
    lace_status (*sites_order)(lace_device *device, const lace_curve *curve, int32_t *order);
    /* Sets `own` for a map whose other members are filled in. Its site sets are settled, and need
     * not have been made from each other. Between two full sets nothing is stored per site. */
    lace_status (*map_build)(lace_device *device, lace_map *map);
    /* Not on the host: as map_build on each, but sharing launches. */
    lace_status (*maps_build)(lace_device *device, lace_map *const *maps, int32_t count);
    /* Writes what each tap reads, [coarse rows, taps], to the host. For tests. */
    lace_status (*map_table)(lace_device *device, const lace_map *map, int32_t *host);
    /* Counts the taps that read a row. Waits. */
    lace_status (*map_pairs)(lace_device *device, const lace_map *map, int64_t *pairs);

    /* Arithmetic. */

    lace_status (*segment_reduce)(lace_device *device, const lace_segment_reduce *reduce);
    lace_status (*gather_rows)(lace_device *device, const lace_row_gather *gather);
    lace_status (*blend_rows)(lace_device *device, const lace_blend *blend);
    /* Finds the first row with a value that, times its channel's scale (which may be NULL), is NaN
     * or beyond `largest` in size. If there is one, `*fault`, which must be 0, becomes the number
     * of rows from it on. */
    lace_status (*find_excess)(lace_device *device, const lace_view *values, const float *scale,
                               float largest, int32_t *fault);

    size_t (*filter_bytes)(const lace_device *device, const lace_filter *filter);
    /* Converts master weights to the kernels' layout and type. The array is on the host. */
    lace_status (*filters_pack)(lace_device *device, const lace_filter *filters, int32_t count);
    /* Optional. Whether conv_forward takes matrices marked `bf16` with this filter, given no ground
     * window. With no filter, whether copy_columns does, given no index and no `accumulate`. */
    bool (*takes_bf16)(const lace_device *device, const lace_filter *filter);
    lace_status (*conv_forward)(lace_device *device, const lace_conv *conv);
    lace_status (*conv_backward)(lace_device *device, const lace_conv *conv,
                                 const lace_gradients *gradients);

    /* Eight bits: see quantized.h. */
    size_t (*int8_filter_bytes)(const lace_device *device, const lace_int8_filter *filter);
    lace_status (*int8_filter_pack)(lace_device *device, const lace_int8_filter *filter);
    lace_status (*int8_conv)(lace_device *device, const lace_int8_conv *conv);
    lace_status (*rescale)(lace_device *device, const lace_rescale *job);
    lace_status (*sum_samples)(lace_device *device, const lace_sample_sum *job);

    lace_status (*pool_forward)(lace_device *device, const lace_pooling *pooling);
    lace_status (*pool_backward)(lace_device *device, const lace_pooling *pooling,
                                 const lace_gradients *gradients);
    /* Writes `flat`, with the background (or zero) at inactive sites. */
    lace_status (*flatten)(lace_device *device, const lace_flattening *flattening);
    /* Its adjoint: writes `field`, whose background row sums all that was copied from it. */
    lace_status (*unflatten)(lace_device *device, const lace_flattening *flattening);

    lace_status (*activate_forward)(lace_device *device, const lace_pointwise *pointwise);
    /* Here dx may be dy itself, without `accumulate`. */
    lace_status (*activate_backward)(lace_device *device, const lace_pointwise *pointwise,
                                     const lace_gradients *gradients);
    lace_status (*norm_forward)(lace_device *device, const lace_norm *norm);
    /* Writes the same y as a training call did, from what that saved. */
    lace_status (*norm_repeat)(lace_device *device, const lace_norm *norm);
    lace_status (*norm_backward)(lace_device *device, const lace_norm *norm,
                                 const lace_gradients *gradients);
    /* y = activation(a + b), for one that fuses. y may be a. */
    lace_status (*add)(lace_device *device, lace_matrix a, lace_matrix b,
                       lace_activation activation, lace_matrix y);
    lace_status (*copy_columns)(lace_device *device, const lace_column_copy *copy);
    /* Its own gradient, too. */
    lace_status (*dropout)(lace_device *device, const lace_dropout *dropout);

    /* See rowwise.h. */
    lace_status (*arithmetic)(lace_device *device, const lace_arithmetic *job);
    lace_status (*row_norm_forward)(lace_device *device, const lace_row_norm *norm);
    lace_status (*row_norm_backward)(lace_device *device, const lace_row_norm *norm,
                                     const lace_gradients *gradients);
    /* See attention.h. */
    lace_status (*attend)(lace_device *device, const lace_attention *attention);
    lace_status (*rotate)(lace_device *device, const lace_rotation *rotation);

    /* Decodes a detector's best boxes, and suppresses overlaps: see box_work.h. Waits. */
    lace_status (*find_boxes)(lace_device *device, const lace_box_work *work,
                              lace_box_tally *tally);

    /* Sums [nodes, width] offsets from the root down, into [width, leaves] weights. */
    lace_status (*tree_down)(lace_device *device, const lace_tree_levels *tree, int32_t width,
                             const float *offsets, float *weights);
    /* Its adjoint: sums [width, leaves] gradients up into [nodes, width]. */
    lace_status (*tree_up)(lace_device *device, const lace_tree_levels *tree, int32_t width,
                           const float *leaf_gradients, float *node_gradients);

    lace_status (*loss)(lace_device *device, const lace_loss *loss);
    /* Runs lace_lovasz_run on each of the tasks. */
    lace_status (*lovasz_step)(lace_device *device, const lace_lovasz *work);
    /* to += from, on float32 arrays. */
    lace_status (*accumulate)(lace_device *device, float *to, const float *from, int64_t count);
    /* Writes a part's compact gradient to its places in a whole one, and leaves the rest. */
    lace_status (*spread_gradient)(lace_device *device, const lace_update_part *part,
                                   const float *compact, float *whole);
    /* Sums the squares of the parts' gradients, calls lace_update_begin, and if it says so
     * lace_update_weight on each. */
    lace_status (*update)(lace_device *device, const lace_update *update);
};

const lace_backend *lace_reference_backend(void);
const lace_backend *lace_cpu_backend(void);
/* Only in builds with LACE_WITH_CUDA. Its `open` fails where there is no usable GPU. */
const lace_backend *lace_cuda_backend(void);
/* Likewise. Whether NVIDIA's driver shows this process a GPU, usable or not. */
bool lace_cuda_sees_gpu(void);

/* Opens the device that `compute` asks for. Its precision must not be DEFAULT. */
lace_status lace_device_open(const lace_compute *compute, lace_device *device);
/* With `access`, it works on the caller's stream and memory. */
lace_status lace_device_open_with(const lace_compute *compute, const lace_gpu_access *access,
                                  lace_device *device);
/* If `compute` leaves the device open, and a GPU is there that cannot be used, says why. */
void lace_device_explain_auto(const lace_compute *compute, const lace_warnings *warnings);
/* Opens another queue on the same hardware and budget. With an allocator of the caller's, whose
 * memory serves one stream, it shares the stream too. */
lace_status lace_device_open_beside(const lace_device *other, lace_device *device);
/* A zeroed or closed device is ignored. */
void lace_device_close(lace_device *device);
/* From now on a GPU works on the caller's stream, the default one unless its access named another.
 */
lace_status lace_device_join_caller(lace_device *device);
/* Counts memory that the back end holds until it is closed against the pools' budget. */
lace_status lace_device_charge(lace_device *device, size_t bytes);
/* Gives back the memory of its pools. */
void lace_device_trim(lace_device *device);

/* Takes a matrix from the device's pool. */
lace_status lace_matrix_take(lace_device *device, int64_t rows, int32_t channels,
                             lace_matrix *matrix);
size_t lace_matrix_bytes(const lace_device *device, lace_matrix matrix);
lace_view lace_matrix_view(const lace_device *device, lace_matrix matrix);

/* The common cases of segment_reduce and gather_rows, for float32 on the device. */
lace_status lace_import_rows(lace_device *device, const float *values, const lace_merge *merge,
                             int64_t sites, lace_matrix y);
lace_status lace_export_rows(lace_device *device, lace_matrix x, const int32_t *index, int64_t rows,
                             float *values);

#endif
