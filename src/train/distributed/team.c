/* Open MPI is loaded when it is needed, so lacenet builds and starts without it. Its binary
 * interface has been the same since version 3: a handle is the address of an object. */
#include "train/distributed/team.h"

#include "backend/backend.h"
#include "base/library.h"
#include "base/processors.h"

#include <stdlib.h>

enum { THREAD_SERIALIZED = 2, COMM_TYPE_SHARED = 0, ERROR_BYTES = 256 };
enum { PIECE = 1 << 28 }; /* MPI counts in ints */
#define IN_PLACE ((void *)1)

typedef void *handle;

typedef struct lace_mpi {
    int (*initialized)(int *), (*finalized)(int *), (*finalize)(void);
    int (*init_thread)(int *, char ***, int, int *);
    int (*comm_dup)(handle, handle *), (*comm_free)(handle *);
    int (*comm_split_type)(handle, int, int, handle, handle *);
    int (*comm_set_errhandler)(handle, handle);
    int (*comm_rank)(handle, int *), (*comm_size)(handle, int *);
    int (*error_string)(int, char *, int *);
    int (*bcast)(void *, int, handle, int, handle);
    int (*allreduce)(const void *, void *, int, handle, handle, handle);
    int (*iallreduce)(const void *, void *, int, handle, handle, handle, handle *);
    int (*testall)(int, handle *, int *, void *), (*waitall)(int, handle *, void *);
    handle world, errors_return, bytes, floats, doubles, sum, no_info;

    handle comm;
    bool started_here;
    handle *requests;
    int64_t request_count, request_capacity;
} lace_mpi;

#define SYMBOL(name, member)                                                                       \
    { name, offsetof(lace_mpi, member) }
static const lace_symbol symbols[] = {SYMBOL("MPI_Initialized", initialized),
                                      SYMBOL("MPI_Finalized", finalized),
                                      SYMBOL("MPI_Finalize", finalize),
                                      SYMBOL("MPI_Init_thread", init_thread),
                                      SYMBOL("MPI_Comm_dup", comm_dup),
                                      SYMBOL("MPI_Comm_free", comm_free),
                                      SYMBOL("MPI_Comm_split_type", comm_split_type),
                                      SYMBOL("MPI_Comm_set_errhandler", comm_set_errhandler),
                                      SYMBOL("MPI_Comm_rank", comm_rank),
                                      SYMBOL("MPI_Comm_size", comm_size),
                                      SYMBOL("MPI_Error_string", error_string),
                                      SYMBOL("MPI_Bcast", bcast),
                                      SYMBOL("MPI_Allreduce", allreduce),
                                      SYMBOL("MPI_Iallreduce", iallreduce),
                                      SYMBOL("MPI_Testall", testall),
                                      SYMBOL("MPI_Waitall", waitall),
                                      SYMBOL("ompi_mpi_comm_world", world),
                                      SYMBOL("ompi_mpi_errors_return", errors_return),
                                      SYMBOL("ompi_mpi_byte", bytes),
                                      SYMBOL("ompi_mpi_float", floats),
                                      SYMBOL("ompi_mpi_double", doubles),
                                      SYMBOL("ompi_mpi_op_sum", sum),
                                      SYMBOL("ompi_mpi_info_null", no_info),
                                      {NULL}};

static lace_status check(const lace_mpi *mpi, int error) {
    if (!error) return LACE_OK;
    char text[ERROR_BYTES] = "";
    int length = 0;
    mpi->error_string(error, text, &length);
    return LACE_FAIL(LACE_ERROR_IO, "cannot reach the other processes: %s", text);
}

static lace_status start(lace_mpi *mpi) {
    int initialized = 0, finalized = 0, provided = 0;
    mpi->initialized(&initialized);
    mpi->finalized(&finalized);
    if (finalized)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "MPI has ended; to share several runs, call MPI_Init before the first");
    mpi->started_here = !initialized;
    if (!initialized)
        LACE_TRY(check(mpi, mpi->init_thread(NULL, NULL, THREAD_SERIALIZED, &provided)));
    LACE_TRY(check(mpi, mpi->comm_dup(mpi->world, &mpi->comm)));
    return check(mpi, mpi->comm_set_errhandler(mpi->comm, mpi->errors_return));
}

