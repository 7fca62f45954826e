#include "formats/images/picture.h"

#include <libexif/exif-data.h>
#include <string.h>

/* No PNG or JPEG packs more pixels into a byte: deflate gains 1032 times, on pixels of one bit. */
enum { MOST_PIXELS = 1 << 27, MOST_PIXELS_PER_BYTE = 1032 * 8 };

lace_status lace_picture_take(lace_span file, lace_pool *scratch, lace_image *image,
                              uint8_t **pixels) {
    const int64_t count = (int64_t)image->height * image->width;
    if (count / MOST_PIXELS_PER_BYTE > file.end - file.begin)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "its header promises %d by %d pixels, more than its %lld bytes can hold",
                         image->width, image->height, (long long)(file.end - file.begin));
    if (count > MOST_PIXELS)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "its %d by %d pixels are beyond the limit of %d",
                         image->width, image->height, MOST_PIXELS);
    image->pixels = *pixels =
        lace_pool_take(scratch, lace_image_levels(image), lace_level_bytes(image->type));
    return *pixels ? LACE_OK : LACE_ERROR_MEMORY;
}

/* Leaves `orientation` alone if the record has none. */
static lace_status read_orientation(lace_span exif, int *orientation) {
    ExifData *record = exif_data_new();
    if (!record) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for an EXIF record");
    exif_data_load_data(record, (const unsigned char *)exif.begin,
                        (unsigned)(exif.end - exif.begin));
    const ExifEntry *entry = exif_content_get_entry(record->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
        *orientation = exif_get_short(entry->data, exif_data_get_byte_order(record));
    exif_data_unref(record);
    return LACE_OK;
}

lace_status lace_picture_orient(lace_span exif, lace_pool *scratch, lace_image *image) {
    /* How the stored rows and columns run in the upright picture, by EXIF's numbers. */
    enum { ROWS_BACK = 1, COLUMNS_BACK = 2, TRANSPOSED = 4 };
    static const int moves[] = {[2] = COLUMNS_BACK,
                                [3] = ROWS_BACK | COLUMNS_BACK,
                                [4] = ROWS_BACK,
                                [5] = TRANSPOSED,
                                [6] = TRANSPOSED | ROWS_BACK,
                                [7] = TRANSPOSED | ROWS_BACK | COLUMNS_BACK,
                                [8] = TRANSPOSED | COLUMNS_BACK};
    int orientation = 1;
    LACE_TRY(read_orientation(exif, &orientation));
    const int move = orientation < LACE_COUNT_OF(moves) ? moves[orientation] : 0;
    if (!move) return LACE_OK;

    const lace_image stored = *image;
    const size_t bytes = (size_t)stored.channels * lace_level_bytes(stored.type);
    char *to = lace_pool_take(scratch, (int64_t)stored.height * stored.width, bytes);
    if (!to) return LACE_ERROR_MEMORY;
    image->pixels = to;
    if (move & TRANSPOSED) image->height = stored.width, image->width = stored.height;
    for (int64_t y = 0; y < image->height; y++)
        for (int64_t x = 0; x < image->width; x++, to += bytes) {
            int64_t row = move & TRANSPOSED ? x : y, column = move & TRANSPOSED ? y : x;
            if (move & ROWS_BACK) row = stored.height - 1 - row;
            if (move & COLUMNS_BACK) column = stored.width - 1 - column;
            memcpy(to, (const char *)stored.pixels + (row * stored.width + column) * bytes, bytes);
        }
    lace_pool_give(scratch, stored.pixels);
    return LACE_OK;
}
