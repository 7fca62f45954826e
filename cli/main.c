/* The lacenet program: each command is one call of the public API. */
#include "arguments.h"
#include "console.h"
#include "demo.h"
#include "results.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool write_output(void *context, const char *text, size_t length) {
    (void)context;
    console_clear();
    return fwrite(text, 1, length, stdout) == length;
}

static lace_status train(const arguments *given, char **result) {
    const lace_train_options options = {.size = sizeof options,
                                        .network = given->operands.words[0],
                                        .train = given->train,
                                        .test = given->test,
                                        .out = given->out,
                                        .start_from = given->start_from,
                                        .start_layers = given->start_layers,
                                        .resume = given->resume,
                                        .overwrite = given->overwrite,
                                        .use_mpi = true};
    console_catch_signals();
    return lace_run_train(&given->run, &options, result);
}

static lace_status eval(const arguments *given, char **result) {
    const lace_eval_options options = {.size = sizeof options,
                                       .model = given->operands.words[0],
                                       .data = given->operands.words[1],
                                       .repeat = given->repeat,
                                       .top_k = given->top_k};
    return lace_run_eval(&given->run, &options, result);
}

static lace_status predict(const arguments *given, char **result) {
    const lace_predict_options options = {.size = sizeof options,
                                          .model = given->operands.words[0],
                                          .data = given->operands.words[1],
                                          .out = given->out,
                                          .write = write_output,
                                          .repeat = given->repeat,
                                          .layer = given->layer,
                                          .nodes = given->nodes.words,
                                          .confidence = given->confidence,
                                          .tile_points = given->tile_points};
    if (given->out) console_catch_signals(); /* so that no draft is left behind */
    return lace_run_predict(&given->run, &options, given->out ? result : NULL);
}

static lace_status info(const arguments *given, char **result) {
    return lace_run_info(&given->run, given->operands.words[0], result);
}

static lace_status show(const arguments *given, char **result) {
    const lace_show_options options = {.size = sizeof options,
                                       .data = given->operands.words[0],
                                       .out = given->out,
                                       .network = given->network,
                                       .sample = given->sample};
    return lace_run_show(&given->run, &options, result);
}

static lace_status convert(const arguments *given, char **result) {
    const char **files = given->operands.words;
    return lace_run_convert(&given->run, files[0], files[1], given->network, result);
}

static lace_status bench(const arguments *given, char **result) {
    const char **words = given->operands.words;
    const bool network = given->command == BENCH_NETWORK;
    const lace_bench_options options = {.size = sizeof options,
                                        .network = network ? words[0] : NULL,
                                        .files = network ? words + 1 : words,
                                        .voxel = given->voxel,
                                        .channels = given->channels,
                                        .repeat = given->repeat,
                                        .only = given->only};
    return lace_run_bench(&given->run, &options, result);
}

typedef struct override_text {
    char text[sizeof "train.batch_size=2147483647"];
} override_text;

/* Some flags are short for a --set. */
static void add_override(word_list *overrides, const char *key, int32_t value,
                         override_text *room) {
    if (!value) return;
    snprintf(room->text, sizeof room->text, "train.%s=%d", key, value);
    overrides->words[overrides->count++] = room->text;
}

/* Of the processes that train under mpirun, the first speaks for all. */
static bool is_follower(const arguments *given) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    return given->command == TRAIN && rank && strcmp(rank, "0") != 0;
}

static int run_command(arguments *given) {
    static lace_status (*const commands[COMMANDS])(const arguments *, char **) = {
        [TRAIN] = train, [EVAL] = eval,       [PREDICT] = predict,   [INFO] = info,
        [SHOW] = show,   [CONVERT] = convert, [BENCH_LAYER] = bench, [BENCH_NETWORK] = bench};
    static override_text epochs, batch_size;
    add_override(&given->overrides, "epochs", given->epochs, &epochs);
    add_override(&given->overrides, "batch_size", given->batch_size, &batch_size);
    given->run.overrides = given->overrides.words;
    given->run.compute = &given->compute;
    const bool follower = is_follower(given);
    console_attach(&given->run, given->quiet || follower);
    if (follower) given->run.warning = NULL;
    if (given->command == DEMO) return run_demo(given) ? EXIT_SUCCESS : EXIT_FAILURE;

    char *result = NULL;
    const lace_status status = commands[given->command](given, follower ? NULL : &result);
    console_clear();
    /* These the first process reports, which mpirun would kill at another's failure. */
    if (follower && (status == LACE_ERROR_INTERRUPTED || status == LACE_ERROR_DIVERGED))
        return EXIT_SUCCESS;
    if (status != LACE_OK) {
        complain("%s", lace_last_error());
        return status == LACE_ERROR_ARGUMENT ? EXIT_WRONG_CALL : EXIT_FAILURE;
    }
    if (result && given->json) puts(result);
    const bool printed =
        !result || given->json || print_result(result) || complain("out of memory");
    lace_text_free(result);
    return printed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); /* a file too large for its limit is then an error like a full disk */
    arguments given;
    int exit_status = EXIT_SUCCESS;
    if (parse_arguments(argc, argv, &given, &exit_status)) exit_status = run_command(&given);
    free_arguments(&given);
    if (exit_status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        complain("cannot write to standard output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return exit_status;
}
