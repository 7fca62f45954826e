#include "support/testing.h"

#include "data/batcher.h"
#include "data/encoders/vector3.h"

enum { SIDE = 24, RINGS = 24, BALL_POINTS = (RINGS + 1) * 2 * RINGS };

static const lace_field unbounded = {3}, cube = {3, true, {SIDE, SIDE, SIDE}};
static lace_pool pool;
static int32_t channels;
static double voxel;

/* A `key` of 0 asks for the plain sample. The result lasts until the tests end. */
static lace_status encode(const char *settings, const lace_field *field, bool simplex,
                          lace_shape shape, uint64_t key, lace_encoded *encoded) {
    json_t *input;
    lace_encoder *encoder;
    assert_ok(lace_json_parse(settings, strlen(settings), &input));
    lace_status status = lace_encoder_create(input, field, simplex, NULL, &encoder);
    if (status == LACE_OK) {
        channels = encoder->channels;
        voxel = encoder->voxel;
        status = encoder->type->encode(encoder, &(lace_raw){.shape = shape},
                                       key ? &(lace_random){key} : NULL, &pool, encoded);
    }
    lace_encoder_free(encoder);
    json_decref(input);
    return status;
}

static void assert_near(double found, double expected, double tolerance) {
    if (!(fabs(found - expected) <= tolerance)) fail_msg("found %g, expected %g", found, expected);
}

static const double corners[] = {1, 1, 1, 1, -1, -1, -1, 1, -1, -1, -1, 1};
static const int32_t outward[] = {0, 1, 2, 0, 3, 1, 0, 2, 3, 1, 3, 2};
static const lace_shape tetrahedron = {4, corners, .faces = 4, .triangle_count = 4,
                                       .triangles = outward};

/* A sphere of radius 5 about (100, 0, 0), wound inside out. Each pole is many equal vertices. */
static lace_shape ball(void) {
    static double xyz[3 * BALL_POINTS];
    static int32_t triangles[6 * BALL_POINTS];
    int64_t count = 0;
    for (int32_t i = 0; i < BALL_POINTS; i++) {
        const int32_t ring = i / (2 * RINGS), next = ring * 2 * RINGS + (i + 1) % (2 * RINGS);
        const double down = M_PI * ring / RINGS, around = M_PI * (i % (2 * RINGS)) / RINGS;
        const double across = ring % RINGS ? 5 * sin(down) : 0;
        const double point[] = {100 + across * cos(around), across * sin(around), 5 * cos(down)};
        memcpy(xyz + 3 * i, point, sizeof point);
        if (ring == RINGS) continue;
        const int32_t pair[] = {i, next, i + 2 * RINGS, next, next + 2 * RINGS, i + 2 * RINGS};
        memcpy(triangles + 3 * count, pair, sizeof pair);
        count += 2;
    }
    return (lace_shape){BALL_POINTS, xyz, .faces = count, .triangle_count = count,
                        .triangles = triangles};
}

typedef bool grid[SIDE][SIDE][SIDE];

/* Whether steps through empty sites lead from the middle to the edge of the field. */
static bool leaks(grid filled, int32_t middle) {
    static int32_t stack[SIDE * SIDE * SIDE][3];
    assert_false(filled[middle][middle][middle]);
    stack[0][0] = stack[0][1] = stack[0][2] = middle;
    for (int count = 1; count > 0;) {
        int32_t from[3];
        memcpy(from, stack[--count], sizeof from);
        for (int step = 0; step < 6; step++) {
            int32_t to[] = {from[0], from[1], from[2]};
            to[step / 2] += step % 2 ? 1 : -1;
            if (to[step / 2] < 0 || to[step / 2] == SIDE) return true;
            if (filled[to[0]][to[1]][to[2]]) continue;
            filled[to[0]][to[1]][to[2]] = true;
            memcpy(stack[count++], to, sizeof to);
        }
    }
    return false;
}

static bool has_hole(lace_shape shape, bool simplex, uint64_t key) {
    lace_encoded encoded;
    assert_ok(encode("{\"encoder\": \"mesh\", \"augment\": {\"tumble\": true}}", &cube, simplex,
                     shape, key, &encoded));
    grid filled = {{{false}}};
    for (const int32_t *at = encoded.coords; at < encoded.coords + 3 * encoded.rows; at += 3) {
        for (int axis = 0; axis < 3; axis++) assert_in_range(at[axis], 0, SIDE - 1);
        assert_false(filled[at[0]][at[1]][at[2]]);
        filled[at[0]][at[1]][at[2]] = true;
    }
    return leaks(filled, simplex ? SIDE / 4 : SIDE / 2);
}

