/* Opening a GPU, allocating on it, and ordering its work. */
#include "backend/cuda/slots.cuh"

extern "C" {
#include "base/fork.h"
#include "base/library.h"
}

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace lace_cuda {
namespace {

constexpr int OLDEST_CAPABILITY = 80;
constexpr double MEBIBYTE = 1 << 20;
constexpr size_t LEAST_REMADE_BYTES = 4 << 20; /* smaller ones are not worth a launch */

/* Never launched. Its limit of threads tells whether the driver chose code with wgmma, which the
 * version of that code does not: sm_90 and sm_90a both report 90. */
constexpr int PROBE_THREADS_WITH_WGMMA = 2 * WARP;
__global__ void __launch_bounds__(HAS_WGMMA ? PROBE_THREADS_WITH_WGMMA : WARP) probe_kernel() {}

void *allocate(void *context, size_t bytes) {
    const auto *device = static_cast<const lace_device *>(context);
    const gpu_guard guard(device);
    if (guard.status != LACE_OK) return nullptr;
    void *memory = nullptr;
    const cudaError_t error = cudaMalloc(&memory, bytes);
    if (check(error) == LACE_OK) return memory;
    size_t available = 0;
    size_t total = 0;
    if (error == cudaErrorMemoryAllocation && cudaMemGetInfo(&available, &total) == cudaSuccess)
        lace_error_set("out of GPU memory: %.0f MiB more are needed, and %.0f of %.0f are free; %s",
                       bytes / MEBIBYTE, available / MEBIBYTE, total / MEBIBYTE, MEMORY_ADVICE);
    return nullptr;
}

/* cudaFree waits for the work that may still use the memory. */
void release(void *context, void *memory) {
    const gpu_guard guard(static_cast<const lace_device *>(context));
    if (guard.status == LACE_OK) cudaFree(memory);
}

lace_status find_gpu(int32_t gpu) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return LACE_FAIL(LACE_ERROR_DEVICE, "no GPU can be used: no NVIDIA driver is installed");
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorInsufficientDriver)
        return LACE_FAIL(LACE_ERROR_DEVICE,
                         "no GPU can be used: the NVIDIA driver supports CUDA %d, and this lacenet "
                         "needs %d (update the driver, or build with an older CUDA)",
                         driver / 1000, CUDART_VERSION / 1000);
    if (error == cudaErrorInitializationError && lace_fork_generation() > 1)
        return LACE_FAIL(LACE_ERROR_DEVICE, "no GPU can be used: %s", FORK_ADVICE);
    if (error != cudaSuccess)
        return LACE_FAIL(LACE_ERROR_DEVICE, "no GPU can be used: %s", cudaGetErrorString(error));
    if (gpu < 0 || gpu >= count)
        return LACE_FAIL(LACE_ERROR_DEVICE, "there is no GPU %d: this machine has %d, from 0", gpu,
                         count);
    return LACE_OK;
}

bool portable_is_forced() {
    const char *value = std::getenv("LACENET_CUDA_PORTABLE");
    return value && std::strcmp(value, "1") == 0;
}

/* Tests name a few, so that small cases take the paths of large ones. */
int processors_to_plan_for(int present) {
    const char *value = std::getenv("LACENET_CUDA_PROCESSORS");
    const long named = value ? std::strtol(value, nullptr, 10) : 0;
    return named > 0 && named < present ? static_cast<int>(named) : present;
}

lace_status identify(int32_t gpu, queue &own) {
    cudaDeviceProp card;
    LACE_TRY_CUDA(cudaGetDeviceProperties(&card, gpu));
    own.processors = processors_to_plan_for(card.multiProcessorCount);
    own.capability = 10 * card.major + card.minor;
    own.shared_limit = card.sharedMemPerBlockOptin;
    if (own.capability < OLDEST_CAPABILITY)
        return LACE_FAIL(LACE_ERROR_DEVICE,
                         "no GPU can be used: the %s has compute capability %d.%d, and lacenet "
                         "needs 8.0 or more",
                         card.name, card.major, card.minor);
    LACE_TRY_IN(check(cudaSetDevice(gpu)), "cannot start the %s", card.name);
    LACE_TRY_CUDA(static_cast<cudaError_t>(own.driver.get_context(&own.context)));
    cudaFuncAttributes code;
    LACE_TRY_IN(check(cudaFuncGetAttributes(&code, probe_kernel)),
                "cannot load this build's code on the %s (it needs sm_%d in LACE_CUDA_CODE)",
                card.name, own.capability);
    own.hopper = code.maxThreadsPerBlock == PROBE_THREADS_WITH_WGMMA && !portable_is_forced();
    std::snprintf(own.name, sizeof own.name, "%.200s, %s kernels", card.name,
                  own.hopper ? "Hopper" : "portable");
    return LACE_OK;
}

