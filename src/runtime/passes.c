#include "runtime/passes.h"

#include "net/backward.h"
#include "net/prepare.h"
#include "runtime/background.h"
#include "runtime/fingerprint.h"
#include "runtime/resize.h"

enum { WEIGHT_ALIGNMENT = 16 };
/* The GPU takes longer to fill so much than the caller's allocator takes to find it. */
enum { LEAST_DIRECT_BYTES = 24 << 20 };

/* The caller's allocator takes no account of other streams than its own. */
static void *allocate_for_feed(void *context, size_t bytes) {
    const lace_runner *runner = context;
    lace_device *device = &runner->engine->device;
    const lace_allocator *callers = &device->memory.allocator;
    void *memory = callers->allocate(callers->context, bytes);
    if (!memory || device->backend->follow(&runner->feed->device, device) == LACE_OK) return memory;
    callers->release(callers->context, memory);
    return NULL;
}

static void release_for_feed(void *context, void *memory) {
    const lace_runner *runner = context;
    lace_device *device = &runner->engine->device;
    const lace_allocator *callers = &device->memory.allocator;
    /* Only direct blocks come back while the feed is at work. */
    if (runner->feed->device.memory.least_direct)
        (void)device->backend->follow(device, &runner->feed->device);
    callers->release(callers->context, memory);
}

/* On a stream of its own even with the caller's allocator, so that maps are built beside the
 * packing of filters. The engine has waited for all its work by the end of a pass. */
static lace_status open_feed(lace_runner *runner) {
    lace_device *device = &runner->engine->device;
    const lace_gpu_access access = device->access;
    if (runner->feed || !access.allocate || device->backend->on_host) return LACE_OK;
    device->access.allocate = NULL;
    const lace_status status = lace_feed_create(runner->engine, &runner->feed);
    device->access = access;
    LACE_TRY(status);
    runner->feed->device.memory.allocator =
        (lace_allocator){allocate_for_feed, release_for_feed, runner};
    return LACE_OK;
}

static lace_status find_free_pass(lace_graph *graph, lace_pending **pass) {
    lace_pending **link = &graph->passes;
    while (*link && (*link)->taken) link = &(*link)->next;
    if (!*link) LACE_NEW(*link, 1);
    *pass = *link;
    (*pass)->graph = graph;
    lace_engine *engine = (*pass)->runner.engine;
    if (engine && engine->model != graph->model) {
        lace_model_free(engine->model);
        engine->model = lace_model_retain(graph->model);
        engine->packed = false;
    }
    if (engine) return LACE_OK;
    return lace_engine_create_bare(graph->model, &graph->compute, &graph->access, &graph->budget,
                                   &(*pass)->runner.engine);
}

lace_status lace_graph_open(lace_graph *graph, const lace_model *model, const lace_compute *compute,
                            const lace_resources *resources) {
    LACE_TRY(lace_model_need_floats(model, "a graph with gradients"));
    LACE_TRY(lace_model_outline(model->json, NULL, &graph->model));
    LACE_TRY(lace_adopt_struct(&graph->compute, sizeof graph->compute, compute, "lace_compute"));
    lace_resources given;
    LACE_TRY(lace_adopt_struct(&given, sizeof given, resources, "lace_resources"));
    LACE_TRY(lace_adopt_struct(&graph->access, sizeof graph->access, given.gpu_access,
                               "lace_gpu_access"));
    /* The weights are the caller's, so every pass is on the caller's stream. */
    graph->compute.size = sizeof graph->compute;
    graph->access.size = sizeof graph->access;
    graph->budget.limit = given.memory_limit;
    lace_pending *first = NULL;
    return find_free_pass(graph, &first);
}

void lace_graph_close(lace_graph *graph) {
    while (graph->passes) {
        lace_pending *pass = graph->passes;
        graph->passes = pass->next;
        lace_runner_close(&pass->runner);
        lace_free(pass);
    }
    lace_model_free(graph->model);
}

static lace_status check_tensors(const lace_engine *engine, float *const *tensors, bool optional) {
    const lace_model *model = engine->model;
    const lace_device *device = &engine->device;
    for (int32_t i = 0; i < model->info.tensor_count; i++) {
        const float *tensor = tensors ? tensors[i] : NULL;
        if (!tensor && optional) continue;
        if (!tensor || (uintptr_t)tensor % WEIGHT_ALIGNMENT)
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "\"%s\" needs memory on a %d-byte boundary",
                             model->tensors[i].name, WEIGHT_ALIGNMENT);
        if (!device->backend->on_host && !optional && tensor != engine->weights[i])
            LACE_TRY_IN(device->backend->check_memory(device, tensor, true), "\"%s\"",
                        model->tensors[i].name);
    }
    return LACE_OK;
}

