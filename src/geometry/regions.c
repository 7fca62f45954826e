#include "geometry/regions.h"

#include "base/memory.h"

/* Both write the `steps` places after 0 that divide `length`, to `stops`. */

/* Place j is floor((j + u) a) - floor(u a), with a = length / steps. Drawing u * length as a whole
 * number gives the same places without rounding errors. */
static void stop_pseudorandomly(int64_t length, int32_t steps, lace_random *random,
                                int32_t *stops) {
    const int64_t phase = lace_random_below(random, length);
    for (int32_t j = 1; j <= steps; j++)
        stops[j - 1] = (int32_t)((j * length + phase) / steps - phase / steps);
}

static void stop_randomly(int64_t length, int32_t steps, lace_random *random, int32_t *stops) {
    for (int32_t j = 0; j < steps; j++) stops[j] = (int32_t)(length / steps + (j < length % steps));
    lace_random_shuffle(random, stops, steps);
    for (int32_t j = 1; j < steps; j++) stops[j] += stops[j - 1];
}

int32_t lace_regions_draw(const lace_region_rule *rule, lace_random *random, int32_t *starts,
                          int32_t *ends) {
    const int32_t steps = rule->overlap ? rule->out - 1 : rule->out;
    const int64_t length = rule->overlap ? rule->in - rule->kernel : rule->in;
    (rule->shuffled ? stop_randomly : stop_pseudorandomly)(length, steps, random, ends);
    starts[0] = 0;
    for (int32_t j = 1; j < rule->out; j++) starts[j] = ends[j - 1];
    for (int32_t j = 0; rule->overlap && j < rule->out; j++) ends[j] = starts[j] + rule->kernel;
    ends[rule->out - 1] = rule->in;

    int32_t widest = 1;
    for (int32_t j = 0; j < rule->out; j++) widest = LACE_MAX(widest, ends[j] - starts[j]);
    return widest;
}
