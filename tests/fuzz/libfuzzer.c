/* The program for libFuzzer: LACENET_FUZZ_TARGET=ply fuzzer CORPUS. */
#include "fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const fuzz_target *target;
    if (!target) target = fuzz_find(getenv("LACENET_FUZZ_TARGET"));
    (void)fuzz_run(target, (const char *)bytes, size);
    return 0;
}
