/* The optimiser's step. All tensors are cut into pieces of whole rows, which one pass measures and
 * another updates. Under a subset of columns whole rows are worked out and the kept lanes stored.
 */
#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"

#include <float.h>

enum { PIECE_FLOATS = 8192 };

/* Some of a part's `planes * rows.count` rows. */
typedef struct piece {
    const lace_update_part *part;
    int64_t begin, end;
    double squares;
} piece;

typedef struct stepping {
    const lace_update *update;
    lace_step_factors factors;
    piece *pieces;
    int64_t stride;
    float *spread; /* [threads, 2, stride]: a gradient at its own columns, and 1 at each of those */
} stepping;

/* Lists the pieces unless `pieces` is NULL, and counts them. */
static int64_t cut_pieces(const lace_update *update, piece *pieces) {
    int64_t count = 0;
    for (const lace_update_part *part = update->parts; part < update->parts + update->part_count;
         part++) {
        const int64_t rows = (int64_t)part->planes * part->rows.count;
        const int64_t step = PIECE_FLOATS / (part->columns.total + 1) + 1;
        for (int64_t row = 0; row < rows; row += step, count++)
            if (pieces) pieces[count] = (piece){part, row, LACE_MIN(row + step, rows)};
    }
    return count;
}

static const float *gradients_of(const stepping *job, const piece *mine) {
    return job->update->gradients + mine->part->offset + mine->begin * mine->part->columns.count;
}

static double sum_squares(const float *values, int64_t count) {
    enum { STEP = 4 * LACE_LANES };
    lace_vec sums[4] = {{0}};
    int64_t i = 0;
    for (; i + STEP <= count; i += STEP) {
        LACE_UNROLL for (int v = 0; v < 4; v++) {
            const lace_vec value = vec_load(values + i + v * LACE_LANES);
            sums[v] = vec_fma(value, value, sums[v]);
        }
    }
    double total = vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    if (!isfinite(total)) total = 0.0, i = 0; /* only doubles can tell huge from infinite */
    for (; i < count; i++) total += (double)values[i] * values[i];
    return total;
}

static void measure_pieces(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const stepping *job = context;
    for (piece *mine = job->pieces + begin; mine < job->pieces + end; mine++)
        mine->squares = sum_squares(gradients_of(job, mine),
                                    (mine->end - mine->begin) * mine->part->columns.count);
}

/* Consecutive weights from `first` on. Unless `kept` is NULL, only those where it is 1 change. */
typedef struct run {
    int64_t first, count;
    const float *gradients, *kept;
    float share;
} run;

/* State that has decayed this far would stay denormal, which is slow on many processors. */
LACE_KERNEL lace_vec flush_to_zero(lace_vec state) {
    return vec_select(vec_abs(state) < FLT_MIN, vec_zero(), state);
}

LACE_KERNEL void store_kept(float *to, lace_vec value, const float *kept, int64_t left) {
    if (kept) value = vec_select(vec_load(kept) > 0.0F, value, vec_load_up_to(to, left));
    vec_store_up_to(to, value, left);
}

LACE_KERNEL void update_run_as(lace_optimizer optimizer, const stepping *job,
                               const lace_update_part *shared_part, run some) {
    const lace_update update = *job->update; /* copies, which no store can change */
    const lace_update_part part = *shared_part;
    const lace_step_factors factors = job->factors;
    const bool has_second = optimizer > LACE_NAG;
    for (int64_t at = 0; at < some.count; at += LACE_LANES) {
        const int64_t i = some.first + at, left = some.count - at;
        const float *kept = some.kept ? some.kept + at : NULL;
        float g[LACE_LANES], w[LACE_LANES], m[LACE_LANES], v[LACE_LANES];
        vec_store(g, vec_load_up_to(some.gradients + at, left));
        vec_store(w, vec_load_up_to(update.weights + i, left));
        vec_store(m, vec_load_up_to(update.first + i, left));
        vec_store(v, has_second ? vec_load_up_to(update.second + i, left) : vec_zero());
#pragma omp simd simdlen(LACE_LANES)
        for (int lane = 0; lane < LACE_LANES; lane++)
            lace_update_weight(optimizer, &update, &part, &factors, some.share, g[lane], &w[lane],
                               &m[lane], &v[lane]);
        store_kept(update.weights + i, vec_load(w), kept, left);
        store_kept(update.first + i, flush_to_zero(vec_load(m)), kept, left);
        if (has_second) store_kept(update.second + i, flush_to_zero(vec_load(v)), kept, left);
    }
}

