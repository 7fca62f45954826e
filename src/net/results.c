#include "net/results.h"

#include "layers/boxes.h"
#include "net/batch.h"

#include <string.h>

static bool is_on_device(const lace_device *device, const lace_view *view) {
    return view->on_gpu || device->backend->on_host;
}

lace_status lace_view_make_room(lace_device *device, lace_pool *pool, lace_view *view, int64_t rows,
                                int32_t columns) {
    if (view->lent || !view->data) {
        *view = (lace_view){view->name, NULL, view->type, 0, columns, 0, view->on_gpu, true};
        LACE_TRY(lace_view_check(device, view));
        /* On the host the run's own pool has room to spare by now. */
        if (!pool) pool = is_on_device(device, view) ? &device->memory : &device->host;
        view->data = lace_pool_take(pool, rows, (size_t)lace_view_row_bytes(view));
        if (!view->data) return LACE_ERROR_MEMORY;
    } else {
        LACE_TRY(lace_view_check(device, view));
        if (view->rows < rows || view->columns != columns)
            return LACE_FAIL(
                LACE_ERROR_ARGUMENT,
                "the view \"%.60s\" has room for [%lld, %d], but is to hold [%lld, %d]",
                view->name ? view->name : "", (long long)view->rows, view->columns, (long long)rows,
                columns);
    }
    view->rows = rows;
    return LACE_OK;
}

/* A view of the same shape and type, without gaps, in the device's pool. */
static lace_status take_like(lace_device *device, const lace_view *view, lace_view *like) {
    *like = (lace_view){view->name, NULL, view->type, view->rows, view->columns};
    like->data = lace_pool_take(&device->memory, view->rows, (size_t)lace_view_row_bytes(view));
    return like->data ? LACE_OK : LACE_ERROR_MEMORY;
}

static lace_status download(lace_device *device, const lace_view *from, const lace_view *to) {
    const size_t bytes = (size_t)lace_view_bytes(from);
    if (!lace_view_has_gaps(to))
        return device->backend->download(device, to->data, from->data, bytes);
    lace_view packed = *from;
    packed.data = lace_pool_take(&device->host, 1, bytes);
    if (!packed.data) return LACE_ERROR_MEMORY;
    LACE_TRY(device->backend->download(device, packed.data, from->data, bytes));
    for (int64_t row = 0; row < to->rows; row++)
        memcpy(lace_view_row(to, row), lace_view_row(&packed, row),
               (size_t)lace_view_row_bytes(to));
    lace_pool_give(&device->host, packed.data);
    return LACE_OK;
}

lace_status lace_engine_export(lace_engine *engine, lace_row_gather gather, const lace_view *view) {
    lace_device *device = &engine->device;
    gather.to = *view;
    if (is_on_device(device, view)) return device->backend->gather_rows(device, &gather);
    LACE_TRY(take_like(device, view, &gather.to));
    LACE_TRY(device->backend->gather_rows(device, &gather));
    LACE_TRY(download(device, &gather.to, view));
    lace_pool_give(&device->memory, gather.to.data);
    return LACE_OK;
}

lace_status lace_engine_download(lace_engine *engine, lace_matrix x, int64_t rows, float **values) {
    LACE_TAKE(&engine->device.host, *values, rows * x.channels);
    return lace_engine_export(engine, (lace_row_gather){x},
                              &(lace_view){NULL, *values, LACE_ARRAY_FLOAT32, rows, x.channels});
}

static lace_status deliver_coords(lace_engine *engine, const lace_sites *sites, lace_view *view) {
    lace_device *device = &engine->device;
    if (view->lent || !view->data) view->type = LACE_ARRAY_INT32;
    LACE_TRY(lace_view_make_room(&engine->device, NULL, view, sites->count, 1 + sites->field.dims));
    if (view->type != LACE_ARRAY_INT32 || lace_view_has_gaps(view))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "\"%s\" must be int32, with no gaps between its rows",
                         view->name);
    if (is_on_device(device, view)) return device->backend->sites_coords(device, sites, view->data);
    lace_view staged;
    LACE_TRY(take_like(device, view, &staged));
    LACE_TRY(device->backend->sites_coords(device, sites, staged.data));
    return download(device, &staged, view);
}

static lace_status deliver_boxes(lace_device *device, lace_matrix boxes, bool coords,
                                 lace_view *view) {
    if (coords) return LACE_FAIL(LACE_ERROR_ARGUMENT, "boxes have no sites, and so no coordinates");
    LACE_TRY(lace_view_make_room(device, NULL, view, boxes.rows, boxes.channels));
    if (view->type != LACE_ARRAY_FLOAT32 || lace_view_has_gaps(view))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "boxes must be float32, with no gaps between them");
    return (view->on_gpu ? device->backend->copy : device->backend->download)(
        device, view->data, boxes.data, (size_t)lace_view_bytes(view));
}

lace_status lace_engine_deliver(lace_engine *engine, const lace_feed *feed,
                                const lace_delivery *delivery, lace_view *view) {
    const lace_model *model = engine->model;
    const lace_result *result = &feed->results[delivery->result];
    const lace_tensor *tensor = engine->results[delivery->result];
    if (lace_layer_gives_boxes(result->layer))
        return deliver_boxes(&engine->device, tensor->values, delivery->coords, view);
    if (delivery->coords) return deliver_coords(engine, tensor->sites, view);
    const bool classes = view->type == LACE_ARRAY_INT32;
    if (!classes && !lace_view_is_floating(view))
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "the output \"%.60s\" must be floating point, or int32 for class ids",
                         view->name ? view->name : "");
    const bool picked = delivery->picks && result->kind == LACE_ROWS_POINTS;
    const bool replaces = !isnan(model->nan_output) && result->layer == lace_output_layer(model, 0);
    const lace_row_gather gather = {.x = tensor->values,
                                    .index = result->merge ? result->merge->site_of_row : NULL,
                                    .picks = picked ? delivery->picks : NULL,
                                    .replaces_nan = replaces,
                                    .nan = (float)model->nan_output,
                                    .class_ids = delivery->class_ids,
                                    .softmax = result->layer->activation == LACE_SOFTMAX};
    LACE_TRY(
        lace_view_make_room(&engine->device, NULL, view,
                            picked ? delivery->pick_count : lace_feed_result_rows(feed, result),
                            classes ? 1 : tensor->values.channels));
    return lace_engine_export(engine, gather, view);
}

static lace_status predict(lace_engine *engine, lace_feed *feed, lace_output *outputs) {
    lace_run run = {0};
    if (feed->pass.training)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch was prepared for training");
    LACE_TRY(lace_engine_forward(engine, feed, NULL, &run));
    for (int32_t i = 0; outputs && i < feed->result_count; i++) {
        lace_view view = {0};
        LACE_TRY(lace_engine_deliver(engine, feed, &(lace_delivery){i}, &view));
        outputs[i] = (lace_output){sizeof *outputs, view.rows, view.columns, view.data};
    }
    return LACE_OK;
}

lace_status lace_engine_predict(lace_engine *engine, lace_feed *feed, lace_output *outputs) {
    return lace_engine_finish(engine, feed, predict(engine, feed, outputs));
}
