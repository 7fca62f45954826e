/* The encoders of strokes and images, and the maps that they share. */
#include "support/samples.h"

#include "data/encoders/signature.h"
#include "data/encoders/transform.h"

#include <math.h>
#include <stdlib.h>

#define SQUARE(side) ((lace_field){2, true, {side, side}})
#define AT(batch, ...) site_features(&(batch), (const int32_t[]){__VA_ARGS__})

static lace_raw one_stroke(const double *points, const int32_t *first) {
    return (lace_raw){LACE_RAW_STROKES, .strokes = {1, first, points}};
}

static const int32_t two_points[] = {0, 2};
static const double rightward[] = {100, 7, 0, 300, 7, 1};

static void the_lattice_has_equal_edges(void **state) {
    (void)state;
    for (int dims = 2; dims <= LACE_MAX_DIMS; dims++) {
        lace_affine map = lace_affine_identity(dims), basis;
        lace_affine_to_lattice(&map, dims);
        assert_true(lace_affine_invert(&map, &basis));
        for (int a = 0; a < dims; a++)
            for (int b = 0; b < dims; b++) {
                double dot = 0;
                for (int i = 0; i < dims; i++) dot += basis.matrix[i][a] * basis.matrix[i][b];
                assert_near(dot, a == b ? 1 : 0.5, 1e-12);
            }
    }
}

static void distortions_can_be_undone(void **state) {
    (void)state;
    lace_random random = {1};
    for (int trial = 0; trial < 100; trial++) {
        lace_affine map = lace_affine_identity(3), inverse;
        lace_affine_distort(&map, 3, &(lace_distortion){180, 1, 1, 1, 10, true}, &random);
        assert_true(lace_affine_invert(&map, &inverse));
        double there[LACE_MAX_DIMS] = {0}, back[LACE_MAX_DIMS] = {0};
        lace_affine_apply(&map, (double[LACE_MAX_DIMS]){1, 2, 3}, there);
        lace_affine_apply(&inverse, there, back);
        for (int axis = 0; axis < 3; axis++) assert_near(back[axis], axis + 1, 1e-9);
    }
}

static void a_line_is_centred_and_unbroken(void **state) {
    (void)state;
    const lace_raw raw = one_stroke(rightward, two_points);
    lace_batch batch = encode_raw(&raw, (encoding){"{\"extent\": 6}", SQUARE(11)});
    assert_int_equal(batch.coord_rows, 7);
    for (int32_t x = 2; x <= 8; x++) assert_near(*AT(batch, 5, x), 1, 0);
    assert_int_equal(encode_raw(&raw, (encoding){"{\"extent\": 60}", SQUARE(11)}).coord_rows, 11);
    batch = encode_raw(&raw,
                       (encoding){"{\"extent\": 5, \"position\": true, \"progress\": true}", {2}});
    assert_int_equal(batch.channels, 4);
    assert_near(AT(batch, 0, -3)[2], -1, 1e-6);
    assert_true(AT(batch, 0, -3)[3] < -0.9 && AT(batch, 0, 2)[3] > 0.8);
}

static void each_direction_has_its_channel(void **state) {
    (void)state;
    for (int eighth = 0; eighth < 8; eighth++) {
        const double points[] = {0, 0, 0, cos(eighth * M_PI / 4), sin(eighth * M_PI / 4), 1};
        const lace_raw raw = one_stroke(points, two_points);
        lace_batch batch =
            encode_raw(&raw, (encoding){"{\"features\": \"directions\"}", SQUARE(9)});
        for (int c = 0; c < 8; c++) assert_near(AT(batch, 4, 4)[1 + c], c == eighth, 1e-5);
        batch = encode_raw(&raw, (encoding){"{\"features\": \"undirected\"}", SQUARE(9)});
        for (int c = 0; c < 4; c++) assert_near(AT(batch, 4, 4)[1 + c], c == eighth % 4, 1e-5);
    }
}

