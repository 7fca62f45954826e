/* Loads the model that train.c saved, and asks it about one falling line.
 * Usage: examples_predict MODEL_FILE */
#include <lacenet/lacenet.h>

#include <stdio.h>

int main(int argc, char **argv) {
    const int32_t coords[][3] = {{0, 50, 9}, {0, 51, 8}, {0, 52, 7}, {0, 53, 6}, {0, 54, 5}};
    const float features[] = {1, 1, 1, 1, 1};
    const lace_batch batch = {.size = sizeof batch,
                              .samples = 1,
                              .dims = 2,
                              .channels = 1,
                              .coord_rows = 5,
                              .coords = coords[0],
                              .feature_rows = 5,
                              .features = features};
    lace_model *model = NULL;
    lace_session *session = NULL;
    lace_output output = {.size = sizeof output};

    lace_status status = lace_model_load(argc == 2 ? argv[1] : NULL, &model);
    if (status == LACE_OK) status = lace_session_create(model, NULL, &session);
    if (status == LACE_OK) status = lace_session_predict(session, &batch, &output);
    if (status == LACE_OK)
        printf("rising %.3f, falling %.3f\n", output.values[0], output.values[1]);
    else
        (void)fprintf(stderr, "%s\n", lace_last_error());

    lace_session_free(session);
    lace_model_free(model);
    return status != LACE_OK;
}
