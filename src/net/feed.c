/* A feed's life, and what can be asked of a prepared one. */
#include "net/execution.h"

#include <string.h>

lace_status lace_feed_create(lace_engine *engine, lace_feed **feed) {
    const int64_t layers = engine->model->info.layer_count + 1;
    LACE_NEW(*feed, 1);
    (*feed)->engine = engine;
    (*feed)->placements = lace_alloc(layers, sizeof(lace_placement));
    (*feed)->stages = lace_alloc(layers, sizeof(lace_stage));
    const lace_status status = (*feed)->placements && (*feed)->stages
                                   ? lace_device_open_beside(&engine->device, &(*feed)->device)
                                   : LACE_ERROR_MEMORY;
    if (status != LACE_OK) {
        lace_feed_free(*feed);
        *feed = NULL;
    }
    return status;
}

void lace_feed_free(lace_feed *feed) {
    if (!feed) return;
    lace_device_close(&feed->device);
    lace_free(feed->placements);
    lace_free(feed->stages);
    lace_free(feed->scratch);
    lace_free(feed);
}

void lace_feed_set_on_device(lace_feed *feed, bool on_device) { feed->on_device = on_device; }

lace_status lace_feed_upload(lace_feed *feed, const void *host, int64_t count, size_t item_bytes,
                             const void **copy) {
    lace_device *device = &feed->device;
    *copy = NULL;
    if (!host) return LACE_OK;
    void *memory = lace_pool_take(&device->memory, count, item_bytes);
    if (!memory) return LACE_ERROR_MEMORY;
    *copy = memory;
    return device->backend->upload(device, memory, host, (size_t)count * item_bytes);
}

static void start_afresh(lace_feed *feed, const lace_batch *batch, const lace_pass *pass) {
    const lace_model *model = feed->engine->model;
    lace_pool_reset(&feed->device.memory);
    lace_pool_reset(&feed->device.host);
    feed->ready = false;
    feed->pass = *pass;
    feed->geometry = (lace_geometry){&feed->device, batch->samples};
    feed->wanted =
        pass->layer == LACE_LAST_LAYER ? lace_model_last(model) : &model->layers[pass->layer + 1];
    const size_t layers = (size_t)feed->wanted->index + 1;
    memset(feed->placements, 0, layers * sizeof *feed->placements);
    memset(feed->stages, 0, layers * sizeof *feed->stages);
}

lace_status lace_feed_prepare(lace_feed *feed, const lace_batch *batch, const lace_pass *pass) {
    const lace_model_info *info = &feed->engine->model->info;
    lace_device *device = &feed->device;
    start_afresh(feed, batch, pass);
    lace_intake intake = {0};
    lace_status status = lace_feed_take_in(feed, batch, &intake);
    if (status == LACE_OK) status = lace_feed_place(feed);
    if (status != LACE_OK) {
        /* The back end must not be left pointing at counts that the next reset removes. */
        (void)device->backend->sites_settle(device);
        return status;
    }
    LACE_TRY(lace_geometry_build(&feed->geometry));
    LACE_TRY(lace_feed_fuse(feed));

    const int64_t sites = feed->placements[0].sites->count;
    LACE_TRY(lace_matrix_take(device, sites + info->ground, info->channels, &feed->input));
    LACE_TRY(device->backend->import_rows(device, intake.features, intake.rows,
                                          intake.merged ? &feed->merge : NULL, sites, feed->input));
    feed->ready = true;
    return LACE_OK;
}

int64_t lace_feed_output_rows(const lace_feed *feed) {
    switch (feed->output_rows) {
    case LACE_ROWS_BY_SITE: return feed->placements[feed->wanted->index].sites->count;
    case LACE_ROWS_BY_SAMPLE: return feed->geometry.samples;
    default: return feed->merged ? feed->merge.rows : feed->row_sites->count;
    }
}

static lace_status add_multiply_adds(lace_feed *feed, const lace_layer *layer, double *sum) {
    const lace_placement *placement = &feed->placements[layer->index];
    const lace_parameter *weight = &layer->parameters[0];
    int64_t pairs = placement->sites->count;
    if (placement->map)
        LACE_TRY(feed->device.backend->map_pairs(&feed->device, placement->map, &pairs));
    const lace_subset *in = &feed->placements[layer->inputs[0]->index].channels;
    const double kept_in = layer->traits & LACE_TAKES_SUBSETS ? in->count
                           : weight->rank == 3                ? (double)weight->shape[1]
                                                              : in->total;
    *sum += (double)pairs * kept_in * placement->channels.count;
    return LACE_OK;
}

lace_status lace_feed_measure(lace_feed *feed, lace_feed_costs *costs) {
    const lace_model *model = feed->engine->model;
    *costs = (lace_feed_costs){0};
    for (const lace_layer *layer = model->layers + 1; layer <= feed->wanted; layer++) {
        if (layer->type->filter) LACE_TRY(add_multiply_adds(feed, layer, &costs->multiply_adds));
        costs->active_sites += (double)feed->placements[layer->index].sites->count;
        if (model->info.field.bounded)
            costs->field_sites +=
                (double)lace_field_volume(&layer->form.field) * feed->geometry.samples;
    }
    return LACE_OK;
}

size_t lace_feed_peak_bytes(const lace_feed *feed) {
    const lace_engine *engine = feed->engine;
    return engine->lasting.peak + engine->weight_pool.peak + engine->device.memory.peak +
           feed->device.memory.peak;
}

lace_status lace_sites_download(lace_device *device, const lace_sites *sites, int32_t *host) {
    const int64_t values = sites->count * (1 + sites->field.dims);
    int32_t *coords = NULL;
    LACE_TAKE(&device->memory, coords, values);
    LACE_TRY(device->backend->sites_coords(device, sites, coords));
    LACE_TRY(device->backend->download(device, host, coords, (size_t)values * sizeof *coords));
    lace_pool_give(&device->memory, coords);
    return LACE_OK;
}

lace_status lace_feed_sites(lace_feed *feed, int32_t layer, int32_t **coords, int64_t *count) {
    const int32_t index = layer == LACE_LAST_LAYER ? feed->wanted->index : layer + 1;
    const lace_sites *sites = feed->placements[index].sites;
    *count = sites->count;
    LACE_NEW(*coords, sites->count * (1 + sites->field.dims));
    const lace_status status = lace_sites_download(&feed->device, sites, *coords);
    if (status != LACE_OK) {
        lace_free(*coords);
        *coords = NULL;
    }
    return status;
}