static lace_status bind_weights(lace_pending *pass, const lace_forward_options *options,
                                bool predicts) {
    lace_engine *engine = pass->runner.engine;
    LACE_TRY(check_tensors(engine, options->weights, false));
    for (int32_t i = 0; i < engine->model->info.tensor_count; i++) {
        engine->packed &= engine->weights[i] == options->weights[i];
        engine->weights[i] = options->weights[i];
    }
    uint64_t version = options->weights_version;
    if (!version && predicts && engine->device.backend->on_host)
        version = lace_weights_fingerprint(engine, options->layouts);
    engine->packed &= version && version == pass->weights_version;
    pass->weights_version = version;
    return LACE_OK;
}

/* Only the packing of a filter reads other types than float32. */
static lace_status check_types(const lace_feed *feed, const lace_weight_layout *layouts) {
    const lace_model *model = feed->engine->model;
    for (const lace_layer *layer = model->layers + 1; layouts && layer <= feed->last; layer++) {
        const lace_layer *head = feed->stages[layer->index].head;
        const bool packed = head && head->type->filter && (head == layer || layer->type->norm);
        for (int32_t i = 0; head && i < layer->parameter_count; i++) {
            const lace_parameter *parameter = &layer->parameters[i];
            const lace_array_type type = layouts[parameter->index].type;
            const bool halves = packed && layer->parameters->role != LACE_PARAMETER_OFFSETS &&
                                (type == LACE_ARRAY_FLOAT16 || type == LACE_ARRAY_BFLOAT16);
            const bool is_slope =
                layer->activation == LACE_PRELU && i == layer->parameter_count - 1;
            const bool alike = is_slope || type == layouts[layer->parameters->index].type;
            if (!alike || (type != LACE_ARRAY_FLOAT32 && (is_slope || !halves)))
                return LACE_FAIL(LACE_ERROR_ARGUMENT, "in this pass \"%s\" cannot be of type %d",
                                 model->tensors[parameter->index].name, type);
        }
    }
    return LACE_OK;
}

static bool has_background_row(const lace_pending *pass, int32_t result) {
    return pass->background_rows && pass->runner.feed->results[result].kind == LACE_ROWS_SITES;
}

static lace_status ask_for_room(const lace_pending *pass, const lace_forward_options *options,
                                lace_view *outputs, int32_t count) {
    const lace_feed *feed = pass->runner.feed;
    for (int32_t i = 0; i < count; i++) {
        const lace_delivery *delivery = &pass->runner.deliveries[i];
        const lace_result *result = &feed->results[delivery->result];
        const lace_form *form = &result->layer->form;
        outputs[i].rows = lace_feed_result_rows(feed, result) +
                          (!delivery->coords && has_background_row(pass, delivery->result));
        outputs[i].columns = delivery->coords                      ? 1 + form->field.dims
                             : outputs[i].type == LACE_ARRAY_INT32 ? 1
                                                                   : form->channels;
        outputs[i].stride = 0;
        outputs[i].lent = false;
    }
    if (options->make_room(options->context, outputs, count)) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_MEMORY, "the caller has no room for the outputs");
}

static lace_status compute(lace_pending *pass, const lace_forward_options *options,
                           lace_view *outputs, int32_t count) {
    lace_runner *runner = &pass->runner;
    const lace_feed *feed = runner->feed;
    if (options->distinct_rows && feed->row_sites->count < feed->points.count)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "the batch's %lld rows lie on %lld sites",
                         (long long)feed->points.count, (long long)feed->row_sites->count);
    LACE_TRY(check_types(feed, options->layouts));
    LACE_TRY(lace_engine_forward(runner->engine, runner->feed, NULL, &runner->run));
    if (options->make_room) LACE_TRY(ask_for_room(pass, options, outputs, count));
    for (int32_t i = 0; i < count; i++) {
        const lace_delivery *delivery = &runner->deliveries[i];
        if (!delivery->coords && has_background_row(pass, delivery->result))
            LACE_TRY(lace_deliver_with_background(runner->engine, delivery->result, &outputs[i]));
        else
            LACE_TRY(lace_engine_deliver(runner->engine, feed, delivery, &outputs[i]));
    }
    return LACE_OK;
}

void lace_pass_end(lace_pending *pass) {
    lace_engine *engine = pass->runner.engine;
    if (pass->returns_memory && pass->runner.feed) {
        lace_pool_shelve(&pass->runner.feed->device.memory);
        lace_pool_shelve(&engine->device.memory);
        lace_pool_shelve(&engine->weight_pool);
        engine->packed = false;
    }
    pass->awaits_backward = false;
    pass->taken = false;
}

