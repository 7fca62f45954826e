/* The boxes that a detector finds. See docs/detection.md. */
#ifndef LACENET_DETECTION_H
#define LACENET_DETECTION_H

#include "lacenet/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A row of an output of LACE_ROWS_BOXES, whose columns are all float32. */
typedef struct lace_detection {
    float sample;
    float x, y, z;               /* the centre, in the points' frame */
    float length, width, height; /* along the heading, across it, and upright */
    float yaw;                   /* the heading, in radians from x towards y */
    float vx, vy;                /* 0 unless the model tells velocities */
    float score;
    float label; /* the class, counted from 0 */
} lace_detection;

/* The intersection over union of two boxes seen from above. */
LACE_API float lace_detection_overlap(const lace_detection *a, const lace_detection *b);

#ifdef __cplusplus
}
#endif
#endif
