#include "train/distributed/nccl.h"

#include "base/library.h"

/* From the binary interface of NCCL 2. */
enum { SUM = 0, FLOAT32 = 7, FLOAT64 = 8 };
typedef struct meeting_place {
    char bytes[128];
} meeting_place;

struct lace_nccl {
    int (*get_unique_id)(meeting_place *);
    int (*comm_init_rank)(void **, int, meeting_place, int), (*comm_abort)(void *);
    int (*all_reduce)(const void *, void *, size_t, int, int, void *, void *);
    const char *(*get_error_string)(int);

    lace_device *device;
    lace_device queue;
    void *comm;
};

static const lace_symbol symbols[] = {{"ncclGetUniqueId", offsetof(lace_nccl, get_unique_id)},
                                      {"ncclCommInitRank", offsetof(lace_nccl, comm_init_rank)},
                                      {"ncclCommAbort", offsetof(lace_nccl, comm_abort)},
                                      {"ncclAllReduce", offsetof(lace_nccl, all_reduce)},
                                      {"ncclGetErrorString", offsetof(lace_nccl, get_error_string)},
                                      {NULL}};

static lace_status check(const lace_nccl *nccl, int error) {
    return error ? LACE_FAIL(LACE_ERROR_DEVICE, "NCCL failed: %s", nccl->get_error_string(error))
                 : LACE_OK;
}

static lace_status all_or_none(const lace_team *team, lace_status status) {
    double failures = status != LACE_OK;
    LACE_TRY(lace_team_sum(team, &failures, 1));
    if (failures == 0) return LACE_OK;
    if (status == LACE_OK) lace_error_set("another process cannot use NCCL");
    return LACE_ERROR_UNSUPPORTED;
}

/* NCCL goes by the thread's current GPU, so this and its other calls come after `enter`. */
static lace_status connect_all(const lace_team *team, lace_nccl *nccl) {
    meeting_place place = {{0}};
    lace_status status = lace_library_load("libnccl.so.2", symbols, nccl);
    if (status == LACE_OK && team->rank == 0) status = check(nccl, nccl->get_unique_id(&place));
    LACE_TRY(all_or_none(team, status));
    LACE_TRY(lace_team_broadcast(team, &place, sizeof place));
    status = check(nccl, nccl->comm_init_rank(&nccl->comm, team->size, place, team->rank));
    if (status != LACE_OK) nccl->comm = NULL;
    return all_or_none(team, status);
}

lace_status lace_nccl_create(const lace_team *team, lace_device *device, lace_nccl **nccl) {
    LACE_NEW(*nccl, 1);
    lace_nccl *made = *nccl;
    made->device = device;
    LACE_TRY(lace_device_open_beside(device, &made->queue));
    void *callers = NULL;
    const lace_status entered = device->backend->enter(device, &callers);
    lace_status status = all_or_none(team, entered);
    if (status == LACE_OK) status = connect_all(team, made);
    if (entered == LACE_OK) device->backend->leave(device, callers);
    return status;
}

void lace_nccl_free(lace_nccl *nccl) {
    if (!nccl) return;
    void *callers = NULL;
    if (nccl->comm && nccl->device->backend->enter(nccl->device, &callers) == LACE_OK) {
        nccl->comm_abort(nccl->comm); /* does not wait for processes that have gone */
        nccl->device->backend->leave(nccl->device, callers);
    }
    lace_device_close(&nccl->queue);
    lace_free(nccl);
}

lace_status lace_nccl_begin_sum(lace_nccl *nccl, void *values, int64_t count, bool doubles) {
    const lace_backend *backend = nccl->device->backend;
    LACE_TRY(backend->follow(&nccl->queue, nccl->device));
    void *callers = NULL;
    LACE_TRY(backend->enter(nccl->device, &callers));
    const int error = nccl->all_reduce(values, values, (size_t)count, doubles ? FLOAT64 : FLOAT32,
                                       SUM, nccl->comm, backend->stream(&nccl->queue));
    backend->leave(nccl->device, callers);
    return check(nccl, error);
}

lace_status lace_nccl_finish_sums(lace_nccl *nccl) {
    return nccl->device->backend->follow(nccl->device, &nccl->queue);
}