static void surfaces_have_no_holes(void **state) {
    (void)state;
    for (uint64_t key = 0; key < 20; key++) {
        assert_false(has_hole(tetrahedron, false, key));
        assert_false(has_hole(key % 2 ? ball() : tetrahedron, true, key));
    }
    lace_shape open = ball();
    open.triangle_count /= 2;
    open.triangles += 3 * (open.triangle_count / 2);
    assert_true(has_hole(open, false, 0));
}

static void a_sphere_has_a_spheres_features(void **state) {
    (void)state;
    for (uint64_t key = 0; key < 5; key++) {
        lace_encoded encoded;
        assert_ok(encode("{\"encoder\": \"mesh\", \"extent\": 20, \"fit\": \"area\", \"features\": "
                         "[\"normal\", \"radial\", \"curvature\", \"thickness\", \"geodesic\"], "
                         "\"augment\": {\"tumble\": true, \"flip\": true}}",
                         &unbounded, false, ball(), key, &encoded));
        assert_int_equal(channels, 11);
        assert_in_range(encoded.rows, 1700, 2000); /* 3/2 of its area */
        for (int64_t row = 0; row < encoded.rows; row++) {
            const float *features = encoded.features + row * channels;
            for (int axis = 0; axis < 3; axis++)
                assert_near(features[axis], (encoded.coords[3 * row + axis] + 0.5) / 10, 0.15);
            assert_near(features[3], 1, 0.02);
            assert_near(features[4], 1, 0.02);
            assert_near(features[5], asinh(1), 0.1);
            assert_near(features[6], asinh(1), 0.1);
            assert_near(features[7], 0, 0.1);
            assert_near(features[8], M_PI / 2, 0.35); /* paths along edges are longer */
        }
    }
}

static const double places[] = {515000.26, 1981000.5, 10, NAN, 0,        0, 515001.5, 1981000.5, 13,
                                515040,    1981000,   20, 0,   INFINITY, 0};
static const float intensities[] = {0.5F, 0, NAN, 1, 0};
static const int32_t ids[] = {40, 10, 252, 99, 10};
static const lace_shape cloud = {5, places, intensities, .labels = ids};

#define CLOUD(keys) "{\"encoder\": \"cloud\", " keys "}"
#define LABELS                                                                                     \
    "\"labels\": [{\"name\": \"car\", \"ids\": [10, 252]}, {\"name\": \"road\", \"ids\": [40]}]"

static void clouds_keep_their_places(void **state) {
    (void)state;
    lace_encoded encoded;
    assert_ok(encode(
        CLOUD("\"voxel\": 0.05, \"features\": [\"z\", \"height\", \"intensity\", \"returns\"], "
              "\"height_columns\": [2], \"defaults\": {\"returns\": 1}, " LABELS),
        &unbounded, false, cloud, 0, &encoded));
    assert_int_equal(encoded.rows, 3);
    assert_int_equal(encoded.dropped, 2);
    assert_memory_equal(encoded.file_rows, ((int64_t[]){0, 2, 3}), 3 * sizeof(int64_t));
    assert_memory_equal(encoded.points, places, 3 * sizeof(double));
    assert_memory_equal(encoded.labels, ((int32_t[]){1, 0, -1}), 3 * sizeof(int32_t));
    const float features[] = {10, 0, 0.5F, 1, 1, 13, logf(4), 0, 1, 1, 20, 0, 1, 1, 1};
    for (int i = 0; i < LACE_COUNT_OF(features); i++)
        assert_near(encoded.features[i], features[i], 1e-6);
}

static void class_numbers_stand_in_for_ids(void **state) {
    (void)state;
    lace_shape numbered = cloud;
    numbered.labels = (const int32_t[]){2, 0, 1, 0, 0};
    lace_encoded encoded;
    const char *settings = CLOUD("\"voxel\": 1, \"numbered_from\": 1, " LABELS);
    assert_ok(encode(settings, &unbounded, false, numbered, 0, &encoded));
    assert_memory_equal(encoded.labels, ((int32_t[]){1, 0, -1}), 3 * sizeof(int32_t));
    assert_ok(encode(settings, &unbounded, false, cloud, 0, &encoded));
    assert_memory_equal(encoded.labels, ((int32_t[]){1, 0, -1}), 3 * sizeof(int32_t));
}

