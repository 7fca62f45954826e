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

/* The caller's allocator is called with the device's GPU current. */
static void *allocate(void *context, size_t bytes) {
    const lace_device *device = context;
    void *callers = NULL;
    if (device->backend->enter(device, &callers) != LACE_OK) return NULL;
    void *memory = device->access.allocate(device->access.context, bytes);
    const bool misaligned = (uintptr_t)memory % 256 != 0;
    if (misaligned) device->access.release(device->access.context, memory);
    device->backend->leave(device, callers);
    if (misaligned)
        lace_error_set("the caller's allocator gave GPU memory that is off a 256-byte boundary");
    else if (!memory)
        lace_error_set("out of GPU memory: the caller's allocator refused %zu bytes", bytes);
    return misaligned ? NULL : memory;
}

static void release(void *context, void *memory) {
    const lace_device *device = context;
    void *callers = NULL;
    if (device->backend->enter(device, &callers) != LACE_OK) return;
    device->access.release(device->access.context, memory);
    device->backend->leave(device, callers);
}

lace_status lace_device_join_caller(lace_device *device) {
    if (device->backend->on_host || device->on_callers_stream) return LACE_OK;
    LACE_TRY(device->backend->borrow_stream(device, device->access.stream));
    device->on_callers_stream = true;
    return LACE_OK;
}

static lace_status use_access(lace_device *device, const lace_gpu_access *access) {
    device->access = *access;
    if (access->allocate && !device->backend->on_host)
        device->memory.allocator = (lace_allocator){allocate, release, device};
    const lace_status status = lace_device_join_caller(device);
    if (status != LACE_OK) lace_device_close(device);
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

static lace_status open_chosen(const lace_compute *compute, lace_device *device) {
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

lace_status lace_device_open(const lace_compute *compute, lace_device *device) {
    return lace_device_open_with(compute, NULL, device);
}

lace_status lace_device_open_with(const lace_compute *compute, const lace_gpu_access *given,
                                  lace_device *device) {
    *device = (lace_device){0};
    lace_gpu_access access;
    LACE_TRY(lace_adopt_struct(&access, sizeof access, given, "lace_gpu_access"));
    if (!access.allocate != !access.release)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "give both allocate and release, or neither");
    lace_compute chosen = *compute;
    /* Memory and a stream of a GPU's would be read as the host's, were it passed over. */
    if (chosen.device == LACE_DEVICE_AUTO && (access.allocate || access.stream))
        chosen.device = LACE_DEVICE_CUDA;
    LACE_TRY(open_chosen(&chosen, device));
    return given ? use_access(device, &access) : LACE_OK;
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
    LACE_TRY(open_on(other->backend, other->precision, other->threads, other->gpu, device));
    device->memory.budget = device->host.budget = other->memory.budget;
    return other->access.allocate ? use_access(device, &other->access) : LACE_OK;
}

lace_status lace_device_charge(lace_device *device, size_t bytes) {
    LACE_TRY(lace_budget_take(device->memory.budget, bytes));
    device->fixed_bytes += bytes;
    return LACE_OK;
}

void lace_device_trim(lace_device *device) {
    lace_pool_free(&device->memory);
    lace_pool_free(&device->host);
}

void lace_device_close(lace_device *device) {
    if (!device->backend) return;
    /* The allocator may need the back end's state, so the memory goes first. */
    lace_device_trim(device);
    device->backend->close(device);
    lace_budget_give(device->memory.budget, device->fixed_bytes);
    *device = (lace_device){0};
}
