/* Writing a batch in memory as a sparse batch file. */
#include "lacenet/run.h"

#include "backend/sites.h"
#include "base/required.h"
#include "formats/containers/safetensors.h"

static lace_status check(const lace_batch *batch, int32_t targets) {
    if (batch->samples < 0 || batch->dims < 1 || batch->dims > LACE_MAX_DIMS ||
        batch->channels < 0 || batch->label_rows < 0 || targets < 0)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "a batch needs 1 to %d dimensions, and no negative count", LACE_MAX_DIMS);
    if (batch->coord_rows != batch->feature_rows || batch->coord_rows < 0 ||
        (batch->coord_rows > 0 && (!batch->coords || !batch->features)))
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "a batch file needs coords and features, with as many rows of each");
    if ((batch->targets || batch->weights) && batch->label_rows != batch->samples)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "a batch file holds %s for its %d samples, not for %lld rows; a Trainer "
                         "takes either",
                         batch->targets ? "targets" : "weights", batch->samples,
                         (long long)batch->label_rows);
    return LACE_OK;
}

lace_status lace_batch_save(const lace_batch *batch, int32_t targets, const char *path) {
    LACE_REQUIRE(batch);
    LACE_REQUIRE(path);
    lace_batch own;
    LACE_TRY(lace_adopt_struct(&own, sizeof own, batch, "lace_batch"));
    LACE_TRY(check(&own, targets));
    lace_stored_tensor tensors[] = {
        {"coords", "I32", 2, {own.coord_rows, 1 + own.dims}, .data = own.coords},
        {"features", "F32", 2, {own.feature_rows, own.channels}, .data = own.features},
        {"labels", "I32", 1, {own.label_rows}, .data = own.labels},
        {"targets", "F32", 2, {own.label_rows, targets}, .data = own.targets},
        {"weights", "F32", 1, {own.label_rows}, .data = own.weights}};
    int32_t count = 2;
    for (int i = count; i < LACE_COUNT_OF(tensors); i++)
        if (tensors[i].data) tensors[count++] = tensors[i];
    json_t *metadata = json_object();
    lace_status status = lace_json_set(metadata, "samples", json_sprintf("%d", own.samples));
    if (status == LACE_OK) status = lace_safetensors_write(path, tensors, count, metadata);
    json_decref(metadata);
    return status;
}
