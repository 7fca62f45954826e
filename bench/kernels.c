/* Times a GPU's geometry and its memory-bound kernels, in fp16, on copies of a KITTI scan.
 * Usage: bench_kernels SCAN.bin [COPIES] */
#include "backend/backend.h"
#include "base/parallel.h"
#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>

enum { DIMS = 3, WIDTH = 1 + DIMS, MOST_POINTS = 1 << 18, REPEATS = 20, LEVELS = 5, CLASSES = 20 };
static const double VOXEL = 0.05;

typedef struct bench {
    lace_device keeper; /* holds the inputs */
    lace_device worker; /* is reset before each call */
    const lace_backend *on;
    int32_t copies;
    int64_t points;
    int32_t *scanned, *sorted; /* coordinates: of the points, and of the sites */
    lace_sites sites, halved;
    lace_map pool_map;
    lace_matrix x, y, dy, dx;
    float *floats; /* random, for whatever is per channel or per weight */
    int32_t *labels, *choice;
    lace_tally *tally;
} bench;

static const lace_window SUBMANIFOLD = {DIMS,      {3, 3, 3},           {1, 1, 1},      {1, 1, 1},
                                        {1, 1, 1}, .submanifold = true, .min_active = 1};
static const lace_window HALVING = {DIMS, {2, 2, 2}, {2, 2, 2}, {0}, {1, 1, 1}, .min_active = 1};

enum { PARTS = 128, PART_SIDE = 412, WEIGHTS = PARTS * PART_SIDE * PART_SIDE, WIDEST = 128 };

static lace_sites blank_sites(const bench *b) { return (lace_sites){{DIMS}, b->copies}; }

static lace_status find_sites(bench *b, const int32_t *coords, int64_t rows) {
    lace_sites sites = blank_sites(b);
    lace_merge merge;
    LACE_TRY(b->on->sites_from_coords(&b->worker, coords, rows, &sites, &merge));
    return b->on->sites_settle(&b->worker);
}

static lace_status sites_of_points(bench *b) { return find_sites(b, b->scanned, b->points); }
static lace_status sites_in_order(bench *b) { return find_sites(b, b->sorted, b->sites.count); }

static lace_map map_of(const lace_sites *fine, const lace_sites *coarse, const lace_window *window,
                       unsigned uses) {
    return (lace_map){fine, coarse, *window, lace_window_taps(window), uses, WIDEST};
}

static lace_status submanifold_table(bench *b) {
    lace_map map = map_of(&b->sites, &b->sites, &SUBMANIFOLD, LACE_USE_POOL);
    return b->on->map_build(&b->worker, &map);
}

static lace_status find_levels(bench *b, lace_sites *levels) {
    lace_merge merge;
    for (int level = 0; level < LEVELS; level++) levels[level] = blank_sites(b);
    LACE_TRY(b->on->sites_from_coords(&b->worker, b->sorted, b->sites.count, levels, &merge));
    for (int level = 1; level < LEVELS; level++)
        LACE_TRY(b->on->sites_gather(&b->worker, &levels[level - 1], &HALVING, &levels[level]));
    return b->on->sites_settle(&b->worker);
}

static lace_status unet_sites(bench *b) {
    lace_sites levels[LEVELS];
    return find_levels(b, levels);
}

static lace_status unet_tables(bench *b) {
    const unsigned both_ways = LACE_USE_POOL | LACE_USE_BACKWARD;
    lace_sites levels[LEVELS];
    LACE_TRY(find_levels(b, levels));
    for (int level = 0; level < LEVELS; level++) {
        lace_map map = map_of(&levels[level], &levels[level], &SUBMANIFOLD, both_ways);
        LACE_TRY(b->on->map_build(&b->worker, &map));
        if (level == 0) continue;
        map = map_of(&levels[level - 1], &levels[level], &HALVING, both_ways);
        LACE_TRY(b->on->map_build(&b->worker, &map));
    }
    return LACE_OK;
}

static lace_norm norm_of(const bench *b) {
    float *floats = b->floats;
    return (lace_norm){.x = b->x,
                       .y = b->y,
                       .active = b->x.rows,
                       .weights = {floats, floats, floats + WIDEST, floats + 2 * WIDEST, 1e-5F},
                       .training = true,
                       .activation = LACE_RELU,
                       .saved = floats + 3 * WIDEST};
}

static lace_status norm_forward(bench *b) {
    const lace_norm norm = norm_of(b);
    return b->on->norm_forward(&b->worker, &norm);
}

static lace_status norm_backward(bench *b) {
    const lace_norm norm = norm_of(b);
    return b->on->norm_backward(&b->worker, &norm, &(lace_gradients){b->dy, b->dx});
}

