/* Builds a network in code, teaches it to tell rising lines from falling ones, and saves it.
 * Usage: examples_train MODEL_FILE */
#include <lacenet/lacenet.h>

#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 16, LENGTH = 8, ROWS = SAMPLES * LENGTH, STEPS = 100 };

static void check(lace_status status) {
    if (status == LACE_OK) return;
    (void)fprintf(stderr, "%s\n", lace_last_error());
    exit(EXIT_FAILURE);
}

static lace_model *build_model(void) {
    lace_builder *builder = NULL;
    check(lace_builder_create(2, 1, &builder));
    lace_builder_text(builder, "background", "zero");

    lace_builder_layer(builder, "conv");
    lace_builder_number(builder, "channels", 8);
    lace_builder_number(builder, "kernel", 3);
    lace_builder_json(builder, "submanifold", "true");
    lace_builder_text(builder, "activation", "relu");
    lace_builder_layer(builder, "global_pool");
    lace_builder_layer(builder, "linear");
    lace_builder_number(builder, "channels", 2);
    lace_builder_text(builder, "activation", "softmax");

    lace_builder_section(builder, "train");
    lace_builder_text(builder, "optimizer", "adam");
    lace_builder_number(builder, "lr", 0.03);

    lace_model *model = NULL;
    check(lace_builder_finish(builder, 1, &model));
    return model;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    int32_t coords[ROWS][3], labels[SAMPLES];
    float features[ROWS];
    for (int row = 0; row < ROWS; row++) {
        const int sample = row / LENGTH, along = row % LENGTH;
        labels[sample] = sample % 2;
        coords[row][0] = sample;
        coords[row][1] = sample + along;
        coords[row][2] = labels[sample] ? -along : along;
        features[row] = 1;
    }
    const lace_batch batch = {.size = sizeof batch,
                              .samples = SAMPLES,
                              .dims = 2,
                              .channels = 1,
                              .coord_rows = ROWS,
                              .coords = coords[0],
                              .feature_rows = ROWS,
                              .features = features,
                              .label_rows = SAMPLES,
                              .labels = labels};

    lace_model *initial = build_model(), *trained = NULL;
    lace_trainer *trainer = NULL;
    check(lace_trainer_create(initial, NULL, STEPS, STEPS, &trainer));
    double loss = 0;
    for (int step = 0; step < STEPS; step++) check(lace_trainer_step(trainer, &batch, &loss));
    printf("loss after %d steps: %.4f\n", STEPS, loss);

    check(lace_trainer_model(trainer, &trained));
    check(lace_model_save(trained, argv[1]));
    lace_trainer_free(trainer);
    lace_model_free(initial);
    lace_model_free(trained);
    return EXIT_SUCCESS;
}
