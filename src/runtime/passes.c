#include "runtime/passes.h"

#include "net/backward.h"

enum { WEIGHT_ALIGNMENT = 16 };

static lace_status find_free_pass(lace_graph *graph, lace_pending **pass) {
    lace_pending **link = &graph->passes;
    while (*link && (*link)->taken) link = &(*link)->next;
    if (!*link) LACE_NEW(*link, 1);
    *pass = *link;
    (*pass)->graph = graph;
    if ((*pass)->runner.engine) return LACE_OK;
    return lace_engine_create_bare(graph->model, &graph->compute, &graph->access, &graph->budget,
                                   &(*pass)->runner.engine);
}

lace_status lace_graph_open(lace_graph *graph, const lace_model *model, const lace_compute *compute,
                            const lace_resources *resources) {
    graph->model = lace_model_retain(model);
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

static lace_status bind_weights(lace_pending *pass, const lace_forward_options *options) {
    lace_engine *engine = pass->runner.engine;
    LACE_TRY(check_tensors(engine, options->weights, false));
    for (int32_t i = 0; i < engine->model->info.tensor_count; i++) {
        engine->packed &= engine->weights[i] == options->weights[i];
        engine->weights[i] = options->weights[i];
    }
    engine->packed &= options->weights_version && options->weights_version == pass->weights_version;
    pass->weights_version = options->weights_version;
    return LACE_OK;
}

lace_status lace_pass_forward(lace_graph *graph, const lace_batch *batch,
                              const lace_forward_options *options, lace_view *outputs,
                              int32_t count, lace_pending **pending) {
    lace_pending *pass = NULL;
    LACE_TRY(find_free_pass(graph, &pass));
    lace_runner *runner = &pass->runner;
    /* Training moves the running statistics, which other passes may have folded in. */
    for (lace_pending *other = graph->passes; options->training && other; other = other->next)
        other->weights_version = 0;
    LACE_TRY(bind_weights(pass, options));
    LACE_TRY(lace_runner_ask(runner, outputs, count, false));
    LACE_TRY(lace_runner_join(runner, batch, outputs, count));
    const lace_pass wanted = {.training = options->training || pending,
                              .evaluating = !options->training && pending,
                              .input_gradients = options->input_gradients && pending,
                              .unchecked = true,
                              .draw = options->draw,
                              .channel_draw = options->draw};
    LACE_TRY(lace_runner_run(runner, batch, wanted, outputs, count));
    if (!pending) return LACE_OK;
    for (int32_t i = 0; i < runner->request_count; i++)
        lace_tensor_release(&runner->run, runner->engine->results[i]);
    pass->taken = pass->awaits_backward = true;
    *pending = pass;
    return LACE_OK;
}

static lace_status seed(lace_runner *runner, const lace_view *gradient) {
    lace_request request;
    bool coords = false;
    LACE_TRY(lace_request_named(runner->engine->model, gradient->name, &request, &coords));
    const int32_t result = lace_runner_find(runner, &request);
    if (result < 0 || coords)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the forward pass gave no values called \"%.60s\"",
                         gradient->name ? gradient->name : "");
    return lace_engine_seed(runner->engine, runner->feed, &runner->run, result, gradient);
}

static lace_status run_backward(lace_runner *runner, const lace_backward_options *options) {
    for (int32_t i = 0; i < options->output_count; i++)
        LACE_TRY(seed(runner, &options->output_gradients[i]));
    LACE_TRY(lace_engine_backward(runner->engine, runner->feed, &runner->run,
                                  options->weight_gradients));
    for (int32_t i = 0; i < options->input_count; i++)
        LACE_TRY(
            lace_engine_input_gradient(runner->engine, runner->feed, &options->input_gradients[i]));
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
    return lace_engine_finish(runner->engine, runner->feed, run_backward(runner, options));
}
