/* Errors, the current GPU, and launches. */
#include "backend/cuda/runtime/queue.cuh"

extern "C" {
#include "base/fork.h"
}

namespace lace_cuda {
namespace {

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

} // namespace

lace_status report(cudaError_t error) {
    cudaGetLastError(); /* or a later call that succeeds would be blamed for it */
    if (error == cudaErrorMemoryAllocation)
        return LACE_FAIL(LACE_ERROR_MEMORY, "out of GPU memory: %s", MEMORY_ADVICE);
    return LACE_FAIL(LACE_ERROR_DEVICE, "the GPU failed: %s", cudaGetErrorString(error));
}

lace_status enter(const lace_device *device, void **callers) {
    const queue &own = queue_of(device);
    if (own.generation != lace_fork_generation())
        return LACE_FAIL(LACE_ERROR_DEVICE, "no GPU can be used: %s", FORK_ADVICE);
    int error = own.driver.get_context(callers);
    if (!error && *callers != own.context) error = own.driver.set_context(own.context);
    return check(static_cast<cudaError_t>(error)); /* the driver numbers its errors alike */
}

void leave(const lace_device *device, void *callers) {
    const queue &own = queue_of(device);
    if (callers != own.context) own.driver.set_context(callers);
}

lace_status launch_untyped(lace_device *device, const void *kernel, const launch_shape &shape,
                           const launch_arguments &arguments) {
    if (shape.blocks.x == 0 || shape.blocks.y == 0 || shape.blocks.z == 0) return LACE_OK;
    queue &own = queue_of(device);
    LACE_ON_GPU(device);
    if (shape.shared_bytes > 0) LACE_TRY(allow_shared_memory(own, kernel));
    return own.holds ? hold_launch(*own.held, kernel, shape, arguments)
                     : launch_now(own, kernel, shape, arguments.addresses);
}

lace_status launch_now(const queue &own, const void *kernel, const launch_shape &shape,
                       void **arguments) {
    cudaLaunchAttribute early_start = {};
    early_start.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early_start.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {shape.blocks, shape.threads, shape.shared_bytes,
                                       own.stream,   &early_start,  own.hopper ? 1U : 0U};
    return check(cudaLaunchKernelExC(&config, kernel, arguments));
}

} // namespace lace_cuda
