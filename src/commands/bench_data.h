/* The one batch that a network is timed on, in each of the forms that a caller may have it. */
#ifndef LACE_COMMANDS_BENCH_DATA_H
#define LACE_COMMANDS_BENCH_DATA_H

#include "base/pool.h"
#include "commands/blueprint.h"
#include "train/settings.h"

enum { LACE_MOST_POINT_VIEWS = 5 };

/* Start from {job}, and free it whatever the result. */
typedef struct lace_bench_data {
    lace_job *job;
    lace_blueprint blueprint;
    lace_model *model;
    lace_train_settings settings;
    lace_batch batch; /* encoded, on the host */
    lace_buffer places, features;
    lace_pool inputs; /* the batch's views */

    /* For clouds with the same attributes: their raw points, as interleaved float32. Else no views.
     */
    lace_batch raw;
    lace_view raw_views[LACE_MOST_POINT_VIEWS];
    lace_buffer points, offsets;
} lace_bench_data;

/* `files` ends with NULL. */
lace_status lace_bench_data_load(lace_bench_data *bench, const char *network,
                                 const char *const *files);
void lace_bench_data_free(lace_bench_data *bench);

#endif
