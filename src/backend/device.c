/* Choosing, opening and closing devices. */
#include "backend/backend.h"

#include "base/path.h"
#include "base/processors.h"

#include <stdlib.h>

enum { MOST_THREADS = 1024 };

static lace_status open_on(const lace_backend *backend, lace_precision precision, int32_t threads,
                           int32_t gpu, lace_device *device) {
    *device = (lace_device){.backend = backend,
                            .precision = precision,
                            .dtype = LACE_F32,
                            .threads = threads,
                            .gpu = gpu};
    const lace_status status = backend->open(device);
    if (status != LACE_OK) *device = (lace_device){0};
    return status;
}

static lace_status open_cuda(const lace_compute *compute, int32_t threads, lace_device *device) {
#ifdef LACE_WITH_CUDA
    return open_on(lace_cuda_backend(), compute->precision, threads, compute->gpu, device);
#else
    (void)compute, (void)threads, (void)device;
    return LACE_FAIL(LACE_ERROR_DEVICE, "no GPU can be used: this lacenet was built without CUDA "
                                        "(build it with nvcc on the PATH, or use the CPU)");
#endif
}

lace_status lace_device_open(const lace_compute *compute, lace_device *device) {
    *device = (lace_device){0};
    if (compute->threads < 0 || compute->threads > MOST_THREADS)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "threads must be from 0 to %d, not %d", MOST_THREADS,
                         compute->threads);
    if (compute->precision < LACE_PRECISION_FP32 || compute->precision > LACE_PRECISION_FP16)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "unknown precision %d", compute->precision);
    const int32_t threads = compute->threads ? compute->threads : lace_default_threads();
    switch (compute->device) {
    case LACE_DEVICE_CUDA: return open_cuda(compute, threads, device);
    case LACE_DEVICE_REFERENCE:
        return open_on(lace_reference_backend(), compute->precision, threads, 0, device);
    case LACE_DEVICE_AUTO:
        if (open_cuda(compute, threads, device) == LACE_OK) return LACE_OK;
        /* fall through */
    case LACE_DEVICE_CPU:
        return open_on(lace_cpu_backend(), compute->precision, threads, 0, device);
    }
    return LACE_FAIL(LACE_ERROR_ARGUMENT, "unknown device %d", compute->device);
}

static bool gpu_is_there(void) {
#ifdef LACE_WITH_CUDA
    return lace_cuda_sees_gpu();
#else
    const char *shown = getenv("CUDA_VISIBLE_DEVICES");
    const bool hidden = shown && (shown[0] == '\0' || shown[0] == '-');
    return !hidden && lace_path_exists("/dev/nvidiactl");
#endif
}

void lace_device_explain_auto(const lace_compute *compute, const lace_warnings *warnings) {
    lace_device device = {0};
    if (compute->device != LACE_DEVICE_AUTO || !gpu_is_there()) return;
    if (open_cuda(compute, 1, &device) != LACE_OK)
        lace_warn(warnings, "computing on the CPU: %s", lace_last_error());
    lace_device_close(&device);
}

lace_status lace_device_open_beside(const lace_device *other, lace_device *device) {
    return open_on(other->backend, other->precision, other->threads, other->gpu, device);
}

void lace_device_close(lace_device *device) {
    if (!device->backend) return;
    /* The allocator may need the back end's state, so the memory goes first. */
    lace_pool_free(&device->memory);
    lace_pool_free(&device->host);
    device->backend->close(device);
    *device = (lace_device){0};
}

lace_status lace_matrix_take(lace_device *device, int64_t rows, int32_t channels,
                             lace_matrix *matrix) {
    const size_t row_bytes = (size_t)channels * lace_dtype_bytes(device->dtype);
    *matrix = (lace_matrix){lace_pool_take(&device->memory, rows, row_bytes), rows, channels};
    return matrix->data ? LACE_OK : LACE_ERROR_MEMORY;
}

size_t lace_matrix_bytes(const lace_device *device, lace_matrix matrix) {
    return (size_t)matrix.rows * (size_t)matrix.channels * lace_dtype_bytes(device->dtype);
}
