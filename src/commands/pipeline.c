#include "commands/pipeline.h"

#include "base/parallel.h"
#include "base/threads.h"

#include <stdio.h>

enum { FEWEST_LANES = 2, MOST_LANES = 8 };

/* A slot and the thread that prepares it. Of n lanes, each takes every n-th number. */
typedef struct lane {
    lace_slot slot;
    lace_pipeline *pipeline;
    pthread_t thread;
    int64_t first;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool ready, cancelled; /* under the lock; a ready slot belongs to the consumer */
    lace_status status;
    char message[LACE_MESSAGE_BYTES];
} lane;

struct lace_pipeline {
    lace_engine *engine;
    const lace_dataset *dataset;
    int32_t batch_size;
    int lane_limit, lane_count, threads_per_lane;
    lane lanes[MOST_LANES];

    /* Of the current run. */
    int active;
    int64_t end;
    lace_slot_task *prepare;
    void *context;
};

static lace_status add_lane(lace_pipeline *pipeline) {
    lane *added = &pipeline->lanes[pipeline->lane_count++];
    *added = (lane){.pipeline = pipeline,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .changed = PTHREAD_COND_INITIALIZER};
    lace_slot *slot = &added->slot;
    LACE_NEW(slot->indices, pipeline->batch_size);
    LACE_NEW(slot->keys, pipeline->batch_size);
    LACE_TRY(lace_dataset_batcher(pipeline->dataset, pipeline->threads_per_lane, &slot->batcher));
    LACE_TRY(lace_feed_create(pipeline->engine, &slot->feed));
    slot->feed->device.threads = pipeline->threads_per_lane;
    return LACE_OK;
}

lace_status lace_pipeline_create(lace_engine *engine, const lace_dataset *dataset,
                                 int32_t batch_size, lace_pipeline **pipeline) {
    LACE_NEW(*pipeline, 1);
    lace_pipeline *made = *pipeline;
    const lace_device *device = lace_engine_device(engine);
    made->engine = engine;
    made->dataset = dataset;
    made->batch_size = batch_size;
    made->lane_limit = 1;
    made->threads_per_lane = device->threads;
    if (!device->backend->on_host) {
        const int spare = device->threads - 1;
        made->lane_limit = LACE_MIN(LACE_MAX(spare, FEWEST_LANES), MOST_LANES);
        made->threads_per_lane = LACE_MAX(spare / made->lane_limit, 1);
    }
    return add_lane(made);
}

void lace_pipeline_free(lace_pipeline *pipeline) {
    for (int i = 0; pipeline && i < pipeline->lane_count; i++) {
        lace_slot *slot = &pipeline->lanes[i].slot;
        if (slot->feed) lace_feed_free(slot->feed);
        lace_batcher_free(slot->batcher);
        lace_free(slot->indices);
        lace_free(slot->keys);
    }
    lace_free(pipeline);
}

