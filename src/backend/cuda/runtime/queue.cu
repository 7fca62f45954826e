/* Opening a GPU, allocating on it, and ordering its work. */
#include "backend/cuda/slots.cuh"

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace lace_cuda {
namespace {

constexpr int OLDEST_CAPABILITY = 80;
constexpr int HOPPER = 90;
constexpr double MEBIBYTE = 1 << 20;
constexpr size_t LEAST_REMADE_BYTES = 8 << 20; /* smaller ones are not worth a launch */
constexpr char MEMORY_ADVICE[] = "use a smaller batch, larger voxels, or bf16 or fp16 precision";

/* Never launched: its attributes tell which of the compiled code the driver chose. */
__global__ void probe_kernel() {}

void *allocate(void *context, size_t bytes) {
    const auto *device = static_cast<const lace_device *>(context);
    if (make_current(device) != LACE_OK) return nullptr;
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
    cudaSetDevice(static_cast<const lace_device *>(context)->gpu);
    cudaFree(memory);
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
    LACE_TRY_CUDA(cudaSetDevice(gpu));
    cudaFuncAttributes code;
    LACE_TRY_IN(check(cudaFuncGetAttributes(&code, probe_kernel)),
                "cannot load this build's code on the %s", card.name);
    own.hopper = own.capability == HOPPER && code.ptxVersion == HOPPER && !portable_is_forced();
    std::snprintf(own.name, sizeof own.name, "%.200s, %s kernels", card.name,
                  own.hopper ? "Hopper" : "portable");
    return LACE_OK;
}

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

/* Always asks for the most there is, so that threads which launch one kernel cannot disagree. */
lace_status allow_shared_memory(queue &own, const void *kernel) {
    const void *&remembered = own.allowed[reinterpret_cast<uintptr_t>(kernel) % REMEMBERED_KERNELS];
    if (remembered == kernel) return LACE_OK;
    cudaFuncAttributes code;
    LACE_TRY_CUDA(cudaFuncGetAttributes(&code, kernel));
    const auto most = static_cast<int>(own.shared_limit - code.sharedSizeBytes);
    LACE_TRY_CUDA(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
    remembered = kernel;
    return LACE_OK;
}

lace_dtype dtype_for(lace_precision precision) {
    if (precision == LACE_PRECISION_FP16) return LACE_F16;
    return precision == LACE_PRECISION_BF16 ? LACE_BF16 : LACE_F32;
}

} // namespace

lace_status report(cudaError_t error) {
    cudaGetLastError(); /* or a later call that succeeds would be blamed for it */
    if (error == cudaErrorMemoryAllocation)
        return LACE_FAIL(LACE_ERROR_MEMORY, "out of GPU memory: %s", MEMORY_ADVICE);
    return LACE_FAIL(LACE_ERROR_DEVICE, "the GPU failed: %s", cudaGetErrorString(error));
}

lace_status launch_untyped(lace_device *device, const void *kernel, const launch_shape &shape,
                           void **arguments) {
    if (shape.blocks.x == 0 || shape.blocks.y == 0 || shape.blocks.z == 0) return LACE_OK;
    queue &own = queue_of(device);
    LACE_TRY(make_current(device));
    if (shape.shared_bytes > 0) LACE_TRY(allow_shared_memory(own, kernel));
    cudaLaunchAttribute early_start = {};
    early_start.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early_start.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {shape.blocks, shape.threads, shape.shared_bytes,
                                       own.stream,   &early_start,  own.hopper ? 1U : 0U};
    return check(cudaLaunchKernelExC(&config, kernel, arguments));
}

lace_status open(lace_device *device) {
    LACE_TRY(find_gpu(device->gpu));
    queue *own;
    LACE_NEW(own, 1);
    device->own = own;
    device->dtype = dtype_for(device->precision);
    device->least_remade_bytes = LEAST_REMADE_BYTES;
    device->memory.allocator = {allocate, release, device};
    const lace_status status = start(device);
    if (status != LACE_OK) close(device);
    return status;
}

void close(lace_device *device) {
    queue &own = queue_of(device);
    if (own.own_stream) {
        cudaSetDevice(device->gpu);
        cudaStreamSynchronize(own.stream);
        staging_free(own.uploads);
        geometry_state_free(own.geometry);
        cudaFree(own.arrivals);
        if (own.followed) cudaEventDestroy(own.followed);
        cudaStreamDestroy(own.own_stream);
    }
    lace_free(&own);
    device->own = nullptr;
}

const char *describe(const lace_device *device) { return queue_of(device).name; }

lace_status wait(lace_device *device) {
    LACE_TRY(make_current(device));
    return check(cudaStreamSynchronize(queue_of(device).stream));
}

/* The event is the follower's, so nothing of the leader's changes: its thread may be busy. */
lace_status follow(lace_device *device, lace_device *leader) {
    const queue &own = queue_of(device);
    LACE_TRY(make_current(device));
    LACE_TRY_CUDA(cudaEventRecord(own.followed, queue_of(leader).stream));
    return check(cudaStreamWaitEvent(own.stream, own.followed));
}

lace_status borrow_stream(lace_device *device, void *stream) {
    LACE_TRY(wait(device));
    queue_of(device).stream = static_cast<cudaStream_t>(stream);
    return LACE_OK;
}

} // namespace lace_cuda
