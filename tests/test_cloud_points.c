/* Encoding raw points: heights, strays, and the same bits from a file and from any device. */
#include "support/testing.h"

#include "backend/points.h"
#include "data/encoders/cloud_encoder.h"
#include "data/encoders/cloud_fold.h"
#include "data/encoders/strays.h"

#include <sys/mman.h>

enum { POINTS = 3000, MOST_STRAYS = 40, ARENA_BYTES = 64 << 20 };

#define CLOUD(keys) "{\"encoder\": \"cloud\", " keys "}"
#define HEIGHTS "\"voxel\": 0.5, \"features\": [\"height\"], \"height_columns\": [1, 5]"
#define ALL_FEATURES                                                                               \
    "\"features\": [\"x\", \"height\", \"intensity\", \"color\", \"normal\", \"returns\", \"y\", " \
    "\"z\", \"range\", \"one\"], \"height_columns\": [1.5, 4], \"defaults\": {\"returns\": 1}, "   \
    "\"revision\": 2, \"intensity_scale\": 1000"

static const lace_field unbounded = {3}, cube = {3, true, {30, 30, 30}}, square = {2, true, {9, 9}};
static lace_pool pool;
static json_t *inputs;

static lace_encoder *encoder_of(const char *settings, const lace_field *field, bool simplex) {
    json_t *input;
    lace_encoder *encoder;
    assert_ok(lace_json_parse(settings, strlen(settings), &input));
    assert_ok(lace_json_append(inputs, input));
    assert_ok(lace_encoder_create(input, field, simplex, NULL, &encoder));
    return encoder;
}

static lace_encoded encode_file(const char *settings, const lace_field *field, lace_shape shape) {
    lace_encoder *encoder = encoder_of(settings, field, false);
    lace_encoded encoded;
    assert_ok(encoder->type->encode(encoder, &(lace_raw){.shape = shape}, NULL, &pool, &encoded));
    lace_encoder_free(encoder);
    return encoded;
}

/* A slope 20 wide about the origin, with bushes and a roof; there is room for strays after it. */
static double *scene(void) {
    double *xyz = lace_pool_take(&pool, 3 * (POINTS + MOST_STRAYS), sizeof *xyz);
    lace_random random = {5};
    for (double *at = xyz; at < xyz + 3 * POINTS; at += 3) {
        at[0] = lace_random_between(&random, -10, 10);
        at[1] = lace_random_between(&random, -10, 10);
        at[2] = at[0] / 10 + pow(lace_random_unit(&random), 8) + 7 * (hypot(at[0], at[1]) < 4);
    }
    return xyz;
}

static lace_shape with_strays(int count, lace_v3 place, double spread) {
    double *xyz = scene();
    lace_random random = {6};
    for (int i = 0; i < 3 * count; i++)
        xyz[3 * POINTS + i] = place.at[i % 3] + lace_random_between(&random, -spread, spread);
    return (lace_shape){POINTS + count, xyz};
}

static double height_by_search(const double *xyz, int64_t point, double width) {
    const double *own = xyz + 3 * point;
    double lowest = own[2];
    for (const double *at = xyz; at < xyz + 3 * POINTS; at += 3)
        if (at[2] < lowest && fabs(floor(at[0] / width) - floor(own[0] / width)) <= 1 &&
            fabs(floor(at[1] / width) - floor(own[1] / width)) <= 1)
            lowest = at[2];
    return own[2] - lowest;
}

static void heights_are_over_the_lowest_point_around(void **state) {
    (void)state;
    const lace_shape shape = {POINTS, scene()};
    const lace_encoded first = encode_file(CLOUD(HEIGHTS), &unbounded, shape);
    const lace_encoded second = encode_file(CLOUD(HEIGHTS ", \"revision\": 2"), &unbounded, shape);
    assert_memory_equal(first.features, second.features, 2 * POINTS * sizeof(float));
    for (int64_t i = 0; i < 2 * POINTS; i += 7)
        assert_true(fabs(first.features[i] -
                         log1p(height_by_search(shape.xyz, i / 2, i % 2 ? 5 : 1))) < 3e-7);
    for (int power = -600; power < 600; power++) {
        const float h = (float)exp(power / 7.0);
        assert_true(fabs(lace_log_of_one_plus(h) / log1p((double)h) - 1) < 6.1e-8);
    }
}

static bool heights_change(const char *settings, lace_shape shape) {
    const lace_encoded clean = encode_file(settings, &unbounded, (lace_shape){POINTS, shape.xyz});
    const lace_encoded found = encode_file(settings, &unbounded, shape);
    for (int64_t i = 0; i < 2 * found.rows; i++) assert_true(found.features[i] >= 0);
    bool changed = false;
    for (int i = 0; i < 2 * POINTS; i++) changed |= clean.features[i] != found.features[i];
    return changed;
}

