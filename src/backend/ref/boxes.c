/* From a detector's maps to its boxes, one sample and head at a time: see box_work.h. */
#include "backend/ref/detection.h"
#include "backend/ref/ref.h"
#include "base/order.h"

#include <stdlib.h>

typedef struct candidate {
    uint64_t key; /* first, so that candidates sort as keys do */
    lace_detection box;
} candidate;

typedef struct search {
    const lace_box_work *work;
    lace_box_tally *tally;
    lace_view x;
    int32_t *coords, *taken;
    uint64_t *keys;
    candidate *candidates;
    lace_footprint *kept;
} search;

static int best_first(const void *a, const void *b) {
    return LACE_COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

static int64_t keep_best(uint64_t *keys, int64_t count, int64_t most) {
    qsort(keys, (size_t)count, sizeof *keys, best_first);
    return LACE_MIN(count, most);
}

/* Leaves the best keys, and gives their number. They are thinned whenever they fill their room. */
static int64_t select_keys(const search *job, int32_t head, int64_t begin, int64_t end) {
    const lace_box_work *work = job->work;
    int64_t count = 0;
    uint64_t least = 0;
    for (int64_t row = begin; row < end; row++)
        for (int32_t i = work->head_starts[head]; i < work->head_starts[head + 1]; i++) {
            float logit;
            lace_best_channel(&job->x, row, work->proposals[i].score, work->proposals[i].labels,
                              &logit);
            job->tally->not_numbers |= isnan(logit) != 0;
            const uint64_t key = lace_box_key(logit, (uint32_t)(row * work->proposal_count + i));
            if (logit > work->least_logit && key > least) job->keys[count++] = key;
            if (count < 2 * (int64_t)work->candidates) continue;
            count = keep_best(job->keys, count, work->candidates);
            least = job->keys[count - 1];
        }
    return keep_best(job->keys, count, work->candidates);
}

static void decode(const search *job, int64_t count) {
    const lace_box_work *work = job->work;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t number = lace_box_number(job->keys[i]);
        const int64_t row = number / (uint32_t)work->proposal_count;
        const int32_t *site = job->coords + row * (1 + work->sites->field.dims);
        candidate *made = &job->candidates[i];
        made->box.sample = (float)site[0];
        made->key = lace_box_decode(work, &job->x, number, site[1 + work->axes[0]],
                                    site[1 + work->axes[1]], &made->box);
    }
    qsort(job->candidates, (size_t)count, sizeof *job->candidates, best_first);
}

static void suppress(const search *job, int64_t count) {
    const lace_box_work *work = job->work;
    int32_t kept = 0;
    memset(job->taken, 0, (size_t)work->class_count * sizeof *job->taken);
    for (const candidate *at = job->candidates; at < job->candidates + count && at->key; at++) {
        const lace_footprint own = lace_footprint_of(&at->box);
        int32_t other = 0;
        while (other < kept && !lace_box_suppresses(work, &job->kept[other], &own)) other++;
        if (other < kept || !lace_box_admit(work, own.label, job->taken)) continue;
        job->kept[kept++] = own;
        work->boxes[job->tally->boxes++] = at->box;
    }
}

lace_status lace_ref_find_boxes(lace_device *device, const lace_box_work *work,
                                lace_box_tally *tally) {
    search job = {work, tally, lace_matrix_view(device, work->x)};
    int64_t *first;
    *tally = (lace_box_tally){0};
    LACE_TRY(lace_ref_take_coords(device, work->sites, &job.coords));
    LACE_TRY(lace_ref_take_sample_rows(device, work->sites, &first));
    LACE_TAKE(&device->memory, job.taken, work->class_count);
    LACE_TAKE(&device->memory, job.keys, 2 * (int64_t)work->candidates);
    LACE_TAKE(&device->memory, job.candidates, work->candidates);
    LACE_TAKE(&device->memory, job.kept, work->candidates);
    for (int32_t sample = 0; sample < work->sites->samples; sample++)
        for (int32_t head = 0; head < work->head_count; head++) {
            const int64_t count = select_keys(&job, head, first[sample], first[sample + 1]);
            decode(&job, count);
            suppress(&job, count);
        }
    const void *scratch[] = {job.kept, job.candidates, job.keys, job.taken, first, job.coords};
    for (int i = 0; i < LACE_COUNT_OF(scratch); i++) lace_pool_give(&device->memory, scratch[i]);
    return LACE_OK;
}
