/* Labels scans whose points and classes stay on the GPU, in the order of the program's own stream.
 * Usage: examples_device_stream MODEL_FILE SCAN.bin... */
#include <cuda_runtime_api.h>
#include <lacenet/lacenet.h>

#include <stdio.h>
#include <stdlib.h>

enum { MOST_POINTS = 1 << 18, POINT_BYTES = 4 * sizeof(float) };

static void check(bool good, const char *message) {
    if (good) return;
    (void)fprintf(stderr, "%s\n", message);
    exit(1);
}

static void cuda(cudaError_t error) { check(error == cudaSuccess, cudaGetErrorString(error)); }
static void lace(lace_status status) { check(status == LACE_OK, lace_last_error()); }

int main(int argc, char **argv) {
    static char scan[MOST_POINTS][POINT_BYTES];
    static int32_t shown[MOST_POINTS];
    float *points = NULL;
    int32_t *classes = NULL;
    cudaStream_t stream = NULL;
    cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cuda(cudaMalloc((void **)&points, sizeof scan));
    cuda(cudaMalloc((void **)&classes, sizeof shown));

    const lace_compute compute = {sizeof compute, LACE_DEVICE_CUDA};
    const lace_gpu_access access = {sizeof access, stream};
    const lace_resources resources = {sizeof resources, &access};
    lace_model *model = NULL;
    lace_session *session = NULL;
    lace(lace_model_load(argc > 1 ? argv[1] : NULL, &model));
    lace(lace_session_create_with(model, &compute, &resources, &session));

    for (int i = 2; i < argc; i++) {
        /* The two copies stand for the program's own kernels, before and after. */
        FILE *file = fopen(argv[i], "rb");
        check(file, "cannot open a scan");
        const int64_t count = (int64_t)fread(scan, POINT_BYTES, MOST_POINTS, file);
        (void)fclose(file);
        cuda(cudaMemcpyAsync(points, scan, count * POINT_BYTES, cudaMemcpyHostToDevice, stream));

        const lace_view inputs[] = {
            {"xyz", points, LACE_ARRAY_FLOAT32, count, 3, POINT_BYTES, .on_gpu = true},
            {"intensity", points + 3, LACE_ARRAY_FLOAT32, count, 1, POINT_BYTES, .on_gpu = true}};
        const lace_batch batch = {sizeof batch, .views = inputs, .view_count = 2};
        lace_view ids = {NULL, classes, LACE_ARRAY_INT32, MOST_POINTS, 1, .on_gpu = true};
        lace(lace_session_run(session, &batch, &ids, 1));

        cuda(
            cudaMemcpyAsync(shown, classes, count * sizeof *shown, cudaMemcpyDeviceToHost, stream));
        cuda(cudaStreamSynchronize(stream));
        for (int64_t point = 0; point < count; point++)
            printf("%d%c", shown[point], point + 1 < count ? ' ' : '\n');
    }
    lace_session_free(session);
    lace_model_free(model);
    cuda(cudaFree(classes));
    cuda(cudaFree(points));
    cuda(cudaStreamDestroy(stream));
    return 0;
}
