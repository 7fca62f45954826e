/* Convolution on the CPU. docs/cpu.md tells how its parts fit together. */
#ifndef LACE_BACKEND_CPU_CONV_CONV_H
#define LACE_BACKEND_CPU_CONV_CONV_H

#include "backend/cpu/table.h"

lace_status lace_cpu_conv_forward(lace_device *device, const lace_conv *conv);
lace_status lace_cpu_conv_backward(lace_device *device, const lace_conv *conv,
                                   const lace_gradients *gradients);

#endif