static lace_status run_forward(lace_pending *pass, const lace_batch *batch,
                               const lace_forward_options *options, lace_view *outputs,
                               int32_t count, bool pending) {
    lace_runner *runner = &pass->runner;
    LACE_TRY(bind_weights(pass, options, !options->training && !pending));
    LACE_TRY(lace_runner_ask(runner, outputs, count, false));
    LACE_TRY(open_feed(runner));
    LACE_TRY(lace_runner_join(runner, batch, outputs, count));
    /* So that the unsorted table of a wide window is not held until the backward pass. */
    runner->feed->device.memory.least_direct =
        pending ? runner->engine->device.memory.least_direct : 0;
    const lace_pass wanted = {.training = options->training || pending,
                              .evaluating = !options->training && pending,
                              .input_gradients = options->input_gradients && pending,
                              .unchecked = true,
                              .draw = options->draw,
                              .requests = runner->requests,
                              .request_count = runner->request_count,
                              .channel_draw = options->draw};
    LACE_TRY((pass->background_rows ? lace_prepare_with_background
                                    : lace_feed_prepare)(runner->feed, batch, &wanted));
    runner->run = (lace_run){.forgets = !pending, .layouts = options->layouts};
    return lace_engine_finish(runner->engine, runner->feed, compute(pass, options, outputs, count));
}

lace_status lace_pass_forward(lace_graph *graph, const lace_batch *batch,
                              const lace_forward_options *options, lace_view *outputs,
                              int32_t count, lace_pending **pending) {
    lace_pending *pass = NULL;
    if (options->returns_memory && !pending && !options->make_room)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "`returns_memory` needs `make_room`");
    if (options->sizes) LACE_TRY(lace_model_resize(&graph->model, options->sizes));
    LACE_TRY(find_free_pass(graph, &pass));
    lace_runner *runner = &pass->runner;
    /* Training moves the running statistics, which other passes may have folded in. */
    for (lace_pending *other = graph->passes; options->training && other; other = other->next)
        other->weights_version = 0;
    pass->background_rows = options->background_rows && graph->model->info.ground;
    pass->returns_memory = options->returns_memory && !runner->engine->device.backend->on_host;
    runner->engine->device.memory.least_direct = pass->returns_memory ? LEAST_DIRECT_BYTES : 0;
    const lace_status status = run_forward(pass, batch, options, outputs, count, pending);
    if (status != LACE_OK || !pending) {
        lace_pass_end(pass);
        return status;
    }
    for (int32_t i = 0; i < runner->request_count; i++)
        lace_tensor_release(&runner->run, runner->engine->results[i]);
    pass->taken = pass->awaits_backward = true;
    *pending = pass;
    return LACE_OK;
}

static lace_status seed(lace_pending *pass, const lace_view *gradient) {
    lace_runner *runner = &pass->runner;
    lace_request request;
    bool coords = false;
    LACE_TRY(lace_request_named(runner->engine->model, gradient->name, &request, &coords));
    const int32_t result = lace_runner_find(runner, &request);
    if (result < 0 || coords)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the forward pass gave no values called \"%.60s\"",
                         gradient->name ? gradient->name : "");
    return lace_engine_seed(runner->engine, runner->feed, &runner->run, result,
                            has_background_row(pass, result), gradient);
}

static lace_status run_backward(lace_pending *pass, const lace_backward_options *options) {
    lace_runner *runner = &pass->runner;
    for (int32_t i = 0; i < options->output_count; i++)
        LACE_TRY(seed(pass, &options->output_gradients[i]));
    LACE_TRY(lace_engine_backward(runner->engine, runner->feed, &runner->run,
                                  options->weight_gradients));
    for (int32_t i = 0; i < options->input_count; i++)
        LACE_TRY((pass->background_rows ? lace_input_gradient_with_background
                                        : lace_engine_input_gradient)(
            runner->engine, runner->feed, &options->input_gradients[i]));
    return LACE_OK;
}

lace_status lace_pass_backward(lace_pending *pending, const lace_backward_options *options) {
    lace_runner *runner = &pending->runner;
    if (!pending->awaits_backward)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "this pass has already gone backward, or been freed");
    if ((options->output_count > 0 && !options->output_gradients) ||
        (options->input_count > 0 && !options->input_gradients))
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "a list of gradients is NULL, but its count is not 0");
    if (options->input_count > 0 && !runner->feed->pass.input_gradients)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the forward pass did not set `input_gradients`");
    LACE_TRY(check_tensors(runner->engine, options->weight_gradients, true));
    pending->awaits_backward = false;
    return lace_engine_finish(runner->engine, runner->feed, run_backward(pending, options));
}
