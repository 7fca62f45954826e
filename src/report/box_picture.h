/* A detector's boxes over its scan, seen from above with x to the right and y up. */
#ifndef LACE_REPORT_BOX_PICTURE_H
#define LACE_REPORT_BOX_PICTURE_H

#include "datasets/dataset.h"
#include "lacenet/detection.h"
#include "report/canvas.h"

/* Makes the canvas. `names` are those of the boxes' classes. */
lace_status lace_box_picture_paint(const lace_shape *scan, const lace_detection *boxes,
                                   int64_t count, const lace_names *names, lace_canvas *canvas);

#endif
