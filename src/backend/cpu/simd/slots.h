/* The kernels of this folder that fill slots of the back end's table. */
#ifndef LACE_BACKEND_CPU_SIMD_SLOTS_H
#define LACE_BACKEND_CPU_SIMD_SLOTS_H

#include "backend/cpu/cpu.h"
#include "backend/cpu/simd/vector.h"

lace_cpu_installer LACE_SIMD(lace_cpu_install);

lace_status LACE_SIMD(lace_window_pool_forward)(lace_device *device, const lace_pooling *pooling);
lace_status LACE_SIMD(lace_window_pool_backward)(lace_device *device, const lace_pooling *pooling,
                                                 const lace_gradients *gradients);

#endif
