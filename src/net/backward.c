#include "net/backward.h"

#include "layers/input.h"
#include "net/batch.h"
#include "net/results.h"

#include <string.h>

lace_status lace_engine_seed(lace_engine *engine, const lace_feed *feed, lace_run *run,
                             int32_t result, bool background, const lace_view *gradient) {
    lace_device *device = &engine->device;
    lace_tensor *tensor = engine->results[result];
    lace_segment_reduce sum = {.from = *gradient,
                               .merge = feed->results[result].merge,
                               .segments = tensor->sites->count + background,
                               .reduction = LACE_REDUCE_SUM};
    LACE_TRY(lace_view_check(device, gradient));
    LACE_TRY(lace_view_check_shape(gradient,
                                   lace_feed_result_rows(feed, &feed->results[result]) + background,
                                   tensor->values.channels, "row of that output"));
    if (!tensor->wants_gradient) return LACE_OK;
    LACE_TRY(lace_views_upload(device, &device->memory, &sum.from, 1));
    LACE_TRY(lace_matrix_take(device, tensor->values.rows, tensor->values.channels, &sum.y));
    LACE_TRY(device->backend->segment_reduce(device, &sum));
    if (sum.from.data != gradient->data) lace_pool_give(&device->memory, sum.from.data);
    return lace_tensor_seed(run, tensor, sum.y);
}

lace_update_part lace_gradient_part(const lace_run *run, const lace_layer *layer,
                                    const lace_parameter *parameter) {
    lace_update_part part = {.offset = parameter->offset,
                             .planes = 1,
                             .rows = lace_all_channels(1),
                             .columns = run->placements[layer->index].channels};
    if (parameter->role == LACE_PARAMETER_FILTER) {
        const lace_filter *filter = &run->filters[layer->index];
        part.planes = filter->taps;
        part.rows =
            filter->groups > 1 ? lace_all_channels(filter->in.total / filter->groups) : filter->in;
    } else if (parameter->role == LACE_PARAMETER_OFFSETS) {
        part.rows = lace_all_channels((int32_t)parameter->shape[0]);
        part.columns = lace_all_channels((int32_t)parameter->shape[1]);
    }
    return part;
}

typedef struct rewinding {
    const lace_run *run;
    float *const *wanted; /* the caller's, or NULL */
    float **written;      /* where the steps write: the caller's own, or scratch */
    bool *reached;        /* by layer index */
} rewinding;

static bool has_gradient(const rewinding *work, const lace_layer *layer,
                         const lace_parameter *parameter) {
    return work->reached[layer->index] && !layer->frozen && parameter->role != LACE_PARAMETER_FIXED;
}

static lace_status assign(const rewinding *work, const lace_layer *layer,
                          const lace_parameter *parameter) {
    lace_device *device = work->run->device;
    float *wanted = work->wanted ? work->wanted[parameter->index] : NULL;
    const int64_t count = lace_parameter_count(parameter);
    work->written[parameter->index] = wanted;
    if (wanted && has_gradient(work, layer, parameter)) {
        const lace_update_part part = lace_gradient_part(work->run, layer, parameter);
        if (!part.rows.index && !part.columns.index) return LACE_OK;
    }
    if (wanted) LACE_TRY(device->backend->zero(device, wanted, (size_t)count * sizeof *wanted));
    if (work->reached[layer->index])
        LACE_TAKE(&device->memory, work->written[parameter->index], count);
    return LACE_OK;
}

static lace_status spread(const rewinding *work, const lace_layer *layer,
                          const lace_parameter *parameter) {
    lace_device *device = work->run->device;
    float *wanted = work->wanted ? work->wanted[parameter->index] : NULL;
    const float *written = work->written[parameter->index];
    if (!wanted || wanted == written || !has_gradient(work, layer, parameter)) return LACE_OK;
    const lace_update_part part = lace_gradient_part(work->run, layer, parameter);
    return device->backend->spread_gradient(device, &part, written, wanted);
}

