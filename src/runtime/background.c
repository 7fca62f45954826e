#include "runtime/background.h"

#include "net/backward.h"
#include "net/batch.h"
#include "net/prepare.h"
#include "net/results.h"

#include <string.h>

static lace_view last_of_view(lace_view view) {
    view.data = lace_view_row(&view, view.rows - 1);
    view.rows = 1;
    return view;
}

/* A matrix without data has no rows, which read as zeros. */
static lace_matrix last_of_matrix(const lace_device *device, lace_matrix x, int32_t channels) {
    if (!x.data) return (lace_matrix){.channels = channels};
    return (lace_matrix){last_of_view(lace_matrix_view(device, x)).data, 1, channels};
}

static lace_status take_background(lace_feed *feed, lace_view row) {
    lace_device *device = &feed->device;
    const lace_intake *intake = feed->intakes;
    LACE_TRY(lace_views_upload(device, &device->memory, &row, 1));
    const lace_segment_reduce copy = {.from = row,
                                      .segments = 1,
                                      .reduction = LACE_REDUCE_SUM,
                                      .scale = intake->scale,
                                      .y = last_of_matrix(device, intake->values, row.columns)};
    return device->backend->segment_reduce(device, &copy);
}

lace_status lace_prepare_with_background(lace_feed *feed, const lace_batch *batch,
                                         const lace_pass *pass) {
    LACE_TRY(lace_batch_check_views(&feed->device, batch));
    const lace_view *features = lace_batch_find(batch, "features", "");
    if (!features || features->rows < 1 || !lace_batch_find(batch, "coords", ""))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "a row for the background needs the views \"coords\" "
                                              "and \"features\", which ends in it");
    lace_view *views = NULL;
    LACE_NEW(views, batch->view_count);
    memcpy(views, batch->views, (size_t)batch->view_count * sizeof *views);
    views[features - batch->views].rows--;
    lace_batch active = *batch;
    active.views = views;
    const lace_status status = lace_feed_prepare(feed, &active, pass);
    lace_free(views);
    return status == LACE_OK ? take_background(feed, last_of_view(*features)) : status;
}

lace_status lace_deliver_with_background(lace_engine *engine, int32_t result, lace_view *view) {
    const lace_matrix values = engine->results[result]->values;
    LACE_TRY(lace_view_make_room(&engine->device, NULL, view, values.rows, values.channels));
    return lace_engine_export(engine, (lace_row_gather){values}, view);
}

lace_status lace_input_gradient_with_background(lace_engine *engine, const lace_feed *feed,
                                                lace_view *view) {
    if (!view->name || strcmp(view->name, "features") != 0)
        return lace_engine_input_gradient(engine, feed, view);
    const lace_intake *intake = feed->intakes;
    const int32_t channels = intake->view.columns;
    LACE_TRY(lace_view_make_room(&engine->device, NULL, view, intake->view.rows + 1, channels));
    lace_view active = *view;
    active.lent = false;
    LACE_TRY(lace_engine_input_gradient(engine, feed, &active));
    const lace_view row = last_of_view(*view);
    const lace_matrix x = last_of_matrix(&engine->device, engine->given[0]->gradient, channels);
    return lace_engine_export(engine, (lace_row_gather){x, .scale = intake->scale}, &row);
}
