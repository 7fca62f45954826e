/* Kernels that move values from one layout to another. */
#include "backend/cuda/maps/site_set.cuh"
#include "backend/cuda/primitives/reduce.cuh"
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

/* A subset comes only with packs of one value. */
template <typename Pack>
lace_status copy_packs(lace_device *device, const lace_column_copy &copy) {
    const int32_t packs = copy.channels.count / Pack::width;
    return for_each(device, copy.from.rows * packs, [=] __device__(int64_t i) {
        const int64_t row = i / packs;
        const int32_t plain = static_cast<int32_t>(i - row * packs) * Pack::width;
        const int32_t listed = lace_subset_at(&copy.channels, plain);
        const uint64_t from =
            row * copy.from.channels + copy.from_first + (copy.gather ? listed : plain);
        const uint64_t to = row * copy.to.channels + copy.to_first + (copy.gather ? plain : listed);
        Pack::load(copy.from.data, from / Pack::width)
            .deliver(copy.to.data, to / Pack::width, copy.accumulate);
    });
}

/* A cell is a place in the field of one of the flat matrix's rows. */
struct cell_layout {
    lace_dtype dtype;
    lace_matrix field, flat;
    int64_t volume, cells;
    int32_t active;      /* rows of `field` that are sites */
    const int32_t *rows; /* [cells]: a site, or LACE_TAP_ABSENT. NULL if the set is full */

    __device__ int64_t row_of(int64_t cell) const {
        if (rows) return rows[cell];
        return cell < active ? cell : LACE_TAP_ABSENT;
    }

    __device__ int64_t flat_index(int64_t cell, int64_t channel) const {
        return cell / volume * flat.channels + channel * volume + cell % volume;
    }
};

lace_status find_cells(lace_device *device, const lace_flattening &flattening,
                       cell_layout *layout) {
    const site_set set = site_set_of(flattening.sites);
    const int64_t volume = lace_field_volume(&flattening.sites->field);
    const int64_t cells = flattening.flat.rows * volume;
    *layout = {device->dtype, flattening.field, flattening.flat, volume, cells, set.count};
    if (set.full()) return LACE_OK;
    const box field = box_of(flattening.sites->field);
    int32_t *rows;
    LACE_TAKE(&device->memory, rows, cells);
    layout->rows = rows;
    return for_each(device, cells, [=] __device__(int64_t cell) {
        site where = field.site_at(static_cast<int32_t>(cell % volume));
        where.sample = static_cast<int32_t>(cell / volume);
        const bool is_sample = where.sample < set.layout.samples;
        const int32_t hint = row_hint(where.sample, set.layout.samples, set.count);
        rows[cell] = is_sample ? site_finder(set, hint).find(where) : LACE_TAP_ABSENT;
    });
}

constexpr int TILE = WARP;
using tile = float[TILE][TILE + 1]; /* [cell][channel]; the padding spreads columns over banks */

/* Threads along x take neighbouring channels. */
template <bool READS>
__device__ void move_field_side(const cell_layout &layout, int64_t first_cell,
                                int64_t first_channel, tile &values) {
    const lace_matrix &field = layout.field;
    const int64_t channel = first_channel + threadIdx.x;
    if (channel >= field.channels) return;
    for (unsigned i = threadIdx.y; i < TILE && first_cell + i < layout.cells; i += blockDim.y) {
        const int64_t row = layout.row_of(first_cell + i);
        const int64_t index = (row >= 0 ? row : layout.active) * field.channels + channel;
        float &value = values[i][threadIdx.x];
        if (READS && row < 0 && field.rows == layout.active)
            value = 0.0F;
        else if (READS)
            value = load_value(layout.dtype, field.data, index);
        else if (row >= 0)
            store_value(layout.dtype, field.data, index, value);
    }
}

/* Threads along x take neighbouring cells. */
template <bool READS>
__device__ void move_flat_side(const cell_layout &layout, int64_t first_cell, int64_t first_channel,
                               tile &values) {
    const int64_t cell = first_cell + threadIdx.x;
    if (cell >= layout.cells) return;
    const int64_t start = layout.flat_index(cell, first_channel);
    const int64_t channels = layout.field.channels - first_channel;
    for (unsigned i = threadIdx.y; i < TILE && i < channels; i += blockDim.y) {
        float &value = values[threadIdx.x][i];
        if (READS)
            value = load_value(layout.dtype, layout.flat.data, start + i * layout.volume);
        else
            store_value(layout.dtype, layout.flat.data, start + i * layout.volume, value);
    }
}

template <bool FLATTENS>
__global__ void transpose_kernel(cell_layout layout, int64_t tiles_across, int64_t tiles) {
    await_previous_kernel();
    __shared__ tile values;
    for (int64_t i = blockIdx.x; i < tiles; i += gridDim.x) {
        const int64_t first_cell = i / tiles_across * TILE;
        const int64_t first_channel = i % tiles_across * TILE;
        if (FLATTENS)
            move_field_side<true>(layout, first_cell, first_channel, values);
        else
            move_flat_side<true>(layout, first_cell, first_channel, values);
        __syncthreads();
        if (FLATTENS)
            move_flat_side<false>(layout, first_cell, first_channel, values);
        else
            move_field_side<false>(layout, first_cell, first_channel, values);
        __syncthreads();
    }
}

template <bool FLATTENS>
lace_status transpose(lace_device *device, const cell_layout &layout) {
    const int64_t tiles_across = lace_divide_up(layout.field.channels, TILE);
    const int64_t tiles = tiles_across * lace_divide_up(layout.cells, TILE);
    const launch_shape shape = {spread_over(device, tiles * BLOCK).blocks, {TILE, BLOCK / TILE}};
    return launch(device, transpose_kernel<FLATTENS>, shape, layout, tiles_across, tiles);
}

lace_status sum_into_background(lace_device *device, const cell_layout &layout) {
    const int64_t background = int64_t{layout.active} * layout.field.channels;
    return plain_column_sums(
        device, layout.cells, layout.field.channels,
        [=] __device__(int64_t cell, int32_t channel) {
            if (layout.row_of(cell) >= 0) return 0.0F;
            return load_value(layout.dtype, layout.flat.data, layout.flat_index(cell, channel));
        },
        [=] __device__(int32_t channel, float sum) {
            store_value(layout.dtype, layout.field.data, background + channel, sum);
        });
}

} // namespace

lace_status copy_columns(lace_device *device, const lace_column_copy *copy) {
    /* A power of two divides all of these if it divides their union of bits. */
    const int32_t all_sizes = copy->from.channels | copy->to.channels | copy->from_first |
                              copy->to_first | copy->channels.count;
    return with_pack(device->dtype, copy->channels.index ? 1 : all_sizes,
                     [&](auto kind) { return copy_packs<decltype(kind)>(device, *copy); });
}

lace_status flatten(lace_device *device, const lace_flattening *flattening) {
    cell_layout layout;
    LACE_TRY(find_cells(device, *flattening, &layout));
    LACE_TRY(transpose<true>(device, layout));
    lace_pool_give(&device->memory, layout.rows);
    return LACE_OK;
}

lace_status unflatten(lace_device *device, const lace_flattening *flattening) {
    cell_layout layout;
    LACE_TRY(find_cells(device, *flattening, &layout));
    LACE_TRY(transpose<false>(device, layout));
    if (layout.field.rows > layout.active) LACE_TRY(sum_into_background(device, layout));
    lace_pool_give(&device->memory, layout.rows);
    return LACE_OK;
}

} // namespace lace_cuda
