/* The instructions of capability 8.0 that convolutions are built from. Shared memory is named by
 * 32-bit addresses. */
#ifndef LACE_BACKEND_CUDA_CONV_CONV_PTX_CUH
#define LACE_BACKEND_CUDA_CONV_CONV_PTX_CUH

#include "backend/cuda/primitives/values.cuh"

#include <type_traits>

namespace lace_cuda {

/* The block's dynamic shared memory, aligned as swizzled tiles must be. */
__device__ __forceinline__ char *shared_memory() {
    extern __shared__ __align__(1024) char tile_memory[];
    return tile_memory;
}

__device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/* The second half of await_previous_kernel. */
__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ == 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* Hides where a value came from, so that the compiler keeps it in a register: it would rather work
 * it out again in every turn of a loop. */
__device__ __forceinline__ uint32_t opaque(uint32_t value) {
    asm volatile("" : "+r"(value));
    return value;
}

__device__ __forceinline__ const char *opaque(const char *pointer) {
    asm volatile("" : "+l"(pointer));
    return pointer;
}

/* One instruction. Written as plain arithmetic, it may become seven. */
__device__ __forceinline__ const char *row_address(const char *matrix, uint32_t row,
                                                   uint32_t pitch) {
    const char *address;
    asm("{.reg .u32 low, high; mov.b64 {low, high}, %3; mad.lo.cc.u32 low, %1, %2, low;"
        "madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high};}"
        : "=l"(address)
        : "r"(row), "r"(pitch), "l"(matrix));
    __builtin_assume(__isGlobal(address));
    return address;
}

/* From shared memory. */
__device__ __forceinline__ void load_vector(uint32_t (&to)[4], uint32_t from) {
    asm volatile("ld.shared.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(from)
                 : "memory");
}

/* Starts to copy 16 bytes, or to write zeros without reading `from`. A copy that is CACHED stays
 * in L1, which matters where many read one address: a single slice of L2 would serve them all. */
template <bool CACHED = false>
__device__ __forceinline__ void copy_vector(uint32_t to, const void *from, bool present) {
    if constexpr (CACHED)
        asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0;"
                     "cp.async.ca.shared.global [%0], [%1], 16, p;}" ::"r"(to),
                     "l"(from), "r"(uint32_t{present}));
    else
        asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0;"
                     "cp.async.cg.shared.global [%0], [%1], 16, p;}" ::"r"(to),
                     "l"(from), "r"(uint32_t{present}));
}

/* Hopper only: has the TMA copy whole vectors, and the barrier's phase wait for them. This
 * thread must have yet to arrive there. */
__device__ __forceinline__ void copy_bulk([[maybe_unused]] uint32_t to,
                                          [[maybe_unused]] const void *from,
                                          [[maybe_unused]] uint32_t bytes,
                                          [[maybe_unused]] uint32_t barrier) {
#if __CUDA_ARCH__ == 900
    asm volatile("mbarrier.expect_tx.shared.b64 [%3], %2;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
#endif
}

/* Starts to copy one value of 4 or 8 bytes to shared memory. */
template <typename T>
__device__ __forceinline__ void copy_value(T *to, const T *from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from),
                 "n"(sizeof(T))
                 : "memory");
}

/* Makes a group of the copies that this thread has started since its last group. */
__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;"); }

__device__ __forceinline__ void await_all_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

/* Waits for all but this thread's latest PENDING groups. */
template <int PENDING>
__device__ __forceinline__ void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

__device__ __forceinline__ void barrier_init(uint32_t barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void barrier_arrive(uint32_t barrier) {
    asm volatile("{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" ::"r"(barrier)
                 : "memory");
}

/* Arrives once all the copies that this thread has started are done. */
__device__ __forceinline__ void barrier_arrive_after_copies(uint32_t barrier) {
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(barrier) : "memory");
    barrier_arrive(barrier);
}

