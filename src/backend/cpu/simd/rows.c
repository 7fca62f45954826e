/* Kernels that move rows in and out of matrices, and columns between them. */
#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"

enum { ROW_COST = 16 }; /* of finding a row, in moves of a float */

typedef struct moving {
    lace_matrix from, to;
    const lace_merge *merge;
    const int32_t *index;
} moving;

static void average_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const moving job = *(const moving *)context;
    const int32_t *first = job.merge->first, *members = job.merge->members;
    for (int64_t site = begin; site < end; site++) {
        const int32_t count = first[site + 1] - first[site], *rows = members + first[site];
        float *y = lace_row_of(job.to, site);
        if (count == 1) {
            put_span(y, lace_row_of(job.from, rows[0]), job.to.channels, false);
            continue;
        }
        for (int32_t c = 0; c < job.to.channels; c++) {
            double sum = 0.0; /* so that the order of the caller's rows hardly shows */
            for (int32_t i = 0; i < count; i++) sum += lace_row_of(job.from, rows[i])[c];
            y[c] = (float)(sum / count);
        }
    }
}

static lace_status import_rows(lace_device *device, const float *values, int64_t rows,
                               const lace_merge *merge, int64_t sites, lace_matrix y) {
    const int64_t filled = LACE_MIN(merge ? sites : rows, y.rows);
    zero_span(lace_row_of(y, filled), (y.rows - filled) * y.channels);
    if (!merge)
        return device->backend->copy(device, y.data, values,
                                     (size_t)(filled * y.channels) * sizeof *values);
    lace_pass(device, filled, y.channels + ROW_COST, average_rows,
              &(moving){{(float *)values, rows, y.channels}, y, merge});
    return LACE_OK;
}

static void pick_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const moving job = *(const moving *)context;
    for (int64_t row = begin; row < end; row++)
        put_span(lace_row_of(job.to, row), lace_row_of(job.from, job.index[row]), job.to.channels,
                 false);
}

static lace_status export_rows(lace_device *device, lace_matrix x, const int32_t *index,
                               int64_t rows, float *values) {
    if (!index)
        return device->backend->copy(device, values, x.data,
                                     (size_t)(rows * x.channels) * sizeof *values);
    lace_pass(device, rows, x.channels + ROW_COST, pick_rows,
              &(moving){x, {values, rows, x.channels}, .index = index});
    return LACE_OK;
}

static void copy_some_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_column_copy copy = *(const lace_column_copy *)context;
    const int32_t count = copy.channels.count, *index = copy.channels.index;
    for (int64_t row = begin; row < end; row++) {
        const float *from = lace_row_of(copy.from, row) + copy.from_first;
        float *to = lace_row_of(copy.to, row) + copy.to_first;
        if (!index)
            put_span(to, from, count, copy.accumulate);
        else if (copy.gather)
            for (int32_t c = 0; c < count; c++)
                to[c] = copy.accumulate ? to[c] + from[index[c]] : from[index[c]];
        else
            for (int32_t c = 0; c < count; c++)
                to[index[c]] = copy.accumulate ? to[index[c]] + from[c] : from[c];
    }
}

static lace_status copy_columns(lace_device *device, const lace_column_copy *copy) {
    lace_pass(device, copy->from.rows, copy->channels.count, copy_some_rows, (void *)copy);
    return LACE_OK;
}

void LACE_SIMD(lace_install_rows)(lace_cpu_table *table) {
    table->backend.import_rows = import_rows;
    table->backend.export_rows = export_rows;
    table->backend.copy_columns = copy_columns;
}