static void a_voxel_keeps_the_size_of_a_drawing(void **state) {
    (void)state;
    const lace_raw raw = one_stroke(rightward, two_points);
    assert_int_equal(encode_raw(&raw, (encoding){"{\"voxel\": 50}", SQUARE(11)}).coord_rows, 5);
    assert_int_equal(encode_raw(&raw, (encoding){"{\"voxel\": 25}", SQUARE(11)}).coord_rows, 9);
    lace_batch batch;
    assert_int_equal(
        try_encode(&raw, (encoding){"{\"voxel\": 5, \"extent\": 5}", SQUARE(11)}, &batch),
        LACE_ERROR_DATA);
}

static void strokes_are_reversed_moved_and_bent(void **state) {
    (void)state;
    enum { SIDE = 21, MIDDLE = SIDE / 2, RIGHT = 1, LEFT = 5, TRIALS = 20 };
    const lace_raw raw = one_stroke(rightward, two_points);
    const char *reversed = "{\"features\": \"directions\", \"augment\": {\"reverse\": 1}}";
    lace_batch batch = encode_raw(&raw, (encoding){reversed, SQUARE(SIDE)});
    assert_near(AT(batch, MIDDLE, MIDDLE)[RIGHT], 1, 1e-6);
    batch = encode_raw(&raw, (encoding){reversed, SQUARE(SIDE), .augment_key = 1});
    assert_near(AT(batch, MIDDLE, MIDDLE)[LEFT], 1, 1e-6);

    const char *inputs[] = {"{\"augment\": {\"jitter\": 2}}", "{\"augment\": {\"warp\": 1}}"};
    for (int warped = 0; warped < 2; warped++) {
        int farthest = 0;
        bool bent = false;
        for (uint64_t key = 1; key <= TRIALS; key++) {
            batch = encode_raw(&raw, (encoding){inputs[warped], SQUARE(SIDE), .augment_key = key});
            for (int64_t row = 0; row < batch.coord_rows; row++) {
                farthest = LACE_MAX(farthest, abs(batch.coords[3 * row + 1] - MIDDLE));
                bent |= batch.coords[3 * row + 1] != batch.coords[1];
            }
        }
        assert_in_range(farthest, 1, 2);
        assert_int_equal(bent, warped);
    }
}

static void signatures_are_iterated_integrals(void **state) {
    (void)state;
    /* Along the first axis by 2, then the second by 3. */
    const double expected[] = {1, 2, 3, 2, 6, 0, 4.5, 8 / 6.0, 6, 0, 9, 0, 0, 0, 4.5};
    float signature[LACE_COUNT_OF(expected)];
    lace_signature_begin(3, signature);
    lace_signature_extend(3, (float[]){2, 0}, signature);
    lace_signature_extend(3, (float[]){0, 1}, signature);
    lace_signature_extend(3, (float[]){0, 2}, signature);
    for (int i = 0; i < LACE_COUNT_OF(expected); i++) assert_near(signature[i], expected[i], 1e-5);

    const lace_raw raw = one_stroke(rightward, two_points);
    const lace_batch batch =
        encode_raw(&raw, (encoding){"{\"features\": \"signature\"}", SQUARE(21)});
    const float straight[] = {1, 0, 2, 0, 0, 0, 2};
    assert_int_equal(batch.channels, LACE_COUNT_OF(straight));
    for (int c = 0; c < batch.channels; c++) assert_near(AT(batch, 10, 10)[c], straight[c], 1e-5);
}

static void time_can_be_an_axis(void **state) {
    (void)state;
    const lace_raw raw = one_stroke(rightward, two_points);
    const lace_batch batch = encode_raw(&raw, (encoding){"{\"extent\": 4}", {3, true, {5, 5, 20}}});
    assert_non_null(AT(batch, 2, 0, 0));
    assert_non_null(AT(batch, 2, 4, 19));
    assert_null(AT(batch, 2, 0, 19));
}