static lace_status add(bench *b) { return b->on->add(&b->worker, b->x, b->dy, LACE_RELU, b->y); }

static lace_pooling pooling_of(const bench *b) {
    const lace_matrix y = {b->y.data, b->halved.count, b->y.channels};
    return (lace_pooling){&b->pool_map, &b->sites, LACE_REDUCE_MAX, b->x, y, b->choice};
}

static lace_status pool_forward(bench *b) {
    const lace_pooling pooling = pooling_of(b);
    return b->on->pool_forward(&b->worker, &pooling);
}

static lace_status pool_backward(bench *b) {
    const lace_pooling pooling = pooling_of(b);
    return b->on->pool_backward(&b->worker, &pooling, &(lace_gradients){pooling.y, b->dx});
}

static lace_status global_pool(bench *b) {
    const lace_matrix y = {b->y.data, b->copies, b->y.channels};
    return b->on->pool_forward(&b->worker,
                               &(lace_pooling){NULL, &b->sites, LACE_REDUCE_AVG, b->x, y});
}

static lace_status loss(bench *b) {
    const int64_t rows = b->x.rows;
    return b->on->loss(&b->worker, &(lace_loss){.x = {b->x.data, rows, CLASSES},
                                                .dx = {b->dx.data, rows, CLASSES},
                                                .items = rows,
                                                .sites = rows,
                                                .labels = b->labels,
                                                .factor = 1.0F,
                                                .tally = b->tally});
}

static lace_status update(bench *b) {
    const lace_subset all = {PART_SIDE, PART_SIDE};
    lace_update_part parts[PARTS];
    for (int p = 0; p < PARTS; p++)
        parts[p] = (lace_update_part){p * (WEIGHTS / PARTS), 1, all, all};
    return b->on->update(&b->worker, &(lace_update){.rate = 1e-3F,
                                                    .momentum = 0.9F,
                                                    .weights = b->floats,
                                                    .first = b->floats + WEIGHTS,
                                                    .gradients = b->floats + 2 * WEIGHTS,
                                                    .parts = parts,
                                                    .part_count = PARTS,
                                                    .tally = b->tally});
}

static lace_status tiny_kernel(bench *b) {
    return b->on->accumulate(&b->worker, b->floats, b->floats + 1, 1);
}

/* Prints the mean wall time of calls made one after another, once two have warmed up. */
static lace_status report(bench *b, const char *name, lace_status (*call)(bench *)) {
    double start = 0.0;
    for (int i = -2; i < REPEATS; i++) {
        if (i == 0) {
            LACE_TRY(b->on->wait(&b->worker));
            start = lace_seconds();
        }
        lace_pool_reset(&b->worker.memory);
        lace_pool_reset(&b->worker.host);
        LACE_TRY_IN(call(b), "%s", name);
    }
    LACE_TRY(b->on->wait(&b->worker));
    printf("  %-40s %9.1f us\n", name, (lace_seconds() - start) / REPEATS * 1e6);
    return LACE_OK;
}

static lace_status load_scan(bench *b, const char *path) {
    float(*points)[WIDTH];
    int32_t *coords;
    LACE_TAKE(&b->keeper.host, points, MOST_POINTS);
    FILE *file = fopen(path, "rb");
    if (!file) return LACE_FAIL(LACE_ERROR_IO, "cannot open %s", path);
    const int64_t count = (int64_t)fread(points, sizeof *points, MOST_POINTS, file);
    (void)fclose(file);
    b->points = count * b->copies;
    LACE_TAKE(&b->keeper.host, coords, b->points * WIDTH);
    for (int64_t i = 0; i < b->points; i++) {
        coords[i * WIDTH] = (int32_t)(i / count);
        for (int axis = 0; axis < DIMS; axis++)
            coords[i * WIDTH + 1 + axis] = (int32_t)floor(points[i % count][axis] / VOXEL);
    }
    LACE_TAKE(&b->keeper.memory, b->scanned, b->points * WIDTH);
    return b->on->upload(&b->keeper, b->scanned, coords, b->points * WIDTH * sizeof *coords);
}

static lace_status prepare_geometry(bench *b) {
    lace_device *device = &b->keeper;
    lace_merge merge;
    b->sites = b->halved = blank_sites(b);
    LACE_TRY(b->on->sites_from_coords(device, b->scanned, b->points, &b->sites, &merge));
    LACE_TRY(b->on->sites_gather(device, &b->sites, &HALVING, &b->halved));
    LACE_TRY(b->on->sites_settle(device));
    LACE_TAKE(&device->memory, b->sorted, b->sites.count * WIDTH);
    LACE_TRY(b->on->sites_coords(device, &b->sites, b->sorted));
    b->pool_map = map_of(&b->sites, &b->halved, &HALVING, LACE_USE_POOL | LACE_USE_BACKWARD);
    return b->on->map_build(device, &b->pool_map);
}

