#include "net/forward.h"

#include "layers/quantized.h"
#include "layers/steps.h"
#include "net/fuse.h"
#include "net/prepare.h"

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
    if (stage->norm) {
        filter->norm = stage->norm->type->norm(stage->norm, run);
        filter->norm_type = lace_run_layout(run, stage->norm->parameters->index).type;
    }
    LACE_TRY(layer->type->filter(layer, run, filter));
    filter->packed = lace_pool_take(run->weight_pool, 1,
                                    run->device->backend->filter_bytes(run->device, filter));
    return filter->packed ? LACE_OK : LACE_ERROR_MEMORY;
}

static bool has_filter(const lace_stage *stage) {
    return stage->readers && stage->head->type->filter && !stage->head->int8;
}

static bool is_packed_for(const lace_engine *engine, const lace_feed *feed) {
    bool packed = engine->packed && !feed->pass.training;
    for (const lace_stage *stage = feed->stages + feed->last->index; packed && stage > feed->stages;
         stage--)
        if (has_filter(stage))
            packed = engine->filters[stage->head->index].packed &&
                     engine->folded[stage->head->index] == stage->norm;
    return packed;
}

static lace_status pack_filters(lace_engine *engine, const lace_feed *feed, const lace_run *run) {
    if (is_packed_for(engine, feed)) return LACE_OK;
    engine->packed = false;
    lace_pool_reset(&engine->weight_pool);
    for (int32_t i = 0; i <= engine->model->info.layer_count; i++) {
        engine->filters[i].packed = NULL;
        engine->int8_packings[i] = (lace_int8_packing){0};
    }
    int32_t count = 0;
    for (int32_t i = 1; i <= feed->last->index; i++) {
        const lace_stage *stage = &feed->stages[i];
        if (!has_filter(stage)) continue;
        lace_filter *filter = &engine->filters[stage->head->index];
        LACE_TRY_IN(describe_filter(feed, run, stage, filter), "layer \"%.80s\"",
                    stage->head->name);
        engine->folded[stage->head->index] = stage->norm;
        engine->filter_list[count++] = *filter;
    }
    LACE_TRY(run->device->backend->filters_pack(run->device, engine->filter_list, count));
    engine->packed = !run->training;
    return LACE_OK;
}

/* Replaces a tensor that the caller holds by its copy at a scale, or with 0 in floating point. */
static lace_status convert(lace_run *run, float scale, lace_tensor **tensor) {
    lace_tensor *before = *tensor;
    LACE_TRY(lace_step_convert(run, before, scale, tensor));
    lace_tensor_release(run, before);
    return LACE_OK;
}

/* The same for its copy on other sites, with all its channels. */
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
    if (head->int8 && activation > LACE_VERY_LEAKY_RELU) return false;
    return (head->traits & LACE_FUSES_ACTIVATION) &&
           (run->training ? lace_activation_fuses_backward : lace_activation_fuses)(activation);
}

static lace_status collect_inputs(lace_engine *engine, lace_feed *feed, lace_run *run,
                                  const lace_layer *head) {
    const lace_placement *placement = &feed->placements[head->index];
    engine->inputs[0] = engine->given[head->index];
    for (int32_t i = 0; i < head->input_count; i++) {
        engine->inputs[i] = engine->outputs[head->inputs[i]->index];
        if (!head->int8) LACE_TRY(convert(run, 0, &engine->inputs[i]));
        LACE_TRY(adapt(run, placement->moves[i], !(head->traits & LACE_TAKES_SUBSETS),
                       &engine->inputs[i]));
    }
    return LACE_OK;
}

/* Each of a tensor's readers holds it, and lets go here. */
static lace_status run_stage(lace_engine *engine, lace_feed *feed, lace_run *run,
                             const lace_layer *last, bool observed) {
    const lace_stage *stage = &feed->stages[last->index];
    const lace_layer *head = stage->head;
    LACE_TRY(collect_inputs(engine, feed, run, head));
    const int32_t activated_readers = stage->readers - stage->logit_readers;
    const lace_activation activation = activated_readers ? last->activation : LACE_IDENTITY;
    lace_epilogue epilogue = {
        stage->residual ? engine->outputs[stage->residual->index] : NULL,
        !stage->logit_readers && fuses(run, head, activation) ? activation : LACE_IDENTITY};
    if (epilogue.activation == activation && !stage->logit_readers)
        epilogue.scale = last->output_scale;
    epilogue.bf16 =
        epilogue.activation == activation && !observed && lace_feed_keeps_bf16(feed, last);
    epilogue.measured = run->training && !run->evaluating && !run->ground && stage->readers == 1 &&
                        stage->reader && stage->reader->type->norm && !stage->reader->frozen &&
                        !stage->reader->constants && activation == LACE_IDENTITY;
    if (epilogue.residual && !head->int8) LACE_TRY(convert(run, 0, &epilogue.residual));
    lace_tensor *made = NULL, **output = &engine->outputs[last->index];
    LACE_TRY(head->type->forward(head, run, engine->inputs, &epilogue, &made));
    for (int32_t i = 0; i < head->input_count; i++) lace_tensor_release(run, engine->inputs[i]);
    if (epilogue.residual) lace_tensor_release(run, epilogue.residual);

    LACE_TRY(convert(run, epilogue.scale, &made));
    engine->logits[last->index] = made;
    made->holders += stage->logit_readers;
    const lace_activation rest = epilogue.activation == activation ? LACE_IDENTITY : activation;
    LACE_TRY(lace_step_activate(run, last, rest, made, output));
    lace_tensor_release(run, made);
    LACE_TRY(convert(run, last->output_scale, output));
    (*output)->holders += activated_readers - 1;
    return LACE_OK;
}

