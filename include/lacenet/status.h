/* Errors and the library's version. */
#ifndef LACENET_STATUS_H
#define LACENET_STATUS_H

#if defined(__GNUC__)
#define LACE_API __attribute__((visibility("default")))
#else
#define LACE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lace_status {
    LACE_OK = 0,
    LACE_ERROR_ARGUMENT = 1,    /* a wrong call */
    LACE_ERROR_DATA = 2,        /* a file, network or batch that is damaged or does not fit */
    LACE_ERROR_IO = 3,          /* the system refused to read or write */
    LACE_ERROR_MEMORY = 4,      /* on the host or the GPU */
    LACE_ERROR_DEVICE = 5,      /* no such device, or it failed */
    LACE_ERROR_UNSUPPORTED = 6, /* valid, but not something lacenet does */
    LACE_ERROR_DIVERGED = 7,    /* the loss has exploded, or a gradient is no longer finite */
    LACE_ERROR_INTERRUPTED = 8  /* a callback asked to stop, or the call was cancelled */
} lace_status;

/* One line about the calling thread's latest failure, valid until its next call. */
LACE_API const char *lace_last_error(void);

/* The library's version, such as "0.1.0". */
LACE_API const char *lace_version(void);

/* Releases text that a function returned through a `char **`. */
LACE_API void lace_text_free(char *text);

#ifdef __cplusplus
}
#endif
#endif
