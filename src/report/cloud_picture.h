/* Maps and sections of clouds in their own coordinates, with their classes and a model's. */
#ifndef LACE_REPORT_CLOUD_PICTURE_H
#define LACE_REPORT_CLOUD_PICTURE_H

#include "data/encoders/vector3.h"
#include "datasets/dataset.h"
#include "report/answers.h"
#include "report/canvas.h"

typedef struct lace_cloud_dot {
    double at[3];
    int32_t truth, guess; /* classes; a truth of -1 is not scored, and a lower one is lacking */
    float confidence;
    uint32_t lot; /* by which dots are thinned */
} lace_cloud_dot;

/* Start from {view, section}, add points, frame it, then paint it in any themes. However many
 * points there are, it keeps about a million. */
typedef struct lace_cloud_picture {
    const char *view;    /* "top", "front", "side" or "slant"; NULL to choose */
    const char *section; /* "X1,Y1,X2,Y2", and perhaps a thickness; or NULL */

    lace_cloud_dot *dots;
    int64_t count, capacity, seen;
    uint32_t thinning;
    double metres[2];
    const char *first_file;
    lace_v3 middle; /* of its points */
    bool stacked;   /* the files lie on top of each other, so only the first is drawn */
    lace_pool scratch;

    int32_t width, height;
    int32_t *shown;    /* for each pixel, its dot or -1 */
    float *shades;     /* and how much darker it is */
    double scale;      /* pixels to a unit */
    double heights[2]; /* the ends of the ramp */
} lace_cloud_picture;

typedef enum lace_cloud_theme {
    LACE_THEME_TRUTH,
    LACE_THEME_PREDICTION,
    LACE_THEME_ERRORS,
    LACE_THEME_CONFIDENCE,
    LACE_THEME_HEIGHT
} lace_cloud_theme;

/* Adds the rows of one cloud. The answers may lack their values, or their labels. */
lace_status lace_cloud_picture_add(lace_cloud_picture *picture, const lace_dataset *dataset,
                                   const lace_answers *answers);
/* Chooses what each pixel shows, in a picture that is so wide and at most so high. */
lace_status lace_cloud_picture_frame(lace_cloud_picture *picture, int32_t width);
/* Paints it, with a scale, from this corner on. */
void lace_cloud_picture_paint(const lace_cloud_picture *picture, const lace_dataset *dataset,
                              lace_cloud_theme theme, lace_canvas *canvas, int32_t left,
                              int32_t top);
void lace_cloud_picture_free(lace_cloud_picture *picture);

/* The colours of errors, and of the ramp from 0 to 1 that confidence and height have. */
extern const lace_color lace_right_color, lace_wrong_color;
lace_color lace_ramp_color(double share);

#endif
