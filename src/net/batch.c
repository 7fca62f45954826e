#include "net/batch.h"

#include "net/ports.h"

#include <string.h>

lace_status lace_batch_check(const lace_model_info *info, const lace_batch *batch) {
    if (batch->dims != info->field.dims)
        return LACE_FAIL(LACE_ERROR_DATA, "the data has %d dimensions, but the network takes %d",
                         batch->dims, info->field.dims);
    if (batch->channels != info->channels)
        return LACE_FAIL(LACE_ERROR_DATA, "the data has %d channels, but the network takes %d",
                         batch->channels, info->channels);
    if (batch->samples < 0 || batch->feature_rows < 0 || batch->feature_rows >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "a batch cannot have %d samples and %lld rows; the limit is 2^31 - 2",
                         batch->samples, (long long)batch->feature_rows);
    if (batch->feature_rows > 0 && !batch->features)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch has rows but no features");
    if (batch->coords && batch->points)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "give a batch coords or points, not both");
    if (batch->points && !(batch->voxel > 0 && isfinite(batch->voxel)))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "points need a voxel size above 0, not %g",
                         batch->voxel);
    if (!batch->coords && !batch->points && batch->coord_rows)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch has coordinate rows but no coordinates");
    if ((batch->coords || batch->points) && batch->coord_rows != batch->feature_rows)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the batch has %lld coordinate rows but %lld feature rows",
                         (long long)batch->coord_rows, (long long)batch->feature_rows);
    return LACE_OK;
}

static lace_status check_layout(const lace_view *view) {
    if (view->type < LACE_ARRAY_FLOAT32 || view->type > LACE_ARRAY_BFLOAT16)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "%d is no type", view->type);
    if (view->rows < 0 || view->rows >= INT32_MAX || view->columns < 1)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "it cannot have %lld rows and %d columns",
                         (long long)view->rows, view->columns);
    if (view->rows > 0 && !view->data) return LACE_FAIL(LACE_ERROR_ARGUMENT, "it has no data");
    const int64_t size = lace_type_bytes(view->type), stride = lace_view_stride(view);
    if (stride < lace_view_row_bytes(view) || stride > INT32_MAX)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "its rows of %lld bytes cannot be %lld bytes apart",
                         (long long)lace_view_row_bytes(view), (long long)stride);
    if (stride % size || (uintptr_t)view->data % (uintptr_t)size)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "its data and stride must be multiples of %lld bytes",
                         (long long)size);
    return LACE_OK;
}

static lace_status check_memory(const lace_device *device, const lace_view *view) {
    if (!device->backend->on_host)
        return view->rows ? device->backend->check_memory(device, view->data, view->on_gpu)
                          : LACE_OK;
    if (!view->on_gpu) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_ARGUMENT, "it is on a GPU, but the computing is on the CPU");
}

lace_status lace_view_check(const lace_device *device, const lace_view *view) {
    lace_status status = check_layout(view);
    if (status == LACE_OK) status = check_memory(device, view);
    LACE_TRY_IN(status, "the view \"%.60s\"", view->name ? view->name : "");
    return LACE_OK;
}

lace_status lace_view_check_shape(const lace_view *view, int64_t rows, int32_t columns,
                                  const char *each) {
    if (view->rows == rows && view->columns == columns) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "\"%.60s\" is [%lld, %d], but must be [%lld, %d], with a row for each %s",
                     view->name ? view->name : "", (long long)view->rows, view->columns,
                     (long long)rows, columns, each);
}

const lace_view *lace_batch_find(const lace_batch *batch, const char *stem, const char *suffix) {
    for (int32_t i = 0; i < batch->view_count; i++)
        if (lace_name_extends(batch->views[i].name, stem, suffix)) return &batch->views[i];
    return NULL;
}

lace_status lace_batch_check_views(const lace_device *device, const lace_batch *batch) {
    if (batch->view_count < 0 || (batch->view_count > 0 && !batch->views))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch lacks its %d views", batch->view_count);
    for (int32_t i = 0; i < batch->view_count; i++) {
        const lace_view *view = &batch->views[i];
        if (!view->name) return LACE_FAIL(LACE_ERROR_ARGUMENT, "view %d has no name", i);
        if (lace_batch_find(batch, view->name, "") != view)
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "two views are called \"%.60s\"", view->name);
        LACE_TRY(lace_view_check(device, view));
    }
    return LACE_OK;
}

