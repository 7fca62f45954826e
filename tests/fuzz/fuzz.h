/* The parsers as functions of bytes, for libFuzzer (libfuzzer.c) and a seeded pass (replay.c). */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "formats/format.h"

/* An input is a file's contents and, after this mark, those of a second file or string. */
#define FUZZ_BESIDE "\n--beside--\n"
/* After this mark come options for reading it, a line each: "columns=x,y,z", or "input=" and a
 * network's section. */
#define FUZZ_FLAGS "\n--flags--\n"

typedef struct fuzz_input {
    lace_span first, beside;   /* `beside.begin` is NULL if there is no mark */
    const char *path;          /* a file that holds `first` */
    lace_open_options options; /* with the target's format */
} fuzz_input;

typedef struct fuzz_target {
    const char *name;
    lace_status (*run)(const fuzz_input *input);
    const char *file, *file_beside; /* the names to write the two parts under, or NULL */
    const char *format;
    /* A few bytes may rightly ask for much memory. For the others that is a finding. */
    bool may_expand;
} fuzz_target;

/* Ends the program, listing the targets, if there is none of this name. */
const fuzz_target *fuzz_find(const char *name);
/* Aborts if the parser breaks a promise. */
lace_status fuzz_run(const fuzz_target *target, const char *bytes, size_t size);

/* A path in a folder that lasts as long as the program. It is valid until the next call. */
const char *fuzz_scratch(const char *name);
/* Removes a file or folder there. */
void fuzz_remove(const char *name);
_Noreturn void fuzz_fail(const char *promise);
#define FUZZ_CHECK(promise) ((promise) ? (void)0 : fuzz_fail(#promise))

/* samples.c */
lace_status fuzz_samples(const fuzz_input *input);
lace_status fuzz_cloud_stream(const fuzz_input *input);
lace_status fuzz_table(const fuzz_input *input);
lace_status fuzz_folder(const fuzz_input *input);
lace_status fuzz_hierarchy(const fuzz_input *input);

/* models.c */
lace_status fuzz_network(const fuzz_input *input);
lace_status fuzz_model(const fuzz_input *input);
lace_status fuzz_checkpoint(const fuzz_input *input);
lace_status fuzz_booking(const fuzz_input *input);
lace_status fuzz_cnn2015(const fuzz_input *input);

#endif
