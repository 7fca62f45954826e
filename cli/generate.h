/* Synthetic data, for recipes that are to run without a download. A generator is a file of its own,
 * a declaration here, and a line in generate.c. */
#ifndef LACENET_CLI_GENERATE_H
#define LACENET_CLI_GENERATE_H

#include "arguments.h"

#include <stdlib.h>

/* Writes a file of new samples, moving erand48's `state` on. It complains of its own failure. */
typedef bool generator_function(const char *path, int32_t samples, unsigned short state[3]);

generator_function write_shapes, write_events;

static inline double between(unsigned short state[3], double low, double high) {
    return low + (high - low) * erand48(state);
}

bool run_generate(const arguments *given);

#endif
