/* The public functions of lacenet/graph.h. */
#include "base/required.h"
#include "runtime/passes.h"

lace_status lace_graph_create(const lace_model *model, const lace_compute *compute,
                              const lace_resources *resources, lace_graph **graph) {
    LACE_REQUIRE(graph);
    *graph = NULL;
    LACE_REQUIRE(model);
    LACE_NEW(*graph, 1);
    const lace_status status = lace_graph_open(*graph, model, compute, resources);
    if (status != LACE_OK) {
        lace_graph_free(*graph);
        *graph = NULL;
    }
    return status;
}

lace_status lace_graph_forward(lace_graph *graph, const lace_batch *batch,
                               const lace_forward_options *options, lace_view *outputs,
                               int32_t count, lace_pending **pending) {
    if (pending) *pending = NULL;
    LACE_REQUIRE(graph);
    LACE_REQUIRE(batch);
    lace_batch samples;
    lace_forward_options given;
    LACE_TRY(lace_adopt_struct(&samples, sizeof samples, batch, "lace_batch"));
    LACE_TRY(lace_adopt_struct(&given, sizeof given, options, "lace_forward_options"));
    LACE_TRY(lace_claim_take(&graph->claim, "graph"));
    return lace_claim_give(&graph->claim,
                           lace_pass_forward(graph, &samples, &given, outputs, count, pending));
}

lace_status lace_graph_size(const lace_graph *graph, const char *name, int32_t size[4]) {
    LACE_REQUIRE(graph);
    LACE_REQUIRE(size);
    lace_request request;
    bool coords = false;
    LACE_TRY(lace_request_named(graph->model, name, &request, &coords));
    const lace_field *field = &graph->model->layers[request.layer + 1].form.field;
    for (int axis = 0; axis < LACE_MAX_DIMS; axis++)
        size[axis] = field->bounded && axis < field->dims ? field->size[axis] : 0;
    return LACE_OK;
}

lace_status lace_graph_backward(lace_pending *pending, const lace_backward_options *options) {
    LACE_REQUIRE(pending);
    lace_backward_options given;
    LACE_TRY(lace_adopt_struct(&given, sizeof given, options, "lace_backward_options"));
    LACE_TRY(lace_claim_take(&pending->graph->claim, "graph"));
    return lace_claim_give(&pending->graph->claim, lace_pass_backward(pending, &given));
}

void lace_pending_free(lace_pending *pending) {
    if (pending && pending->taken) lace_pass_end(pending);
}

void lace_graph_free(lace_graph *graph) {
    if (!graph || lace_claim_abandoned(&graph->claim)) return;
    lace_graph_close(graph);
    lace_free(graph);
}
