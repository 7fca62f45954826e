/* PNG, through libpng. Levels are the stored ones: chunks about gamma and colour spaces are advice
 * for displays. */
#include "formats/format.h"
#include "formats/images/picture.h"

#include <png.h>
#include <string.h>

static const char signature[] = "\x89PNG\r\n\x1A\n";

static void escape(png_structp png, const char *message) {
    lace_error_set("the PNG is damaged: %s", message);
    png_longjmp(png, 1);
}

static void keep_quiet(png_structp png, const char *message) { (void)png, (void)message; }

static void read_bytes(png_structp png, png_bytep bytes, size_t count) {
    lace_span *rest = png_get_io_ptr(png);
    if (count > (size_t)(rest->end - rest->begin)) png_error(png, "it is cut short");
    memcpy(bytes, rest->begin, count);
    rest->begin += count;
}

static lace_status read_pixels(png_structp png, png_infop info, lace_span file, lace_pool *scratch,
                               lace_image *image) {
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* all but tRNS */
    png_read_info(png, info);
    png_set_expand(png); /* palettes, transparent colours, and levels of under 8 bits */
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    *image = (lace_image){1, (int32_t)png_get_image_height(png, info),
                          (int32_t)png_get_image_width(png, info), png_get_channels(png, info),
                          .type = png_get_bit_depth(png, info) == 16 ? LACE_LEVEL_UINT16
                                                                     : LACE_LEVEL_UINT8};
    uint8_t *pixels = NULL;
    LACE_TRY(lace_picture_take(file, scratch, image, &pixels));
    for (int pass = 0; pass < passes; pass++)
        for (int32_t row = 0; row < image->height; row++)
            png_read_row(png, pixels + (size_t)row * png_get_rowbytes(png, info), NULL);
    return LACE_OK;
}

static lace_status decode(png_structp png, png_infop info, const lace_span *file,
                          lace_pool *scratch, lace_image *image) {
    lace_span rest = *file;
    if (setjmp(png_jmpbuf(png))) return LACE_ERROR_DATA;
    png_set_read_fn(png, &rest, read_bytes);
    return read_pixels(png, info, *file, scratch, image);
}

/* The data of the first chunk of this type, or an empty span. libpng knows no "acTL", and gives an
 * "eXIf" that follows the pixels only if the file is whole to its end. */
static lace_span find_chunk(lace_span file, const char *type) {
    enum { WORD = 4, FRAMING = 3 * WORD }; /* a length and a type before, and a checksum after */
    for (const char *at = file.begin + strlen(signature); file.end - at >= FRAMING;) {
        const int64_t length = png_get_uint_32((png_const_bytep)at);
        if (length > file.end - at - FRAMING) break;
        if (memcmp(at + WORD, type, WORD) == 0)
            return (lace_span){at + 2 * WORD, at + 2 * WORD + length};
        at += FRAMING + length;
    }
    return (lace_span){file.end, file.end};
}

static lace_status refuse_animation(lace_span control) {
    const bool counted = control.end - control.begin >= (ptrdiff_t)sizeof(uint32_t);
    const uint32_t frames = counted ? png_get_uint_32((png_const_bytep)control.begin) : 1;
    if (frames <= 1) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                     "the PNG is an animation of %u frames: save them as a folder of pictures",
                     frames);
}

static lace_status orient(lace_span chunk, lace_pool *scratch, lace_image *image) {
    static const char header[] = LACE_EXIF_HEADER;
    const size_t size = (size_t)(chunk.end - chunk.begin);
    if (size == 0) return LACE_OK;
    char *exif = NULL;
    LACE_TAKE(scratch, exif, (int64_t)(sizeof header + size));
    memcpy(mempcpy(exif, header, sizeof header), chunk.begin, size);
    return lace_picture_orient((lace_span){exif, exif + sizeof header + size}, scratch, image);
}

static lace_status parse(const char *path, lace_span contents, const lace_open_options *options,
                         lace_pool *scratch, lace_raw *raw) {
    (void)path, (void)options;
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, escape, keep_quiet);
    png_infop info = png_create_info_struct(png);
    const lace_status status = info ? decode(png, info, &contents, scratch, &raw->image)
                                    : LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for libpng");
    png_destroy_read_struct(&png, &info, NULL);
    LACE_TRY(status);
    LACE_TRY(refuse_animation(find_chunk(contents, "acTL")));
    return orient(find_chunk(contents, "eXIf"), scratch, &raw->image);
}

static bool recognise(lace_span start) { return lace_span_starts_with(start, signature); }

static const char *const suffixes[] = {".png", NULL};

const lace_format lace_format_png = {.name = "png",
                                     .kind = LACE_RAW_IMAGE,
                                     .suffixes = suffixes,
                                     .recognise = recognise,
                                     .parse = parse};
