/* Prints the boxes that a detector finds in scans of x, y, z, intensity and time.
 * Usage: examples_detect MODEL_FILE SCAN.bin... */
#include <lacenet/lacenet.h>

#include <stdio.h>

static float points[1 << 19][5];

static lace_status detect(lace_session *session, const lace_port *port, int64_t count) {
    const lace_view columns[] = {
        {"xyz", &points[0][0], LACE_ARRAY_FLOAT32, count, 3, sizeof points[0]},
        {"intensity", &points[0][3], LACE_ARRAY_FLOAT32, count, 1, sizeof points[0]},
        {"timestamp", &points[0][4], LACE_ARRAY_FLOAT32, count, 1, sizeof points[0]}};
    const lace_batch scan = {sizeof scan, .views = columns, .view_count = 3};
    lace_view found = {port->name};
    const lace_status status = lace_session_run(session, &scan, &found, 1);
    const lace_detection *box = found.data;
    for (int64_t i = 0; status == LACE_OK && i < found.rows; i++, box++)
        printf("%s %.2f at %.2f %.2f %.2f size %.2f %.2f %.2f yaw %.2f\n",
               port->class_names[(int)box->label], box->score, box->x, box->y, box->z, box->length,
               box->width, box->height, box->yaw);
    return status;
}

int main(int argc, char **argv) {
    lace_model *model = NULL;
    lace_session *session = NULL;
    const lace_signature *signature = NULL;
    lace_status status = lace_model_load(argc > 1 ? argv[1] : NULL, &model);
    if (status == LACE_OK) status = lace_model_signature(model, &signature);
    if (status == LACE_OK) status = lace_session_create(model, NULL, &session);
    for (int i = 2; status == LACE_OK && i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        if (!file) return perror(argv[i]), 1;
        const size_t count = fread(points, sizeof *points, sizeof points / sizeof *points, file);
        (void)fclose(file);
        status = detect(session, signature->outputs, (int64_t)count);
    }
    if (status != LACE_OK) (void)fprintf(stderr, "%s\n", lace_last_error());
    lace_session_free(session);
    lace_signature_free(signature);
    lace_model_free(model);
    return status != LACE_OK;
}
