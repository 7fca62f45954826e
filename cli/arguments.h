/* The command line, parsed. */
#ifndef LACENET_CLI_ARGUMENTS_H
#define LACENET_CLI_ARGUMENTS_H

#include <lacenet/lacenet.h>

enum { EXIT_WRONG_CALL = 2 };

typedef enum command_id {
    DEMO,
    TRAIN,
    EVAL,
    PREDICT,
    INFO,
    SHOW,
    CONVERT,
    BENCH_LAYER,
    BENCH_NETWORK,
    COMMANDS
} command_id;

/* Ends with NULL. */
typedef struct word_list {
    const char **words;
    int count;
} word_list;

/* A member is zero unless its flag is given. */
typedef struct arguments {
    command_id command;
    word_list operands;
    word_list overrides, nodes;
    lace_compute compute;
    lace_run_options run;
    const char *train, *test, *out, *start_from, *network, *layer, *only;
    int32_t epochs, batch_size, start_layers, repeat, top_k, sample, channels, tile_points;
    double voxel, confidence;
    bool resume, overwrite, json, quiet;
} arguments;

/* Gives true if there is a command to run. Otherwise it has printed help, the version or an error,
 * and sets the exit status. Free the arguments either way. */
bool parse_arguments(int argc, char **argv, arguments *parsed, int *exit_status);
void free_arguments(arguments *parsed);

#endif