static void low_strays_are_no_floor(void **state) {
    (void)state;
    const char *first = CLOUD(HEIGHTS), *second = CLOUD(HEIGHTS ", \"revision\": 2");
    assert_false(heights_change(second, with_strays(1, (lace_v3){{3, 3, -4}}, 0)));
    assert_false(heights_change(second, with_strays(MOST_STRAYS, (lace_v3){{-9, 9, -6}}, 0.5)));
    assert_false(heights_change(second, with_strays(MOST_STRAYS, (lace_v3){{0, 0, -20}}, 10)));
    assert_false(heights_change(second, with_strays(3, (lace_v3){{0, 0, -1e20}}, 9)));
    assert_false(heights_change(second, with_strays(9, (lace_v3){{0, 0, 500}}, 9)));
    assert_false(heights_change(first, with_strays(25, (lace_v3){{0, 0, -30}}, 4)));
    assert_true(heights_change(first, with_strays(1, (lace_v3){{3, 3, -4}}, 0)));
    assert_true(heights_change(second, with_strays(1, (lace_v3){{3, 3, -1}}, 0))); /* a ditch */
}

static void strays_move_no_cloud_in_its_field(void **state) {
    (void)state;
    static const lace_v3 places[] = {{{0, 0, -30}}, {{60, 0, 0}}, {{-1e7, 1e6, 0}}, {{0, 0, 3e38}}};
    static const char *const settings[] = {CLOUD("\"voxel\": 1"), CLOUD("\"extent\": 25")};
    for (int i = 0; i < 2 * LACE_COUNT_OF(places); i++) {
        const lace_shape shape = with_strays(i % 3 ? 25 : 1, places[i / 2], 1);
        const lace_field *field = i % 4 == 1 ? &unbounded : &cube;
        const lace_encoded clean =
            encode_file(settings[i % 2], field, (lace_shape){POINTS, shape.xyz});
        const lace_encoded found = encode_file(settings[i % 2], field, shape);
        assert_int_equal(found.rows, POINTS);
        assert_int_equal(found.dropped, shape.points - POINTS);
        assert_memory_equal(found.points, clean.points, 3 * POINTS * sizeof(double));
    }
}

/* A fan of triangles about a ring, and one vertex more at `tip`, joined to `sides` of the ring. */
static int64_t triangles_kept(lace_v3 tip, int32_t sides) {
    enum { RING = 100 };
    double xyz[RING + 2][3] = {[RING + 1] = {tip.at[0], tip.at[1], tip.at[2]}};
    int32_t triangles[2 * RING][3];
    for (int32_t i = 0; i < 2 * RING; i++) {
        xyz[i % RING][0] = cos(2 * M_PI * i / RING);
        xyz[i % RING][1] = sin(2 * M_PI * i / RING);
        memcpy(triangles[i], (int32_t[]){i % RING, (i + 1) % RING, RING + i / RING}, 12);
    }
    const lace_shape mesh = {RING + 2, xyz[0], .triangle_count = RING + sides,
                             .triangles = triangles[0]};
    lace_shape clean;
    assert_ok(lace_mesh_without_strays(&mesh, &pool, &clean));
    return clean.triangle_count - RING;
}

static void a_spike_is_a_stray_and_a_cone_is_not(void **state) {
    (void)state;
    assert_int_equal(triangles_kept((lace_v3){{0, 0, 50}}, 6), 0);
    assert_int_equal(triangles_kept((lace_v3){{0, 0, 50}}, 100), 100);
    assert_int_equal(triangles_kept((lace_v3){{1.2, 0, 0}}, 6), 6);
}

/* A device whose memory the host cannot touch, and which takes the rows in a scrambled order. */
static char *arena;
static size_t arena_used;

static void *take_from_arena(void *context, size_t bytes) {
    (void)context;
    assert_true((arena_used += bytes) <= ARENA_BYTES);
    return arena + arena_used - bytes;
}

static void leave_in_arena(void *context, void *memory) { (void)context, (void)memory; }

static void open_arena(bool open) {
    assert_int_equal(mprotect(arena, ARENA_BYTES, open ? PROT_READ | PROT_WRITE : PROT_NONE), 0);
}

static lace_status copy_bytes(lace_device *device, void *to, const void *from, size_t bytes) {
    (void)device;
    open_arena(true);
    memcpy(to, from, bytes);
    open_arena(false);
    return LACE_OK;
}