/* Leaves the GPU current. */
lace_status start(lace_device *device) {
    queue &own = queue_of(device);
    LACE_TRY(identify(device->gpu, own));
    LACE_TRY_CUDA(cudaStreamCreateWithFlags(&own.own_stream, cudaStreamNonBlocking));
    own.stream = own.own_stream;
    LACE_TRY_CUDA(cudaEventCreateWithFlags(&own.followed, cudaEventDisableTiming));
    const size_t bytes = ARRIVAL_COUNTERS * sizeof *own.arrivals;
    LACE_TRY_CUDA(cudaMalloc(&own.arrivals, bytes));
    return zero(device, own.arrivals, bytes);
}

lace_status start_unnoticed(lace_device *device) {
    static const lace_symbol symbols[] = {{"cuCtxGetCurrent", offsetof(context_calls, get_context)},
                                          {"cuCtxSetCurrent", offsetof(context_calls, set_context)},
                                          {nullptr}};
    queue &own = queue_of(device);
    own.generation = lace_fork_generation();
    LACE_TRY(lace_library_load("libcuda.so.1", symbols, &own.driver));
    void *callers = nullptr;
    LACE_TRY_CUDA(static_cast<cudaError_t>(own.driver.get_context(&callers)));
    const lace_status status = start(device);
    own.driver.set_context(callers);
    return status;
}

void stop(lace_device *device) {
    queue &own = queue_of(device);
    const gpu_guard guard(device);
    if (guard.status != LACE_OK) return;
    cudaStreamSynchronize(own.stream);
    burst_free(own.held);
    staging_free(own.uploads);
    geometry_state_free(own.geometry);
    cudaFree(own.arrivals);
    if (own.followed) cudaEventDestroy(own.followed);
    cudaStreamDestroy(own.own_stream);
}

lace_dtype dtype_for(lace_precision precision) {
    if (precision == LACE_PRECISION_FP16) return LACE_F16;
    return precision == LACE_PRECISION_BF16 ? LACE_BF16 : LACE_F32;
}

} // namespace

lace_status open(lace_device *device) {
    LACE_TRY(find_gpu(device->gpu));
    queue *own;
    LACE_NEW(own, 1);
    device->own = own;
    device->dtype = dtype_for(device->precision);
    device->least_remade_bytes = LEAST_REMADE_BYTES;
    device->memory.allocator = {allocate, release, device};
    const lace_status status = start_unnoticed(device);
    if (status != LACE_OK) close(device);
    return status;
}

void close(lace_device *device) {
    if (queue_of(device).own_stream) stop(device);
    lace_free(device->own);
    device->own = nullptr;
}

const char *describe(const lace_device *device) { return queue_of(device).name; }

lace_status wait(lace_device *device) {
    LACE_ON_STREAM(device);
    return check(cudaStreamSynchronize(queue_of(device).stream));
}

/* The event is the follower's, so nothing of the leader's changes: its thread may be busy, unless
 * it is in a burst. */
lace_status follow(lace_device *device, lace_device *leader) {
    const queue &own = queue_of(device);
    LACE_ON_STREAM(device);
    LACE_TRY(launch_held(leader));
    LACE_TRY_CUDA(cudaEventRecord(own.followed, queue_of(leader).stream));
    return check(cudaStreamWaitEvent(own.stream, own.followed));
}

lace_status borrow_stream(lace_device *device, void *stream) {
    LACE_TRY(wait(device));
    queue_of(device).stream = static_cast<cudaStream_t>(stream);
    return LACE_OK;
}

} // namespace lace_cuda

bool lace_cuda_sees_gpu(void) {
    int driver = 0;
    int count = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return false;
    const cudaError_t error = cudaGetDeviceCount(&count);
    return error != cudaErrorNoDevice && error != cudaErrorStubLibrary;
}
