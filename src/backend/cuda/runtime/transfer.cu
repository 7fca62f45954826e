/* Moving bytes to, from and within the GPU. */
#include "backend/cuda/slots.cuh"

#include <cstring>

namespace lace_cuda {

constexpr int SEGMENTS = 8;
constexpr size_t SEGMENT_BYTES = 1 << 20;

/* A ring of pinned memory. An upload copies into it and returns, and waits only when the ring has
 * come round to a segment that the GPU has yet to read. */
struct staging {
    char *memory;
    cudaEvent_t read[SEGMENTS];
    int segment;
    size_t filled;
};

namespace {

constexpr size_t PARCEL_BYTES = 2048;

/* A small upload travels as a kernel's parameter, which spares the trip to a copy engine. */
struct parcel {
    uint32_t words[PARCEL_BYTES / sizeof(uint32_t)];
};

__global__ void unpack_kernel(const __grid_constant__ parcel contents, char *to, int bytes) {
    await_previous_kernel();
    const int64_t i = grid_thread();
    if (i < bytes) to[i] = reinterpret_cast<const char *>(contents.words)[i];
}

lace_status upload_parcel(lace_device *device, void *to, const void *host, size_t bytes) {
    parcel contents = {};
    std::memcpy(contents.words, host, bytes);
    const auto count = static_cast<int>(bytes);
    return launch(device, unpack_kernel, spread_over(device, count), contents,
                  static_cast<char *>(to), count);
}

/* A later call completes what a failed one left. */
lace_status prepare_staging(queue &own) {
    if (!own.uploads) LACE_NEW(own.uploads, 1);
    staging &ring = *own.uploads;
    for (cudaEvent_t &event : ring.read)
        if (!event) LACE_TRY_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    if (!ring.memory) LACE_TRY_CUDA(cudaMallocHost(&ring.memory, SEGMENTS * SEGMENT_BYTES));
    return LACE_OK;
}

lace_status upload_piece(queue &own, char *to, const char *host, size_t bytes) {
    constexpr int64_t ALIGNMENT = 256;
    staging &ring = *own.uploads;
    if (ring.filled + bytes > SEGMENT_BYTES) {
        LACE_TRY_CUDA(cudaEventRecord(ring.read[ring.segment], own.stream));
        ring.segment = (ring.segment + 1) % SEGMENTS;
        ring.filled = 0;
        LACE_TRY_CUDA(cudaEventSynchronize(ring.read[ring.segment]));
    }
    char *staged = ring.memory + ring.segment * SEGMENT_BYTES + ring.filled;
    ring.filled += lace_round_up(static_cast<int64_t>(bytes), ALIGNMENT);
    std::memcpy(staged, host, bytes);
    return check(cudaMemcpyAsync(to, staged, bytes, cudaMemcpyHostToDevice, own.stream));
}

} // namespace

void staging_free(staging *uploads) {
    if (!uploads) return;
    for (cudaEvent_t event : uploads->read)
        if (event) cudaEventDestroy(event);
    cudaFreeHost(uploads->memory);
    lace_free(uploads);
}

lace_status upload(lace_device *device, void *to, const void *host, size_t bytes) {
    if (bytes == 0) return LACE_OK;
    if (bytes <= PARCEL_BYTES) return upload_parcel(device, to, host, bytes);
    queue &own = queue_of(device);
    LACE_ON_GPU(device);
    LACE_TRY(prepare_staging(own));
    for (size_t done = 0; done < bytes; done += SEGMENT_BYTES)
        LACE_TRY(upload_piece(own, static_cast<char *>(to) + done,
                              static_cast<const char *>(host) + done,
                              LACE_MIN(bytes - done, SEGMENT_BYTES)));
    return LACE_OK;
}

lace_status download(lace_device *device, void *host, const void *from, size_t bytes) {
    LACE_ON_GPU(device);
    if (bytes > 0)
        LACE_TRY_CUDA(
            cudaMemcpyAsync(host, from, bytes, cudaMemcpyDeviceToHost, queue_of(device).stream));
    return wait(device);
}

lace_status copy(lace_device *device, void *to, const void *from, size_t bytes) {
    if (bytes == 0) return LACE_OK;
    LACE_ON_GPU(device);
    return check(
        cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, queue_of(device).stream));
}

lace_status zero(lace_device *device, void *memory, size_t bytes) {
    if (bytes == 0) return LACE_OK;
    LACE_ON_GPU(device);
    return check(cudaMemsetAsync(memory, 0, bytes, queue_of(device).stream));
}

} // namespace lace_cuda
