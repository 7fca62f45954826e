#include "generate.h"

#include "console.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct generator {
    const char *name, *suffix;
    int32_t samples; /* to train on, unless told */
    generator_function *write;
} generator;

static const generator generators[] = {
    {"events", ".csv", 2000, write_events},
    {"shapes", ".safetensors", 1000, write_shapes},
    {NULL},
};

enum { TRAINING_PER_TEST = 4 };

static bool fail_unknown(const char *name) {
    char names[LINE_MAX] = "";
    for (const generator *kind = generators; kind->name; kind++)
        snprintf(names + strlen(names), sizeof names - strlen(names), " %s", kind->name);
    return complain("\"%s\" cannot be generated; the kinds are:%s", name, names);
}

static bool write_whole(const generator *kind, const char *path, int32_t samples,
                        unsigned short state[3]) {
    char draft[PATH_MAX + sizeof ".part"];
    snprintf(draft, sizeof draft, "%s.part", path);
    const bool done = kind->write(draft, samples, state) &&
                      (rename(draft, path) == 0 || complain("%s: %s", path, strerror(errno)));
    if (!done) unlink(draft);
    return done;
}

/* Both halves come from one stream of random numbers, so they share no sample. */
bool run_generate(const arguments *given) {
    const char *folder = given->operands[1], *const halves[] = {"train", "test"};
    const generator *kind = generators;
    while (kind->name && strcmp(kind->name, given->operands[0]) != 0) kind++;
    if (!kind->name) return fail_unknown(given->operands[0]);
    if (mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST)
        return complain("%s: cannot make the folder: %s", folder, strerror(errno));
    char paths[2][PATH_MAX];
    for (int i = 0; i < 2; i++) {
        if (snprintf(paths[i], PATH_MAX, "%s/%s%s", folder, halves[i], kind->suffix) >= PATH_MAX)
            return complain("%.60s: %s", folder, strerror(ENAMETOOLONG));
        if (!given->run.overwrite && access(paths[i], F_OK) == 0)
            return complain("%s: is there already; give --overwrite to replace it", paths[i]);
    }
    const uint64_t seed = given->compute.seed;
    unsigned short state[3] = {seed, seed >> 16, seed >> 32};
    const int32_t samples = given->program.samples ? given->program.samples : kind->samples;
    const int32_t counts[] = {samples, (samples - 1) / TRAINING_PER_TEST + 1};
    for (int i = 0; i < 2; i++) {
        if (!write_whole(kind, paths[i], counts[i], state)) return false;
        printf("%s: %d synthetic %s\n", paths[i], counts[i], kind->name);
    }
    return true;
}
