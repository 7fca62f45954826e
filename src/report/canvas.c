#include "report/canvas.h"

#include <math.h>
#include <png.h>
#include <string.h>

enum { ASCII = 128, FIRST_LEADING_BYTE = 0xC0 };

/* Seven rows of five dots and a gap. */
static const char *const letters[ASCII] = {
    [' '] = "..... ..... ..... ..... ..... ..... .....",
    ['%'] = "##... ##..# ...#. ..#.. .#... #..## ...##",
    ['('] = "...#. ..#.. .#... .#... .#... ..#.. ...#.",
    [')'] = ".#... ..#.. ...#. ...#. ...#. ..#.. .#...",
    ['+'] = "..... ..#.. ..#.. ##### ..#.. ..#.. .....",
    [','] = "..... ..... ..... ..... ..##. ..##. .#...",
    ['-'] = "..... ..... ..... .###. ..... ..... .....",
    ['.'] = "..... ..... ..... ..... ..... .##.. .##..",
    ['/'] = "....# ....# ...#. ..#.. .#... #.... #....",
    [':'] = "..... ..#.. ..#.. ..... ..#.. ..#.. .....",
    ['_'] = "..... ..... ..... ..... ..... ..... #####",
    ['0'] = ".###. #...# #..## #.#.# ##..# #...# .###.",
    ['1'] = "..#.. .##.. #.#.. ..#.. ..#.. ..#.. #####",
    ['2'] = ".###. #...# ....# ..##. .#... #.... #####",
    ['3'] = "####. ....# ....# .###. ....# ....# ####.",
    ['4'] = "#..#. #..#. #..#. ##### ...#. ...#. ...#.",
    ['5'] = "##### #.... #.... ####. ....# ....# ####.",
    ['6'] = ".###. #.... #.... ####. #...# #...# .###.",
    ['7'] = "##### ....# ...#. ...#. ..#.. ..#.. ..#..",
    ['8'] = ".###. #...# #...# .###. #...# #...# .###.",
    ['9'] = ".###. #...# #...# .#### ....# ....# .###.",
    ['A'] = "..#.. .#.#. #...# #...# ##### #...# #...#",
    ['B'] = "####. #...# #...# ####. #...# #...# ####.",
    ['C'] = ".#### #.... #.... #.... #.... #.... .####",
    ['D'] = "####. #...# #...# #...# #...# #...# ####.",
    ['E'] = "##### #.... #.... ####. #.... #.... #####",
    ['F'] = "##### #.... #.... ####. #.... #.... #....",
    ['G'] = ".#### #.... #.... #..## #...# #...# .####",
    ['H'] = "#...# #...# #...# ##### #...# #...# #...#",
    ['I'] = ".###. ..#.. ..#.. ..#.. ..#.. ..#.. .###.",
    ['J'] = "....# ....# ....# ....# ....# #...# .###.",
    ['K'] = "#...# #..#. #.#.. ##... #.#.. #..#. #...#",
    ['L'] = "#.... #.... #.... #.... #.... #.... #####",
    ['M'] = "#...# ##.## #.#.# #...# #...# #...# #...#",
    ['N'] = "#...# ##..# #.#.# #..## #...# #...# #...#",
    ['O'] = ".###. #...# #...# #...# #...# #...# .###.",
    ['P'] = "####. #...# #...# ####. #.... #.... #....",
    ['Q'] = ".###. #...# #...# #...# #...# #..#. .##.#",
    ['R'] = "####. #...# #...# ####. #..#. #...# #...#",
    ['S'] = ".#### #.... #.... .###. ....# ....# ####.",
    ['T'] = "##### ..#.. ..#.. ..#.. ..#.. ..#.. ..#..",
    ['U'] = "#...# #...# #...# #...# #...# #...# .###.",
    ['V'] = "#...# #...# #...# #...# .#.#. .#.#. ..#..",
    ['W'] = "#...# #...# #...# #...# #.#.# ##.## #...#",
    ['X'] = "#...# #...# .#.#. ..#.. .#.#. #...# #...#",
    ['Y'] = "#...# #...# .#.#. ..#.. ..#.. ..#.. ..#..",
    ['Z'] = "##### ....# ...#. ..#.. .#... #.... #####",
    ['?'] = ".###. #...# ....# ..##. ..#.. ..... ..#..",
};

