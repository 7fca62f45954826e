/* Labels one LiDAR scan after another, from raw points in memory, within a memory limit.
 * Usage: examples_scan_stream MODEL_FILE SCAN.bin... */
#include <lacenet/lacenet.h>

#include <stdio.h>

enum { MOST_POINTS = 1 << 18 };

static float points[MOST_POINTS][4]; /* x, y, z and intensity, as a sensor's driver gives them */
static int32_t classes[MOST_POINTS];

static lace_status label(lace_session *session, int64_t count) {
    const lace_view inputs[] = {
        {"xyz", &points[0][0], LACE_ARRAY_FLOAT32, count, 3, sizeof points[0]},
        {"intensity", &points[0][3], LACE_ARRAY_FLOAT32, count, 1, sizeof points[0]}};
    const lace_batch scan = {sizeof scan, .views = inputs, .view_count = 2};
    lace_view ids = {NULL, classes, LACE_ARRAY_INT32, MOST_POINTS, 1};
    return lace_session_run(session, &scan, &ids, 1);
}

int main(int argc, char **argv) {
    const lace_resources resources = {sizeof resources, .memory_limit = (size_t)1 << 30};
    lace_model *model = NULL;
    lace_session *session = NULL;
    lace_status status = lace_model_load(argc > 1 ? argv[1] : NULL, &model);
    if (status == LACE_OK) status = lace_session_create_with(model, NULL, &resources, &session);
    for (int i = 2; status == LACE_OK && i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        if (!file) return perror(argv[i]), 1;
        const int64_t count = (int64_t)fread(points, sizeof points[0], MOST_POINTS, file);
        (void)fclose(file);
        status = label(session, count);
        for (int64_t point = 0; status == LACE_OK && point < count; point++)
            printf("%d%c", classes[point], point + 1 < count ? ' ' : '\n');
    }
    if (status != LACE_OK) (void)fprintf(stderr, "%s\n", lace_last_error());
    lace_session_free(session);
    lace_model_free(model);
    return status != LACE_OK;
}
