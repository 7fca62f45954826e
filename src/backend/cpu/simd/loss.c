/* The losses, with a tally for each part of the rows. A softmax is taken once for all the items of
 * a row. The other kinds have few channels, and use the reference's arithmetic. */
#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"
#include "backend/ref/ref.h"

typedef struct scoring {
    const lace_loss *loss;
    int64_t part_rows, stride;
    lace_tally *tallies; /* [parts] */
    double *sums;        /* [threads, stride]: a row's gradient, except under a softmax */
} scoring;

/* The items of a row, in `listed` if there is a merge. */
typedef struct items {
    const int32_t *listed;
    int32_t first, end;
} items;

static items items_of(const lace_loss *loss, int64_t row) {
    const lace_merge *merge = loss->merge;
    if (row >= (merge ? loss->sites : loss->items)) return (items){0};
    if (!merge) return (items){NULL, (int32_t)row, (int32_t)row + 1};
    return (items){merge->members, merge->first[row], merge->first[row + 1]};
}

static int32_t item_at(items some, int32_t i) { return some.listed ? some.listed[i] : i; }

static double weight_of(const lace_loss *loss, int32_t item) {
    return loss->weights ? loss->weights[item] : 1.0;
}

/* Whether no channel before `label` is as large, and none after it larger. */
static bool is_first_largest(const float *x, int32_t label, float largest) {
    if (x[label] != largest) return false;
    for (int32_t c = 0; c < label; c++)
        if (x[c] == largest) return false;
    return true;
}

static void score_softmax(const lace_loss *loss, items some, const float *x, float *dx) {
    const int32_t channels = loss->x.channels;
    lace_tally *tally = loss->tally;
    const double factor = (double)loss->factor * tally->loss_scale;
    double weight = 0.0, sum = 0.0, log_sum = 0.0;
    float largest = 0.0F;
    for (int32_t i = some.first; i < some.end; i++) {
        const int32_t item = item_at(some, i), label = loss->labels[item];
        if (label < 0) continue;
        if (sum == 0.0) {
            largest = largest_of(x, channels);
            sum = exponentiate(x, channels, largest, dx);
            log_sum = log(sum);
        }
        weight += weight_of(loss, item);
        tally->loss += weight_of(loss, item) * (log_sum + largest - x[label]);
        tally->items += 1.0;
        tally->mistakes += !is_first_largest(x, label, largest);
    }
    tally->weight += weight;
    if (!dx) return;
    if (sum == 0.0)
        zero_span(dx, channels);
    else
        scale_span(dx, dx, channels, (float)(factor * weight / sum));
    for (int32_t i = some.first; i < some.end; i++) {
        const int32_t item = item_at(some, i), label = loss->labels[item];
        if (label >= 0) dx[label] -= (float)(factor * weight_of(loss, item));
    }
}

static void score_part(void *context, int64_t begin, int64_t end, int worker) {
    const scoring *job = context;
    lace_loss loss = *job->loss;
    lace_tally tally = {.loss_scale = loss.tally->loss_scale};
    loss.tally = &tally;
    double *sums = job->sums + worker * job->stride;
    for (int64_t row = begin; row < end; row++) {
        const items some = items_of(&loss, row);
        const float *x = lace_row_of(loss.x, row);
        float *dx = loss.dx.data ? lace_row_of(loss.dx, row) : NULL;
        if (loss.kind == LACE_LOSS_SOFTMAX) {
            score_softmax(&loss, some, x, dx);
            continue;
        }
        memset(sums, 0, (size_t)loss.x.channels * sizeof *sums);
        for (int32_t i = some.first; i < some.end; i++)
            lace_ref_score_item(&loss, item_at(some, i), x, sums);
        lace_ref_store(dx, sums, loss.x.channels, false);
    }
    job->tallies[begin / job->part_rows] = tally;
}

static lace_status score(lace_device *device, const lace_loss *loss) {
    const int64_t rows = loss->x.rows, cost = 4 * (int64_t)loss->x.channels + 128;
    scoring job = {loss, lace_part_rows(rows, lace_strip_rows(cost))};
    const int64_t parts = lace_divide_up(rows, job.part_rows);
    if (loss->kind != LACE_LOSS_SOFTMAX)
        job.stride = lace_round_up(loss->x.channels, LACE_LINE_FLOATS);
    LACE_TAKE(&device->memory, job.tallies, parts);
    LACE_TAKE(&device->memory, job.sums, device->threads * job.stride);
    lace_pass_in_parts(device, rows, cost, job.part_rows, score_part, &job);
    for (const lace_tally *part = job.tallies; part < job.tallies + parts; part++) {
        loss->tally->loss += part->loss;
        loss->tally->weight += part->weight;
        loss->tally->items += part->items;
        loss->tally->mistakes += part->mistakes;
    }
    lace_pool_give(&device->memory, job.sums);
    lace_pool_give(&device->memory, job.tallies);
    return LACE_OK;
}

void LACE_SIMD(lace_install_loss)(lace_cpu_table *table) { table->backend.loss = score; }
