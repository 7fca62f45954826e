/* PNG and JPEG, through libpng and libjpeg. */
#include "formats/format.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>
#include <png.h>

/* No PNG or JPEG packs more pixels into a byte: deflate gains 1032 times, on pixels of one bit. */
enum { MOST_PIXELS = 1 << 27, MOST_PIXELS_PER_BYTE = 1032 * 8 };

static lace_status take_pixels(int64_t height, int64_t width, int channels, lace_span contents,
                               lace_pool *scratch, lace_image *image, uint8_t **pixels) {
    if (height * width / MOST_PIXELS_PER_BYTE > contents.end - contents.begin)
        return LACE_FAIL(
            LACE_ERROR_DATA,
            "its header promises %lld by %lld pixels, more than its %lld bytes can hold",
            (long long)width, (long long)height, (long long)(contents.end - contents.begin));
    if (height * width > MOST_PIXELS)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "its %lld by %lld pixels are beyond the limit of %d", (long long)width,
                         (long long)height, MOST_PIXELS);
    LACE_TAKE(scratch, *pixels, height * width * channels);
    *image = (lace_image){1, (int32_t)height, (int32_t)width, channels, *pixels};
    return LACE_OK;
}

static lace_status decode_png(png_image *png, lace_span contents, lace_pool *scratch,
                              lace_image *image) {
    if (png_image_begin_read_from_memory(png, contents.begin,
                                         (size_t)(contents.end - contents.begin))) {
        png->format &= PNG_FORMAT_FLAG_COLOR | PNG_FORMAT_FLAG_ALPHA;
        png->flags |= PNG_IMAGE_FLAG_16BIT_sRGB; /* 16 bits are scaled to 8, with no gamma curve */
        uint8_t *pixels = NULL;
        LACE_TRY(take_pixels(png->height, png->width, (int)PNG_IMAGE_PIXEL_CHANNELS(png->format),
                             contents, scratch, image, &pixels));
        if (png_image_finish_read(png, NULL, pixels, 0, NULL)) return LACE_OK;
    }
    return LACE_FAIL(LACE_ERROR_DATA, "the PNG is damaged: %s", png->message);
}

static lace_status parse_png(const char *path, lace_span contents, const lace_open_options *options,
                             lace_pool *scratch, lace_raw *raw) {
    (void)path;
    (void)options;
    png_image png = {.version = PNG_IMAGE_VERSION};
    const lace_status status = decode_png(&png, contents, scratch, &raw->image);
    png_image_free(&png);
    return status;
}

typedef struct jpeg_reader {
    struct jpeg_decompress_struct decoder; /* first, as libjpeg's callbacks are given its address */
    struct jpeg_error_mgr errors;
    jmp_buf escape;
} jpeg_reader;

static void escape_jpeg(j_common_ptr decoder) {
    char message[JMSG_LENGTH_MAX];
    decoder->err->format_message(decoder, message);
    lace_error_set("the JPEG cannot be read: %s", message);
    longjmp(((jpeg_reader *)decoder)->escape, 1);
}

/* libjpeg only warns of missing or garbled data, and makes the pixels up. */
static void hear_jpeg_warning(j_common_ptr decoder, int level) {
    const int code = decoder->err->msg_code;
    if (level < 0 &&
        (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE))
        escape_jpeg(decoder);
}

static lace_status decode_jpeg(jpeg_reader *reader, lace_span contents, lace_pool *scratch,
                               lace_image *image) {
    struct jpeg_decompress_struct *decoder = &reader->decoder;
    if (setjmp(reader->escape)) return LACE_ERROR_DATA;
    jpeg_create_decompress(decoder);
    jpeg_mem_src(decoder, (const unsigned char *)contents.begin,
                 (size_t)(contents.end - contents.begin));
    jpeg_read_header(decoder, TRUE);
    if (decoder->out_color_space == JCS_CMYK)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "the JPEG is in CMYK: convert it to RGB");
    uint8_t *pixels = NULL;
    LACE_TRY(take_pixels(decoder->image_height, decoder->image_width, decoder->num_components,
                         contents, scratch, image, &pixels));
    decoder->out_color_space = image->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_start_decompress(decoder);
    while (decoder->output_scanline < decoder->output_height) {
        uint8_t *row = pixels + (int64_t)decoder->output_scanline * image->width * image->channels;
        jpeg_read_scanlines(decoder, &row, 1);
    }
    return LACE_OK;
}

static lace_status parse_jpeg(const char *path, lace_span contents,
                              const lace_open_options *options, lace_pool *scratch, lace_raw *raw) {
    (void)path;
    (void)options;
    jpeg_reader reader = {0};
    reader.decoder.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = escape_jpeg;
    reader.errors.emit_message = hear_jpeg_warning;
    const lace_status status = decode_jpeg(&reader, contents, scratch, &raw->image);
    jpeg_destroy_decompress(&reader.decoder);
    return status;
}

static bool recognise_png(lace_span start) {
    return lace_span_starts_with(start, "\x89PNG\r\n\x1A\n");
}

/* The first marker is one of the tables or application data. */
static bool recognise_jpeg(lace_span start) {
    enum { LOWEST_MARKER = 0xDB };
    return start.end - start.begin > 3 && memcmp(start.begin, "\xFF\xD8\xFF", 3) == 0 &&
           (uint8_t)start.begin[3] >= LOWEST_MARKER;
}

static const char *const png_suffixes[] = {".png", NULL};
static const char *const jpeg_suffixes[] = {".jpg", ".jpeg", NULL};

const lace_format lace_format_png = {.name = "png",
                                     .kind = LACE_RAW_IMAGE,
                                     .suffixes = png_suffixes,
                                     .recognise = recognise_png,
                                     .parse = parse_png};
const lace_format lace_format_jpeg = {.name = "jpeg",
                                      .kind = LACE_RAW_IMAGE,
                                      .suffixes = jpeg_suffixes,
                                      .recognise = recognise_jpeg,
                                      .parse = parse_jpeg};
