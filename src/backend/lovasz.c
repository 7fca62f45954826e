#include "backend/lovasz.h"

lace_status lace_lovasz_add(lace_device *device, const lace_loss *loss, float factor) {
    const int64_t rows = loss->merge ? loss->sites : loss->items, channels = loss->x.channels;
    if (rows == 0 || loss->items == 0) return LACE_OK;
    lace_lovasz work = {.x = lace_matrix_view(device, loss->x),
                        .dx = lace_matrix_view(device, loss->dx),
                        .first = loss->merge ? loss->merge->first : NULL,
                        .members = loss->merge ? loss->merge->members : NULL,
                        .labels = loss->labels,
                        .loss_scale = &loss->tally->loss_scale,
                        .factor = factor};
    LACE_TAKE(&device->memory, work.probabilities, rows * channels);
    LACE_TAKE(&device->memory, work.classes, channels + 1);
    work.present = work.classes[channels].counts[0];
    LACE_TRY(
        device->backend->zero(device, work.classes, (size_t)(channels + 1) * sizeof *work.classes));
    for (int step = LACE_LOVASZ_COUNT; step <= LACE_LOVASZ_GRADIENT; step++) {
        work.step = (lace_lovasz_step)step;
        work.tasks = step == LACE_LOVASZ_SLOPES ? channels : rows;
        LACE_TRY(device->backend->lovasz_step(device, &work));
    }
    lace_pool_give(&device->memory, work.classes);
    lace_pool_give(&device->memory, work.probabilities);
    return LACE_OK;
}
