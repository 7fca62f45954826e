/* Sites and features of raw points: a thread for each row, running the code that the host runs. */
#include "backend/cuda/slots.cuh"

#include "backend/points.h"

namespace lace_cuda {
namespace {

/* As a grid constant, the work is read where it lies, and not copied for each thread. */
__global__ void __launch_bounds__(BLOCK)
    points_kernel(const __grid_constant__ lace_point_work work) {
    await_previous_kernel();
    for (int64_t row = grid_thread(); row < work.rows; row += grid_threads())
        lace_point_run(&work, row);
}

} // namespace

lace_status points_step(lace_device *device, const lace_point_work *work) {
    return launch(device, points_kernel, spread_over(device, work->rows), *work);
}

} // namespace lace_cuda
