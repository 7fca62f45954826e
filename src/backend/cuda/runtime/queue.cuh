/* A device's stream, its errors, and launching kernels on it. */
#ifndef LACE_BACKEND_CUDA_RUNTIME_QUEUE_CUH
#define LACE_BACKEND_CUDA_RUNTIME_QUEUE_CUH

#include <cuda_runtime.h>

extern "C" {
#include "backend/backend.h"
}

namespace lace_cuda {

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFFU;
constexpr int BLOCK = 256; /* threads in a block, unless a kernel has its reasons */

constexpr int ARRIVAL_COUNTERS = 1024;
constexpr int REMEMBERED_KERNELS = 509; /* a prime: addresses are hashed by it */

constexpr char MEMORY_ADVICE[] = "use a smaller batch, larger voxels, or bf16 or fp16 precision";
constexpr char FORK_ADVICE[] = "this process was forked from one that had started CUDA (start it "
                               "afresh, as Python's \"spawn\" does)";

/* The driver's own calls. The runtime cannot tell that a thread has no current GPU, and would put
 * that back by starting GPU 0. */
struct context_calls {
    int (*get_context)(void **context);
    int (*set_context)(void *context);
};

/* What `lace_device.own` points to. */
struct queue {
    context_calls driver;
    void *context;       /* the GPU's primary one */
    int generation;      /* of the process that opened it */
    cudaStream_t stream; /* where work goes: `own_stream`, unless one is borrowed */
    cudaStream_t own_stream;
    int processors;      /* streaming multiprocessors */
    int capability;      /* 10 * major + minor */
    size_t shared_limit; /* the most shared memory that a block may ask for */
    bool hopper;         /* sm_90a code is running, and LACENET_CUDA_PORTABLE does not forbid it */
    char name[256];
    cudaEvent_t followed;
    const void *allowed[REMEMBERED_KERNELS]; /* kernels whose shared memory limit is raised */
    unsigned *arrivals;              /* ARRIVAL_COUNTERS on the GPU, all 0 between kernels */
    struct staging *uploads;         /* made at first use */
    struct geometry_state *geometry; /* made at first use */
    struct burst *held;              /* made at first use */
    bool holds;                      /* launches go there */
};

inline queue &queue_of(const lace_device *device) { return *static_cast<queue *>(device->own); }

/* These ignore NULL. */
void burst_free(burst *held);
void staging_free(staging *uploads);
void geometry_state_free(geometry_state *state);

/* Sets the message for a failure of the runtime. */
lace_status report(cudaError_t error);

inline lace_status check(cudaError_t error) {
    return error == cudaSuccess ? LACE_OK : report(error);
}

#define LACE_TRY_CUDA(call) LACE_TRY(lace_cuda::check(call))

/* As backend.h describes them. */
lace_status enter(const lace_device *device, void **callers);
void leave(const lace_device *device, void *callers);

/* While it lives, and if `status` is OK, the device's GPU is the thread's current one. */
class gpu_guard {
    const lace_device *device_;
    void *callers_;

  public:
    const lace_status status;

    explicit gpu_guard(const lace_device *device)
        : device_(device), callers_(nullptr), status(enter(device, &callers_)) {}
    gpu_guard(const gpu_guard &) = delete;
    ~gpu_guard() {
        if (status == LACE_OK) leave(device_, callers_);
    }
};

/* Goes before any call of the runtime, and holds to the end of the block. */
#define LACE_ON_GPU(device)                                                                        \
    const lace_cuda::gpu_guard guard(device);                                                      \
    LACE_TRY(guard.status)

/* Queues the launches that a burst has held back, if any. The GPU is current. */
lace_status launch_held(const lace_device *device);

/* Instead, before any use of the stream but `launch`. */
#define LACE_ON_STREAM(device)                                                                     \
    LACE_ON_GPU(device);                                                                           \
    LACE_TRY(lace_cuda::launch_held(device))

/* Whether this pass of the compiler is for sm_90a. Plain sm_90 has no wgmma. */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool HAS_WGMMA = true;
#else
constexpr bool HAS_WGMMA = false;
#endif

/* Every kernel calls this, in all its threads, before it touches global memory or returns.
 * On Hopper a kernel is started while the one before it still runs, which hides the gap between
 * them. Kernels avoid `__restrict__` and `__ldg`, whose loads the compiler may move above this. */
__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ == 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

struct launch_shape {
    dim3 blocks;
    dim3 threads = BLOCK;
    size_t shared_bytes = 0;
};

constexpr int MOST_ARGUMENTS = 12;

struct launch_arguments {
    void **addresses;
    const size_t *sizes;
    int32_t count;
};

lace_status launch_untyped(lace_device *device, const void *kernel, const launch_shape &shape,
                           const launch_arguments &arguments);
/* The two things that it may do. */
lace_status launch_now(const queue &own, const void *kernel, const launch_shape &shape,
                       void **arguments);
lace_status hold_launch(burst &held, const void *kernel, const launch_shape &shape,
                        const launch_arguments &arguments);

template <typename T>
struct exactly {
    using type = T;
};

/* Queues a kernel. An empty grid does nothing. */
template <typename... Parameters>
lace_status launch(lace_device *device, void (*kernel)(Parameters...), const launch_shape &shape,
                   typename exactly<Parameters>::type... arguments) {
    void *addresses[] = {&arguments...};
    static constexpr size_t sizes[] = {sizeof(Parameters)...};
    static_assert(sizeof...(Parameters) <= MOST_ARGUMENTS);
    return launch_untyped(device, reinterpret_cast<const void *>(kernel), shape,
                          {addresses, sizes, sizeof...(Parameters)});
}

/* A thread for each of `count` items, up to a few times what the GPU holds at once. The kernel
 * loops from grid_thread() in steps of grid_threads(). */
inline launch_shape spread_over(const lace_device *device, int64_t count) {
    constexpr int64_t BLOCKS_PER_PROCESSOR = 32;
    const int64_t most = BLOCKS_PER_PROCESSOR * queue_of(device).processors;
    return {static_cast<unsigned>(LACE_MIN(lace_divide_up(count, BLOCK), most))};
}

__device__ __forceinline__ int64_t grid_thread() {
    return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

template <typename Body>
__global__ void for_each_kernel(int64_t count, Body body) {
    await_previous_kernel();
    for (int64_t i = grid_thread(); i < count; i += grid_threads()) body(i);
}

/* Calls a device lambda with each index below `count`. */
template <typename Body>
lace_status for_each(lace_device *device, int64_t count, Body body) {
    return launch(device, for_each_kernel<Body>, spread_over(device, count), count, body);
}

} // namespace lace_cuda

#endif
