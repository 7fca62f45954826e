/* Standard output: a run's JSON result, laid out for people. */
#ifndef LACENET_CLI_RESULTS_H
#define LACENET_CLI_RESULTS_H

#include <stdbool.h>

/* False if memory ran out. */
bool print_result(const char *json);

#endif