static lace_status scrambled_step(lace_device *device, const lace_point_work *work) {
    (void)device;
    const void *const arrays[] = {work->points, work->samples,  work->coords, work->places,
                                  work->fates,  work->features, work->posed,  work->columns.slots};
    for (int i = 0; i < LACE_COUNT_OF(arrays); i++)
        assert_true(!arrays[i] || (uintptr_t)arrays[i] - (uintptr_t)arena < ARENA_BYTES);
    open_arena(true);
    for (int64_t i = 0; i < work->rows; i++) lace_point_run(work, (i * 1000003 + 7) % work->rows);
    open_arena(false);
    return LACE_OK;
}

/* As a sensor's driver might keep them. */
typedef struct record {
    float xyz[3], intensity, normal[3];
    uint8_t color[3];
} record;

enum { ROWS = POINTS + MOST_STRAYS, SAMPLES = 3 };
static const int64_t offsets[SAMPLES + 1] = {0, 1000, 1000, ROWS};

/* The last sample has strays, and its intensities are counts where the first has shares. */
static record *make_records(bool with_holes) {
    const double *xyz = with_strays(MOST_STRAYS, (lace_v3){{0, 0, -25}}, 9).xyz;
    record *records = lace_pool_take(&pool, ROWS, sizeof *records);
    lace_random random = {7};
    for (int64_t row = 0; row < ROWS; row++) {
        records[row].intensity = row < offsets[1] ? (float)lace_random_unit(&random) : (float)row;
        for (int c = 0; c < 3; c++) {
            records[row].xyz[c] = with_holes && row % 97 == c ? NAN : (float)xyz[3 * row + c];
            records[row].normal[c] = (float)lace_random_normal(&random);
            records[row].color[c] = (uint8_t)lace_random_below(&random, 256);
        }
    }
    if (with_holes) records[1500].xyz[0] = 1e20F;
    return records;
}

static lace_shape shape_of(const record *records, int64_t count) {
    double *xyz = lace_pool_take(&pool, 3 * count, sizeof *xyz);
    float *values = lace_pool_take(&pool, 7 * count, sizeof *values);
    for (int64_t i = 0; i < 3 * count; i++) {
        xyz[i] = records[i / 3].xyz[i % 3];
        const uint8_t level = records[i / 3].color[i % 3];
        values[i] = (float)level / 255;
        values[3 * count + i] = records[i / 3].normal[i % 3];
        values[6 * count + i / 3] = records[i / 3].intensity;
    }
    return (lace_shape){count, xyz, values + 6 * count, values, values + 3 * count};
}

static void *fetch(lace_device *device, const void *array, int64_t values) {
    void *host = lace_pool_take(&pool, values, sizeof(float));
    assert_ok(device->backend->download(device, host, array, (size_t)values * sizeof(float)));
    return host;
}

static lace_cloud_batch encode_records(lace_device *device, const lace_encoder *encoder,
                                       bool by_point, const record *records) {
    char *there = lace_pool_take(&device->memory, ROWS, sizeof *records);
    assert_ok(device->backend->upload(device, there, records, ROWS * sizeof *records));
#define VIEW(member, kind, width)                                                                  \
    {                                                                                              \
        .data = there + offsetof(record, member), .type = LACE_ARRAY_##kind, .rows = ROWS,         \
        .columns = (width), .stride = sizeof(record)                                               \
    }
    const lace_cloud cloud = {
        VIEW(xyz, FLOAT32, 3),
        {VIEW(intensity, FLOAT32, 1), VIEW(color, UINT8, 3), VIEW(normal, FLOAT32, 3)},
        SAMPLES,
        offsets};
    const lace_cloud_request request = {encoder, device, &device->memory, &pool, by_point};
    lace_cloud_batch made;
    assert_ok(lace_cloud_encode(&request, &cloud, &made));
    lace_batch *batch = &made.batch;
    batch->coords = fetch(device, batch->coords, batch->coord_rows * (1 + batch->dims));
    batch->features = fetch(device, batch->features, batch->feature_rows * batch->channels);
    return made;
}

/* Compares a sample's rows from `*row` on, and passes them. Each copy of the field that it uses
 * must be a further sample of its own, counted in `*copies`. */
