/* The functions of lacenet/ops.h. */
#include "base/required.h"
#include "layers/operation.h"

/* Gives the status of `call`, made while the queue is claimed. */
#define ON_QUEUE(queue, call)                                                                      \
    (lace_claim_take(&(queue)->claim, "queue") == LACE_OK ? lace_claim_give(&(queue)->claim, call) \
                                                          : LACE_ERROR_ARGUMENT)

lace_status lace_queue_create(const lace_compute *compute, const lace_gpu_access *access,
                              lace_queue **queue) {
    LACE_REQUIRE(queue);
    LACE_NEW(*queue, 1);
    const lace_status status = lace_queue_open(*queue, compute, access);
    if (status != LACE_OK) {
        lace_queue_free(*queue);
        *queue = NULL;
    }
    return status;
}

void lace_queue_free(lace_queue *queue) {
    if (!queue || lace_claim_abandoned(&queue->claim)) return;
    lace_device_close(&queue->device);
    lace_free(queue);
}

static lace_status keep_if_ok(lace_status status, lace_grid **grid) {
    if (status == LACE_OK) return LACE_OK;
    lace_grid_free(*grid);
    *grid = NULL;
    return status;
}

static lace_status create_grid(lace_queue *queue, const lace_grid *relative,
                               const lace_grid_source *source, lace_grid **grid) {
    LACE_REQUIRE(grid);
    *grid = NULL;
    LACE_REQUIRE(queue);
    LACE_REQUIRE(source);
    lace_grid_source adopted;
    LACE_TRY(lace_adopt_struct(&adopted, sizeof adopted, source, "lace_grid_source"));
    LACE_NEW(*grid, 1);
    return keep_if_ok(ON_QUEUE(queue, lace_grid_take_in(queue, relative, &adopted, *grid)), grid);
}

lace_status lace_grid_create(lace_queue *queue, const lace_grid_source *source, lace_grid **grid) {
    return create_grid(queue, NULL, source, grid);
}

lace_status lace_grid_create_beside(lace_queue *queue, const lace_grid *relative,
                                    const lace_grid_source *source, lace_grid **grid) {
    if (grid) *grid = NULL;
    LACE_REQUIRE(relative);
    return create_grid(queue, relative, source, grid);
}

lace_status lace_grid_derive(lace_queue *queue, const lace_grid *from, const lace_kernel *kernel,
                             bool transposed, lace_grid **grid) {
    LACE_REQUIRE(grid);
    *grid = NULL;
    LACE_REQUIRE(queue);
    LACE_REQUIRE(from);
    LACE_REQUIRE(kernel);
    LACE_NEW(*grid, 1);
    return keep_if_ok(ON_QUEUE(queue, lace_grid_reach(queue, from, kernel, transposed, *grid)),
                      grid);
}

void lace_grid_free(lace_grid *grid) {
    if (grid) lace_grid_release(grid);
    lace_free(grid);
}

int64_t lace_grid_count(const lace_grid *grid) { return grid ? grid->sites->count : 0; }

bool lace_grid_in_order(const lace_grid *grid) { return !grid || !grid->rows; }

int32_t lace_grid_extent(const lace_grid *grid, int32_t axis) {
    const lace_field *field = grid ? &grid->sites->field : NULL;
    return field && field->bounded && axis >= 0 && axis < field->dims ? field->size[axis] : 0;
}

lace_status lace_grid_coords(lace_queue *queue, const lace_grid *grid, int32_t *coords) {
    LACE_REQUIRE(queue);
    LACE_REQUIRE(grid);
    if (!grid->sites->count) return LACE_OK;
    LACE_REQUIRE(coords);
    LACE_TRY(lace_grid_check(queue, grid));
    lace_device *device = &queue->device;
    return ON_QUEUE(queue, device->backend->sites_coords(device, grid->sites, coords));
}

lace_status lace_op_forward(lace_queue *queue, const lace_op *op) {
    LACE_REQUIRE(queue);
    LACE_REQUIRE(op);
    return ON_QUEUE(queue, lace_operation_forward(queue, op));
}

lace_status lace_op_backward(lace_queue *queue, const lace_op *op) {
    LACE_REQUIRE(queue);
    LACE_REQUIRE(op);
    return ON_QUEUE(queue, lace_operation_backward(queue, op));
}

lace_status lace_op_interpolate(lace_queue *queue, const lace_interpolation *op) {
    LACE_REQUIRE(queue);
    LACE_REQUIRE(op);
    return ON_QUEUE(queue, lace_operation_interpolate(queue, op));
}
