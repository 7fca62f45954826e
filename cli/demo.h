/* The demo: training, saving, loading and predicting, on batches made in memory. */
#ifndef LACENET_CLI_DEMO_H
#define LACENET_CLI_DEMO_H

#include "arguments.h"

/* Prints its own result, or its error and gives false. */
bool run_demo(const arguments *given);

#endif
