/* For small functions that both C and CUDA kernels call. */
#ifndef LACE_BASE_PORTABLE_H
#define LACE_BASE_PORTABLE_H

#ifdef __CUDACC__
#define LACE_INLINE static inline __host__ __device__
#else
#define LACE_INLINE static inline
#endif

#endif
