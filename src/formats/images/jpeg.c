/* JPEG, through libjpeg. */
#include "formats/format.h"
#include "formats/images/picture.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum { GREY = 1, RGB = 3, CMYK = 4, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct jpeg_reader {
    struct jpeg_decompress_struct decoder; /* first, as libjpeg's callbacks are given its address */
    struct jpeg_error_mgr errors;
    jmp_buf escape;
} jpeg_reader;

static void escape(j_common_ptr decoder) {
    char message[JMSG_LENGTH_MAX];
    decoder->err->format_message(decoder, message);
    lace_error_set("the JPEG cannot be read: %s", message);
    longjmp(((jpeg_reader *)decoder)->escape, 1);
}

/* libjpeg only warns of missing or garbled data, and makes the pixels up. */
static void hear_warning(j_common_ptr decoder, int level) {
    const int code = decoder->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        escape(decoder);
}

/* In place. Adobe's files hold the light that each ink leaves, and others the ink. */
static void inks_to_light(bool adobe, uint8_t *pixels, lace_image *image) {
    const int invert = adobe ? 0 : UINT8_MAX;
    for (int64_t i = 0; i < (int64_t)image->height * image->width; i++) {
        const int black = pixels[CMYK * i + RGB] ^ invert;
        for (int c = 0; c < RGB; c++)
            pixels[RGB * i + c] =
                (uint8_t)(((pixels[CMYK * i + c] ^ invert) * black + UINT8_MAX / 2) / UINT8_MAX);
    }
    image->channels = RGB;
}

static lace_status orient(jpeg_saved_marker_ptr marker, lace_pool *scratch, lace_image *image) {
    for (; marker; marker = marker->next) {
        const char *data = (const char *)marker->data;
        if (marker->data_length >= sizeof LACE_EXIF_HEADER &&
            memcmp(data, LACE_EXIF_HEADER, sizeof LACE_EXIF_HEADER) == 0)
            return lace_picture_orient((lace_span){data, data + marker->data_length}, scratch,
                                       image);
    }
    return LACE_OK;
}

static lace_status read_pixels(j_decompress_ptr decoder, lace_span file, lace_pool *scratch,
                               lace_image *image) {
    jpeg_mem_src(decoder, (const unsigned char *)file.begin, (size_t)(file.end - file.begin));
    jpeg_save_markers(decoder, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(decoder, TRUE);
    const int channels = decoder->num_components;
    if (channels != GREY && channels != RGB && channels != CMYK)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "the JPEG has %d channels, so it is not grey, RGB or CMYK", channels);
    *image =
        (lace_image){1, (int32_t)decoder->image_height, (int32_t)decoder->image_width, channels};
    uint8_t *pixels = NULL;
    LACE_TRY(lace_picture_take(file, scratch, image, &pixels));
    jpeg_start_decompress(decoder);
    while (decoder->output_scanline < decoder->output_height) {
        uint8_t *row = pixels + (int64_t)decoder->output_scanline * image->width * channels;
        jpeg_read_scanlines(decoder, &row, 1);
    }
    if (channels == CMYK) inks_to_light(decoder->saw_Adobe_marker, pixels, image);
    return orient(decoder->marker_list, scratch, image);
}

static lace_status decode(jpeg_reader *reader, const lace_span *file, lace_pool *scratch,
                          lace_image *image) {
    if (setjmp(reader->escape)) return LACE_ERROR_DATA;
    jpeg_create_decompress(&reader->decoder);
    return read_pixels(&reader->decoder, *file, scratch, image);
}

static lace_status parse(const char *path, lace_span contents, const lace_open_options *options,
                         lace_pool *scratch, lace_raw *raw) {
    (void)path, (void)options;
    jpeg_reader reader = {0};
    reader.decoder.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = escape;
    reader.errors.emit_message = hear_warning;
    const lace_status status = decode(&reader, &contents, scratch, &raw->image);
    jpeg_destroy_decompress(&reader.decoder);
    return status;
}

/* The first marker is one of the tables or application data. */
static bool recognise(lace_span start) {
    enum { LOWEST_MARKER = 0xDB };
    return start.end - start.begin > 3 && memcmp(start.begin, "\xFF\xD8\xFF", 3) == 0 &&
           (uint8_t)start.begin[3] >= LOWEST_MARKER;
}

static const char *const suffixes[] = {".jpg", ".jpeg", NULL};

const lace_format lace_format_jpeg = {.name = "jpeg",
                                      .kind = LACE_RAW_IMAGE,
                                      .suffixes = suffixes,
                                      .recognise = recognise,
                                      .parse = parse};
