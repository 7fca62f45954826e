/* From a detector's maps to its boxes: the settings of backend/box_work.h. It has no gradient. */
#include "layers/boxes.h"

#include "backend/box_work.h"

#include <float.h>

enum { MOST_PROPOSALS = 4096 };

typedef struct settings {
    lace_box_work work; /* without its arrays, which are the layer's constants */
    json_t *proposals, *origin, *step, *limits, *overlap, *most, *iou_weight;
    const char *axes;
    double threshold;
} settings;

#define AT(member) offsetof(settings, member)

static const lace_field_spec fields[] = {
    {"proposals", LACE_FIELD_JSON, AT(proposals), .required = true},
    {"origin", LACE_FIELD_JSON, AT(origin), .required = true},
    {"step", LACE_FIELD_JSON, AT(step), .required = true},
    {"axes", LACE_FIELD_TEXT, AT(axes)},
    {"threshold", LACE_FIELD_REAL, AT(threshold), 0.1, 0, 1},
    {"candidates", LACE_FIELD_INT, AT(work.candidates), 1000, 1, LACE_MOST_CANDIDATES},
    {"limits", LACE_FIELD_JSON, AT(limits)},
    {"overlap", LACE_FIELD_JSON, AT(overlap)},
    {"most", LACE_FIELD_JSON, AT(most)},
    {"by_class", LACE_FIELD_BOOL, AT(work.by_class)},
    {"iou_weight", LACE_FIELD_JSON, AT(iou_weight)},
    {"direction_bins", LACE_FIELD_INT, AT(work.direction_bins), 2, 1, 360},
    {"direction_offset", LACE_FIELD_REAL, AT(work.direction_offset), 0, -7, 7},
    {0},
};

typedef struct proposal_entry {
    lace_proposal read;
    json_t *anchor;
} proposal_entry;

#define NUMBER(key, member) key, LACE_FIELD_INT, offsetof(proposal_entry, read.member)
#define CHANNEL(key) NUMBER(#key, key), LACE_NO_CHANNEL, 0, LACE_MAX_CHANNELS

static const lace_field_spec proposal_fields[] = {
    {NUMBER("head", head), 0, 0, MOST_PROPOSALS},
    {NUMBER("class", label), 0, 0, LACE_MOST_BOX_CLASSES - 1},
    {NUMBER("classes", labels), 1, 1, LACE_MOST_BOX_CLASSES},
    {CHANNEL(score), .required = true},
    {CHANNEL(center), .required = true},
    {CHANNEL(z), .required = true},
    {CHANNEL(size), .required = true},
    {CHANNEL(yaw)},
    {CHANNEL(cos_sin)},
    {CHANNEL(velocity)},
    {CHANNEL(direction)},
    {CHANNEL(iou)},
    {"anchor", LACE_FIELD_JSON, offsetof(proposal_entry, anchor)},
    {0},
};

int32_t lace_boxes_class_count(const lace_layer *layer) {
    return ((const settings *)layer->settings)->work.class_count;
}

static lace_status check_channels(const lace_proposal *proposal, int32_t bins, int32_t channels) {
    const int32_t spans[][2] = {{proposal->score, proposal->labels},
                                {proposal->center, 2},
                                {proposal->z, 1},
                                {proposal->size, 3},
                                {proposal->yaw, 1},
                                {proposal->cos_sin, 2},
                                {proposal->velocity, 2},
                                {proposal->direction, bins},
                                {proposal->iou, 1}};
    for (int i = 0; i < LACE_COUNT_OF(spans); i++)
        if (spans[i][0] != LACE_NO_CHANNEL && spans[i][0] + spans[i][1] > channels)
            return LACE_FAIL(LACE_ERROR_DATA, "it reads channel %d, but the input has only %d",
                             spans[i][0] + spans[i][1] - 1, channels);
    if ((proposal->yaw == LACE_NO_CHANNEL) == (proposal->cos_sin == LACE_NO_CHANNEL))
        return LACE_FAIL(LACE_ERROR_DATA, "it needs \"yaw\" or \"cos_sin\", and not both");
    return LACE_OK;
}

