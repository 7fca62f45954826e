/* What only a GPU has: its queue, its transfers, and the four ways in which it finds sites, at
 * sizes that take many blocks. tests/backend holds each kernel against the reference. */
#include "backend/backend.h"
#include "base/library.h"
#include "base/random.h"
#include "support/testing.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static const lace_compute ON_GPU = {sizeof ON_GPU, LACE_DEVICE_CUDA, LACE_PRECISION_FP32};
static const lace_compute ON_CPU = {sizeof ON_CPU, LACE_DEVICE_CPU, LACE_PRECISION_FP32};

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
    assert_ok(lace_device_open(&ON_GPU, &gpu));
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
    assert_ok(lace_device_open(&ON_GPU, &leader));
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
    assert_ok(lace_device_open(&ON_GPU, &gpu.device));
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

/* Small whole numbers, whose sums are exact in any order. */
static float *draw_numbers(lace_device *device, int64_t count, uint64_t key) {
    float *host = take(&device->host, count, sizeof *host);
    float *numbers = take(&device->memory, count, sizeof *numbers);
    for (int64_t i = 0; i < count; i++) host[i] = (float)(lace_key(key, (uint64_t)i) % 3) - 1;
    assert_ok(device->backend->upload(device, numbers, host, (size_t)count * sizeof *host));
    return numbers;
}

enum { WIDTH = 4 };

/* Gives y, dx and the weights' gradient, one after the other. */
static const float *convolve(lace_device *device, const lace_map *map, int64_t *count) {
    const lace_backend *on = device->backend;
    const int64_t fine = map->fine->count, coarse = map->coarse->count;
    const int64_t weights = (int64_t)map->taps * WIDTH * WIDTH;
    const lace_subset channels = {WIDTH, WIDTH};
    lace_filter filter = {draw_numbers(device, weights, 1),
                          NULL,
                          map->taps,
                          1,
                          channels,
                          channels,
                          1.0F,
                          .input_gradient = true};
    filter.packed = take(&device->memory, 1, on->filter_bytes(device, &filter));
    *count = (coarse + fine) * WIDTH + weights;
    float *results = take(&device->memory, *count, sizeof *results);
    const lace_conv conv = {map,
                            false,
                            &filter,
                            {draw_numbers(device, fine * WIDTH, 2), fine, WIDTH},
                            {results, coarse, WIDTH}};
    const lace_gradients gradients = {{draw_numbers(device, coarse * WIDTH, 3), coarse, WIDTH},
                                      {results + coarse * WIDTH, fine, WIDTH},
                                      .weight = results + *count - weights};
    assert_ok(on->filters_pack(device, &filter, 1));
    assert_ok(on->conv_forward(device, &conv));
    assert_ok(on->conv_backward(device, &conv, &gradients));
    return (const float *)fetch(device, (const int32_t *)results, *count);
}

/* The first level has more rows than one region of the mask sort, and so many that its pairs are
 * counted before they get their memory. The last map has more taps than a mask has bits. */
static void maps_that_share_launches_convolve_as_on_the_cpu(void **state) {
    (void)state;
    enum { MAPS = 7 };
    static const struct {
        int fine, coarse, kernel, widest;
    } plans[MAPS] = {{0, 1, 2, 64}, {1, 2, 3, 256}, {2, 2, 3, 256}, {0, 0, 3, 32},
                     {1, 1, 3, 32}, {2, 2, 5, 32},  {2, 2, 7, 32}};
    pyramid both[2];
    lace_map maps[2][MAPS], *together[MAPS];
    for (int side = 0; side < 2; side++) {
        lace_device *device = &both[side].device;
        const lace_sites *sites = both[side].sites;
        assert_ok(lace_device_open(side ? &ON_GPU : &ON_CPU, device));
        build_pyramid(&(scene){3, 1000, 820000}, &both[side]);
        for (int i = 0; i < MAPS; i++) {
            const lace_window window =
                cube(3, plans[i].kernel, 1 + plans[i].coarse - plans[i].fine);
            maps[side][i] = (lace_map){
                &sites[plans[i].fine],          &sites[plans[i].coarse],           window,
                lace_window_taps(&window),      LACE_USE_CONV | LACE_USE_BACKWARD, plans[i].widest,
                .only_products = side && i != 2};
            together[i] = &maps[side][i];
            if (!side) assert_ok(device->backend->map_build(device, &maps[side][i]));
        }
        if (side) assert_ok(device->backend->maps_build(device, together, MAPS));
    }
    for (int i = 0; i < MAPS; i++) {
        int64_t pairs[2], count = 0;
        const float *results[2];
        for (int side = 0; side < 2; side++) {
            lace_device *device = &both[side].device;
            assert_ok(device->backend->map_pairs(device, &maps[side][i], &pairs[side]));
            results[side] = convolve(device, &maps[side][i], &count);
        }
        assert_int_equal(pairs[1], pairs[0]);
        for (int64_t at = 0; at < count; at++)
            if (results[1][at] != results[0][at])
                fail_msg("map %d differs at %lld", i, (long long)at);
    }
    for (int side = 0; side < 2; side++) lace_device_close(&both[side].device);
}

