/* Writing a batch in memory as a sparse batch file. */
#include "lacenet/run.h"

#include "backend/sites.h"
#include "backend/view.h"
#include "base/required.h"
#include "formats/containers/safetensors.h"
#include "net/batch.h"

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
                         "a batch file holds %s for its %d samples, not for %lld rows; give them a "
                         "name, for a loss's \"labels\"",
                         batch->targets ? "targets" : "weights", batch->samples,
                         (long long)batch->label_rows);
    return LACE_OK;
}

/* Closes the gaps between a view's rows, in `pool`. */
static lace_status store_view(const lace_batch *batch, const lace_view *view, lace_pool *pool,
                              lace_stored_tensor *tensor) {
    static const char *const types[] = {"F32", "F64", "I32", "U8", "U16", "F16", "BF16"};
    const lace_view *coords = lace_batch_find(batch, view->name, ".coords");
    const char *suffix = strrchr(view->name, '.');
    const bool fits = coords ? view->rows == coords->rows
                             : view->rows == batch->feature_rows || view->rows == batch->samples;
    if (!fits && !(suffix && !strcmp(suffix, ".coords")))
        return LACE_FAIL(
            LACE_ERROR_DATA,
            "\"%.60s\" has %lld rows, but needs one for each of the %lld points, the %d "
            "samples, or its own \".coords\"",
            view->name, (long long)view->rows, (long long)batch->feature_rows, batch->samples);
    const size_t bytes = (size_t)lace_view_row_bytes(view);
    char *packed = lace_pool_take(pool, view->rows, bytes);
    if (!packed) return LACE_ERROR_MEMORY;
    for (int64_t row = 0; row < view->rows; row++)
        memcpy(packed + row * bytes, lace_view_row(view, row), bytes);
    *tensor = (lace_stored_tensor){
        view->name, types[view->type], 2, {view->rows, view->columns}, .data = packed};
    return LACE_OK;
}

static lace_status save(const lace_batch *batch, int32_t targets, const char *path, lace_pool *pool,
                        json_t *metadata) {
    const lace_stored_tensor members[] = {
        {"coords", "I32", 2, {batch->coord_rows, 1 + batch->dims}, .data = batch->coords},
        {"features", "F32", 2, {batch->feature_rows, batch->channels}, .data = batch->features},
        {"labels", "I32", 1, {batch->label_rows}, .data = batch->labels},
        {"targets", "F32", 2, {batch->label_rows, targets}, .data = batch->targets},
        {"weights", "F32", 1, {batch->label_rows}, .data = batch->weights}};
    lace_stored_tensor *tensors = NULL;
    LACE_TAKE(pool, tensors, LACE_COUNT_OF(members) + (int64_t)batch->view_count);
    int32_t count = 0;
    for (int i = 0; i < LACE_COUNT_OF(members); i++) {
        if (lace_batch_find(batch, members[i].name, ""))
            return LACE_FAIL(
                LACE_ERROR_ARGUMENT,
                "a batch file takes its \"%s\" from the batch's member, not from a view",
                members[i].name);
        if (i < 2 || members[i].data) tensors[count++] = members[i];
    }
    for (int32_t i = 0; i < batch->view_count; i++)
        LACE_TRY(store_view(batch, &batch->views[i], pool, &tensors[count++]));
    LACE_TRY(lace_json_set(metadata, "samples", json_sprintf("%d", batch->samples)));
    return lace_safetensors_write(path, tensors, count, metadata);
}

lace_status lace_batch_save(const lace_batch *batch, int32_t targets, const char *path) {
    LACE_REQUIRE(batch);
    LACE_REQUIRE(path);
    lace_batch own;
    LACE_TRY(lace_adopt_struct(&own, sizeof own, batch, "lace_batch"));
    LACE_TRY(check(&own, targets));
    LACE_TRY(lace_batch_check_views(&(lace_device){lace_reference_backend()}, &own));
    lace_pool pool = {0};
    json_t *metadata = json_object();
    const lace_status status = save(&own, targets, path, &pool, metadata);
    json_decref(metadata);
    lace_pool_free(&pool);
    return status;
}
