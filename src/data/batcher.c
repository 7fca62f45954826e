/* Each thread appends the samples that it encodes to rows of its own; a second pass puts them in
 * order. All arrays are kept and only ever grow, so a steady state allocates nothing. */
#include "data/batcher.h"

#include "base/parallel.h"
#include "base/processors.h"

#include <math.h>
#include <string.h>

/* Samples are handed to threads in runs, as rows of a table are too small to share one by one. */
enum { RUNS_PER_THREAD = 8 };

typedef enum row_placing { PLACED_DENSELY, PLACED_BY_COORDS, PLACED_BY_POINTS } row_placing;
typedef enum row_column { PLACES, FEATURES, ROW_LABELS, FILE_ROWS, COLUMNS } row_column;

typedef struct row_store {
    int64_t rows;
    struct {
        char *bytes;
        int64_t capacity;
    } columns[COLUMNS];
} row_store;

typedef struct workspace {
    lace_pool scratch;
    row_store store;
    lace_buffer named;
} workspace;

/* Where a sample's rows wait. */
typedef struct parcel {
    int worker;
    row_placing placing;
    int64_t first, rows, dropped;
} parcel;

struct lace_batcher {
    const lace_source *source;
    const lace_encoder *encoder;
    lace_class_map classes; /* borrowed */
    const lace_named_spec *specs;
    int32_t spec_count;
    int threads;
    workspace *workers;

    /* The batch in hand. */
    const lace_batch_request *request;
    int64_t run_length;
    lace_pool per_sample; /* holds the arrays below */
    parcel *parcels;
    lace_named_piece *pieces; /* [spec_count, samples] */
    int64_t *first_row;
    int32_t *labels;
    float *targets, *weights;
    row_store ordered;
};

static int64_t row_bytes(const lace_batcher *batcher, row_placing placing, row_column column) {
    static const size_t place_bytes[] = {
        [PLACED_BY_COORDS] = sizeof(int32_t), [PLACED_BY_POINTS] = sizeof(double)};
    switch (column) {
    case PLACES: return (1 + batcher->encoder->field.dims) * (int64_t)place_bytes[placing];
    case FEATURES: return batcher->encoder->channels * (int64_t)sizeof(float);
    case ROW_LABELS: return batcher->source->labelling == LACE_LABEL_PER_ROW ? sizeof(int32_t) : 0;
    default: return sizeof(int64_t);
    }
}

/* Even an empty column has an address, as that is how a batch tells its placing. */
static lace_status reserve_rows(const lace_batcher *batcher, row_placing placing, int64_t rows,
                                row_store *store) {
    for (int c = 0; c < COLUMNS; c++)
        LACE_RESERVE(store->columns[c].bytes, store->columns[c].capacity,
                     rows * row_bytes(batcher, placing, c) + 1);
    return LACE_OK;
}

static void *row_address(const lace_batcher *batcher, const row_store *store, row_placing placing,
                         row_column column, int64_t row) {
    return store->columns[column].bytes + row * row_bytes(batcher, placing, column);
}

static void write_places(const lace_encoded *encoded, int dims, int32_t sample, void *places) {
    int32_t *coords = places;
    double *points = places;
    for (int64_t row = 0; encoded->coords && row < encoded->rows; row++) {
        *coords++ = sample;
        for (int axis = 0; axis < dims; axis++) *coords++ = encoded->coords[row * dims + axis];
    }
    for (int64_t row = 0; encoded->points && row < encoded->rows; row++) {
        *points++ = sample;
        for (int axis = 0; axis < dims; axis++) *points++ = encoded->points[row * dims + axis];
    }
}

static lace_status append_rows(lace_batcher *batcher, int32_t sample, const lace_encoded *encoded,
                               int worker) {
    row_store *store = &batcher->workers[worker].store;
    const row_placing placing = encoded->coords   ? PLACED_BY_COORDS
                                : encoded->points ? PLACED_BY_POINTS
                                                  : PLACED_DENSELY;
    const int64_t first = store->rows;
    batcher->parcels[sample] = (parcel){worker, placing, first, encoded->rows, encoded->dropped};
    LACE_TRY(reserve_rows(batcher, placing, first + encoded->rows, store));
    store->rows += encoded->rows;

    write_places(encoded, batcher->encoder->field.dims, sample,
                 row_address(batcher, store, placing, PLACES, first));
    if (encoded->rows > 0)
        memcpy(row_address(batcher, store, placing, FEATURES, first), encoded->features,
               (size_t)(encoded->rows * row_bytes(batcher, placing, FEATURES)));
    int64_t *file_rows = row_address(batcher, store, placing, FILE_ROWS, first);
    for (int64_t row = 0; row < encoded->rows; row++)
        file_rows[row] = encoded->file_rows ? encoded->file_rows[row] : row;
    if (batcher->source->labelling != LACE_LABEL_PER_ROW) return LACE_OK;
    int32_t *labels = row_address(batcher, store, placing, ROW_LABELS, first);
    if (encoded->labels)
        return lace_class_map_apply(&batcher->classes, encoded->labels, encoded->rows, labels);
    for (int64_t row = 0; row < encoded->rows; row++) labels[row] = -1;
    return LACE_OK;
}