static void update_run(const stepping *job, const lace_update_part *part, run some) {
    switch (job->update->optimizer) {
    case LACE_SGD: update_run_as(LACE_SGD, job, part, some); break;
    case LACE_NAG: update_run_as(LACE_NAG, job, part, some); break;
    case LACE_ADAM: update_run_as(LACE_ADAM, job, part, some); break;
    case LACE_ADAGRAD: update_run_as(LACE_ADAGRAD, job, part, some); break;
    case LACE_RMSPROP: update_run_as(LACE_RMSPROP, job, part, some); break;
    case LACE_ADADELTA: update_run_as(LACE_ADADELTA, job, part, some); break;
    }
}

static void update_piece(const stepping *job, const piece *mine, float *spread) {
    const lace_update_part *part = mine->part;
    const lace_subset columns = part->columns;
    const float *gradients = gradients_of(job, mine);
    if (!columns.index && !part->rows.index && !part->row_share) {
        update_run(job, part,
                   (run){part->offset + mine->begin * columns.total,
                         (mine->end - mine->begin) * columns.total, gradients, NULL, 1.0F});
        return;
    }
    float *kept = columns.index ? spread + job->stride : NULL;
    if (kept) zero_span(spread, 2 * job->stride);
    for (int32_t c = 0; kept && c < columns.count; c++) kept[columns.index[c]] = 1.0F;
    for (int64_t i = mine->begin; i < mine->end; i++, gradients += columns.count) {
        const int32_t row = lace_subset_at(&part->rows, (int32_t)(i % part->rows.count));
        const int64_t before = i / part->rows.count * part->rows.total + row;
        for (int32_t c = 0; kept && c < columns.count; c++) spread[columns.index[c]] = gradients[c];
        update_run(job, part,
                   (run){part->offset + before * columns.total, columns.total,
                         kept ? spread : gradients, kept,
                         part->row_share ? part->row_share[row] : 1.0F});
    }
}

static void update_pieces(void *context, int64_t begin, int64_t end, int worker) {
    const stepping *job = context;
    for (int64_t i = begin; i < end; i++)
        update_piece(job, &job->pieces[i], job->spread + 2 * worker * job->stride);
}

static lace_status step(lace_device *device, const lace_update *update) {
    stepping job = {update};
    int64_t floats = 0;
    for (const lace_update_part *part = update->parts; part < update->parts + update->part_count;
         part++) {
        floats += (int64_t)part->planes * part->rows.count * part->columns.total;
        if (part->columns.index)
            job.stride = LACE_MAX(job.stride, lace_round_up(part->columns.total, LACE_LINE_FLOATS));
    }
    const int64_t count = cut_pieces(update, NULL);
    const int threads = lace_cpu_threads(device, floats);
    LACE_TAKE(&device->memory, job.pieces, count);
    LACE_TAKE(&device->memory, job.spread, 2 * threads * job.stride);
    cut_pieces(update, job.pieces);
    lace_parallel_for(threads, count, 1, measure_pieces, &job);
    double squares = 0.0;
    int32_t first_bad_part = -1;
    for (const piece *each = job.pieces; each < job.pieces + count; each++) {
        squares += each->squares;
        if (!isfinite(squares) && first_bad_part < 0)
            first_bad_part = (int32_t)(each->part - update->parts);
    }
    job.factors = lace_update_begin(update, squares, first_bad_part);
    if (job.factors.apply) lace_parallel_for(threads, count, 1, update_pieces, &job);
    lace_pool_give(&device->memory, job.spread);
    lace_pool_give(&device->memory, job.pieces);
    return LACE_OK;
}

void LACE_SIMD(lace_install_update)(lace_cpu_table *table) { table->backend.update = step; }
