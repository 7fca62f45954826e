/* The kernels of this folder that fill slots of the back end's table. */
#ifndef LACE_BACKEND_CPU_SIMD_SLOTS_H
#define LACE_BACKEND_CPU_SIMD_SLOTS_H

#include "backend/cpu/cpu.h"
#include "backend/cpu/simd/vector.h"

lace_cpu_installer LACE_SIMD(lace_cpu_install);

#endif