static int32_t told_by_launcher(const char *variable) {
    const char *text = getenv(variable);
    return text ? (int32_t)strtol(text, NULL, 10) : 0;
}

/* Under these, each process would train on all of the data and take itself for the only one. */
static lace_status refuse_other_launchers(void) {
    static const struct {
        const char *name, *size, *mark;
    } launchers[] = {{"Slurm's srun", "SLURM_STEP_NUM_TASKS"},
                     {"the mpiexec of MPICH or Intel MPI", "PMI_SIZE"},
                     {"MVAPICH's mpirun", "MV2_COMM_WORLD_SIZE"},
                     {"Cray's mpiexec", "PALS_LOCAL_SIZE"},
                     {"jsrun", "JSM_NAMESPACE_SIZE"},
                     {"flux run", "FLUX_JOB_SIZE"},
                     {"torchrun", "WORLD_SIZE", "LOCAL_RANK"}};
    for (int i = 0; i < LACE_COUNT_OF(launchers); i++)
        if (told_by_launcher(launchers[i].size) > 1 &&
            (!launchers[i].mark || getenv(launchers[i].mark)))
            return LACE_FAIL(
                LACE_ERROR_UNSUPPORTED,
                "%s started %d processes (%s), and each would work alone; to share one "
                "run start the program with Open MPI's mpirun, or for separate runs give --alone",
                launchers[i].name, told_by_launcher(launchers[i].size), launchers[i].size);
    return LACE_OK;
}

lace_status lace_team_join(lace_team *team) {
    *team = LACE_ALONE;
    if (!getenv("OMPI_COMM_WORLD_SIZE")) return refuse_other_launchers();
    LACE_NEW(team->mpi, 1);
    lace_mpi *mpi = team->mpi;
    LACE_TRY_IN(lace_library_load("libmpi.so.40", symbols, mpi), "under mpirun");
    LACE_TRY(start(mpi));
    LACE_TRY(check(mpi, mpi->comm_rank(mpi->comm, &team->rank)));
    return check(mpi, mpi->comm_size(mpi->comm, &team->size));
}

static bool is_shared(lace_status status) {
    return status == LACE_OK || status == LACE_ERROR_INTERRUPTED || status == LACE_ERROR_DIVERGED;
}

void lace_team_leave(lace_team *team, lace_status status) {
    lace_mpi *mpi = team->mpi;
    if (!mpi) return;
    if (is_shared(status)) {
        mpi->comm_free(&mpi->comm);
        if (mpi->started_here) mpi->finalize();
    } else if (team->size > 1) {
        lace_error_prefix("rank %d of %d", team->rank, team->size);
    }
    lace_free(mpi->requests);
    lace_free(mpi);
    *team = LACE_ALONE;
}

/* The processes of this machine tell each other where they may run. */
static lace_status share_cores(const lace_mpi *mpi, int32_t *threads) {
    double users[LACE_MOST_PROCESSORS];
    handle machine = NULL;
    int processes = 1;
    lace_processors_mark(users);
    LACE_TRY(
        check(mpi, mpi->comm_split_type(mpi->comm, COMM_TYPE_SHARED, 0, mpi->no_info, &machine)));
    int error = mpi->comm_size(machine, &processes);
    if (!error)
        error =
            mpi->allreduce(IN_PLACE, users, LACE_MOST_PROCESSORS, mpi->doubles, mpi->sum, machine);
    mpi->comm_free(&machine);
    *threads = lace_processor_share(users, processes);
    return check(mpi, error);
}