typedef lace_status parameter_task(const rewinding *, const lace_layer *, const lace_parameter *);

static lace_status for_parameters(const lace_model *model, const rewinding *work,
                                  parameter_task *task) {
    for (const lace_layer *layer = model->layers + 1; layer <= lace_model_last(model); layer++)
        for (int32_t i = 0; i < layer->parameter_count; i++)
            LACE_TRY(task(work, layer, &layer->parameters[i]));
    return LACE_OK;
}

lace_status lace_engine_backward(lace_engine *engine, const lace_feed *feed, lace_run *run,
                                 float *const *gradients) {
    const lace_model *model = engine->model;
    rewinding work = {run, gradients};
    LACE_TAKE(&engine->device.host, work.written, model->info.tensor_count);
    LACE_TAKE(&engine->device.host, work.reached, model->info.layer_count + 1);
    memset(work.reached, 0, ((size_t)model->info.layer_count + 1) * sizeof *work.reached);
    for (int32_t i = 0; i < feed->result_count; i++)
        work.reached[feed->results[i].layer->index] |= engine->results[i]->gradient.data != NULL;
    lace_mark_gradient_flow(model, work.reached);
    LACE_TRY(for_parameters(model, &work, assign));
    run->gradients = work.written;
    LACE_TRY(lace_tape_rewind(run));
    return for_parameters(model, &work, spread);
}

/* Shares each site's gradient among its rows. With no gradient there are no rows to read. */
static lace_row_gather rows_of_gradient(const lace_tensor *given, const lace_intake *intake) {
    lace_row_gather gather = {.x = given->gradient};
    if (!gather.x.data) return (lace_row_gather){.x.channels = given->values.channels};
    gather.index = intake->merged ? intake->merge.site_of_row : NULL;
    gather.shared_by = intake->merged ? intake->merge.first : NULL;
    return gather;
}

/* `points` layers read the batch's features too. */
static lace_status add_points(lace_engine *engine, const lace_feed *feed, lace_row_gather *gather) {
    lace_device *device = &engine->device;
    for (const lace_layer *layer = engine->model->layers + 1; layer <= feed->last; layer++) {
        if (layer->type != &lace_points_layer || !feed->needed[layer->index]) continue;
        const lace_matrix own = engine->given[layer->index]->gradient;
        if (!own.data) continue;
        lace_matrix sum;
        LACE_TRY(lace_matrix_take(device, own.rows, own.channels, &sum));
        gather->to = lace_matrix_view(device, sum);
        LACE_TRY(device->backend->gather_rows(device, gather));
        LACE_TRY(device->backend->add(device, sum, own, LACE_IDENTITY, sum));
        *gather = (lace_row_gather){sum};
    }
    return LACE_OK;
}

lace_status lace_engine_input_gradient(lace_engine *engine, const lace_feed *feed,
                                       lace_view *view) {
    const lace_model *model = engine->model;
    const lace_layer *layer = NULL;
    for (int32_t i = 0; view->name && i < model->info.input_count; i++)
        if (!strcmp(view->name, model->inputs[i].name))
            layer = &model->layers[model->inputs[i].layer + 1];
    if (!layer || layer > feed->last || !lace_feed_has_intake(feed, layer))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the pass read no input \"%.60s\"",
                         view->name ? view->name : "");
    if (!lace_view_is_floating(view))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the gradient of \"%s\" must be floating point",
                         view->name);
    const lace_intake *intake = &feed->intakes[layer->index];
    lace_row_gather gather = rows_of_gradient(engine->given[layer->index], intake);
    if (layer->index == 0) LACE_TRY(add_points(engine, feed, &gather));
    gather.scale = intake->scale;
    LACE_TRY(
        lace_view_make_room(&engine->device, NULL, view, intake->view.rows, layer->form.channels));
    return lace_engine_export(engine, gather, view);
}
