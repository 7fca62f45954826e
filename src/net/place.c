/* The geometry pass: the sites, channels and maps of every layer, before any arithmetic. */
#include "base/random.h"
#include "layers/filtered.h"
#include "net/execution.h"

/* Keep the draws of these apart from each other, and from the initial weights'. */
enum { LAYER_DRAWS = -1, CHANNEL_DRAWS = -2 };

static uint64_t draw_key(const lace_feed *feed, int purpose, uint64_t draw,
                         const lace_layer *layer) {
    const uint64_t key = lace_key(feed->engine->seed, (uint64_t)purpose - LACE_MAX_LAYERS);
    return lace_key(lace_key(key, draw), (uint64_t)layer->index);
}

bool lace_pass_ignores_activity(const lace_feed *feed, int32_t *widest) {
    const lace_model *model = feed->engine->model;
    const unsigned indifferent =
        LACE_IGNORES_ACTIVITY | (feed->pass.training ? 0 : LACE_IGNORES_ACTIVITY_IN_EVALUATION);
    if (!model->info.ground || feed->pass.by_site) return false;
    for (const lace_layer *layer = model->layers + 1; layer <= feed->wanted; layer++) {
        if (layer->reads_full) continue;
        if (!(layer->traits & indifferent)) return false;
        if (layer->type->filter) *widest = LACE_MAX(*widest, layer->form.channels);
    }
    return true;
}

static lace_status upload_subset(lace_feed *feed, const int32_t *channels, lace_subset *subset) {
    return lace_feed_upload(feed, channels, subset->count, sizeof *channels,
                            (const void **)&subset->index);
}

/* Draws the channels that batchwise dropout keeps, in rising order. */
static lace_status draw_channels(lace_feed *feed, const lace_layer *layer, lace_subset *kept) {
    kept->count = lace_layer_kept_channels(layer);
    if (kept->count == kept->total) return LACE_OK;
    int32_t *channels = NULL;
    LACE_TAKE(&feed->device.host, channels, kept->count);
    lace_random random = {draw_key(feed, CHANNEL_DRAWS, feed->pass.channel_draw, layer)};
    for (int32_t channel = 0, chosen = 0; chosen < kept->count; channel++)
        if (lace_random_below(&random, kept->total - channel) < kept->count - chosen)
            channels[chosen++] = channel;
    return upload_subset(feed, channels, kept);
}

static lace_status choose_channels(lace_feed *feed, const lace_layer *layer,
                                   lace_subset *channels) {
    *channels = lace_all_channels(layer->form.channels);
    if (!layer->type->filter) {
        if (layer->traits & LACE_TAKES_SUBSETS)
            *channels = feed->placements[layer->inputs[0]->index].channels;
        return LACE_OK;
    }
    if (feed->pass.classes.index && layer == feed->wanted) {
        *channels = feed->pass.classes;
        return upload_subset(feed, feed->pass.classes.index, channels);
    }
    return feed->pass.training ? draw_channels(feed, layer, channels) : LACE_OK;
}

static lace_status place_layer(lace_feed *feed, const lace_layer *layer,
                               const lace_planning *planning, const lace_map **moves) {
    lace_placement *placement = &feed->placements[layer->index];
    placement->sites = feed->placements[layer->inputs[0]->index].sites;
    placement->moves = moves;
    placement->key = draw_key(feed, LAYER_DRAWS, feed->pass.draw, layer);
    for (int32_t i = 0; i < layer->input_count; i++)
        LACE_TRY(lace_plan_move(planning, feed->placements[layer->inputs[i]->index].sites,
                                placement->sites, layer->inputs[i]->form.channels, &moves[i]));
    LACE_TRY(choose_channels(feed, layer, &placement->channels));
    return layer->type->place ? layer->type->place(layer, planning, placement) : LACE_OK;
}

static lace_status place_output(lace_feed *feed, const lace_planning *planning) {
    const lace_form *form = &feed->wanted->form;
    const lace_sites *own = feed->placements[feed->wanted->index].sites, *rows = own;
    bool on_input_grid = true;
    for (int axis = 0; axis < form->field.dims; axis++) on_input_grid &= form->spacing[axis] == 1;
    if (feed->pass.by_site) {
        feed->output_rows = LACE_ROWS_BY_SITE;
    } else if (lace_field_volume(&form->field) == 1) {
        feed->output_rows = LACE_ROWS_BY_SAMPLE;
        LACE_TRY(lace_geometry_full(&feed->geometry, &form->field, &rows));
    } else if (on_input_grid) {
        feed->output_rows = LACE_ROWS_BY_INPUT;
        rows = feed->row_sites;
    } else {
        feed->output_rows = LACE_ROWS_BY_COVER;
    }
    return lace_plan_move(planning, own, rows, form->channels, &feed->output_move);
}

lace_status lace_feed_place(lace_feed *feed) {
    const lace_model *model = feed->engine->model;
    const lace_planning planning = {&feed->geometry, feed->placements, model->info.ground,
                                    feed->pass.training};
    int64_t input_count = 0;
    for (const lace_layer *layer = model->layers + 1; layer <= feed->wanted; layer++)
        input_count += layer->input_count;
    const lace_map **moves = NULL;
    LACE_TAKE(&feed->device.host, moves, input_count);
    for (const lace_layer *layer = model->layers + 1; layer <= feed->wanted; layer++) {
        LACE_TRY_IN(place_layer(feed, layer, &planning, moves), "layer \"%.80s\"", layer->name);
        moves += layer->input_count;
    }
    return place_output(feed, &planning);
}
