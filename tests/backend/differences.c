/* Finite differences. With L = sum(y * dy), moving an input a little along a random direction must
 * change L by the recorded gradient's product with that direction. */
#include "trial.h"

#include <string.h>

static const double step = 5e-4;

static void run_nudged(const trial *base, trial_case *run, const char *input, double by,
                       trial *nudged) {
    *nudged = (trial){.device = base->device,
                      .precision = base->precision,
                      .index = base->index,
                      .random = base->random,
                      .differencing = true,
                      .nudged = input,
                      .step = by};
    trial_run(nudged, run);
}

static void compare_slopes(trial *t, const record *gradient, const trial *above,
                           const trial *below) {
    const record *y = find_record(t, "y");
    const double *dy = find_record(t, "dy")->values;
    const double *high = find_record(above, "y")->values;
    const double *low = find_record(below, "y")->values;
    const double width = 2.0 * step * above->spread;
    double measured = 0.0, claimed = 0.0, doubt = 0.0;
    for (int64_t i = 0; i < y->count; i++) {
        const double slope = dy[i] * (high[i] - low[i]) / width;
        /* Across a kink, the central difference is wrong by as much as the two sides disagree. */
        const double bend = dy[i] * (high[i] - 2.0 * y->values[i] + low[i]) / width;
        const double rounding = dy[i] * 1e-7 * (1.0 + fabs(y->values[i])) / width;
        measured += slope;
        doubt += 1e-6 * slope * slope + bend * bend + rounding * rounding;
    }
    for (int64_t i = 0; i < gradient->count; i++)
        claimed += gradient->values[i] * nudge_direction(i);
    if (!(fabs(measured - claimed) <= 5.0 * sqrt(doubt)))
        fault(t, "%s gives a slope of %g, but differences give %g within %g", gradient->name,
              claimed, measured, sqrt(doubt));
}

void check_gradients(trial *t, trial_case *run, int *checked) {
    for (int i = 0; i < t->record_count; i++) {
        const record *gradient = &t->records[i];
        if (gradient->name[0] != 'd' || strcmp(gradient->name, "dy") == 0) continue;
        trial above, below;
        run_nudged(t, run, gradient->name + 1, step, &above);
        run_nudged(t, run, gradient->name + 1, -step, &below);
        if (above.faults[0] || below.faults[0])
            fault(t, "with %s moved: %s%s", gradient->name + 1, above.faults, below.faults);
        else
            compare_slopes(t, gradient, &above, &below);
        ++*checked;
        trial_free(&above);
        trial_free(&below);
    }
}