static void dots_and_blank_drawings_are_samples(void **state) {
    (void)state;
    lace_raw raw = one_stroke(rightward, (const int32_t[]){0, 1});
    const lace_batch batch =
        encode_raw(&raw, (encoding){"{\"features\": \"directions\"}", SQUARE(9)});
    assert_int_equal(batch.coord_rows, 1);
    assert_near(AT(batch, 4, 4)[1], 0, 0);
    raw.strokes.count = 0;
    assert_int_equal(encode_raw(&raw, (encoding){NULL, SQUARE(9)}).coord_rows, 0);
}

static void samples_fit_the_triangle_that_a_simplex_network_sees(void **state) {
    (void)state;
    static uint8_t white[64 * 64];
    memset(white, 255, sizeof white);
    const double diagonal[] = {0, 0, 0, 1, 1, 1};
    const lace_raw raws[] = {one_stroke(diagonal, two_points),
                             {LACE_RAW_IMAGE, .image = {1, 64, 64, 1, white}}};
    for (int i = 0; i < LACE_COUNT_OF(raws); i++) {
        const lace_batch batch =
            encode_raw(&raws[i], (encoding){"{\"extent\": 12}", SQUARE(31), true});
        assert_non_null(AT(batch, 10, 10));
        for (int64_t row = 0; row < batch.coord_rows; row++)
            assert_true(batch.coords[3 * row + 1] + batch.coords[3 * row + 2] < 31);
        if (raws[i].kind == LACE_RAW_IMAGE) assert_near(batch.coord_rows, 144 / sin(M_PI / 3), 12);
    }
}

static const uint8_t ramp[] = {0, 51, 102, 153, 204, 255};
static const lace_raw ramp_image = {LACE_RAW_IMAGE, .image = {1, 2, 3, 1, ramp}};

static void pixels_land_on_sites_unblurred(void **state) {
    (void)state;
    lace_batch batch = encode_raw(&ramp_image, (encoding){NULL, SQUARE(7)});
    assert_int_equal(batch.coord_rows, 5);
    for (int i = 1; i < 6; i++) assert_near(*AT(batch, 2 + i / 3, 2 + i % 3), ramp[i] / 255.0F, 0);
    batch = encode_raw(&ramp_image, (encoding){"{\"background\": 255, \"threshold\": 60}", {2}});
    assert_int_equal(batch.coord_rows, 4);
    assert_near(*AT(batch, -1, -2), -1, 0);
    assert_int_equal(
        encode_raw(&ramp_image, (encoding){"{\"threshold\": -1}", SQUARE(7)}).coord_rows, 6);
}

static void large_images_shrink_by_averaging(void **state) {
    (void)state;
    static uint8_t stripes[40 * 80];
    for (size_t i = 0; i < sizeof stripes; i += 4) stripes[i] = 255;
    const lace_raw raw = {LACE_RAW_IMAGE, .image = {1, 40, 80, 1, stripes}};
    const lace_batch batch = encode_raw(&raw, (encoding){NULL, SQUARE(10)});
    assert_int_equal(batch.coord_rows, 50);
    for (int row = 0; row < 50; row++) assert_near(batch.features[row], 0.25, 1e-6);
}

static void colours_are_converted(void **state) {
    (void)state;
    const lace_raw raw = {LACE_RAW_IMAGE,
                          .image = {1, 1, 2, 4, (const uint8_t[]){255, 0, 0, 255, 9, 9, 9, 0}}};
    lace_batch batch = encode_raw(&raw, (encoding){"{\"colors\": \"grey\"}", SQUARE(2)});
    assert_int_equal(batch.coord_rows, 1);
    assert_near(batch.features[0], 0.299, 1e-6);
    assert_int_equal(encode_raw(&raw, (encoding){NULL, SQUARE(2)}).channels, 3);
    batch = encode_raw(&ramp_image, (encoding){"{\"colors\": \"rgb\"}", SQUARE(3)});
    for (int c = 0; c < 3; c++) assert_near(batch.features[c], 0.2, 1e-6);
}

