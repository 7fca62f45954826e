#include "knots.h"

#include "generate.h"

#include <math.h>
#include <stdlib.h>

const char *const knot_names[KNOT_KINDS] = {"unknot", "trefoil", "figure-eight", "cinquefoil"};

/* Each curve goes `around` times round a ring, while it swings out and in `swings` times and up
 * and down `rises` times. The first crosses nothing, but wriggles as much as the others. */
static const struct {
    int around, swings, rises;
} curves[KNOT_KINDS] = {{1, 5, 5}, {2, 3, 3}, {3, 2, 4}, {2, 5, 5}};

typedef struct pose {
    double turn[3][3];
    double swing, rise, stretch, scale;
} pose;

/* The rotation is uniform, as its quaternion is on the sphere. */
static pose draw_pose(unsigned short state[3]) {
    const double share = erand48(state);
    const double first = between(state, 0, 2 * M_PI), second = between(state, 0, 2 * M_PI);
    const double w = sqrt(share) * cos(first), x = sqrt(share) * sin(first);
    const double y = sqrt(1 - share) * cos(second), z = sqrt(1 - share) * sin(second);
    pose drawn = {{{1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)},
                   {2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)},
                   {2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)}}};
    drawn.swing = between(state, 0.3, 0.55);
    drawn.rise = between(state, 0.3, 0.55);
    drawn.stretch = between(state, 0.7, 1);
    const double reach = hypot(1 + drawn.swing, drawn.rise);
    drawn.scale = between(state, 0.7, 0.99) * KNOT_FIELD / 2 / reach;
    return drawn;
}

static void place(int kind, const pose *at, int point, double position[3]) {
    const double t = 2 * M_PI * point / KNOT_POINTS;
    const double radius = 1 + at->swing * cos(curves[kind].swings * t);
    const double upright[3] = {radius * cos(curves[kind].around * t),
                               radius * sin(curves[kind].around * t) * at->stretch,
                               at->rise * sin(curves[kind].rises * t)};
    for (int i = 0; i < 3; i++) {
        position[i] = KNOT_FIELD / 2.0;
        for (int j = 0; j < 3; j++) position[i] += at->scale * at->turn[i][j] * upright[j];
    }
}

/* A 1, and the products of the tangent's components, which are the same in both directions. */
static void describe_step(const double from[3], const double to[3], float features[KNOT_CHANNELS]) {
    const double step[3] = {to[0] - from[0], to[1] - from[1], to[2] - from[2]};
    const double squared = step[0] * step[0] + step[1] * step[1] + step[2] * step[2];
    *features++ = 1;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j <= i; j++) *features++ = (float)(step[i] * step[j] / squared);
}

lace_batch draw_knots(unsigned short state[3], knot_batch *knots) {
    int row = 0;
    for (int sample = 0; sample < KNOT_BATCH; sample++) {
        const int kind = knots->labels[sample] = (int)between(state, 0, KNOT_KINDS);
        const pose at = draw_pose(state);
        double here[3], next[3];
        place(kind, &at, 0, here);
        for (int point = 1; point <= KNOT_POINTS; point++, row++) {
            place(kind, &at, point, next);
            describe_step(here, next, knots->features[row]);
            knots->coords[row][0] = sample;
            for (int axis = 0; axis < 3; axis++) {
                knots->coords[row][1 + axis] = (int32_t)here[axis];
                here[axis] = next[axis];
            }
        }
    }
    return (lace_batch){.size = sizeof(lace_batch),
                        .samples = KNOT_BATCH,
                        .dims = 3,
                        .channels = KNOT_CHANNELS,
                        .coord_rows = row,
                        .coords = (const int32_t *)knots->coords,
                        .feature_rows = row,
                        .features = (const float *)knots->features,
                        .label_rows = KNOT_BATCH,
                        .labels = knots->labels};
}