bool lace_model_takes_view(const lace_model *model, const char *name) {
    bool taken = !strcmp(name, "coords");
    for (const lace_input_info *input = model->inputs;
         input < model->inputs + model->info.input_count; input++)
        taken |= !strcmp(name, input->name) || (input->rows == LACE_ROWS_SITES &&
                                                lace_name_extends(name, input->name, ".coords"));
    for (const lace_loss_info *loss = model->losses; loss < model->losses + model->info.loss_count;
         loss++)
        taken |= loss->labels &&
                 (!strcmp(name, loss->labels) ||
                  lace_name_extends(name, loss->labels, loss->on_sites ? ".coords" : ".weights"));
    return taken;
}

static lace_status check_names(const lace_model *model, const lace_batch *batch) {
    if (batch->offsets)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "\"offsets\" are for a session's raw points");
    for (const lace_view *view = batch->views; view < batch->views + batch->view_count; view++)
        if (!lace_model_takes_view(model, view->name))
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "the network has no input or labels \"%.60s\"%s",
                             view->name,
                             strcmp(view->name, "xyz") ? "" : "; only a session takes raw points");
    return LACE_OK;
}

lace_status lace_batch_unpack(const lace_model *model, const lace_batch *batch, lace_view *places,
                              lace_view *features) {
    if (batch->view_count || batch->offsets) LACE_TRY(check_names(model, batch));
    const lace_view *coords = lace_batch_find(batch, "coords", "");
    const lace_view *values = lace_batch_find(batch, "features", "");
    if ((coords && (batch->coords || batch->points)) || (values && batch->features))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch has its %s both as a member and as a view",
                         values && batch->features ? "features" : "coordinates");
    lace_batch sized = *batch;
    if (values) {
        sized.channels = values->columns;
        sized.feature_rows = values->rows;
        sized.features = values->data;
        if (!sized.dims) sized.dims = model->info.field.dims;
    }
    if (coords) {
        sized.dims = coords->columns - 1;
        sized.coord_rows = coords->rows;
        sized.coords = coords->data;
    }
    LACE_TRY(lace_batch_check(&model->info, &sized));
    *features = values ? *values
                       : (lace_view){"features", (void *)sized.features, LACE_ARRAY_FLOAT32,
                                     sized.feature_rows, sized.channels};
    *places = (lace_view){"coords", (void *)sized.coords, LACE_ARRAY_INT32, sized.coord_rows};
    if (sized.points)
        *places = (lace_view){"points", (void *)sized.points, LACE_ARRAY_FLOAT64, sized.coord_rows};
    if (places->data || sized.feature_rows == 0) places->columns = 1 + sized.dims;
    if (coords) *places = *coords;
    return LACE_OK;
}

static bool needs_upload(const lace_view *view) { return !view->on_gpu && view->rows > 0; }

lace_status lace_views_upload(lace_device *device, lace_pool *pool, lace_view *views,
                              int32_t count) {
    enum { WIDEST_TYPE = 8 };
    for (lace_view *view = views; !device->backend->on_host && view < views + count; view++) {
        if (!needs_upload(view)) continue;
        uintptr_t begin = (uintptr_t)view->data, end = begin + (uintptr_t)lace_view_bytes(view);
        for (const lace_view *other = view + 1; other < views + count; other++) {
            const uintptr_t from = (uintptr_t)other->data;
            const uintptr_t to = from + (uintptr_t)lace_view_bytes(other);
            if (!needs_upload(other) || to <= begin || from >= end) continue;
            begin = LACE_MIN(begin, from);
            end = LACE_MAX(end, to);
        }
        char *copy = NULL;
        LACE_TAKE(pool, copy, (int64_t)(end - begin) + WIDEST_TYPE);
        if (count > 1) copy += begin % WIDEST_TYPE; /* so that every view stays aligned */
        const char *host = (const char *)view->data - ((uintptr_t)view->data - begin);
        LACE_TRY(device->backend->upload(device, copy, host, end - begin));
        for (lace_view *other = view; other < views + count; other++) {
            const uintptr_t from = (uintptr_t)other->data;
            if (!needs_upload(other) || from < begin ||
                from + (uintptr_t)lace_view_bytes(other) > end)
                continue;
            other->data = copy + (from - begin);
            other->on_gpu = true;
        }
    }
    return LACE_OK;
}