static lace_status read_proposal(const json_t *json, lace_box_work *work, int32_t channels,
                                 lace_proposal *proposal) {
    proposal_entry entry = {{0}};
    double anchor[] = {0, 1, 1, 1, 0};
    LACE_TRY(lace_fields_parse(proposal_fields, json, 1, &entry));
    LACE_TRY(lace_json_numbers(entry.anchor, "anchor", LACE_COUNT_OF(anchor), anchor));
    *proposal = entry.read;
    proposal->anchored = entry.anchor;
    proposal->anchor_z = anchor[0];
    memcpy(proposal->anchor_size, anchor + 1, sizeof proposal->anchor_size);
    proposal->anchor_yaw = anchor[4];
    if (proposal->head != work->head_count && proposal->head != work->head_count - 1)
        return LACE_FAIL(LACE_ERROR_DATA, "heads must come in order, numbered from 0");
    if (proposal->head < work->head_count && (proposal->iou < 0) != (proposal[-1].iou < 0))
        return LACE_FAIL(LACE_ERROR_DATA, "all of a head's proposals have an \"iou\", or none has");
    work->head_count = proposal->head + 1;
    work->class_count = LACE_MAX(work->class_count, proposal->label + proposal->labels);
    if (work->class_count > LACE_MOST_BOX_CLASSES)
        return LACE_FAIL(LACE_ERROR_DATA, "there are at most %d classes", LACE_MOST_BOX_CLASSES);
    return check_channels(proposal, work->direction_bins, channels);
}

/* Reads a key that has one number for all classes, or if `listed` may have one for each. */
static lace_status read_by_class(const json_t *given, const lace_field_spec *spec, bool listed,
                                 int32_t classes, int32_t label, double *value) {
    if (json_is_array(given) && (!listed || json_array_size(given) != (size_t)classes))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "\"%s\" must be a number or, %sa list with one for each of the %d classes",
                         spec->key, listed ? "" : "with \"by_class\", ", classes);
    return lace_field_number(spec, json_is_array(given) ? json_array_get(given, label) : given,
                             value);
}

static lace_status read_classes(const settings *boxes, lace_box_class *classes) {
    static const lace_field_spec overlap = {"overlap", LACE_FIELD_REAL, 0, 0.1, 0, 1};
    static const lace_field_spec most = {"most", LACE_FIELD_INT, 0, INT32_MAX, 1, INT32_MAX};
    static const lace_field_spec iou_weight = {"iou_weight", LACE_FIELD_REAL, 0, 0.5, 0, 1};
    const int32_t count = boxes->work.class_count;
    const bool apart = boxes->work.by_class;
    for (int32_t i = 0; i < count; i++) {
        double read[3];
        LACE_TRY(read_by_class(boxes->overlap, &overlap, apart, count, i, &read[0]));
        LACE_TRY(read_by_class(boxes->most, &most, apart, count, i, &read[1]));
        LACE_TRY(read_by_class(boxes->iou_weight, &iou_weight, true, count, i, &read[2]));
        classes[i] = (lace_box_class){(float)read[0], (int32_t)read[1], read[2]};
    }
    return LACE_OK;
}

static lace_status read_frame(settings *boxes, int32_t dims) {
    lace_box_work *work = &boxes->work;
    double limits[] = {-INFINITY, -INFINITY, -INFINITY, INFINITY, INFINITY, INFINITY};
    LACE_TRY(lace_json_numbers(boxes->origin, "origin", 2, work->origin));
    LACE_TRY(lace_json_numbers(boxes->step, "step", 2, work->step));
    LACE_TRY(lace_json_numbers(boxes->limits, "limits", LACE_COUNT_OF(limits), limits));
    for (int i = 0; i < LACE_COUNT_OF(limits); i++)
        work->limits[i] = (float)fmin(fmax(limits[i], -FLT_MAX), FLT_MAX);
    const char *axes = boxes->axes ? boxes->axes : &"tzyx"[LACE_MAX_DIMS - dims];
    if (strlen(axes) != (size_t)dims || !strchr(axes, 'x') || !strchr(axes, 'y'))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "\"axes\" must have a letter for each of the %d axes, with x and y among "
                         "them, as \"zyx\" has for 3",
                         dims);
    work->axes[0] = (int32_t)(strchr(axes, 'x') - axes);
    work->axes[1] = (int32_t)(strchr(axes, 'y') - axes);
    return LACE_OK;
}

