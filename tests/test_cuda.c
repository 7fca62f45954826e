/* What only a GPU has: its queue, its transfers, and the three ways in which it finds sites, at
 * sizes that take many blocks. tests/backend holds each kernel against the reference. */
#include "backend/backend.h"
#include "base/random.h"
#include "support/testing.h"

static const lace_compute ON_GPU = {sizeof ON_GPU, LACE_DEVICE_CUDA, LACE_PRECISION_FP32};
static const lace_compute ON_CPU = {sizeof ON_CPU, LACE_DEVICE_CPU, LACE_PRECISION_FP32};

static void open_or_skip(lace_device *gpu) {
    if (lace_device_open(&ON_GPU, gpu) != LACE_OK) skip();
}

static void *take(lace_pool *pool, int64_t count, size_t item_bytes) {
    void *memory = lace_pool_take(pool, count, item_bytes);
    assert_non_null(memory);
    return memory;
}

static int32_t *fetch(lace_device *device, const int32_t *values, int64_t count) {
    int32_t *host = take(&device->host, count, sizeof *host);
    assert_ok(device->backend->download(device, host, values, (size_t)count * sizeof *host));
    return host;
}

static void assert_same(const int32_t *found, const int32_t *expected, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (found[i] != expected[i])
            fail_msg("item %lld is %d, not %d", (long long)i, found[i], expected[i]);
}

static void a_missing_gpu_gets_one_line(void **state) {
    (void)state;
    lace_compute compute = ON_GPU;
    compute.gpu = INT32_MAX;
    lace_device gpu;
    assert_int_equal(lace_device_open(&compute, &gpu), LACE_ERROR_DEVICE);
    assert_non_null(strstr(lace_last_error(), "no GPU"));
    assert_null(strchr(lace_last_error(), '\n'));
}

static void running_out_of_memory_gives_advice_and_does_no_harm(void **state) {
    (void)state;
    lace_device gpu;
    open_or_skip(&gpu);
    lace_matrix matrix;
    assert_fails(lace_matrix_take(&gpu, INT32_MAX, 1 << 16, &matrix), "use a smaller batch");
    assert_ok(lace_matrix_take(&gpu, 1, 1, &matrix));
    assert_ok(gpu.backend->zero(&gpu, matrix.data, sizeof(float)));
    assert_int_equal(*fetch(&gpu, matrix.data, 1), 0);
    lace_device_close(&gpu);
}

static void uploads_of_any_size_reach_a_follower(void **state) {
    (void)state;
    enum { COUNT = 12 << 20 }; /* several times the staging memory */
    lace_device leader, follower;
    open_or_skip(&leader);
    assert_ok(lace_device_open_beside(&leader, &follower));
    int32_t *sent = take(&leader.host, COUNT, sizeof *sent);
    int32_t *piece = take(&leader.host, COUNT, sizeof *piece);
    char *target = take(&leader.memory, COUNT, sizeof *sent);
    for (int32_t i = 0; i < COUNT; i++) sent[i] = (int32_t)lace_key(1, (uint64_t)i);
    const size_t total = COUNT * sizeof *sent;
    for (size_t done = 0, bytes = 1; done < total; done += bytes, bytes += bytes / 2 + 1) {
        bytes = LACE_MIN(bytes, total - done);
        memcpy(piece, (const char *)sent + done, bytes);
        assert_ok(leader.backend->upload(&leader, target + done, piece, bytes));
        memset(piece, 0, bytes);
    }
    assert_ok(follower.backend->follow(&follower, &leader));
    assert_same(fetch(&follower, (const int32_t *)target, COUNT), sent, COUNT);
    lace_device_close(&follower);
    lace_device_close(&leader);
}

/* Clumps of points whose corners lie up to `reach` from the origin. */
typedef struct scene {
    int32_t dims, reach;
    int64_t rows;
} scene;

enum { SAMPLES = 3, CLUMP_ROWS = 200, CLUMP_SIDE = 7, STAGES = 4 };

typedef struct pyramid {
    lace_device device;
    lace_merge merge;
    lace_sites sites[STAGES]; /* the input's, two levels down, and one back up */
    lace_window windows[STAGES];
} pyramid;

static void draw_scene(const scene *kind, int32_t *coords) {
    lace_random random = {1};
    int64_t corner[LACE_MAX_DIMS];
    for (int64_t row = 0; row < kind->rows; row++) {
        *coords++ = (int32_t)(row / CLUMP_ROWS % SAMPLES);
        for (int axis = 0; axis < kind->dims; axis++) {
            if (row % CLUMP_ROWS == 0)
                corner[axis] = lace_random_below(&random, 2 * (int64_t)kind->reach) - kind->reach;
            *coords++ = (int32_t)(corner[axis] + lace_random_below(&random, CLUMP_SIDE));
        }
    }
}

