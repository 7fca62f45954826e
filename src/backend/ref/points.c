#include "backend/points.h"
#include "backend/ref/ref.h"

lace_status lace_ref_points_step(lace_device *device, const lace_point_work *work) {
    (void)device;
    for (int64_t row = 0; row < work->rows; row++) lace_point_run(work, row);
    return LACE_OK;
}