/* The constants are the proposals, the heads' starts, and then the classes. */
static int64_t starts_offset(const lace_box_work *work) {
    return work->proposal_count * (int64_t)sizeof(lace_proposal);
}

static int64_t classes_offset(const lace_box_work *work) {
    return starts_offset(work) + (work->proposal_count + 1) * (int64_t)sizeof(double);
}

static lace_status read_constants(lace_layer *layer) {
    settings *boxes = layer->settings;
    lace_box_work *work = &boxes->work;
    const size_t count = json_array_size(boxes->proposals);
    if (count < 1 || count > MOST_PROPOSALS)
        return LACE_FAIL(LACE_ERROR_DATA, "\"proposals\" must be a list of 1 to %d entries",
                         MOST_PROPOSALS);
    work->proposal_count = (int32_t)count;
    char *constants = layer->constants = lace_alloc(
        classes_offset(work) + LACE_MOST_BOX_CLASSES * (int64_t)sizeof(lace_box_class), 1);
    if (!constants) return LACE_ERROR_MEMORY;
    int32_t *starts = (int32_t *)(constants + starts_offset(work));
    for (int32_t i = 0; i < work->proposal_count; i++) {
        LACE_TRY_IN(read_proposal(json_array_get(boxes->proposals, (size_t)i), work,
                                  layer->form.channels, (lace_proposal *)constants + i),
                    "\"proposals\": entry %d", i + 1);
        starts[work->head_count] = i + 1;
    }
    layer->constant_bytes =
        classes_offset(work) + work->class_count * (int64_t)sizeof(lace_box_class);
    return read_classes(boxes, (lace_box_class *)(constants + classes_offset(work)));
}

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    settings *boxes = layer->settings;
    LACE_TRY(lace_need_zero_background(resolving));
    if (layer->activation != LACE_IDENTITY)
        return LACE_FAIL(LACE_ERROR_DATA, "boxes take no \"activation\"");
    LACE_TRY(read_frame(boxes, layer->form.field.dims));
    LACE_TRY(read_constants(layer));
    boxes->work.least_logit = (float)(log(boxes->threshold) - log1p(-boxes->threshold));
    layer->form.channels = LACE_BOX_COLUMNS;
    layer->form.reach = INFINITY;
    return LACE_OK;
}

/* It keeps its input's sites. To have this at all is to say that it needs some. */
static lace_status place(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement) {
    (void)layer, (void)planning, (void)placement;
    return LACE_OK;
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    (void)epilogue;
    lace_device *device = run->device;
    lace_box_work work = ((const settings *)layer->settings)->work;
    const char *constants = lace_layer_constants(layer, run);
    work.proposals = (const lace_proposal *)constants;
    work.head_starts = (const int32_t *)(constants + starts_offset(&work));
    work.classes = (const lace_box_class *)(constants + classes_offset(&work));
    work.sites = inputs[0]->sites;
    work.x = inputs[0]->values;
    const int64_t room = (int64_t)work.sites->samples * work.head_count * work.candidates;
    if (work.sites->count * work.proposal_count >= INT32_MAX || room >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "it has over 2^31 proposals; use a smaller batch");
    LACE_TAKE(&device->memory, work.boxes, room);
    lace_box_tally tally;
    LACE_TRY(device->backend->find_boxes(device, &work, &tally));
    if (tally.not_numbers)
        return LACE_FAIL(LACE_ERROR_DATA, "some scores are not numbers%s",
                         device->dtype == LACE_F16 ? "; if fp16 has overflowed, use bf16" : "");
    LACE_TAKE(&device->host, *output, 1);
    **output = (lace_tensor){work.sites,
                             lace_all_channels(LACE_BOX_COLUMNS),
                             {work.boxes, tally.boxes, LACE_BOX_COLUMNS},
                             .holders = 1};
    return LACE_OK;
}

const lace_layer_type lace_boxes_layer = {
    .name = "boxes",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .format = 2,
    .resolve = resolve,
    .place = place,
    .forward = forward,
};