static lace_status encode_sample(lace_batcher *batcher, int32_t sample, const lace_raw *raw,
                                 int worker) {
    const lace_encoder *encoder = batcher->encoder;
    const uint64_t *keys = batcher->request->augment_keys;
    lace_random random = {keys ? keys[sample] : 0};
    lace_encoded encoded = {0};
    LACE_TRY(encoder->type->encode(encoder, raw, keys ? &random : NULL,
                                   &batcher->workers[worker].scratch, &encoded));
    batcher->weights[sample] = raw->weight;
    if (batcher->source->labelling == LACE_LABEL_PER_SAMPLE)
        LACE_TRY(lace_class_map_apply(&batcher->classes, &raw->label, 1, &batcher->labels[sample]));
    for (int32_t t = 0; t < encoder->target_count; t++)
        batcher->targets[(int64_t)sample * encoder->target_count + t] =
            encoded.targets ? encoded.targets[t] : NAN;
    for (int64_t i = 0; i < batcher->spec_count; i++)
        LACE_TRY(lace_named_take(&batcher->specs[i], raw, &encoded, &batcher->workers[worker].named,
                                 &batcher->pieces[i * batcher->request->count + sample]));
    return append_rows(batcher, sample, &encoded, worker);
}

static lace_status encode_run(void *context, int64_t run, int worker) {
    lace_batcher *batcher = context;
    const lace_source *source = batcher->source;
    lace_pool *scratch = &batcher->workers[worker].scratch;
    const int64_t end = LACE_MIN((run + 1) * batcher->run_length, batcher->request->count);
    for (int64_t sample = run * batcher->run_length; sample < end; sample++) {
        const int64_t index = batcher->request->indices[sample];
        lace_pool_reset(scratch);
        lace_raw raw;
        LACE_TRY(lace_source_get(source, index, scratch, &raw));
        const lace_status status = encode_sample(batcher, (int32_t)sample, &raw, worker);
        if (status == LACE_OK) continue;
        if (source->file && raw.kind == LACE_RAW_CLOUD && raw.shape.file_rows)
            lace_error_prefix("%s: sample %lld", source->file(source, index), (long long)index);
        else if (source->file)
            lace_error_prefix("%s", source->file(source, index));
        else
            lace_error_prefix("%s: sample %lld", source->path, (long long)index);
        return status;
    }
    return LACE_OK;
}

static void move_parcels(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_batcher *batcher = context;
    for (int64_t sample = begin; sample < end; sample++) {
        const parcel *p = &batcher->parcels[sample];
        const row_store *from = &batcher->workers[p->worker].store;
        for (int c = 0; c < COLUMNS; c++)
            memcpy(
                row_address(batcher, &batcher->ordered, p->placing, c, batcher->first_row[sample]),
                row_address(batcher, from, p->placing, c, p->first),
                (size_t)(p->rows * row_bytes(batcher, p->placing, c)));
    }
}

/* Gives the store that holds the rows in order: a worker's own, if it encoded them all so. */
static lace_status put_in_order(lace_batcher *batcher, row_placing placing,
                                const row_store **store) {
    const int32_t count = batcher->request->count;
    bool in_order = count > 0;
    batcher->first_row[0] = 0;
    for (int32_t sample = 0; sample < count; sample++) {
        const parcel *p = &batcher->parcels[sample];
        if (p->placing != placing)
            return LACE_FAIL(LACE_ERROR_DATA, "%s: dense and sparse samples cannot share a batch",
                             batcher->source->path);
        in_order &=
            p->worker == batcher->parcels[0].worker && p->first == batcher->first_row[sample];
        batcher->first_row[sample + 1] = batcher->first_row[sample] + p->rows;
    }
    *store = in_order ? &batcher->workers[batcher->parcels[0].worker].store : &batcher->ordered;
    if (in_order) return LACE_OK;
    LACE_TRY(reserve_rows(batcher, placing, batcher->first_row[count], &batcher->ordered));
    lace_parallel_for(batcher->threads, count, batcher->run_length, move_parcels, batcher);
    return LACE_OK;
}

static lace_status begin_batch(lace_batcher *batcher, const lace_batch_request *request) {
    const int64_t count = request->count;
    batcher->request = request;
    batcher->run_length = LACE_MAX(1, count / (RUNS_PER_THREAD * batcher->threads));
    for (int w = 0; w < batcher->threads; w++) {
        workspace *worker = &batcher->workers[w];
        worker->store.rows = worker->named.size = 0;
        worker->named.status = LACE_OK;
    }
    lace_pool *pool = &batcher->per_sample;
    lace_pool_reset(pool);
    LACE_TAKE(pool, batcher->parcels, count);
    LACE_TAKE(pool, batcher->pieces, count * batcher->spec_count);
    LACE_TAKE(pool, batcher->first_row, count + 1);
    LACE_TAKE(pool, batcher->labels, count);
    LACE_TAKE(pool, batcher->weights, count);
    LACE_TAKE(pool, batcher->targets, count * batcher->encoder->target_count);
    return LACE_OK;
}

