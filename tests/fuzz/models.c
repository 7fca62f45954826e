/* Targets for networks and weights: a small model that is accepted must also run and be saved. */
#include "fuzz/fuzz.h"

#include "commands/resolve.h"
#include "commands/run_folder.h"
#include "datasets/open.h"
#include "formats/models/cnn2015.h"
#include "formats/models/model_file.h"
#include "formats/tmva/tmva.h"
#include "lacenet/trainer.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { MOST_VALUES = 4096, MOST_LAYERS = 24, MOST_CHANNELS = 64, MOST_REACH = 16, ROWS = 2 };

static const lace_compute compute = {sizeof compute, LACE_DEVICE_CPU, .threads = 1};

static bool is_small_field(const lace_field *field, double channels) {
    for (int axis = 0; field->bounded && axis < field->dims; axis++) channels *= field->size[axis];
    return channels <= MOST_VALUES;
}

static bool is_small(const lace_model *model) {
    const lace_model_info *info = lace_model_describe(model);
    int64_t reach = 0;
    bool small = info->value_count <= MOST_VALUES && info->layer_count <= MOST_LAYERS &&
                 info->channels <= MOST_CHANNELS && is_small_field(&info->field, info->channels);
    if (small && !info->field.bounded)
        small = lace_model_reach(model, &reach) && reach <= MOST_REACH;
    for (int32_t i = 0; small && i < info->layer_count; i++) {
        const lace_layer_info layer = lace_model_layer(model, i);
        small = is_small_field(&layer.field, layer.channels);
    }
    return small;
}

/* Each call may refuse, as for a network without a loss. */
static void predict_and_learn(const lace_model *model) {
    static const float features[ROWS * MOST_CHANNELS] = {1, -2, 3};
    static const int32_t labels[ROWS];
    const lace_model_info *info = lace_model_describe(model);
    int32_t coords[ROWS * (1 + LACE_MAX_DIMS)] = {0};
    coords[1 + info->field.dims] = 1; /* the origins of two samples */
    const lace_batch batch = {sizeof batch,         ROWS,
                              info->field.dims,     info->channels,
                              .coord_rows = ROWS,   .coords = coords,
                              .feature_rows = ROWS, .features = features,
                              .label_rows = ROWS,   .labels = labels};
    lace_session *session = NULL;
    if (lace_session_create(model, &compute, &session) == LACE_OK)
        (void)lace_session_predict(session, &batch, &(lace_output){sizeof(lace_output)});
    lace_session_free(session);
    lace_trainer *trainer = NULL;
    if (lace_trainer_create(model, &compute, 10, 5, &trainer) == LACE_OK)
        (void)lace_trainer_step(trainer, &batch, NULL);
    lace_trainer_free(trainer);
}

/* Takes the model over. */
static lace_status exercise(lace_model *model) {
    const lace_model_info *info = lace_model_describe(model);
    lace_encoder *encoder = NULL;
    (void)lace_encoder_create(json_object_get(lace_model_json(model), "input"), &info->field,
                              info->simplex, NULL, &encoder);
    lace_encoder_free(encoder);
    if (is_small(model) && lace_model_values(model)) {
        lace_model *again = NULL;
        FUZZ_CHECK(lace_model_save(model, fuzz_scratch("saved")) == LACE_OK);
        FUZZ_CHECK(lace_model_load(fuzz_scratch("saved"), &again) == LACE_OK);
        lace_model_free(again);
        (void)lace_tmva_write(model, fuzz_scratch("saved"));
        predict_and_learn(model);
    }
    lace_model_free(model);
    return LACE_OK;
}

static lace_status sketch(const fuzz_input *input, lace_blueprint *blueprint, lace_model **model) {
    const lace_span text = input->first, change = input->beside;
    LACE_TRY(lace_json_parse(text.begin, text.end - text.begin, &blueprint->network));
    if (change.begin) {
        char *assignment = lace_copy_text(change.begin, change.end - change.begin);
        const lace_status status = lace_network_override(blueprint->network, assignment);
        lace_free(assignment);
        LACE_TRY(status);
    }
    lace_train_settings settings;
    LACE_TRY(lace_blueprint_sketch(blueprint, 0, 0, model));
    LACE_TRY(lace_train_settings_read(*model, &settings));
    if (!is_small(*model)) return LACE_OK;
    LACE_TRY(lace_model_allocate(*model));
    lace_model_initialize(*model, 1);
    return LACE_OK;
}

/* Beside the network is a change to it, such as "train.lr=1". */
lace_status fuzz_network(const fuzz_input *input) {
    lace_blueprint blueprint = {.name = "network"};
    lace_model *model = NULL;
    const lace_status status = sketch(input, &blueprint, &model);
    lace_blueprint_free(&blueprint);
    if (status == LACE_OK) return exercise(model);
    lace_model_free(model);
    return status;
}

lace_status fuzz_model(const fuzz_input *input) {
    lace_model *model = NULL;
    LACE_TRY(lace_model_load(input->path, &model));
    return exercise(model);
}

/* The checkpoint is also the network. The settings that make a run long are fixed. */
static void resume(const char *checkpoint) {
    static const char *const overrides[] = {"train.epochs=2", "train.copies=1", "train.rescale=0",
                                            "train.batch_size=2", NULL};
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", fuzz_scratch(""));
    const lace_train_options options = {sizeof options, checkpoint, fuzz_scratch("a.csv"),
                                        .out = folder, .resume = true};
    (void)lace_run_train(&(lace_run_options){sizeof(lace_run_options), &compute, overrides},
                         &options, NULL);
}

/* Beside the checkpoint is the table that it was trained on. */
lace_status fuzz_checkpoint(const fuzz_input *input) {
    const lace_run_folder folder = {.paths[LACE_FILE_CHECKPOINT] = (char *)input->path};
    lace_checkpoint checkpoint = {0};
    const lace_status status = lace_checkpoint_read(&folder, &LACE_ALONE, &checkpoint);
    if (status == LACE_OK && is_small(checkpoint.model)) resume(input->path);
    lace_checkpoint_free(&checkpoint);
    return status;
}

/* Beside the booking string is the table to train on. */
lace_status fuzz_booking(const fuzz_input *input) {
    lace_source *table = NULL;
    lace_model *model = NULL;
    const lace_open_options options = {.run.format = "csv", .training = true};
    if (input->beside.begin) LACE_TRY(lace_source_open(fuzz_scratch("a.csv"), &options, &table));
    (void)lace_tmva_booking_recognise(input->first);
    const lace_status status = lace_tmva_book(input->first, table, 1, NULL, &model);
    lace_source_free(table);
    return status == LACE_OK ? exercise(model) : status;
}

lace_status fuzz_cnn2015(const fuzz_input *input) {
    json_t *network =
        json_pack("{si si si s[{ss si si ss sf} {ss si}]}", "dims", 1, "channels", 2, "size", 2,
                  "layers", "type", "conv", "channels", 2, "kernel", 2, "activation", "prelu",
                  "dropout", 0.5, "type", "linear", "channels", 1);
    lace_model *model = NULL;
    const lace_status status = lace_cnn2015_read(input->path, network, &model);
    json_decref(network);
    lace_model_free(model);
    return status;
}
