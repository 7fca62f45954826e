/* The inside of a session. */
#ifndef LACE_RUNTIME_SESSION_H
#define LACE_RUNTIME_SESSION_H

#include "base/fork.h"
#include "data/encoders/encoder.h"
#include "runtime/runner.h"

struct lace_session {
    lace_claim claim;
    lace_runner runner;
    uint64_t passes;

    /* Made when raw points or class ids are first met. */
    lace_encoder *encoder;
    int32_t *class_ids;     /* of the first output, on the device */
    lace_pool memory, host; /* for encoding and tiling, until the next call */
};

/* Start from {0}, and close it whatever this returns. */
lace_status lace_session_open(lace_session *session, const lace_model *model,
                              const lace_compute *compute, const lace_resources *resources);
void lace_session_close(lace_session *session);
/* As lace_session_run, and `layers` as for lace_runner_ask. */
lace_status lace_session_compute(lace_session *session, const lace_batch *batch, lace_view *outputs,
                                 int32_t count, bool layers);
/* Gives back the memory of calls, and the feed. */
void lace_session_release(lace_session *session);

#endif