static void attach_labels(const lace_batcher *batcher, const row_store *store, lace_batch *batch) {
    switch (batcher->source->labelling) {
    case LACE_UNLABELLED: return;
    case LACE_LABEL_PER_ROW:
        batch->label_rows = batch->feature_rows;
        batch->labels = (const int32_t *)store->columns[ROW_LABELS].bytes;
        return;
    case LACE_LABEL_PER_SAMPLE: batch->labels = batcher->labels; break;
    case LACE_TARGETS_PER_SAMPLE: batch->targets = batcher->targets; break;
    }
    batch->label_rows = batch->samples;
    if (batcher->source->weighted) batch->weights = batcher->weights;
}

static lace_status attach_named(lace_batcher *batcher, lace_batch *batch) {
    lace_view *views = NULL;
    LACE_TAKE(&batcher->per_sample, views, 2 * (int64_t)batcher->spec_count);
    batch->views = views;
    for (int64_t i = 0; i < batcher->spec_count; i++)
        LACE_TRY(lace_named_join(&batcher->specs[i], batcher->pieces + i * batch->samples,
                                 batch->samples, batch->dims, &batcher->per_sample, views,
                                 &batch->view_count));
    return LACE_OK;
}

void lace_batcher_carry(lace_batcher *batcher, const lace_named_spec *specs, int32_t count) {
    batcher->specs = specs;
    batcher->spec_count = count;
}

lace_status lace_batcher_fill(lace_batcher *batcher, const lace_batch_request *request,
                              lace_filled_batch *filled) {
    LACE_TRY(begin_batch(batcher, request));
    const int64_t runs = lace_divide_up(request->count, batcher->run_length);
    LACE_TRY(lace_parallel_try(batcher->threads, runs, encode_run, batcher));
    const row_placing placing = request->count > 0 ? batcher->parcels[0].placing : PLACED_BY_COORDS;
    const row_store *store = NULL;
    LACE_TRY(put_in_order(batcher, placing, &store));

    const int64_t rows = batcher->first_row[request->count];
    const void *places = store->columns[PLACES].bytes;
    *filled =
        (lace_filled_batch){.batch = {.size = sizeof filled->batch,
                                      .samples = request->count,
                                      .dims = batcher->encoder->field.dims,
                                      .channels = batcher->encoder->channels,
                                      .coord_rows = placing == PLACED_DENSELY ? 0 : rows,
                                      .coords = placing == PLACED_BY_COORDS ? places : NULL,
                                      .points = placing == PLACED_BY_POINTS ? places : NULL,
                                      .voxel = batcher->encoder->voxel,
                                      .feature_rows = rows,
                                      .features = (const float *)store->columns[FEATURES].bytes},
                            .first_row = batcher->first_row,
                            .file_rows = (const int64_t *)store->columns[FILE_ROWS].bytes};
    attach_labels(batcher, store, &filled->batch);
    for (int32_t sample = 0; sample < request->count; sample++)
        filled->dropped += batcher->parcels[sample].dropped;
    return batcher->spec_count ? attach_named(batcher, &filled->batch) : LACE_OK;
}

lace_status lace_batcher_create(const lace_source *source, const lace_encoder *encoder,
                                const lace_class_map *classes, int threads,
                                lace_batcher **batcher) {
    LACE_NEW(*batcher, 1);
    **batcher = (lace_batcher){.source = source,
                               .encoder = encoder,
                               .classes = classes ? *classes : (lace_class_map){0},
                               .threads = threads > 0 ? threads : lace_default_threads()};
    (*batcher)->workers = lace_alloc((*batcher)->threads, sizeof(workspace));
    if ((*batcher)->workers) return LACE_OK;
    lace_batcher_free(*batcher);
    *batcher = NULL;
    return LACE_ERROR_MEMORY;
}

static void free_store(row_store *store) {
    for (int c = 0; c < COLUMNS; c++) lace_free(store->columns[c].bytes);
}

void lace_batcher_free(lace_batcher *batcher) {
    if (!batcher) return;
    for (int w = 0; batcher->workers && w < batcher->threads; w++) {
        lace_pool_free(&batcher->workers[w].scratch);
        free_store(&batcher->workers[w].store);
        lace_buffer_free(&batcher->workers[w].named);
    }
    free_store(&batcher->ordered);
    lace_pool_free(&batcher->per_sample);
    lace_free(batcher->workers);
    lace_free(batcher);
}
