/* The inside of a public graph: a runner for each pass that is pending at one time. */
#ifndef LACE_RUNTIME_PASSES_H
#define LACE_RUNTIME_PASSES_H

#include "base/fork.h"
#include "lacenet/graph.h"
#include "runtime/runner.h"

struct lace_pending {
    lace_graph *graph;
    lace_runner runner;
    uint64_t weights_version; /* of its packed filters */
    atomic_bool taken;        /* a framework may free a pass on another thread */
    bool awaits_backward, background_rows, returns_memory;
    struct lace_pending *next;
};

struct lace_graph {
    lace_claim claim;
    lace_model *model; /* without weights, and of the latest pass's size */
    lace_compute compute;
    lace_gpu_access access;
    lace_budget budget;
    lace_pending *passes;
};

/* Start from {0}, and close it whatever this returns. */
lace_status lace_graph_open(lace_graph *graph, const lace_model *model, const lace_compute *compute,
                            const lace_resources *resources);
void lace_graph_close(lace_graph *graph);

/* As the public functions, given their structs whole. */
lace_status lace_pass_forward(lace_graph *graph, const lace_batch *batch,
                              const lace_forward_options *options, lace_view *outputs,
                              int32_t count, lace_pending **pending);
lace_status lace_pass_backward(lace_pending *pending, const lace_backward_options *options);
void lace_pass_end(lace_pending *pass);

#endif
