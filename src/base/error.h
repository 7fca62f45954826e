/* Failing with a message. The message is kept per thread: see lace_last_error. */
#ifndef LACE_BASE_ERROR_H
#define LACE_BASE_ERROR_H

#include "lacenet/status.h"

enum { LACE_MESSAGE_BYTES = 1024 };

void lace_error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
void lace_error_prefix(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Records the message and gives `status`. A macro, so that analysers see the value. */
#define LACE_FAIL(status, ...) (lace_error_set(__VA_ARGS__), (status))

#define LACE_TRY(call)                                                                             \
    do {                                                                                           \
        const lace_status tried_ = (call);                                                         \
        if (tried_ != LACE_OK) return tried_;                                                      \
    } while (0)

/* As LACE_TRY, and puts "<place>: " before the message. */
#define LACE_TRY_IN(call, ...)                                                                     \
    do {                                                                                           \
        const lace_status tried_ = (call);                                                         \
        if (tried_ != LACE_OK) return lace_error_prefix(__VA_ARGS__), tried_;                      \
    } while (0)

/* Where something worth telling the user, but no failure, is sent. `report` may be NULL. */
typedef struct lace_warnings {
    void (*report)(void *context, const char *message);
    void *context;
} lace_warnings;

void lace_warn(const lace_warnings *warnings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
