/* What every C test needs: cmocka, status checks and scratch files. */
#ifndef TESTS_SUPPORT_TESTING_H
#define TESTS_SUPPORT_TESTING_H

#include "lacenet/status.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != LACE_OK) fail_msg("%s: %s", #call, lace_last_error());                       \
    } while (0)

/* The call must fail with a message that holds `words`. */
#define assert_fails(call, words)                                                                  \
    do {                                                                                           \
        if ((call) == LACE_OK) fail_msg("%s succeeded", #call);                                    \
        if (!strstr(lace_last_error(), (words)))                                                   \
            fail_msg("expected \"%s\" in \"%s\"", (words), lace_last_error());                     \
    } while (0)

/* These paths stay valid until the program ends, when the scratch folder is removed. */
const char *scratch_path(const char *name);
/* Writes a scratch file, making the folders in its name. */
const char *scratch_file(const char *name, const void *bytes, size_t count);
const char *scratch_text(const char *name, const char *text);
/* A path under $LACENET_SHARED (by default ../shared). Skips the test if nothing is there. */
const char *shared_path(const char *name);

#endif