/* The driver's calls for contexts, with which a caller can have one of its own on a single GPU. */
typedef struct driver {
    int (*get)(void **), (*set)(void *), (*create)(void **, unsigned, int), (*destroy)(void *);
} driver;

static void *current(const driver *calls) {
    void *context = NULL;
    assert_int_equal(calls->get(&context), 0);
    return context;
}

static void work_under(const driver *calls, void *callers) {
    pyramid gpu;
    assert_int_equal(calls->set(callers), 0);
    assert_ok(lace_device_open(&ON_GPU, &gpu.device));
    assert_ptr_equal(current(calls), callers);
    build_pyramid(&(scene){3, 100000, 4000}, &gpu);
    assert_int_equal(coords_at(&gpu, 0)[0], 0);
    assert_ptr_equal(current(calls), callers);
    void *saved = NULL;
    assert_ok(gpu.device.backend->enter(&gpu.device, &saved));
    assert_true(current(calls) && current(calls) != callers);
    gpu.device.backend->leave(&gpu.device, saved);
    lace_device_close(&gpu.device);
    assert_ptr_equal(current(calls), callers);
}

static void the_caller_s_current_context_stays(void **state) {
    (void)state;
    static const lace_symbol symbols[] = {{"cuCtxGetCurrent", offsetof(driver, get)},
                                          {"cuCtxSetCurrent", offsetof(driver, set)},
                                          {"cuCtxCreate_v2", offsetof(driver, create)},
                                          {"cuCtxDestroy_v2", offsetof(driver, destroy)},
                                          {NULL}};
    driver calls;
    void *own = NULL;
    assert_ok(lace_library_load("libcuda.so.1", symbols, &calls));
    work_under(&calls, NULL);
    assert_int_equal(calls.create(&own, 0, 0), 0);
    work_under(&calls, own);
    assert_int_equal(calls.destroy(own), 0);
}