static lace_status read_frame(const void *clip, int32_t frame, lace_pool *scratch,
                              lace_image *image) {
    (void)scratch;
    image->pixels = (const uint8_t *)clip + frame * lace_image_levels(image);
    return LACE_OK;
}

static void frames_give_their_differences(void **state) {
    (void)state;
    const uint8_t clip[] = {255, 0, 0, 255, 0, 255};
    const lace_raw raw = {LACE_RAW_IMAGE,
                          .image = {3, 1, 2, 1, clip, .read_frame = read_frame, .clip = clip}};
    const lace_batch batch =
        encode_raw(&raw, (encoding){"{\"encoder\": \"frames\"}", {3, true, {1, 2, 2}}});
    assert_int_equal(batch.coord_rows, 2);
    assert_near(*AT(batch, 0, 0, 0), -1, 0);
    assert_near(*AT(batch, 0, 1, 0), 1, 0);
}

static void augmentation_follows_its_key(void **state) {
    (void)state;
    int flipped = 0, moved = 0;
    for (uint64_t key = 1; key <= 40; key++) {
        lace_batch batch =
            encode_raw(&ramp_image, (encoding){"{\"augment\": {\"flip\": true, \"shift\": 2}}",
                                               SQUARE(9), false, key});
        assert_int_equal(batch.coord_rows, 5);
        assert_near(batch.features[3], ramp[4] / 255.0F, 0);
        flipped += batch.features[4] < 1;
        moved += batch.coords[1] != 3;

        const encoding jitter = {"{\"augment\": {\"brightness\": 0.1, \"contrast\": 0.1}}",
                                 SQUARE(9), false, key};
        const float first = encode_raw(&ramp_image, jitter).features[4];
        assert_true(first != 1 && fabsf(first - 1) < 0.21F);
        assert_near(encode_raw(&ramp_image, jitter).features[4], first, 0);
    }
    assert_in_range(flipped, 10, 30);
    assert_in_range(moved, 20, 39);
}

static void wrong_settings_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"extnt\": 3}", "unknown key \"extnt\""},
        {"{\"augment\": {\"spin\": 3}}", "augment: unknown key"},
        {"{\"encoder\": \"video\"}", "must be one of"},
        {"{\"encoder\": \"strokes\"}", "holds images, but the network reads strokes"},
        {"{\"encoder\": \"frames\"}", "3 dimensions"}};
    lace_batch batch;
    for (int i = 0; i < LACE_COUNT_OF(cases); i++)
        assert_fails(try_encode(&ramp_image, (encoding){cases[i][0], SQUARE(3)}, &batch),
                     cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lattice_has_equal_edges),
        cmocka_unit_test(distortions_can_be_undone),
        cmocka_unit_test(a_line_is_centred_and_unbroken),
        cmocka_unit_test(each_direction_has_its_channel),
        cmocka_unit_test(a_voxel_keeps_the_size_of_a_drawing),
        cmocka_unit_test(strokes_are_reversed_moved_and_bent),
        cmocka_unit_test(signatures_are_iterated_integrals),
        cmocka_unit_test(time_can_be_an_axis),
        cmocka_unit_test(dots_and_blank_drawings_are_samples),
        cmocka_unit_test(samples_fit_the_triangle_that_a_simplex_network_sees),
        cmocka_unit_test(pixels_land_on_sites_unblurred),
        cmocka_unit_test(large_images_shrink_by_averaging),
        cmocka_unit_test(colours_are_converted),
        cmocka_unit_test(frames_give_their_differences),
        cmocka_unit_test(augmentation_follows_its_key),
        cmocka_unit_test(wrong_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