static void announce(lane *self, bool *flag, bool value) {
    pthread_mutex_lock(&self->lock);
    *flag = value;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

/* False if the run was cancelled instead. */
static bool await(lane *self, bool ready) {
    pthread_mutex_lock(&self->lock);
    while (self->ready != ready && !self->cancelled) pthread_cond_wait(&self->changed, &self->lock);
    const bool cancelled = self->cancelled;
    pthread_mutex_unlock(&self->lock);
    return !cancelled;
}

static void prepare_lane(lane *self, int64_t number) {
    const lace_pipeline *pipeline = self->pipeline;
    self->status = pipeline->prepare(pipeline->context, &self->slot, number);
    if (self->status != LACE_OK)
        snprintf(self->message, sizeof self->message, "%s", lace_last_error());
}

static void *work(void *argument) {
    lane *self = argument;
    const lace_pipeline *pipeline = self->pipeline;
    for (int64_t number = self->first; number < pipeline->end && await(self, false);
         number += pipeline->active) {
        prepare_lane(self, number);
        announce(self, &self->ready, true);
    }
    return NULL;
}

static lace_status consume_in_order(lace_pipeline *pipeline, int64_t first,
                                    lace_slot_task *consume) {
    for (int64_t number = first; number < pipeline->end; number++) {
        /* NOLINTNEXTLINE(*.DivideZero): there are lanes if there are numbers */
        lane *next = &pipeline->lanes[(number - first) % pipeline->active];
        await(next, true);
        if (next->status != LACE_OK) return LACE_FAIL(next->status, "%s", next->message);
        LACE_TRY(consume(pipeline->context, &next->slot, number));
        announce(next, &next->ready, false);
    }
    return LACE_OK;
}

static void prepare_lanes(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    lace_pipeline *pipeline = context;
    for (lane *each = pipeline->lanes + begin; each < pipeline->lanes + end; each++)
        prepare_lane(each, each->first);
}

/* Threads share a small batch badly, so after one, each thread prepares a batch of its own. */
static lace_status run_in_turns(lace_pipeline *pipeline, int64_t first, lace_slot_task *consume) {
    enum { FEWEST_SAMPLES = 8, MOST_ROWS = 1 << 15 };
    const int threads = pipeline->threads_per_lane;
    for (int64_t number = first, wanted = 1; number < pipeline->end;) {
        const int64_t count = LACE_MIN(wanted, pipeline->end - number);
        while (pipeline->lane_count < count) LACE_TRY(add_lane(pipeline));
        for (int i = 0; i < count; i++) pipeline->lanes[i].first = number + i;
        lace_parallel_for(threads, count, 1, prepare_lanes, pipeline);
        for (lane *each = pipeline->lanes; each < pipeline->lanes + count; each++, number++) {
            if (each->status != LACE_OK) return LACE_FAIL(each->status, "%s", each->message);
            LACE_TRY(consume(pipeline->context, &each->slot, number));
        }
        const bool small = pipeline->batch_size >= FEWEST_SAMPLES &&
                           pipeline->lanes[0].slot.filled.batch.feature_rows <= MOST_ROWS;
        wanted = small ? LACE_MIN(threads, MOST_LANES) : 1;
    }
    return LACE_OK;
}

/* Without all its threads, the run begins again in turns. */
static lace_status run_ahead(lace_pipeline *pipeline, int64_t first, lace_slot_task *consume) {
    int started = 0;
    for (; started < pipeline->active; started++) {
        lane *next = &pipeline->lanes[started];
        next->first = first + started;
        next->ready = next->cancelled = false;
        if (!lace_thread_start(&next->thread, work, next)) break;
    }
    const bool all_run = started == pipeline->active;
    const lace_status status = all_run ? consume_in_order(pipeline, first, consume) : LACE_OK;
    for (int i = 0; i < started; i++) {
        lane *next = &pipeline->lanes[i];
        announce(next, &next->cancelled, true);
        pthread_join(next->thread, NULL);
    }
    return all_run ? status : run_in_turns(pipeline, first, consume);
}

lace_status lace_pipeline_run(lace_pipeline *pipeline, int64_t first, int64_t end,
                              lace_slot_task *prepare, lace_slot_task *consume, void *context) {
    pipeline->active = (int)LACE_MIN(end - first, pipeline->lane_limit);
    pipeline->end = end;
    pipeline->prepare = prepare;
    pipeline->context = context;
    while (pipeline->lane_count < pipeline->active) LACE_TRY(add_lane(pipeline));
    return (pipeline->active > 1 ? run_ahead : run_in_turns)(pipeline, first, consume);
}

lace_status lace_slot_fill(lace_slot *slot, int32_t count, bool augmented) {
    slot->feed->faulty_row = -1;
    const lace_batch_request request = {slot->indices, count, augmented ? slot->keys : NULL};
    return lace_batcher_fill(slot->batcher, &request, &slot->filled);
}

lace_status lace_slot_blame(const lace_slot *slot, const lace_dataset *dataset,
                            lace_status status) {
    if (status == LACE_OK) return status;
    const lace_filled_batch *filled = &slot->filled;
    const int64_t row = slot->feed->faulty_row;
    if (row < 0 || row >= filled->batch.feature_rows) {
        lace_error_prefix("%s", filled->batch.samples == 1
                                    ? lace_dataset_file(dataset, slot->indices[0])
                                    : dataset->source->path);
        return status;
    }
    int32_t sample = 0;
    while (filled->first_row[sample + 1] <= row) sample++;
    return LACE_FAIL(status, "%s: sample %lld: row %lld has a feature that is not finite%s",
                     lace_dataset_file(dataset, slot->indices[sample]),
                     (long long)slot->indices[sample], (long long)filled->file_rows[row],
                     slot->feed->device.dtype == LACE_F16 ? " in fp16, whose largest is 65504"
                                                          : "");
}