static void a_forked_child_is_refused_the_gpu(void **state) {
    (void)state;
    static char sent[1 << 16]; /* enough to pass through pinned memory, which a child lacks */
    lace_device gpu;
    assert_ok(lace_device_open(&ON_GPU, &gpu));
    char *target = take(&gpu.memory, sizeof sent, 1);
    assert_ok(gpu.backend->upload(&gpu, target, sent, sizeof sent));
    const pid_t child = fork();
    if (child == 0) {
        const bool refused = gpu.backend->upload(&gpu, target, sent, sizeof sent) != LACE_OK &&
                             strstr(lace_last_error(), "forked");
        lace_device_close(&gpu);
        _exit(!refused);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    lace_device_close(&gpu);
}

static void keep_warning(void *context, const char *message) {
    snprintf(context, LACE_MESSAGE_BYTES, "%s", message);
}

static void auto_says_why_it_passes_over_a_gpu(void **state) {
    (void)state;
    char said[LACE_MESSAGE_BYTES] = "";
    lace_compute compute = {sizeof compute, LACE_DEVICE_AUTO};
    lace_device_explain_auto(&compute, &(lace_warnings){keep_warning, said});
    assert_string_equal(said, "");
    compute.gpu = 999;
    lace_device_explain_auto(&compute, &(lace_warnings){keep_warning, said});
    assert_non_null(strstr(said, "computing on the CPU: there is no GPU 999"));
}

/* Gives the averages of windows of 2^21 taps, for which a table would not fit on any GPU. */
static float *pool_widely(lace_device *device, int64_t *count) {
    enum { SIDE = 128, ROWS = 2000000, REACH = 1 << 14 };
    const lace_backend *on = device->backend;
    const lace_field field = {3, true, {REACH, REACH, REACH}};
    int32_t *host = take(&device->host, ROWS, 4 * sizeof *host);
    float *values = take(&device->host, ROWS + 1, sizeof *values);
    lace_random random = {2};
    for (int64_t i = 0; i < 4 * (int64_t)ROWS; i++)
        host[i] = (int32_t)lace_random_below(&random, i % 4 ? REACH : SAMPLES);
    for (int64_t i = 0; i <= ROWS; i++) values[i] = (float)(i % 7);
    int32_t *coords = take(&device->memory, ROWS, 4 * sizeof *coords);
    assert_ok(on->upload(device, coords, host, 4 * sizeof *host * ROWS));
    lace_window window = {3,         {SIDE, SIDE, SIDE}, {SIDE, SIDE, SIDE}, {0},
                          {1, 1, 1}, .ground = true,     .min_active = 1};
    lace_sites fine = {field, SAMPLES}, coarse = {{3, true, {SIDE, SIDE, SIDE}}, SAMPLES};
    lace_merge merge;
    assert_ok(on->sites_from_coords(device, coords, ROWS, &fine, &merge));
    assert_ok(on->sites_gather(device, &fine, &window, &coarse));
    assert_ok(on->sites_settle(device));
    lace_map map = {&fine, &coarse, window, lace_window_taps(&window), LACE_USE_POOL, 1};
    lace_pooling pooling = {&map, &fine, LACE_REDUCE_AVG};
    assert_ok(on->map_build(device, &map));
    assert_ok(lace_matrix_take(device, fine.count + 1, 1, &pooling.x));
    assert_ok(lace_matrix_take(device, *count = coarse.count + 1, 1, &pooling.y));
    values[fine.count] = 0x1p-20F;
    assert_ok(on->upload(device, pooling.x.data, values, lace_matrix_bytes(device, pooling.x)));
    assert_ok(on->pool_forward(device, &pooling));
    assert_ok(on->download(device, values, pooling.y.data, lace_matrix_bytes(device, pooling.y)));
    return values;
}

static void a_wide_pool_takes_memory_for_its_sites(void **state) {
    (void)state;
    lace_device gpu, cpu;
    int64_t count = 0, expected_count = 0;
    assert_ok(lace_device_open(&ON_GPU, &gpu));
    assert_ok(lace_device_open(&ON_CPU, &cpu));
    const float *found = pool_widely(&gpu, &count), *expected = pool_widely(&cpu, &expected_count);
    assert_int_equal(count, expected_count);
    for (int64_t i = 0; i < count; i++)
        assert_true(fabsf(found[i] - expected[i]) <= 1e-5F * expected[i]);
    assert_in_range(gpu.memory.peak, 1, 400 << 20);
    lace_device_close(&cpu);
    lace_device_close(&gpu);
}

int main(void) {
    enum { NOTHING_RAN = 77 };
    lace_device gpu;
    if (lace_device_open(&ON_GPU, &gpu) != LACE_OK) {
        print_message("skipped: %s\n", lace_last_error());
        return NOTHING_RAN;
    }
    print_message("%s\n", gpu.backend->describe(&gpu));
    lace_device_close(&gpu);
    scene in_bitmap = {3, 200, 400000};
    scene in_leaves = {3, 1000, 400000};
    scene with_keys = {3, 100000, 400000};
    scene without_keys = {4, INT32_MAX - CLUMP_SIDE, 60000};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_gpu_gets_one_line),
        cmocka_unit_test(running_out_of_memory_gives_advice_and_does_no_harm),
        cmocka_unit_test(uploads_of_any_size_reach_a_follower),
        {"sites_in_a_bitmap", geometry_matches_the_cpu, .initial_state = &in_bitmap},
        {"sites_in_a_bitmap_with_leaves", geometry_matches_the_cpu, .initial_state = &in_leaves},
        {"sites_by_sorted_keys", geometry_matches_the_cpu, .initial_state = &with_keys},
        {"sites_beyond_64_bits", geometry_matches_the_cpu, .initial_state = &without_keys},
        cmocka_unit_test(maps_that_share_launches_convolve_as_on_the_cpu),
        cmocka_unit_test(a_wide_pool_takes_memory_for_its_sites),
        cmocka_unit_test(auto_says_why_it_passes_over_a_gpu),
        cmocka_unit_test(the_caller_s_current_context_stays),
        cmocka_unit_test(a_forked_child_is_refused_the_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