lace_status lace_canvas_create(lace_canvas *canvas, int32_t width, int32_t height) {
    *canvas = (lace_canvas){width, height};
    LACE_NEW(canvas->pixels, (int64_t)width * height);
    memset(canvas->pixels, UINT8_MAX, (size_t)width * height * sizeof *canvas->pixels);
    return LACE_OK;
}

void lace_canvas_free(lace_canvas *canvas) {
    lace_free(canvas->pixels);
    *canvas = (lace_canvas){0};
}

void lace_canvas_fill(lace_canvas *canvas, lace_box box, lace_color color) {
    const int32_t right = LACE_MIN(box.left + box.width, canvas->width);
    const int32_t bottom = LACE_MIN(box.top + box.height, canvas->height);
    for (int32_t y = LACE_MAX(box.top, 0); y < bottom; y++)
        for (int32_t x = LACE_MAX(box.left, 0); x < right; x++)
            canvas->pixels[(int64_t)y * canvas->width + x] = color;
}

static void write_letter(lace_canvas *canvas, int32_t left, int32_t top, int32_t scale,
                         int letter) {
    static const lace_color ink = {{40, 40, 40}};
    if (letter >= 'a' && letter <= 'z') letter += 'A' - 'a';
    const char *dots = letter < ASCII && letters[letter] ? letters[letter] : letters['?'];
    for (int32_t dot = 0; dots[dot]; dot++) {
        const lace_box box = {left + dot % LACE_LETTER_WIDTH * scale,
                              top + dot / LACE_LETTER_WIDTH * scale, scale, scale};
        if (dots[dot] == '#') lace_canvas_fill(canvas, box, ink);
    }
}

void lace_canvas_write(lace_canvas *canvas, lace_box box, const char *text) {
    const int32_t length = (int32_t)strnlen(text, box.width);
    const int32_t fitting = box.width / LACE_MAX(length * LACE_LETTER_WIDTH, 1);
    const int32_t scale = LACE_MAX(LACE_MIN(box.height / LACE_LETTER_HEIGHT, fitting), 1);
    const int32_t step = scale * LACE_LETTER_WIDTH;
    const int32_t top = box.top + (box.height - scale * LACE_LETTER_HEIGHT) / 2;
    for (int32_t left = box.left; *text && left + step <= box.left + box.width; text++) {
        const int byte = (unsigned char)*text;
        if (byte >= ASCII && byte < FIRST_LEADING_BYTE) continue; /* the rest of a UTF-8 letter */
        write_letter(canvas, left, top, scale, byte);
        left += step;
    }
}

lace_status lace_canvas_encode(const lace_canvas *canvas, lace_buffer *png) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = canvas->width,
                       .height = canvas->height,
                       .format = PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    char *bytes = NULL;
    LACE_NEW(bytes, (int64_t)size);
    const bool encoded =
        png_image_write_to_memory(&image, bytes, &size, 0, canvas->pixels, 0, NULL);
    if (encoded) lace_buffer_append(png, bytes, size);
    lace_free(bytes);
    return encoded ? png->status
                   : LACE_FAIL(LACE_ERROR_MEMORY, "cannot encode a picture: %s", image.message);
}

lace_color lace_color_mix(lace_color from, lace_color to, double share) {
    share = fmin(fmax(share, 0), 1);
    for (int c = 0; c < 3; c++)
        from.rgb[c] = (uint8_t)lround(from.rgb[c] + share * (to.rgb[c] - from.rgb[c]));
    return from;
}
