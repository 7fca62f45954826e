/* The demo's data: knots in random poses, drawn into a grid. */
#ifndef LACENET_CLI_KNOTS_H
#define LACENET_CLI_KNOTS_H

#include <lacenet/lacenet.h>

enum { KNOT_KINDS = 4, KNOT_FIELD = 32, KNOT_CHANNELS = 7, KNOT_POINTS = 400, KNOT_BATCH = 32 };

extern const char *const knot_names[KNOT_KINDS];

typedef struct knot_batch {
    int32_t coords[KNOT_BATCH * KNOT_POINTS][4];
    float features[KNOT_BATCH * KNOT_POINTS][KNOT_CHANNELS];
    int32_t labels[KNOT_BATCH];
} knot_batch;

/* Draws new knots, moving the generator's state on, and describes them for the library. */
lace_batch draw_knots(unsigned short state[3], knot_batch *knots);

#endif