/* Waits until the phase of this parity is over. A new barrier has just ended an odd one. */
__device__ __forceinline__ void barrier_await(uint32_t barrier, uint32_t parity) {
    for (uint32_t over = 0; !over;)
        asm volatile("{.reg .pred p;"
#if __CUDA_ARCH__ >= 900
                     "mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
#else
                     "mbarrier.test_wait.parity.shared.b64 p, [%1], %2;"
#endif
                     "selp.u32 %0, 1, 0, p;}"
                     : "=r"(over)
                     : "r"(barrier), "r"(parity)
                     : "memory");
}

/* Loads four matrices of 8 rows of 16 bytes. Lane l names row l % 8 of matrix l / 8. */
template <bool TRANSPOSED>
__device__ __forceinline__ void load_matrices(uint32_t (&to)[4], uint32_t row) {
    if constexpr (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(row));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(row));
}

/* c += a b, for 16 by 8 sums over 32 bytes of T. Floats are cut to tf32. */
template <typename T>
__device__ __forceinline__ void mma(float *c, const uint32_t *a, const uint32_t *b) {
    if constexpr (std::is_same_v<T, __half>)
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
            "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    else if constexpr (std::is_same_v<T, __nv_bfloat16>)
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
            "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    else
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
            "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

template <typename T>
__device__ __forceinline__ void mma(int32_t *c, const uint32_t *a, const uint32_t *b) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

/* Four bytes' worth of values, rounded to T. A ReLU keeps NaN. */
template <typename T, bool RELU>
__device__ __forceinline__ uint32_t word_of(const float *values) {
    uint32_t word;
    if constexpr (std::is_same_v<T, float>)
        word = __float_as_uint(RELU && values[0] < 0.0F ? 0.0F : values[0]);
    else if constexpr (std::is_same_v<T, __half> && RELU)
        asm("cvt.rn.relu.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
    else if constexpr (std::is_same_v<T, __half>)
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
    else if constexpr (RELU)
        asm("cvt.rn.relu.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
    else
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
    return word;
}

/* To global memory, with no branch around it. */
__device__ __forceinline__ void store_if(bool wanted, void *to, const uint32_t (&words)[4]) {
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.u32 [%1], {%2,%3,%4,%5};}" ::"r"(
            uint32_t{wanted}),
        "l"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
}

__device__ __forceinline__ void store_if(bool wanted, void *to, const uint32_t (&words)[2]) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.u32 [%1], {%2,%3};}" ::"r"(
                     uint32_t{wanted}),
                 "l"(to), "r"(words[0]), "r"(words[1]));
}

__device__ __forceinline__ void add_if(bool wanted, float2 *to, float2 values) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0;"
#if __CUDA_ARCH__ >= 900
                 "@p red.global.add.v2.f32 [%1], {%2,%3};}"
#else
                 "@p red.global.add.f32 [%1], %2; @p red.global.add.f32 [%1+4], %3;}"
#endif
                 ::"r"(uint32_t{wanted}),
                 "l"(to), "f"(values.x), "f"(values.y)
                 : "memory");
}

/* A signed byte of a word, without the slow unit that converts. */
__device__ __forceinline__ float byte_as_float(uint32_t word, int byte) {
    constexpr uint32_t SIGNS = 0x80808080U, TWO_TO_23 = 0x4B000000U;
    return __uint_as_float(__byte_perm(word ^ SIGNS, TWO_TO_23, 0x7650 + byte)) - (0x1p23F + 128);
}

/* Rounds four values to the nearest, and packs them as signed bytes that saturate. */
__device__ __forceinline__ uint32_t round_to_bytes(const float *values) {
    uint32_t bytes;
    asm("{.reg .b32 high; cvt.pack.sat.s8.s32.b32 high, %4, %3, 0;"
        "cvt.pack.sat.s8.s32.b32 %0, %2, %1, high;}"
        : "=r"(bytes)
        : "r"(__float2int_rn(values[0])), "r"(__float2int_rn(values[1])),
          "r"(__float2int_rn(values[2])), "r"(__float2int_rn(values[3])));
    return bytes;
}

__device__ __forceinline__ uint32_t round_to_tf32(uint32_t bits) {
    uint32_t rounded;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
    return rounded;
}

} // namespace lace_cuda

#endif
