/* An RGB picture to paint on, and to encode as PNG. Whatever falls outside it is cut off. */
#ifndef LACE_REPORT_CANVAS_H
#define LACE_REPORT_CANVAS_H

#include "base/buffer.h"

typedef struct lace_color {
    uint8_t rgb[3];
} lace_color;

typedef struct lace_box {
    int32_t left, top, width, height;
} lace_box;

typedef struct lace_canvas {
    int32_t width, height;
    lace_color *pixels;
} lace_canvas;

/* The room that a character takes at scale 1. */
enum { LACE_LETTER_WIDTH = 6, LACE_LETTER_HEIGHT = 7 };

/* Makes a white picture. */
lace_status lace_canvas_create(lace_canvas *canvas, int32_t width, int32_t height);
void lace_canvas_free(lace_canvas *canvas);

void lace_canvas_fill(lace_canvas *canvas, lace_box box, lace_color color);
/* Writes one line in capitals, as large as fits the box, and cut short if even that does not. */
void lace_canvas_write(lace_canvas *canvas, lace_box box, const char *text);
/* Appends the PNG file's bytes. */
lace_status lace_canvas_encode(const lace_canvas *canvas, lace_buffer *png);

/* `share` is that of `to`, from 0 to 1. */
lace_color lace_color_mix(lace_color from, lace_color to, double share);

#endif