/* The feed is one more holder of each, so that they stay in its memory. */
static lace_status take_given(lace_engine *engine, const lace_feed *feed) {
    for (const lace_layer *layer = engine->model->layers; layer <= feed->last; layer++) {
        if (!lace_feed_has_intake(feed, layer)) continue;
        const lace_placement *placement = &feed->placements[layer->index];
        LACE_TAKE(&engine->device.host, engine->given[layer->index], 1);
        *engine->given[layer->index] =
            (lace_tensor){placement->sites, placement->channels, feed->intakes[layer->index].values,
                          .holders = 1, .wants_gradient = feed->pass.input_gradients};
    }
    engine->outputs[0] = engine->given[0];
    engine->outputs[0]->holders += feed->stages[0].readers;
    return LACE_OK;
}

/* Geometry has its own queue and memory, which wait for the values that choose. */
static lace_status choose_sites(lace_engine *engine, lace_feed *feed, const lace_layer *layer) {
    const lace_backend *backend = engine->device.backend;
    LACE_TRY(backend->follow(&feed->device, &engine->device));
    LACE_TRY(lace_feed_choose(feed, layer,
                              engine->outputs[layer->inputs[layer->input_count - 1]->index]));
    return backend->follow(&engine->device, &feed->device);
}

static lace_status run_layers(lace_engine *engine, lace_feed *feed, const lace_observer *observer,
                              lace_run *run) {
    for (const lace_layer *layer = engine->model->layers + 1; layer <= feed->last; layer++) {
        if (!feed->needed[layer->index]) continue;
        if (atomic_load_explicit(&engine->cancelled, memory_order_relaxed))
            return LACE_FAIL(LACE_ERROR_INTERRUPTED, "cancelled before layer \"%s\"", layer->name);
        if ((layer->traits & LACE_CHOOSES_SITES) && layer->index > feed->placed)
            LACE_TRY(choose_sites(engine, feed, layer));
        if (!feed->stages[layer->index].readers) continue;
        run->layer = layer->index;
        LACE_TRY_IN(run_stage(engine, feed, run, layer, observer != NULL), "layer \"%.80s\"",
                    feed->stages[layer->index].head->name);
        if (observer)
            LACE_TRY(observer->see(observer->context, layer, engine->outputs[layer->index]));
    }
    return LACE_OK;
}

static lace_status take_result(lace_engine *engine, lace_feed *feed, lace_run *run,
                               const lace_result *result, lace_tensor **tensor) {
    *tensor = (result->logits ? engine->logits : engine->outputs)[result->layer->index];
    LACE_TRY(convert(run, 0, tensor));
    LACE_TRY(adapt(run, result->move, !feed->pass.classes.index, tensor));
    if (!result->cover) return LACE_OK;
    lace_tensor *coarse = *tensor;
    LACE_TRY(lace_step_gather(run, result->cover, &feed->points, coarse, tensor));
    lace_tensor_release(run, coarse);
    return LACE_OK;
}

lace_status lace_engine_forward(lace_engine *engine, lace_feed *feed, const lace_observer *observer,
                                lace_run *run) {
    lace_device *device = &engine->device;
    if (!feed->ready) return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch has not been prepared");
    lace_pool_reset(&device->memory);
    lace_pool_reset(&device->host);
    run->device = device;
    run->ground = engine->model->info.ground;
    run->training = feed->pass.training;
    run->evaluating = feed->pass.evaluating;
    run->weights = engine->weights;
    run->constants = engine->constants;
    run->weight_pool = &engine->weight_pool;
    run->placements = feed->placements;
    run->filters = engine->filters;
    run->host_weights = engine->model->values;
    run->int8_packings = engine->int8_packings;
    run->first_sample = feed->pass.first_sample;
    LACE_TRY(device->backend->follow(device, &feed->device));
    LACE_TRY(pack_filters(engine, feed, run));
    LACE_TRY(take_given(engine, feed));
    LACE_TRY(run_layers(engine, feed, observer, run));
    LACE_TAKE(&device->host, engine->results, feed->result_count);
    for (int32_t i = 0; i < feed->result_count; i++)
        LACE_TRY(take_result(engine, feed, run, &feed->results[i], &engine->results[i]));
    return LACE_OK;
}

lace_status lace_engine_finish(lace_engine *engine, lace_feed *feed, lace_status status) {
    const lace_status followed = feed->device.backend->follow(&feed->device, &engine->device);
    return status != LACE_OK ? status : followed;
}