static lace_window cube(int32_t dims, int32_t kernel, int32_t stride) {
    lace_window window = {.dims = dims, .submanifold = stride == 1, .min_active = 1};
    for (int axis = 0; axis < dims; axis++) {
        window.kernel[axis] = kernel;
        window.stride[axis] = stride;
        window.padding[axis] = (kernel - 1) / 2;
        window.dilation[axis] = 1;
    }
    return window;
}

/* Nothing is settled until the end, so each stage starts from a pending count. */
static void build_pyramid(const scene *kind, pyramid *made) {
    lace_device *device = &made->device;
    const lace_backend *on = device->backend;
    const int64_t count = kind->rows * (1 + kind->dims);
    int32_t *host = take(&device->host, count, sizeof *host);
    int32_t *coords = take(&device->memory, count, sizeof *coords);
    draw_scene(kind, host);
    assert_ok(on->upload(device, coords, host, (size_t)count * sizeof *host));
    lace_sites *sites = made->sites;
    lace_window *windows = made->windows;
    for (int stage = 0; stage < STAGES; stage++) sites[stage] = (lace_sites){{kind->dims}, SAMPLES};
    windows[0] = cube(kind->dims, 3, 1);
    windows[1] = windows[3] = cube(kind->dims, 2, 2);
    windows[2] = cube(kind->dims, 3, 2);
    assert_ok(on->sites_from_coords(device, coords, kind->rows, &sites[0], &made->merge));
    assert_ok(on->sites_gather(device, &sites[0], &windows[1], &sites[1]));
    assert_ok(on->sites_gather(device, &sites[1], &windows[2], &sites[2]));
    assert_ok(on->sites_spread(device, &sites[2], &windows[3], &sites[3]));
    assert_ok(on->sites_settle(device));
}

static int32_t *coords_at(pyramid *of, int stage) {
    const lace_sites *sites = &of->sites[stage];
    const int64_t count = sites->count * (1 + sites->field.dims);
    int32_t *coords = take(&of->device.memory, count, sizeof *coords);
    assert_ok(of->device.backend->sites_coords(&of->device, sites, coords));
    return fetch(&of->device, coords, count);
}

/* Of the map into a stage from the one before; the first stage's is its submanifold one. */
static int32_t *table_at(pyramid *of, int stage) {
    const lace_window *window = &of->windows[stage];
    lace_map map = {&of->sites[LACE_MAX(stage - 1, 0)], &of->sites[stage], *window,
                    lace_window_taps(window),           LACE_USE_POOL,     1};
    int32_t *table = take(&of->device.host, map.coarse->count * map.taps, sizeof *table);
    assert_ok(of->device.backend->map_build(&of->device, &map));
    assert_ok(of->device.backend->map_table(&of->device, &map, table));
    return table;
}

static void geometry_matches_the_cpu(void **state) {
    const scene *kind = *state;
    pyramid gpu, cpu;
    open_or_skip(&gpu.device);
    assert_ok(lace_device_open(&ON_CPU, &cpu.device));
    build_pyramid(kind, &gpu);
    build_pyramid(kind, &cpu);
    for (int stage = 0; stage < STAGES; stage++) {
        const int64_t count = cpu.sites[stage].count;
        assert_int_equal(gpu.sites[stage].count, count);
        assert_same(coords_at(&gpu, stage), coords_at(&cpu, stage), count * (1 + kind->dims));
        if (stage < STAGES - 1)
            assert_same(table_at(&gpu, stage), table_at(&cpu, stage),
                        count * lace_window_taps(&cpu.windows[stage]));
    }
    const int64_t firsts = cpu.sites[0].count + 1;
    assert_same(fetch(&gpu.device, gpu.merge.first, firsts), cpu.merge.first, firsts);
    assert_same(fetch(&gpu.device, gpu.merge.members, kind->rows), cpu.merge.members, kind->rows);
    assert_same(fetch(&gpu.device, gpu.merge.site_of_row, kind->rows), cpu.merge.site_of_row,
                kind->rows);
    lace_device_close(&cpu.device);
    lace_device_close(&gpu.device);
}

int main(void) {
    scene in_bitmap = {3, 200, 400000};
    scene with_keys = {3, 100000, 400000};
    scene without_keys = {4, INT32_MAX - CLUMP_SIDE, 60000};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_gpu_gets_one_line),
        cmocka_unit_test(running_out_of_memory_gives_advice_and_does_no_harm),
        cmocka_unit_test(uploads_of_any_size_reach_a_follower),
        {"sites_in_a_bitmap", geometry_matches_the_cpu, .initial_state = &in_bitmap},
        {"sites_by_sorted_keys", geometry_matches_the_cpu, .initial_state = &with_keys},
        {"sites_beyond_64_bits", geometry_matches_the_cpu, .initial_state = &without_keys},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