static void clouds_are_fitted_to_a_field(void **state) {
    (void)state;
    for (int simplex = 0; simplex < 2; simplex++) {
        lace_encoded encoded;
        assert_ok(
            encode(CLOUD("\"augment\": {\"tumble\": true}"), &cube, simplex, ball(), 3, &encoded));
        assert_int_equal(encoded.rows, BALL_POINTS);
        double largest = 0;
        for (int64_t row = 0; row < encoded.rows; row++) {
            const lace_v3 site = lace_v3_times(lace_v3_row(encoded.points, row), 1 / voxel);
            largest =
                fmax(largest, simplex ? floor(site.at[0]) + floor(site.at[1]) + floor(site.at[2])
                                      : floor(site.at[0]));
        }
        assert_in_range(largest, SIDE - 2, SIDE - 1);
    }
}

static void augmentation_turns_and_crops(void **state) {
    (void)state;
    int pairs = 0;
    for (uint64_t key = 1; key < 20; key++) {
        lace_encoded encoded;
        assert_ok(encode(CLOUD("\"voxel\": 1, \"augment\": {\"rotate\": 180, \"crop\": 10}"),
                         &unbounded, false, cloud, key, &encoded));
        assert_int_equal(encoded.rows, encoded.file_rows[0] == 3 ? 1 : 2);
        if (encoded.rows == 1) continue;
        const lace_v3 between =
            lace_v3_minus(lace_v3_row(encoded.points, 1), lace_v3_row(encoded.points, 0));
        assert_near(hypot(between.at[0], between.at[1]), 1.24, 1e-6);
        assert_near(between.at[2], 3, 1e-9);
        pairs += fabs(between.at[1]) > 0.01;
    }
    assert_in_range(pairs, 5, 18);
}

static void wrong_settings_are_explained(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {CLOUD("\"features\": [\"one\"]"), "needs \"voxel\""},
        {CLOUD("\"voxel\": 1, \"features\": [\"color\"]"),
         "reads \"color\", which these points lack"},
        {CLOUD("\"voxel\": 1, \"features\": [\"colour\"]"), "one of one, x, y, z"},
        {CLOUD("\"voxel\": 1, \"features\": [\"height\"]"), "needs \"height_columns\""},
        {CLOUD("\"voxel\": 1, \"augment\": {\"spin\": 1}"), "augment: unknown key \"spin\""},
        {CLOUD("\"voxel\": 1e-4"), "give an \"origin\""},
        {CLOUD("\"voxel\": 1, \"labels\": [{\"name\": \"a\", \"ids\": [1, 1]}]"),
         "id 1 already belongs"},
        {"{\"encoder\": \"mesh\", \"extent\": 9}", "has no faces"}};
    lace_encoded encoded;
    for (int i = 0; i < LACE_COUNT_OF(cases); i++)
        assert_fails(encode(cases[i][0], &unbounded, false, cloud, 0, &encoded), cases[i][1]);
    assert_ok(encode(CLOUD("\"voxel\": 1e-4, \"origin\": [515000, 1981000, 0]"), &unbounded, false,
                     cloud, 0, &encoded));
    assert_fails(encode("{\"encoder\": \"mesh\", \"voxel\": 1e-5}", &unbounded, false, tetrahedron,
                        0, &encoded),
                 "too many sites");
}

static int free_pool(void **state) {
    (void)state;
    lace_pool_free(&pool);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(surfaces_have_no_holes),
                                       cmocka_unit_test(a_sphere_has_a_spheres_features),
                                       cmocka_unit_test(clouds_keep_their_places),
                                       cmocka_unit_test(class_numbers_stand_in_for_ids),
                                       cmocka_unit_test(clouds_are_fitted_to_a_field),
                                       cmocka_unit_test(augmentation_turns_and_crops),
                                       cmocka_unit_test(wrong_settings_are_explained)};
    return cmocka_run_group_tests(tests, NULL, free_pool);
}
