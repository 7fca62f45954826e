#include "demo.h"

#include "console.h"
#include "knots.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { EPOCHS = 10, STEPS_PER_EPOCH = 50, TEST_BATCHES = 32, EXAMPLES = 6 };

static const char network[] =
    "{\"format\": 1, \"dims\": 3, \"channels\": 7, \"size\": [32, 32, 32],"
    " \"background\": \"zero\", \"description\": \"Tells synthetic knots apart.\","
    " \"classes\": [\"unknot\", \"trefoil\", \"figure-eight\", \"cinquefoil\"],"
    " \"blocks\": {\"level\": ["
    "  {\"type\": \"conv\", \"channels\": \"$width\", \"kernel\": 3, \"submanifold\": true},"
    "  {\"type\": \"batch_norm\", \"activation\": \"relu\"},"
    "  {\"type\": \"max_pool\", \"kernel\": 2}]},"
    " \"layers\": ["
    "  {\"block\": \"level\", \"with\": {\"width\": 16}},"
    "  {\"block\": \"level\", \"with\": {\"width\": 32}},"
    "  {\"block\": \"level\", \"with\": {\"width\": 48}},"
    "  {\"block\": \"level\", \"with\": {\"width\": 64}},"
    "  {\"type\": \"global_pool\"},"
    "  {\"type\": \"linear\", \"channels\": 4, \"activation\": \"softmax\"}],"
    " \"train\": {\"optimizer\": \"adam\", \"lr\": 0.01, \"schedule\": \"one_cycle\"}}";

typedef struct demo {
    const arguments *given;
    unsigned short random[3];
    knot_batch *knots;
    char folder[PATH_MAX], path[PATH_MAX + sizeof "/knots.safetensors"];
    lace_model *initial, *trained, *reloaded;
    lace_trainer *trainer;
    lace_session *session;
} demo;

static bool succeeds(lace_status status) {
    return status == LACE_OK || complain("%s", lace_last_error());
}

static bool make_folder(demo *work) {
    const char *out = work->given->program.out, *temporary = getenv("TMPDIR");
    snprintf(work->folder, sizeof work->folder, out ? "%s" : "%s/lacenet-demo-XXXXXX",
             out                       ? out
             : temporary && *temporary ? temporary
                                       : "/tmp");
    if (out ? mkdir(out, ACCESSPERMS) != 0 && errno != EEXIST : !mkdtemp(work->folder))
        return complain("%s: cannot make the folder: %s", work->folder, strerror(errno));
    snprintf(work->path, sizeof work->path, "%s/knots.safetensors", work->folder);
    return work->given->run.overwrite || access(work->path, F_OK) != 0 ||
           complain("%s: holds a trained model; give --overwrite to replace it", work->path);
}

static bool learn(demo *work) {
    const arguments *given = work->given;
    const int64_t epochs = given->program.epochs ? given->program.epochs : EPOCHS;
    /* A trainer cannot warn that it passes over a GPU; info does. */
    if (!succeeds(lace_run_info(&given->run, NULL, NULL))) return false;
    if (!succeeds(lace_model_create(network, given->compute.seed, &work->initial)) ||
        !succeeds(lace_trainer_create(work->initial, &given->compute, epochs * STEPS_PER_EPOCH,
                                      STEPS_PER_EPOCH, &work->trainer)))
        return false;
    if (!given->program.quiet)
        fprintf(
            stderr,
            "Learning to tell four kinds of 3-D knot apart. The data are synthetic: each knot\n"
            "is generated afresh, posed at random and drawn into a grid of %d x %d x %d sites.\n",
            KNOT_FIELD, KNOT_FIELD, KNOT_FIELD);
    for (int64_t epoch = 1; epoch <= epochs; epoch++) {
        double total = 0, loss = 0;
        for (int step = 0; step < STEPS_PER_EPOCH; step++) {
            const lace_batch batch = draw_knots(work->random, work->knots);
            if (!succeeds(lace_trainer_step(work->trainer, &batch, &loss))) return false;
            total += loss;
        }
        if (!given->program.quiet)
            fprintf(stderr, "epoch %lld/%lld  %lld knots seen  loss %.4f\n", (long long)epoch,
                    (long long)epochs, (long long)epoch * STEPS_PER_EPOCH * KNOT_BATCH,
                    total / STEPS_PER_EPOCH);
    }
    return succeeds(lace_trainer_model(work->trainer, &work->trained));
}

static int most_probable(const float *probabilities) {
    int best = 0;
    for (int kind = 1; kind < KNOT_KINDS; kind++)
        if (probabilities[kind] > probabilities[best]) best = kind;
    return best;
}

static bool predict(demo *work) {
    const arguments *given = work->given;
    if (!succeeds(lace_model_load(work->path, &work->reloaded)) ||
        !succeeds(lace_session_create(work->reloaded, &given->compute, &work->session)))
        return false;
    if (!given->program.json)
        printf("Saved the model as %s, and loaded it again to predict:\n", work->path);
    int right = 0, tested = 0;
    while (tested < TEST_BATCHES * KNOT_BATCH) {
        const lace_batch batch = draw_knots(work->random, work->knots);
        lace_output output = {.size = sizeof output};
        if (!succeeds(lace_session_predict(work->session, &batch, &output))) return false;
        for (int sample = 0; sample < KNOT_BATCH; sample++, tested++) {
            const float *probabilities = output.values + sample * KNOT_KINDS;
            const int guess = most_probable(probabilities);
            right += guess == batch.labels[sample];
            if (tested < EXAMPLES && !given->program.json)
                printf("  %-12s  predicted: %-12s  probability %.3f\n",
                       knot_names[batch.labels[sample]], knot_names[guess], probabilities[guess]);
        }
    }
    const double accuracy = (double)right / tested;
    if (given->program.json)
        printf("{\"synthetic\": true, \"samples\": %d, \"accuracy\": %.9g}\n", tested, accuracy);
    else
        printf("Accuracy on %d new synthetic knots: %.1f%%\n%s", tested, 100 * accuracy,
               given->program.out ? "" : "The model was temporary; --out DIR keeps it.\n");
    return true;
}

bool run_demo(const arguments *given) {
    const uint64_t seed = given->compute.seed;
    demo work = {.given = given,
                 .random = {seed, seed >> 16, seed >> 32},
                 .knots = malloc(sizeof *work.knots)};
    const bool done = (work.knots || complain("out of memory")) && make_folder(&work) &&
                      learn(&work) && succeeds(lace_model_save(work.trained, work.path)) &&
                      predict(&work);
    if (!given->program.out && work.path[0]) {
        unlink(work.path);
        rmdir(work.folder);
    }
    lace_session_free(work.session);
    lace_trainer_free(work.trainer);
    lace_model_free(work.initial);
    lace_model_free(work.trained);
    lace_model_free(work.reloaded);
    free(work.knots);
    return done;
}
