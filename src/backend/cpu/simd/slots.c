#include "backend/cpu/simd/slots.h"

void LACE_SIMD(lace_cpu_install)(lace_cpu_table *table) { (void)table; }
