#include "support/samples.h"

#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>
#include <png.h>

static const uint8_t idx_images[] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0,
                                     1, 0, 0, 0, 3, 1, 2, 3, 4, 5, 6};
static const uint8_t idx_labels[] = {0, 0, 8, 1, 0, 0, 0, 2, 7, 2};

static void idx_finds_its_labels(void **state) {
    (void)state;
    const char *images = scratch_file("idx/T10K-IMAGES.IDX3-UBYTE", idx_images, sizeof idx_images);
    assert_int_equal(open_samples(images, NULL)->labelling, LACE_UNLABELLED);
    const char *labels = scratch_file("idx/T10K-LABELS.IDX1-UBYTE", idx_labels, sizeof idx_labels);
    const lace_source *source = open_samples(images, NULL);
    assert_int_equal(source->classes.count, 8);
    const lace_raw raw = get_sample(source, 1);
    assert_int_equal(raw.label, 2);
    assert_int_equal(raw.image.width, 3);
    assert_memory_equal(raw.image.pixels, "\4\5\6", 3);
    assert_fails(try_open(labels, NULL), "give the file of images");
}

static void damaged_idx_is_refused(void **state) {
    (void)state;
    for (size_t size = 0; size < sizeof idx_images; size++)
        assert_fails(try_open(scratch_file("cut-idx3-ubyte", idx_images, size), NULL),
                     "cut-idx3-ubyte: it");
    assert_fails(
        try_open(scratch_file("huge", "\0\0\10\3\177\0\0\0\177\0\0\0\177\0\0\0", 16), NULL),
        "promises");
    scratch_file("few-labels", "\0\0\10\1\0\0\0\1\0", 9);
    assert_fails(try_open(scratch_file("few-images", idx_images, sizeof idx_images), NULL),
                 "1 labels for 2 images");
}

static void cifar_is_known_by_name_and_has_a_tree(void **state) {
    (void)state;
    static uint8_t records[2][3074] = {{3, 42, 10, [2 + 1024] = 20, [2 + 2048] = 30}, {19, 99}};
    const lace_source *source =
        open_samples(scratch_file("c/test.bin", records, sizeof records), NULL);
    assert_string_equal(source->format, "cifar100");
    assert_string_equal(class_of(source, 1), "99");
    assert_memory_equal(get_sample(source, 0).image.pixels, "\12\24\36", 3);
    const int32_t node = 1 + 20 + 42;
    assert_string_equal(lace_tree_name(source->tree, node), "42");
    assert_string_equal(lace_tree_name(source->tree, lace_tree_parent(source->tree, node)),
                        "group 3");

    scratch_text("ten/batches.meta.txt", "j\r\ni\r\nh\r\ng\r\nf\r\ne\r\nd\r\nc\r\nb\r\na\r\n\r\n");
    scratch_file("ten/data_batch_1.bin", records, 3073);
    scratch_file("ten/data_batch_2.bin", records, 3073);
    scratch_file("ten/test_batch.bin", records, 3073);
    source = open_training_half(scratch_path("ten"));
    assert_int_equal(source->count, 2);
    assert_int_equal(get_sample(source, 1).label, 3);
    assert_string_equal(class_of(source, 1), "g");
    assert_int_equal(open_samples(scratch_path("ten"), NULL)->count, 1);

    assert_fails(try_open(scratch_file("data_batch_3.bin", records, 3000), NULL),
                 "not whole CIFAR-10 records");
    assert_fails(try_open(scratch_file("data_batch_4.bin", records[1], 3073), NULL), "label 19");
    assert_string_equal(open_samples(scratch_file("scan/test.bin", records, 32), NULL)->format,
                        "kitti");
    assert_string_equal(open_samples(scratch_file("a.pcd.bin", records, 40), NULL)->format,
                        "nuscenes");
}

static void assert_refused_when_cut(const char *path, const char *words) {
    lace_buffer whole = {0};
    assert_ok(lace_file_read(path, &whole));
    for (int64_t size = 16; size < whole.size - 16; size += 13)
        assert_fails(try_open(scratch_file("cut", whole.data, (size_t)size), NULL), words);
    lace_buffer_free(&whole);
}

static void png_keeps_its_pixels(void **state) {
    (void)state;
    const uint8_t pixels[] = {1, 2, 3, 255, 40, 50, 60, 128, 7, 8, 9, 255, 10, 11, 12, 255};
    for (int channels = 1; channels <= 4; channels++) {
        png_image png = {.version = PNG_IMAGE_VERSION,
                         .width = 1,
                         .height = 4,
                         .format = (png_uint_32)channels - 1};
        const char *path = scratch_path("misnamed.jpg");
        assert_true(png_image_write_to_file(&png, path, 0, pixels, 0, NULL));
        const lace_image image = get_sample(open_samples(path, NULL), 0).image;
        assert_int_equal(image.channels, channels);
        assert_int_equal(image.height, 4);
        assert_memory_equal(image.pixels, pixels, 4 * (size_t)channels);
    }
    assert_refused_when_cut(scratch_path("misnamed.jpg"), "PNG is damaged");
}

static const char *write_jpeg(int side, const uint8_t *color) {
    struct jpeg_compress_struct encoder;
    struct jpeg_error_mgr errors;
    unsigned char *bytes = NULL, row[3 * 64];
    unsigned long size = 0;
    encoder.err = jpeg_std_error(&errors);
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &bytes, &size);
    encoder.image_width = encoder.image_height = (JDIMENSION)side;
    encoder.input_components = 3;
    encoder.in_color_space = JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_start_compress(&encoder, TRUE);
    for (int i = 0; i < 3 * side; i++) row[i] = color[i % 3];
    for (int y = 0; y < side; y++) jpeg_write_scanlines(&encoder, (JSAMPROW[]){row}, 1);
    jpeg_finish_compress(&encoder);
    jpeg_destroy_compress(&encoder);
    const char *path = scratch_file("flat.JPEG", bytes, size);
    free(bytes);
    return path;
}

static void jpeg_is_read_whole_or_not_at_all(void **state) {
    (void)state;
    const uint8_t color[] = {200, 100, 30};
    const char *path = write_jpeg(64, color);
    const lace_image image = get_sample(open_samples(path, NULL), 0).image;
    assert_int_equal(image.width, 64);
    for (int i = 0; i < 3 * 64 * 64; i++) assert_near(lace_level_at(&image, i), color[i % 3], 3);
    assert_refused_when_cut(path, "JPEG cannot be read");

    lace_buffer file = {0};
    assert_ok(lace_file_read(path, &file));
    char *frame_header = memmem(file.data, (size_t)file.size, "\xFF\xC0", 2);
    memset(frame_header + 5, 0x70, 4); /* the height and the width */
    assert_fails(try_open(scratch_file("huge.jpg", file.data, (size_t)file.size), NULL),
                 "header promises");
    lace_buffer_free(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idx_finds_its_labels),
        cmocka_unit_test(damaged_idx_is_refused),
        cmocka_unit_test(cifar_is_known_by_name_and_has_a_tree),
        cmocka_unit_test(png_keeps_its_pixels),
        cmocka_unit_test(jpeg_is_read_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
