/* The Lovász loss: a thread for each row or class, running the code that the host runs. */
#include "backend/cuda/slots.cuh"

#include "backend/lovasz.h"

namespace lace_cuda {
namespace {

__global__ void __launch_bounds__(BLOCK) lovasz_kernel(const __grid_constant__ lace_lovasz work) {
    await_previous_kernel();
    for (int64_t task = grid_thread(); task < work.tasks; task += grid_threads())
        lace_lovasz_run(&work, task);
}

} // namespace

lace_status lovasz_step(lace_device *device, const lace_lovasz *work) {
    return launch(device, lovasz_kernel, spread_over(device, work->tasks), *work);
}

} // namespace lace_cuda
