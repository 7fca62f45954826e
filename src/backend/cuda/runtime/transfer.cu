/* Moving bytes to, from and within the GPU. */
#include "backend/cuda/slots.cuh"

extern "C" {
#include "base/copiers.h"
}

#include <cstring>

namespace lace_cuda {

constexpr int SEGMENTS = 4;
constexpr size_t SEGMENT_BYTES = 4 << 20;

/* A ring of pinned memory. An upload copies into it and returns, and waits only when the ring has
 * come round to a segment that the GPU has yet to read. */
struct staging {
    char *memory;
    char *mailbox; /* pinned too: a kernel writes small downloads there */
    cudaEvent_t read[SEGMENTS];
    bool charged;
    int segment;
    size_t filled;
    lace_copiers copiers; /* one thread copies several times slower than the bus carries */
};

namespace {

constexpr size_t PARCEL_BYTES = 2048;
constexpr size_t LEAST_DIRECT_BYTES = 1 << 20, LEAST_SENT_BYTES = 1 << 19;

bool is_pinned(const void *host) {
    cudaPointerAttributes where = {};
    return check(cudaPointerGetAttributes(&where, host)) == LACE_OK &&
           where.type == cudaMemoryTypeHost;
}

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

/* As for a parcel, a kernel is quicker than the copy engine. */
lace_status download_parcel(lace_device *device, void *host, const void *from, size_t bytes) {
    queue &own = queue_of(device);
    if (!own.uploads) LACE_NEW(own.uploads, 1);
    if (!own.uploads->mailbox)
        LACE_TRY_CUDA(cudaHostAlloc(&own.uploads->mailbox, PARCEL_BYTES, cudaHostAllocMapped));
    char *mailbox = own.uploads->mailbox;
    LACE_TRY(for_each(device, static_cast<int64_t>(bytes), [=] __device__(int64_t i) {
        mailbox[i] = static_cast<const char *>(from)[i];
    }));
    LACE_TRY(wait(device));
    std::memcpy(host, mailbox, bytes);
    return LACE_OK;
}

/* A later call completes what a failed one left. */
lace_status prepare_staging(lace_device *device) {
    queue &own = queue_of(device);
    if (!own.uploads) LACE_NEW(own.uploads, 1);
    staging &ring = *own.uploads;
    if (!ring.charged) LACE_TRY(lace_device_charge(device, SEGMENTS * SEGMENT_BYTES));
    ring.charged = true;
    for (cudaEvent_t &event : ring.read)
        if (!event) LACE_TRY_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    if (!ring.memory) LACE_TRY_CUDA(cudaMallocHost(&ring.memory, SEGMENTS * SEGMENT_BYTES));
    return LACE_OK;
}

lace_status upload_piece(lace_device *device, char *to, const char *host, size_t bytes) {
    constexpr int64_t ALIGNMENT = 256;
    queue &own = queue_of(device);
    staging &ring = *own.uploads;
    if (ring.filled + bytes > SEGMENT_BYTES) {
        LACE_TRY_CUDA(cudaEventRecord(ring.read[ring.segment], own.stream));
        ring.segment = (ring.segment + 1) % SEGMENTS;
        ring.filled = 0;
        LACE_TRY_CUDA(cudaEventSynchronize(ring.read[ring.segment]));
    }
    char *staged = ring.memory + ring.segment * SEGMENT_BYTES + ring.filled;
    ring.filled += lace_round_up(static_cast<int64_t>(bytes), ALIGNMENT);
    /* The bus carries the first bytes while the rest are staged. */
    lace_copiers_start(&ring.copiers, device->threads, staged, host, bytes);
    cudaError_t error = cudaSuccess;
    for (size_t sent = 0; sent < bytes;) {
        const size_t ready = lace_copiers_advance(&ring.copiers);
        if (ready < bytes && ready - sent < LEAST_SENT_BYTES) continue;
        if (error == cudaSuccess)
            error = cudaMemcpyAsync(to + sent, staged + sent, ready - sent, cudaMemcpyHostToDevice,
                                    own.stream);
        sent = ready;
    }
    return check(error);
}

} // namespace

void staging_free(staging *uploads) {
    if (!uploads) return;
    lace_copiers_end(&uploads->copiers);
    for (cudaEvent_t event : uploads->read)
        if (event) cudaEventDestroy(event);
    cudaFreeHost(uploads->memory);
    cudaFreeHost(uploads->mailbox);
    lace_free(uploads);
}

lace_status check_memory(const lace_device *device, const void *memory, bool on_gpu) {
    LACE_ON_GPU(device);
    cudaPointerAttributes where;
    LACE_TRY_CUDA(cudaPointerGetAttributes(&where, memory));
    const bool on_a_gpu = where.type == cudaMemoryTypeDevice;
    if (on_gpu ? where.type == cudaMemoryTypeUnregistered : on_a_gpu)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "its data are on %s, and `on_gpu` says otherwise",
                         on_a_gpu ? "a GPU" : "the host");
    if (on_a_gpu && where.device != device->gpu)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "its data are on GPU %d, but the computing is on %d",
                         where.device, device->gpu);
    return LACE_OK;
}

lace_status upload(lace_device *device, void *to, const void *host, size_t bytes) {
    if (bytes == 0) return LACE_OK;
    if (bytes <= PARCEL_BYTES) return upload_parcel(device, to, host, bytes);
    LACE_ON_STREAM(device);
    /* The bus is faster than staging, so it pays to wait for it. */
    if (bytes >= LEAST_DIRECT_BYTES && is_pinned(host) &&
        is_pinned(static_cast<const char *>(host) + bytes - 1)) {
        LACE_TRY_CUDA(
            cudaMemcpyAsync(to, host, bytes, cudaMemcpyHostToDevice, queue_of(device).stream));
        return wait(device);
    }
    LACE_TRY(prepare_staging(device));
    for (size_t done = 0; done < bytes; done += SEGMENT_BYTES)
        LACE_TRY(upload_piece(device, static_cast<char *>(to) + done,
                              static_cast<const char *>(host) + done,
                              LACE_MIN(bytes - done, SEGMENT_BYTES)));
    return LACE_OK;
}

lace_status download(lace_device *device, void *host, const void *from, size_t bytes) {
    LACE_ON_STREAM(device);
    if (bytes == 0) return wait(device);
    if (bytes <= PARCEL_BYTES) return download_parcel(device, host, from, bytes);
    LACE_TRY_CUDA(
        cudaMemcpyAsync(host, from, bytes, cudaMemcpyDeviceToHost, queue_of(device).stream));
    return wait(device);
}

lace_status copy(lace_device *device, void *to, const void *from, size_t bytes) {
    if (bytes == 0) return LACE_OK;
    LACE_ON_STREAM(device);
    return check(
        cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, queue_of(device).stream));
}

lace_status zero(lace_device *device, void *memory, size_t bytes) {
    if (bytes <= PARCEL_BYTES) /* a kernel, unlike a memset, may start early */
        return for_each(device, static_cast<int64_t>(bytes),
                        [=] __device__(int64_t i) { static_cast<char *>(memory)[i] = 0; });
    LACE_ON_STREAM(device);
    return check(cudaMemsetAsync(memory, 0, bytes, queue_of(device).stream));
}

} // namespace lace_cuda
