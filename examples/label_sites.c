/* Labels a wall and a pole with the model that pytorch_unet.py exported.
 * Usage: examples_label_sites MODEL_FILE */
#include <lacenet/lacenet.h>

#include <stdio.h>

int main(int argc, char **argv) {
    int32_t coords[48][4] = {0}; /* sample, x, y, z */
    float ones[48];
    for (int row = 0; row < 48; row++) { /* columns of 8 sites: five side by side, one apart */
        coords[row][1] = row < 40 ? row / 8 : 15;
        coords[row][3] = row % 8;
        ones[row] = 1;
    }
    lace_batch batch = {sizeof batch, .samples = 1, .dims = 3, .channels = 1, .features = ones};
    batch.coords = coords[0];
    batch.coord_rows = batch.feature_rows = 48;
    lace_model *model = NULL;
    lace_session *session = NULL;
    lace_output scores = {sizeof scores};
    lace_status status = lace_model_load(argc == 2 ? argv[1] : NULL, &model);
    if (status == LACE_OK) status = lace_session_create(model, NULL, &session);
    if (status == LACE_OK) status = lace_session_predict(session, &batch, &scores);
    if (status != LACE_OK) (void)fprintf(stderr, "%s\n", lace_last_error());
    for (int64_t row = 0; row < scores.rows; row++)
        puts(scores.values[2 * row] > scores.values[2 * row + 1] ? "wall" : "pole");
    lace_session_free(session);
    lace_model_free(model);
    return status != LACE_OK;
}