lace_status lace_team_place(const lace_team *team, bool threads_given, lace_compute *compute) {
    if (!team->mpi) return LACE_OK;
    int32_t share = 1;
    LACE_TRY(share_cores(team->mpi, &share));
    if (!threads_given) compute->threads = share;
    if (compute->device != LACE_DEVICE_AUTO && compute->device != LACE_DEVICE_CUDA) return LACE_OK;

    /* A scheduler may show each process only its own GPU, which is then number 0. */
    const lace_compute own = {.device = LACE_DEVICE_CUDA,
                              .precision = LACE_PRECISION_FP32,
                              .gpu = compute->gpu + told_by_launcher("OMPI_COMM_WORLD_LOCAL_RANK")};
    lace_device device;
    if (lace_device_open(&own, &device) == LACE_OK) compute->gpu = own.gpu;
    lace_device_close(&device);
    return LACE_OK;
}

static int piece_at(int64_t first, int64_t count) { return (int)LACE_MIN(count - first, PIECE); }

lace_status lace_team_sum(const lace_team *team, double *values, int64_t count) {
    const lace_mpi *mpi = team->mpi;
    for (int64_t first = 0; mpi && first < count; first += PIECE)
        LACE_TRY(check(mpi, mpi->allreduce(IN_PLACE, values + first, piece_at(first, count),
                                           mpi->doubles, mpi->sum, mpi->comm)));
    return LACE_OK;
}

lace_status lace_team_broadcast(const lace_team *team, void *bytes, int64_t count) {
    const lace_mpi *mpi = team->mpi;
    for (int64_t first = 0; mpi && first < count; first += PIECE)
        LACE_TRY(check(mpi, mpi->bcast((char *)bytes + first, piece_at(first, count), mpi->bytes, 0,
                                       mpi->comm)));
    return LACE_OK;
}

lace_status lace_team_broadcast_buffer(const lace_team *team, lace_buffer *buffer) {
    LACE_TRY(lace_team_broadcast(team, &buffer->size, sizeof buffer->size));
    LACE_RESERVE(buffer->data, buffer->capacity, buffer->size + 1);
    buffer->data[buffer->size] = '\0';
    return lace_team_broadcast(team, buffer->data, buffer->size);
}

lace_status lace_team_agree(const lace_team *team, lace_status status) {
    if (!is_shared(status)) return status;
    double votes[] = {status == LACE_ERROR_DIVERGED, status == LACE_ERROR_INTERRUPTED};
    LACE_TRY(lace_team_sum(team, votes, LACE_COUNT_OF(votes)));
    const lace_status agreed = votes[0] > 0   ? LACE_ERROR_DIVERGED
                               : votes[1] > 0 ? LACE_ERROR_INTERRUPTED
                                              : LACE_OK;
    return agreed == status ? status : LACE_FAIL(agreed, "another process has stopped the run");
}

lace_status lace_team_begin_sum(const lace_team *team, float *values, int64_t count) {
    lace_mpi *mpi = team->mpi;
    for (int64_t first = 0; mpi && first < count; first += PIECE) {
        LACE_RESERVE(mpi->requests, mpi->request_capacity, mpi->request_count + 1);
        LACE_TRY(check(mpi, mpi->iallreduce(IN_PLACE, values + first, piece_at(first, count),
                                            mpi->floats, mpi->sum, mpi->comm,
                                            &mpi->requests[mpi->request_count++])));
    }
    return LACE_OK;
}

lace_status lace_team_advance_sums(const lace_team *team) {
    const lace_mpi *mpi = team->mpi;
    int done = 0;
    if (!mpi || !mpi->request_count) return LACE_OK;
    return check(mpi, mpi->testall((int)mpi->request_count, mpi->requests, &done, NULL));
}

lace_status lace_team_finish_sums(const lace_team *team) {
    lace_mpi *mpi = team->mpi;
    if (!mpi || !mpi->request_count) return LACE_OK;
    const int count = (int)mpi->request_count;
    mpi->request_count = 0;
    return check(mpi, mpi->waitall(count, mpi->requests, NULL));
}
