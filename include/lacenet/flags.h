/* The table of flags, from which the program parses and explains its command line, and the Python
 * package lays out the structs of run.h. Only a binding needs it. */
#ifndef LACENET_FLAGS_H
#define LACENET_FLAGS_H

#include "lacenet/status.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lace_flag_type {
    LACE_FLAG_SWITCH,   /* bool */
    LACE_FLAG_TEXT,     /* const char *; one of the words of `value`, if that is "a|b|c" */
    LACE_FLAG_LIST,     /* const char *const *, ending with NULL; the flag may be repeated */
    LACE_FLAG_CHOICE,   /* an enum: `low` plus the position among the words of `value` */
    LACE_FLAG_INT32,    /* from `low` */
    LACE_FLAG_INT64,    /* from `low` */
    LACE_FLAG_SEED,     /* uint64_t */
    LACE_FLAG_POSITIVE, /* double */
    LACE_FLAG_POINTER,  /* never a flag */
    LACE_FLAG_OVERRIDE  /* no member, but a whole number for the network's key `member` */
} lace_flag_type;

typedef struct lace_flag {
    const char *structure, *member; /* such as "lace_eval_options" and "top_k" */
    size_t offset;
    lace_flag_type type;
    const char *name;     /* such as "--top-k"; NULL for a member that no flag sets */
    const char *value;    /* what follows it, such as "K"; NULL for a switch */
    const char *commands; /* that take it, as "eval|predict" */
    const char *help;
    int low;
    int required;
} lace_flag;

/* Ends with an entry whose `structure` is NULL. */
LACE_API const lace_flag *lace_flags(void);

#ifdef __cplusplus
}
#endif
#endif