static lace_status prepare_values(bench *b) {
    enum { DRAWN = 1 << 20 };
    lace_device *device = &b->keeper;
    const int64_t rows = b->sites.count;
    const int64_t count = lace_round_up(LACE_MAX(rows * WIDEST, 3 * WEIGHTS), DRAWN);
    lace_random random = {1};
    float *drawn;
    LACE_TAKE(&device->host, drawn, DRAWN);
    for (int i = 0; i < DRAWN; i++) drawn[i] = (float)lace_random_between(&random, -1.0, 1.0);
    LACE_TAKE(&device->memory, b->floats, count);
    for (int64_t i = 0; i < count; i += DRAWN)
        LACE_TRY(b->on->upload(device, b->floats + i, drawn, DRAWN * sizeof *drawn));
    lace_matrix *matrices[] = {&b->x, &b->y, &b->dy, &b->dx};
    for (int i = 0; i < LACE_COUNT_OF(matrices); i++) {
        LACE_TRY(lace_matrix_take(device, rows, WIDEST, matrices[i]));
        LACE_TRY(lace_import_rows(device, b->floats, NULL, rows, *matrices[i]));
    }
    LACE_TAKE(&device->memory, b->choice, rows * WIDEST);
    LACE_TAKE(&device->memory, b->labels, rows);
    LACE_TAKE(&device->memory, b->tally, 1);
    LACE_TRY(b->on->zero(device, b->labels, (size_t)rows * sizeof *b->labels));
    return b->on->upload(device, b->tally, &(lace_tally){.loss_scale = 1.0F}, sizeof *b->tally);
}

static lace_status report_channels(bench *b, int32_t channels) {
    b->x.channels = b->y.channels = b->dy.channels = b->dx.channels = channels;
    printf("%d channels, %.0f MB a matrix\n", channels,
           (double)lace_matrix_bytes(&b->keeper, b->x) / 1e6);
    LACE_TRY(report(b, "add, ReLU", add));
    LACE_TRY(report(b, "batch norm, ReLU", norm_forward));
    LACE_TRY(report(b, "its gradients", norm_backward));
    LACE_TRY(report(b, "max pool of 2x2x2", pool_forward));
    LACE_TRY(report(b, "its gradient", pool_backward));
    return report(b, "global average pool", global_pool);
}

static lace_status run(bench *b, const char *path) {
    const lace_compute compute = {sizeof compute, LACE_DEVICE_CUDA, LACE_PRECISION_FP16};
    LACE_TRY(lace_device_open(&compute, &b->keeper));
    LACE_TRY(lace_device_open(&compute, &b->worker));
    b->on = b->keeper.backend;
    LACE_TRY(load_scan(b, path));
    LACE_TRY(prepare_geometry(b));
    LACE_TRY(prepare_values(b));
    LACE_TRY(b->on->wait(&b->keeper));
    printf("%s: %lld points, %lld sites\n", b->on->describe(&b->keeper), (long long)b->points,
           (long long)b->sites.count);
    LACE_TRY(report(b, "a kernel with nothing to do", tiny_kernel));
    LACE_TRY(report(b, "sites from points in scan order", sites_of_points));
    LACE_TRY(report(b, "sites from rows in order", sites_in_order));
    LACE_TRY(report(b, "3x3x3 submanifold table", submanifold_table));
    LACE_TRY(report(b, "five levels of sites", unet_sites));
    LACE_TRY(report(b, "those and their nine tables", unet_tables));
    LACE_TRY(report(b, "softmax loss, 20 classes", loss));
    LACE_TRY(report(b, "SGD on 21.7 M weights", update));
    LACE_TRY(report_channels(b, WIDEST / 4));
    return report_channels(b, WIDEST);
}

int main(int count, char **words) {
    bench b = {.copies = count > 2 ? (int32_t)strtol(words[2], NULL, 10) : 1};
    if (count < 2 || b.copies < 1) {
        (void)fprintf(stderr, "usage: bench_kernels SCAN.bin [COPIES]\n");
        return 2;
    }
    const lace_status status = run(&b, words[1]);
    if (status != LACE_OK) (void)fprintf(stderr, "bench_kernels: %s\n", lace_last_error());
    lace_device_close(&b.worker);
    lace_device_close(&b.keeper);
    return status != LACE_OK;
}
