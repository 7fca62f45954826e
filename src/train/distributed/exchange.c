#include "train/distributed/exchange.h"

#include "train/distributed/nccl.h"

/* More buckets hide more of the exchange, but each has its latency. A bucket bridges a small gap,
 * such as a norm's running figures, whose gradients nobody reads. */
enum { BUCKETS = 8, SMALLEST_BUCKET = 4096, WIDEST_GAP = 4096 };

struct lace_exchange {
    const lace_team *team;
    lace_engine *engine;
    lace_device *device;
    lace_sharing sharing;
    lace_nccl *nccl;
    /* Between GPUs without NCCL, sums pass through the host. */
    float *staged;
    double *staged_sums;
    int64_t staged_sum_capacity;

    int64_t begin, end; /* the bucket being filled */
};

static size_t array_bytes(const lace_exchange *exchange) {
    return (size_t)exchange->engine->model->info.value_count * sizeof(float);
}

static lace_status sum_statistics(void *context, double *values, int64_t count) {
    lace_exchange *exchange = context;
    lace_device *device = exchange->device;
    if (device->backend->on_host) return lace_team_sum(exchange->team, values, count);
    if (exchange->nccl) {
        LACE_TRY(lace_nccl_begin_sum(exchange->nccl, values, count, true));
        return lace_nccl_finish_sums(exchange->nccl);
    }
    const size_t bytes = (size_t)count * sizeof *values;
    LACE_RESERVE(exchange->staged_sums, exchange->staged_sum_capacity, count);
    LACE_TRY(device->backend->download(device, exchange->staged_sums, values, bytes));
    LACE_TRY(lace_team_sum(exchange->team, exchange->staged_sums, count));
    return device->backend->upload(device, values, exchange->staged_sums, bytes);
}

lace_status lace_exchange_create(const lace_team *team, lace_engine *engine,
                                 const lace_warnings *warnings, lace_exchange **exchange) {
    LACE_NEW(*exchange, 1);
    lace_exchange *made = *exchange;
    *made = (lace_exchange){team, engine, &engine->device, {sum_statistics, made}};
    if (made->device->backend->on_host) return LACE_OK;
    const lace_status status = lace_nccl_create(team, made->device, &made->nccl);
    if (status != LACE_ERROR_UNSUPPORTED) return status;
    lace_warn(warnings,
              "gradients will pass through the host, which is slower than NCCL with a GPU for each "
              "process: %s",
              lace_last_error());
    lace_nccl_free(made->nccl);
    made->nccl = NULL;
    LACE_NEW(made->staged, engine->model->info.value_count);
    return LACE_OK;
}

void lace_exchange_free(lace_exchange *exchange) {
    if (!exchange) return;
    lace_nccl_free(exchange->nccl);
    lace_free(exchange->staged);
    lace_free(exchange->staged_sums);
    lace_free(exchange);
}

const char *lace_exchange_name(const lace_exchange *exchange) {
    return exchange->nccl ? "nccl" : "mpi";
}

const lace_team *lace_exchange_team(const lace_exchange *exchange) { return exchange->team; }

const lace_sharing *lace_exchange_sharing(const lace_exchange *exchange) {
    return &exchange->sharing;
}

lace_status lace_exchange_weights(lace_exchange *exchange) {
    lace_engine *engine = exchange->engine;
    lace_device *device = exchange->device;
    const size_t bytes = array_bytes(exchange);
    float *host = NULL;
    LACE_TAKE(&device->host, host, engine->model->info.value_count);
    LACE_TRY(device->backend->download(device, host, engine->values, bytes));
    LACE_TRY(lace_team_broadcast(exchange->team, host, (int64_t)bytes));
    engine->packed = false;
    LACE_TRY(device->backend->upload(device, engine->values, host, bytes));
    lace_pool_give(&device->host, host);
    return LACE_OK;
}

static lace_status send_bucket(lace_exchange *exchange, float *gradients) {
    lace_device *device = exchange->device;
    const int64_t begin = exchange->begin, count = exchange->end - begin;
    exchange->end = begin;
    if (count == 0) return LACE_OK;
    if (exchange->nccl) return lace_nccl_begin_sum(exchange->nccl, gradients + begin, count, false);
    if (!exchange->staged) return lace_team_begin_sum(exchange->team, gradients + begin, count);
    LACE_TRY(device->backend->download(device, exchange->staged + begin, gradients + begin,
                                       (size_t)count * sizeof(float)));
    return lace_team_begin_sum(exchange->team, exchange->staged + begin, count);
}

lace_status lace_exchange_offer(lace_exchange *exchange, float *gradients, int64_t offset,
                                int64_t count) {
    const int64_t full = exchange->engine->model->info.value_count / BUCKETS;
    if (exchange->begin - (offset + count) > WIDEST_GAP) LACE_TRY(send_bucket(exchange, gradients));
    if (exchange->end == exchange->begin) exchange->end = offset + count;
    exchange->begin = offset;
    if (exchange->end - exchange->begin >= LACE_MAX(full, SMALLEST_BUCKET))
        LACE_TRY(send_bucket(exchange, gradients));
    return lace_team_advance_sums(exchange->team);
}

lace_status lace_exchange_finish(lace_exchange *exchange, float *gradients) {
    lace_device *device = exchange->device;
    LACE_TRY(send_bucket(exchange, gradients));
    if (exchange->nccl) return lace_nccl_finish_sums(exchange->nccl);
    LACE_TRY(lace_team_finish_sums(exchange->team));
    if (!exchange->staged) return LACE_OK;
    return device->backend->upload(device, gradients, exchange->staged, array_bytes(exchange));
}
