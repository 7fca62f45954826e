#include "backend/cuda/primitives/sort.cuh"

#include <cub/device/device_radix_sort.cuh>

namespace lace_cuda {
namespace {

__global__ void __launch_bounds__(RADIX_THREADS) count_digits_kernel(radix_sort sort) {
    radix_count(
        sort, blockIdx.x, [&](int32_t i) { return sort.buffers.keys[i]; },
        [](uint64_t key, int32_t) { return key; });
}

/* CUB's launches would take several times as long. */
lace_status sort_few(lace_device *device, int32_t count, int bits, sort_buffers *buffers) {
    radix_sort sort = {*buffers, count, static_cast<int32_t>(lace_divide_up(bits, DIGIT_BITS))};
    LACE_TRY(radix_plan(device, &sort, 1));
    LACE_TRY(launch(device, count_digits_kernel, {static_cast<unsigned>(sort.tiles), RADIX_THREADS},
                    sort));
    if (sort.passes % 2) *buffers = swapped(*buffers);
    return radix_passes(device, &sort, 1);
}

} // namespace

lace_status sort_buffers_take(lace_device *device, int64_t count, sort_buffers *buffers) {
    LACE_TAKE(&device->memory, buffers->keys, count);
    LACE_TAKE(&device->memory, buffers->values, count);
    LACE_TAKE(&device->memory, buffers->spare_keys, count);
    LACE_TAKE(&device->memory, buffers->spare_values, count);
    return LACE_OK;
}

void sort_buffers_give(lace_device *device, const sort_buffers &buffers) {
    lace_pool_give(&device->memory, buffers.keys);
    lace_pool_give(&device->memory, buffers.values);
    lace_pool_give(&device->memory, buffers.spare_keys);
    lace_pool_give(&device->memory, buffers.spare_values);
}

lace_status sort_pairs(lace_device *device, int32_t count, int bits, sort_buffers *buffers) {
    if (count < 2 || bits == 0) return LACE_OK;
    if (count <= MOST_RADIX_KEYS) return sort_few(device, count, bits, buffers);
    LACE_ON_STREAM(device);
    cub::DoubleBuffer<uint64_t> keys(buffers->keys, buffers->spare_keys);
    cub::DoubleBuffer<int32_t> values(buffers->values, buffers->spare_values);
    char *scratch = nullptr;
    size_t bytes = 0;
    const auto sort = [&] {
        return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, count, 0, bits,
                                               queue_of(device).stream);
    };
    LACE_TRY_CUDA(sort()); /* without scratch, it only says how much it needs */
    LACE_TAKE(&device->memory, scratch, static_cast<int64_t>(bytes));
    LACE_TRY_CUDA(sort());
    lace_pool_give(&device->memory, scratch);
    *buffers = {keys.Current(), keys.Alternate(), values.Current(), values.Alternate()};
    return LACE_OK;
}

} // namespace lace_cuda
