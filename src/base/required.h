/* Checking the arguments of public functions. */
#ifndef LACE_BASE_REQUIRED_H
#define LACE_BASE_REQUIRED_H

#include "base/error.h"

#define LACE_REQUIRE(pointer)                                                                      \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "%s: %s is NULL", __func__, #pointer);           \
    } while (0)

#endif
