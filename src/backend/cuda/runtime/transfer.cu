/* Moving bytes to, from and within the GPU. */
#include "backend/cuda/slots.cuh"

extern "C" {
#include "base/threads.h"
}

#include <cstring>

namespace lace_cuda {

constexpr int SEGMENTS = 2;
constexpr size_t SEGMENT_BYTES = 8 << 20;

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
lace_status prepare_staging(lace_device *device) {
    queue &own = queue_of(device);
    if (!own.uploads) {
        LACE_TRY(lace_device_charge(device, SEGMENTS * SEGMENT_BYTES));
        LACE_NEW(own.uploads, 1);
    }
    staging &ring = *own.uploads;
    for (cudaEvent_t &event : ring.read)
        if (!event) LACE_TRY_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    if (!ring.memory) LACE_TRY_CUDA(cudaMallocHost(&ring.memory, SEGMENTS * SEGMENT_BYTES));
    return LACE_OK;
}

struct share {
    char *to;
    const char *from;
    size_t bytes;
    pthread_t thread;
    bool started;
};

void *copy_share(void *context) {
    const auto *own = static_cast<const share *>(context);
    return std::memcpy(own->to, own->from, own->bytes);
}

/* One thread copies several times slower than the bus carries. These are not OpenMP's threads,
 * which all have to run at once: one core that was busy would cost the call a time slice. */
lace_status send(const lace_device *device, char *to, char *staged, const char *host,
                 size_t bytes) {
    constexpr size_t LEAST_SHARE = 1 << 20;
    share shares[SEGMENT_BYTES / LEAST_SHARE];
    const size_t count =
        LACE_MAX(LACE_MIN(bytes / LEAST_SHARE, static_cast<size_t>(device->threads)), 1);
    for (size_t i = 0; i < count; i++) {
        const size_t begin = bytes * i / count;
        shares[i] = {staged + begin, host + begin, bytes * (i + 1) / count - begin};
        shares[i].started =
            count > 1 && lace_thread_start(&shares[i].thread, copy_share, &shares[i]);
    }
    cudaError_t error = cudaSuccess;
    for (size_t i = 0; i < count; i++) {
        if (shares[i].started)
            pthread_join(shares[i].thread, nullptr);
        else
            copy_share(&shares[i]);
        if (error == cudaSuccess)
            error = cudaMemcpyAsync(to + (shares[i].to - staged), shares[i].to, shares[i].bytes,
                                    cudaMemcpyHostToDevice, queue_of(device).stream);
    }
    return check(error);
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
    return send(device, to, staged, host, bytes);
}

} // namespace

void staging_free(staging *uploads) {
    if (!uploads) return;
    for (cudaEvent_t event : uploads->read)
        if (event) cudaEventDestroy(event);
    cudaFreeHost(uploads->memory);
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
    LACE_ON_GPU(device);
    LACE_TRY(prepare_staging(device));
    for (size_t done = 0; done < bytes; done += SEGMENT_BYTES)
        LACE_TRY(upload_piece(device, static_cast<char *>(to) + done,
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
