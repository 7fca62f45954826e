/* The arithmetic pass: packing the filters, and running a feed's stages in order. */
#include "layers/steps.h"
#include "net/execution.h"

static lace_status describe_filter(const lace_feed *feed, const lace_run *run,
                                   const lace_stage *stage, lace_filter *filter) {
    const lace_layer *layer = stage->head, *input = layer->inputs[0];
    *filter = (lace_filter){.taps = 1,
                            .groups = 1,
                            .in = layer->traits & LACE_TAKES_SUBSETS
                                      ? feed->placements[input->index].channels
                                      : lace_all_channels(input->form.channels),
                            .out = feed->placements[layer->index].channels,
                            .gain = 1,
                            .input_gradient = feed->stages[input->index].wants_gradient};
    if (stage->norm) filter->norm = stage->norm->type->norm(stage->norm, run);
    LACE_TRY(layer->type->filter(layer, run, filter));
    filter->packed = lace_pool_take(run->weight_pool, 1,
                                    run->device->backend->filter_bytes(run->device, filter));
    return filter->packed ? LACE_OK : LACE_ERROR_MEMORY;
}

static lace_status pack_filters(lace_engine *engine, const lace_feed *feed, const lace_run *run) {
    if (!run->training && engine->packed_for == feed->wanted) return LACE_OK;
    engine->packed_for = NULL;
    lace_pool_reset(&engine->weight_pool);
    int32_t count = 0;
    for (int32_t i = 1; i <= feed->wanted->index; i++) {
        const lace_stage *stage = &feed->stages[i];
        if (!stage->readers || !stage->head->type->filter) continue;
        lace_filter *filter = &engine->filters[stage->head->index];
        LACE_TRY_IN(describe_filter(feed, run, stage, filter), "layer \"%.80s\"",
                    stage->head->name);
        engine->filter_list[count++] = *filter;
    }
    LACE_TRY(run->device->backend->filters_pack(run->device, engine->filter_list, count));
    if (!run->training) engine->packed_for = feed->wanted;
    return LACE_OK;
}

/* Replaces a tensor that the caller holds by its copy on other sites, with all its channels. */
static lace_status adapt(lace_run *run, const lace_map *move, bool widen, lace_tensor **tensor) {
    lace_tensor *before = *tensor;
    LACE_TRY(lace_step_move(run, move, before, tensor));
    lace_tensor_release(run, before);
    if (!widen) return LACE_OK;
    before = *tensor;
    LACE_TRY(lace_step_widen(run, before, tensor));
    lace_tensor_release(run, before);
    return LACE_OK;
}

static bool fuses(const lace_run *run, const lace_layer *head, lace_activation activation) {
    return (head->traits & LACE_FUSES_ACTIVATION) &&
           (run->training ? lace_activation_fuses_backward : lace_activation_fuses)(activation);
}

/* Each of a tensor's readers holds it, and lets go here. */
static lace_status run_stage(lace_engine *engine, const lace_feed *feed, lace_run *run,
                             const lace_layer *last) {
    const lace_stage *stage = &feed->stages[last->index];
    const lace_layer *head = stage->head;
    lace_tensor **inputs = engine->inputs, **output = &engine->outputs[last->index];
    for (int32_t i = 0; i < head->input_count; i++) {
        inputs[i] = engine->outputs[head->inputs[i]->index];
        LACE_TRY(adapt(run, feed->placements[head->index].moves[i],
                       !(head->traits & LACE_TAKES_SUBSETS), &inputs[i]));
    }
    const lace_activation activation =
        feed->pass.logits && last == feed->wanted ? LACE_IDENTITY : last->activation;
    const lace_epilogue epilogue = {stage->residual ? engine->outputs[stage->residual->index]
                                                    : NULL,
                                    fuses(run, head, activation) ? activation : LACE_IDENTITY};
    LACE_TRY(head->type->forward(head, run, inputs, &epilogue, output));
    for (int32_t i = 0; i < head->input_count; i++) lace_tensor_release(run, inputs[i]);
    if (epilogue.residual) lace_tensor_release(run, epilogue.residual);

    if (epilogue.activation != activation) {
        lace_tensor *plain = *output;
        LACE_TRY(lace_step_activate(run, last, activation, plain, output));
        lace_tensor_release(run, plain);
    }
    (*output)->holders += stage->readers - 1;
    return LACE_OK;
}

lace_status lace_engine_forward(lace_engine *engine, lace_feed *feed, const lace_observer *observer,
                                lace_run *run, lace_tensor **output) {
    const lace_model *model = engine->model;
    lace_device *device = &engine->device;
    if (!feed->ready) return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch has not been prepared");
    lace_pool_reset(&device->memory);
    lace_pool_reset(&device->host);
    LACE_TRY(device->backend->follow(device, &feed->device));
    run->device = device;
    run->ground = model->info.ground;
    run->training = feed->pass.training;
    run->weights = engine->weights;
    run->constants = engine->constants;
    run->weight_pool = &engine->weight_pool;
    run->placements = feed->placements;
    run->filters = engine->filters;
    run->first_sample = feed->pass.first_sample;
    LACE_TRY(pack_filters(engine, feed, run));

    /* The feed is one more holder of the input. */
    LACE_TAKE(&device->host, engine->outputs[0], 1);
    *engine->outputs[0] = (lace_tensor){feed->placements[0].sites, feed->placements[0].channels,
                                        feed->input, .holders = feed->stages[0].readers + 1};
    for (const lace_layer *layer = model->layers + 1; layer <= feed->wanted; layer++) {
        if (!feed->stages[layer->index].readers) continue;
        run->layer = layer->index;
        LACE_TRY_IN(run_stage(engine, feed, run, layer), "layer \"%.80s\"",
                    feed->stages[layer->index].head->name);
        if (observer)
            LACE_TRY(observer->see(observer->context, layer, engine->outputs[layer->index]));
    }
    *output = engine->outputs[feed->wanted->index];
    return adapt(run, feed->output_move, !feed->pass.classes.index, output);
}

lace_status lace_engine_finish(lace_engine *engine, lace_feed *feed, lace_status status) {
    const lace_status followed = feed->device.backend->follow(&feed->device, &engine->device);
    return status != LACE_OK ? status : followed;
}
