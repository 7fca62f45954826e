/* The tables of commands and flags, which drive both parsing and --help. */
#ifndef LACENET_CLI_USAGE_H
#define LACENET_CLI_USAGE_H

#include "arguments.h"

#include <stdio.h>

typedef struct command_spec {
    const char *name, *operands;
    int fewest, most; /* operands */
    const char *summary, *details;
} command_spec;

typedef enum flag_type {
    FLAG_SWITCH,   /* bool */
    FLAG_TEXT,     /* const char * */
    FLAG_LIST,     /* word_list; the flag may be repeated */
    FLAG_CHOICE,   /* an enum: `low` plus the position among the words of `value`, "a|b|c" */
    FLAG_INT,      /* int32_t, from `low` */
    FLAG_SEED,     /* uint64_t */
    FLAG_POSITIVE, /* double */
} flag_type;

typedef struct flag_spec {
    const char *name, *value;
    flag_type type;
    size_t offset;     /* in `arguments` */
    unsigned commands; /* a bit for each that takes it */
    const char *help;
    int low;
    unsigned required; /* a bit for each command that needs it */
} flag_spec;

extern const command_spec command_specs[COMMANDS];
/* Ends with an entry whose name is NULL. There are at most 64. */
extern const flag_spec flag_specs[];

static inline bool among(unsigned commands, command_id command) { return commands >> command & 1U; }

void print_overview(FILE *stream);
void print_command_help(command_id command);

#endif