static void compare_with_file(const lace_cloud_batch *made, const lace_encoded *file,
                              const lace_field *field, int32_t sample, int64_t *row,
                              int32_t *copies) {
    const lace_batch *batch = &made->batch;
    const int dims = batch->dims;
    lace_batch own = {.samples = 1, .dims = dims, .coord_rows = file->rows, .voxel = batch->voxel};
    double *points = lace_pool_take(&pool, file->rows * (1 + dims), sizeof *points);
    for (int64_t i = 0; i < file->rows * (1 + dims); i++)
        points[i] = i % (1 + dims) ? file->points[i - i / (1 + dims) - 1] : 0;
    own.points = points;
    int64_t beyond;
    assert_ok(lace_cloud_fold(field, &pool, &own, &beyond));
    assert_memory_equal(batch->features + *row * batch->channels, file->features,
                        (size_t)(file->rows * batch->channels) * sizeof(float));
    for (int64_t i = 0; i < file->rows; i++, ++*row) {
        const int32_t *site = batch->coords + *row * (1 + dims);
        const int32_t copy = beyond ? own.coords[i * (1 + dims)] : 0;
        assert_int_equal(made->points ? made->points[*row] : *row,
                         offsets[sample] + file->file_rows[i]);
        assert_int_equal(site[0], copy ? SAMPLES + *copies + copy - 1 : sample);
        for (int axis = 0; axis < dims; axis++) {
            const double whole = floor(file->points[i * dims + axis] / batch->voxel);
            if (field->bounded) assert_in_range(site[1 + axis], 0, field->size[axis] - 1);
            if (fabs(whole) > 1e15) continue;
            const double side = copy && field->bounded ? field->size[axis] : INFINITY;
            assert_true(fmod(whole - site[1 + axis], side) == 0);
        }
    }
    *copies += own.samples - 1;
}

static void compare_device_with_files(lace_device *device) {
    static const struct {
        const char *settings;
        const lace_field *field;
        bool simplex;
    } cases[] = {{CLOUD("\"voxel\": 0.05, \"origin\": [1, 2, 0.3], " ALL_FEATURES), &unbounded},
                 {CLOUD("\"voxel\": 0.3, \"units\": 0.3048, " ALL_FEATURES), &unbounded, true},
                 {CLOUD("\"voxel\": 0.4, " ALL_FEATURES), &cube},
                 {CLOUD("\"extent\": 8, " ALL_FEATURES), &square, true}};
    for (int i = 0; i < 4 * LACE_COUNT_OF(cases); i++) {
        const bool by_point = i & 1;
        const record *records = make_records(i & 2);
        lace_encoder *encoder =
            encoder_of(cases[i / 4].settings, cases[i / 4].field, cases[i / 4].simplex);
        const lace_encoder reader = by_point ? lace_cloud_answering(encoder) : *encoder;
        lace_pool_reset(&device->memory);
        const lace_cloud_batch made = encode_records(device, encoder, by_point, records);
        int64_t row = 0;
        int32_t copies = 0;
        for (int32_t s = 0; s < SAMPLES; s++) {
            const lace_raw raw = {.shape =
                                      shape_of(records + offsets[s], offsets[s + 1] - offsets[s])};
            lace_encoded file;
            assert_ok(reader.type->encode(&reader, &raw, NULL, &pool, &file));
            compare_with_file(&made, &file, &encoder->field, s, &row, &copies);
        }
        assert_int_equal(made.batch.feature_rows, row);
        assert_int_equal(made.batch.samples, SAMPLES + copies);
        assert_int_equal(made.dropped, ROWS - row);
        if (by_point) assert_int_equal(made.dropped, i & 2 ? 96 : 0);
        lace_encoder_free(encoder);
        lace_pool_reset(&pool);
    }
}

static void rows_in_any_order_give_a_files_bits(void **state) {
    (void)state;
    static const lace_backend apart = {
        .upload = copy_bytes, .download = copy_bytes, .points_step = scrambled_step};
    arena = mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(arena != MAP_FAILED);
    lace_device device = {&apart, .memory.allocator = {take_from_arena, leave_in_arena}};
    compare_device_with_files(&device);
    lace_pool_free(&device.memory);
    munmap(arena, ARENA_BYTES);
}

static void compare_kind_with_files(lace_device_kind kind) {
    lace_device device;
    const lace_compute compute = {sizeof compute, kind, LACE_PRECISION_FP32, .threads = 1};
    if (lace_device_open(&compute, &device) != LACE_OK) {
        print_message("skipped: %s\n", lace_last_error());
        skip();
    }
    compare_device_with_files(&device);
    lace_device_close(&device);
}

static void a_cpu_gives_a_files_bits(void **state) {
    (void)state;
    compare_kind_with_files(LACE_DEVICE_CPU);
}

static void a_gpu_gives_a_files_bits(void **state) {
    (void)state;
    compare_kind_with_files(LACE_DEVICE_CUDA);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(heights_are_over_the_lowest_point_around),
                                       cmocka_unit_test(low_strays_are_no_floor),
                                       cmocka_unit_test(strays_move_no_cloud_in_its_field),
                                       cmocka_unit_test(a_spike_is_a_stray_and_a_cone_is_not),
                                       cmocka_unit_test(rows_in_any_order_give_a_files_bits),
                                       cmocka_unit_test(a_cpu_gives_a_files_bits),
                                       cmocka_unit_test(a_gpu_gives_a_files_bits)};
    inputs = json_array();
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    json_decref(inputs);
    lace_pool_free(&pool);
    return failed;
}
