/* Launches that are held back, and then queued together as a CUDA graph.
 *
 * A graph is just a chain of so many kernels. Every node is set anew each time, since the sizes and
 * addresses change with the batch. The graphs are built by hand: a capture would make it an error
 * for another thread of the program to wait for the GPU. */
#include "backend/cuda/slots.cuh"

#include <cstring>

namespace lace_cuda {

constexpr int FEWEST_CHAINED = 8, KEPT_LENGTHS = 13;

struct held_launch {
    const void *kernel;
    launch_shape shape;
    int32_t argument_count;
    int64_t offsets[MOST_ARGUMENTS]; /* in `burst::bytes` */
};

struct chain {
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaGraphNode_t *nodes;
    int64_t length; /* without a graph: of the latest launches that came here */
};

struct burst {
    held_launch *launches;
    int64_t count, capacity;
    char *bytes;
    int64_t byte_count, byte_capacity;
    chain chains[KEPT_LENGTHS][2]; /* one is set while the other runs */
    bool turn;
};

namespace {

void clear(chain &old) {
    if (old.runnable) cudaGraphExecDestroy(old.runnable);
    if (old.graph) cudaGraphDestroy(old.graph);
    lace_free(old.nodes);
    old = {};
}

/* Calls use(index, node's parameters) on each launch. */
template <typename Use>
lace_status for_launches(const burst &held, int64_t count, Use use) {
    for (int64_t i = 0; i < count; i++) {
        const held_launch &launch = held.launches[i];
        void *arguments[MOST_ARGUMENTS];
        for (int32_t k = 0; k < launch.argument_count; k++)
            arguments[k] = held.bytes + launch.offsets[k];
        LACE_TRY(use(i, cudaKernelNodeParams{const_cast<void *>(launch.kernel), launch.shape.blocks,
                                             launch.shape.threads,
                                             static_cast<unsigned>(launch.shape.shared_bytes),
                                             arguments}));
    }
    return LACE_OK;
}

/* As in a stream, a kernel on Hopper may start early. That needs CUDA 12.3, in the driver too. */
lace_status link([[maybe_unused]] const queue &own, cudaGraph_t graph,
                 const cudaGraphNode_t *pair) {
#if CUDART_VERSION >= 12030
    const cudaGraphEdgeData early = {cudaGraphKernelNodePortProgrammatic, 0,
                                     cudaGraphDependencyTypeProgrammatic};
#endif
#if CUDART_VERSION >= 13000
    return check(cudaGraphAddDependencies(graph, pair, pair + 1, own.hopper ? &early : nullptr, 1));
#else
#if CUDART_VERSION >= 12030
    if (own.hopper &&
        check(cudaGraphAddDependencies_v2(graph, pair, pair + 1, &early, 1)) == LACE_OK)
        return LACE_OK;
#endif
    return check(cudaGraphAddDependencies(graph, pair, pair + 1, 1));
#endif
}

lace_status build(const queue &own, chain &made) {
    LACE_NEW(made.nodes, made.length);
    LACE_TRY_CUDA(cudaGraphCreate(&made.graph, 0));
    LACE_TRY(for_launches(*own.held, made.length, [&](int64_t i, const cudaKernelNodeParams &node) {
        LACE_TRY_CUDA(cudaGraphAddKernelNode(made.nodes + i, made.graph, nullptr, 0, &node));
        return i ? link(own, made.graph, made.nodes + i - 1) : LACE_OK;
    }));
    return check(cudaGraphInstantiate(&made.runnable, made.graph, 0));
}

lace_status launch_as_graph(const queue &own, chain &used) {
    if (used.runnable)
        LACE_TRY(for_launches(*own.held, used.length, [&](int64_t i, const auto &node) {
            return check(cudaGraphExecKernelNodeSetParams(used.runnable, used.nodes[i], &node));
        }));
    else
        LACE_TRY(build(own, used));
    return check(cudaGraphLaunch(used.runnable, own.stream));
}

} // namespace

void burst_free(burst *held) {
    if (!held) return;
    for (auto &twins : held->chains)
        for (chain &each : twins) clear(each);
    lace_free(held->launches);
    lace_free(held->bytes);
    lace_free(held);
}

lace_status hold_launch(burst &held, const void *kernel, const launch_shape &shape,
                        const launch_arguments &arguments) {
    LACE_RESERVE(held.launches, held.capacity, held.count + 1);
    held_launch &launch = held.launches[held.count] = {kernel, shape, arguments.count};
    for (int32_t k = 0; k < arguments.count; k++) {
        const auto size = static_cast<int64_t>(arguments.sizes[k]);
        LACE_RESERVE(held.bytes, held.byte_capacity, held.byte_count + size);
        launch.offsets[k] = held.byte_count;
        std::memcpy(held.bytes + held.byte_count, arguments.addresses[k], size);
        held.byte_count += size;
    }
    held.count++;
    return LACE_OK;
}

/* Building a graph takes long, so that waits until its length comes again. */
lace_status launch_held(const lace_device *device) {
    const queue &own = queue_of(device);
    if (!own.held || !own.held->count) return LACE_OK;
    burst &held = *own.held;
    const int64_t count = held.count;
    held.count = held.byte_count = 0;
    chain &used = held.chains[count % KEPT_LENGTHS][held.turn];
    if (count >= FEWEST_CHAINED && used.length == count) {
        const lace_status status = launch_as_graph(own, used);
        if (status != LACE_OK) clear(used);
        return status;
    }
    if (count >= FEWEST_CHAINED) {
        clear(used);
        used.length = count;
    }
    return for_launches(held, count, [&](int64_t i, const cudaKernelNodeParams &node) {
        return launch_now(own, node.func, held.launches[i].shape, node.kernelParams);
    });
}

/* Memory must not go back to the system while a launch that uses it is held. */
lace_status begin_burst(lace_device *device) {
    queue &own = queue_of(device);
    if (!own.held) LACE_NEW(own.held, 1);
    own.held->turn = !own.held->turn;
    own.holds = !lace_budget_is_limited(device->memory.budget) && !device->memory.least_direct;
    return LACE_OK;
}

lace_status end_burst(lace_device *device) {
    queue_of(device).holds = false;
    LACE_ON_STREAM(device);
    return LACE_OK;
}

} // namespace lace_cuda
