/* The public functions of lacenet/session.h. */
#include "runtime/session.h"

#include "base/required.h"

#include <stdio.h>
#include <string.h>

lace_status lace_session_create(const lace_model *model, const lace_compute *compute,
                                lace_session **session) {
    return lace_session_create_with(model, compute, NULL, session);
}

lace_status lace_session_create_with(const lace_model *model, const lace_compute *compute,
                                     const lace_resources *resources, lace_session **session) {
    LACE_REQUIRE(session);
    *session = NULL;
    LACE_REQUIRE(model);
    LACE_NEW(*session, 1);
    const lace_status status = lace_session_open(*session, model, compute, resources);
    if (status != LACE_OK) {
        lace_session_free(*session);
        *session = NULL;
    }
    return status;
}

void lace_session_free(lace_session *session) {
    if (!session || lace_claim_abandoned(&session->claim)) return;
    lace_session_close(session);
    lace_free(session);
}

static lace_status run(lace_session *session, const lace_batch *batch, lace_view *outputs,
                       int32_t count, bool layers) {
    LACE_REQUIRE(session);
    LACE_REQUIRE(batch);
    lace_batch adopted;
    LACE_TRY(lace_adopt_struct(&adopted, sizeof adopted, batch, "lace_batch"));
    LACE_TRY(lace_claim_take(&session->claim, "session"));
    return lace_claim_give(&session->claim,
                           lace_session_compute(session, &adopted, outputs, count, layers));
}

lace_status lace_session_run(lace_session *session, const lace_batch *batch, lace_view *outputs,
                             int32_t count) {
    return run(session, batch, outputs, count, false);
}

/* The first view has the values, and a second their coordinates. */
static lace_status run_into(lace_session *session, const lace_batch *batch, lace_view *views,
                            int32_t count, lace_output *output) {
    LACE_REQUIRE(output);
    lace_output checked;
    LACE_TRY(lace_adopt_struct(&checked, sizeof checked, output, "lace_output"));
    LACE_TRY(run(session, batch, views, count, count > 1));
    *output = (lace_output){sizeof *output, views->rows, views->columns, views->data,
                            count > 1 ? views[1].data : NULL};
    return LACE_OK;
}

lace_status lace_session_predict(lace_session *session, const lace_batch *batch,
                                 lace_output *output) {
    return run_into(session, batch, &(lace_view){0}, 1, output);
}

lace_status lace_session_features(lace_session *session, const lace_batch *batch, const char *layer,
                                  lace_output *output) {
    LACE_REQUIRE(layer);
    const size_t size = strlen(layer) + sizeof ".coords";
    char *coords = NULL;
    LACE_NEW(coords, (int64_t)size);
    (void)snprintf(coords, size, "%s.coords", layer);
    const lace_status status =
        run_into(session, batch, (lace_view[]){{layer}, {coords}}, 2, output);
    lace_free(coords);
    return status;
}

size_t lace_session_memory(const lace_session *session) {
    return session ? lace_budget_held(&session->runner.engine->own_budget) : 0;
}

void lace_session_trim(lace_session *session) {
    if (!session || lace_claim_take(&session->claim, "session") != LACE_OK) return;
    lace_session_release(session);
    (void)lace_claim_give(&session->claim, LACE_OK);
}

void lace_session_cancel(lace_session *session) {
    if (session) atomic_store(&session->runner.engine->cancelled, true);
}
