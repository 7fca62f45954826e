/* The public queues and grids. */
#include "api/grid.h"

#include "base/required.h"
#include "geometry/window.h"

#include <pthread.h>
#include <stdatomic.h>

/* The grids that derive from one set of coordinates, with their maps and the memory of both. */
typedef struct lace_lineage {
    atomic_int grids;
    pthread_mutex_t lock;
    const lace_backend *backend;
    int32_t gpu;
    lace_pool memory, host;
    lace_geometry geometry;
} lineage;

static void *allocate(void *context, size_t bytes) {
    const lace_gpu_access *access = context;
    void *memory = access->allocate(access->context, bytes);
    if (!memory)
        lace_error_set("out of GPU memory: the caller's allocator refused %zu bytes", bytes);
    return memory;
}

static void release(void *context, void *memory) {
    const lace_gpu_access *access = context;
    access->release(access->context, memory);
}

static lace_status open_queue(lace_queue *queue, const lace_compute *given,
                              const lace_gpu_access *given_access) {
    lace_device *device = &queue->device;
    lace_gpu_access *access = &queue->access;
    lace_compute compute;
    LACE_TRY(lace_adopt_struct(&compute, sizeof compute, given, "lace_compute"));
    LACE_TRY(lace_adopt_struct(access, sizeof *access, given_access, "lace_gpu_access"));
    if (!access->allocate != !access->release)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "give both allocate and release, or neither");
    if (compute.precision == LACE_PRECISION_DEFAULT) compute.precision = LACE_PRECISION_FP32;
    LACE_TRY(lace_device_open(&compute, device));
    if (device->backend->on_host) return LACE_OK;
    if (access->allocate) device->memory.allocator = (lace_allocator){allocate, release, access};
    return device->backend->borrow_stream(device, access->stream);
}

lace_status lace_queue_create(const lace_compute *compute, const lace_gpu_access *access,
                              lace_queue **queue) {
    LACE_REQUIRE(queue);
    LACE_NEW(*queue, 1);
    const lace_status status = open_queue(*queue, compute, access);
    if (status != LACE_OK) {
        lace_queue_free(*queue);
        *queue = NULL;
    }
    return status;
}

void lace_queue_free(lace_queue *queue) {
    if (queue) lace_device_close(&queue->device);
    lace_free(queue);
}

static void swap_pools(lace_pool *a, lace_pool *b) {
    const lace_pool was = *a;
    *a = *b;
    *b = was;
}

/* Between these two the queue builds in the lineage's memory instead of its own scratch. */
static void enter(lace_queue *queue, lineage *all) {
    pthread_mutex_lock(&all->lock);
    all->geometry.device = &queue->device;
    swap_pools(&queue->device.memory, &all->memory);
    swap_pools(&queue->device.host, &all->host);
}

static lace_status leave(lace_queue *queue, lineage *all, lace_status status) {
    if (status == LACE_OK)
        status = lace_geometry_build(&all->geometry);
    else
        (void)queue->device.backend->sites_settle(&queue->device);
    swap_pools(&queue->device.memory, &all->memory);
    swap_pools(&queue->device.host, &all->host);
    pthread_mutex_unlock(&all->lock);
    return status;
}

lace_status lace_grid_check(const lace_queue *queue, const lace_grid *grid) {
    if (grid->lineage->backend == queue->device.backend && grid->lineage->gpu == queue->device.gpu)
        return LACE_OK;
    return LACE_FAIL(LACE_ERROR_ARGUMENT, "the sites were made on another device");
}

static lace_status read_field(const lace_grid_source *source, lace_field *field) {
    if (source->dims < 1 || source->dims > LACE_MAX_DIMS)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "sites have 1 to 4 dimensions, not %d", source->dims);
    if (source->samples < 0 || source->rows < 0 || source->rows >= INT32_MAX ||
        (source->rows && !source->coords))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "no coordinates for %lld rows of %d samples",
                         (long long)source->rows, source->samples);
    *field = (lace_field){source->dims, source->extent[0] != 0};
    for (int axis = 0; field->bounded && axis < field->dims; axis++) {
        field->size[axis] = source->extent[axis];
        if (field->size[axis] < 1)
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "axis %d has size %d", axis, field->size[axis]);
    }
    return LACE_OK;
}

static lace_status take_in(lace_queue *queue, const lace_grid_source *source, lace_grid *grid) {
    lace_device *device = &queue->device;
    lace_field field;
    lace_merge merge = {0};
    LACE_TRY(read_field(source, &field));
    LACE_NEW(grid->lineage, 1);
    lineage *all = grid->lineage;
    *all = (lineage){1,
                     PTHREAD_MUTEX_INITIALIZER,
                     device->backend,
                     device->gpu,
                     .memory = {device->memory.allocator},
                     .geometry = {.samples = source->samples}};
    enter(queue, all);
    LACE_TRY(leave(queue, all,
                   lace_geometry_intake(&all->geometry, &field, source->coords, source->rows,
                                        &grid->sites, &merge)));
    if (!source->site_of_row) return LACE_OK;
    return device->backend->copy(device, source->site_of_row, merge.site_of_row,
                                 (size_t)source->rows * sizeof(int32_t));
}

static lace_status keep_if_ok(lace_status status, lace_grid **grid) {
    if (status == LACE_OK) return LACE_OK;
    lace_grid_free(*grid);
    *grid = NULL;
    return status;
}

lace_status lace_grid_create(lace_queue *queue, const lace_grid_source *source, lace_grid **grid) {
    LACE_REQUIRE(grid);
    *grid = NULL;
    LACE_REQUIRE(queue);
    LACE_REQUIRE(source);
    lace_grid_source adopted;
    LACE_TRY(lace_adopt_struct(&adopted, sizeof adopted, source, "lace_grid_source"));
    LACE_NEW(*grid, 1);
    return keep_if_ok(take_in(queue, &adopted, *grid), grid);
}

lace_status lace_kernel_window(const lace_kernel *kernel, int32_t dims, lace_window *window) {
    lace_kernel given;
    LACE_TRY(lace_adopt_struct(&given, sizeof given, kernel, "lace_kernel"));
    *window = lace_window_single(dims, given.ground);
    window->simplex = given.simplex;
    window->submanifold = given.submanifold;
    window->min_active = LACE_MAX(given.min_active, 1);
    for (int axis = 0; axis < dims; axis++) {
        if (given.kernel[axis] < 1 || given.stride[axis] < 0 || given.padding[axis] < 0 ||
            given.dilation[axis] < 0)
            return LACE_FAIL(LACE_ERROR_ARGUMENT,
                             "axis %d has kernel %d, stride %d, padding %d and dilation %d", axis,
                             given.kernel[axis], given.stride[axis], given.padding[axis],
                             given.dilation[axis]);
        window->kernel[axis] = given.kernel[axis];
        window->stride[axis] = LACE_MAX(given.stride[axis], 1);
        window->padding[axis] = given.padding[axis];
        window->dilation[axis] = LACE_MAX(given.dilation[axis], 1);
    }
    return lace_window_settle(window);
}

static lace_status derive(lace_queue *queue, const lace_grid *from, const lace_kernel *kernel,
                          bool transposed, lace_grid *grid) {
    const lace_sites *sites = from->sites;
    lace_window window;
    lace_field field;
    LACE_TRY(lace_grid_check(queue, from));
    LACE_TRY(lace_kernel_window(kernel, sites->field.dims, &window));
    LACE_TRY((transposed ? lace_window_fine_field
                         : lace_window_coarse_field)(&window, &sites->field, &field));
    *grid = *from;
    grid->lineage->grids++;
    if (window.submanifold) return LACE_OK;
    enter(queue, grid->lineage);
    lace_geometry *geometry = &grid->lineage->geometry;
    struct lace_cached_sites *known = geometry->site_sets;
    const lace_status status = (transposed ? lace_geometry_spread : lace_geometry_gather)(
        geometry, sites, &window, &field, &grid->sites);
    /* A second try, perhaps with more memory, must not find the half-made set. */
    if (status != LACE_OK) geometry->site_sets = known;
    return leave(queue, grid->lineage, status);
}

lace_status lace_grid_derive(lace_queue *queue, const lace_grid *from, const lace_kernel *kernel,
                             bool transposed, lace_grid **grid) {
    LACE_REQUIRE(grid);
    *grid = NULL;
    LACE_REQUIRE(queue);
    LACE_REQUIRE(from);
    LACE_REQUIRE(kernel);
    LACE_NEW(*grid, 1);
    return keep_if_ok(derive(queue, from, kernel, transposed, *grid), grid);
}

lace_status lace_grid_map(lace_queue *queue, const lace_grid *fine, const lace_grid *coarse,
                          const lace_window *window, unsigned uses, int32_t channels,
                          lace_map *map) {
    lineage *all = fine->lineage;
    lace_field field;
    LACE_TRY(lace_window_coarse_field(window, &fine->sites->field, &field));
    if (coarse->lineage != all || !lace_field_equal(&field, &coarse->sites->field) ||
        (window->submanifold && fine->sites != coarse->sites))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "this kernel does not lead from the one set of sites "
                                              "to the other");
    const lace_map *cached = NULL;
    enter(queue, all);
    lace_status status = lace_geometry_map(&all->geometry, fine->sites, coarse->sites, window, uses,
                                           channels, &cached);
    if (status == LACE_OK) status = lace_geometry_build(&all->geometry);
    /* A copy, since another thread may build it again for more uses. */
    if (status == LACE_OK) *map = *cached;
    return leave(queue, all, status);
}

void lace_grid_free(lace_grid *grid) {
    lineage *all = grid ? grid->lineage : NULL;
    if (all && --all->grids == 0) {
        lace_pool_free(&all->memory);
        lace_pool_free(&all->host);
        lace_free(all);
    }
    lace_free(grid);
}

int64_t lace_grid_count(const lace_grid *grid) { return grid ? grid->sites->count : 0; }

int32_t lace_grid_extent(const lace_grid *grid, int32_t axis) {
    const lace_field *field = grid ? &grid->sites->field : NULL;
    return field && field->bounded && axis >= 0 && axis < field->dims ? field->size[axis] : 0;
}

lace_status lace_grid_coords(lace_queue *queue, const lace_grid *grid, int32_t *coords) {
    LACE_REQUIRE(queue);
    LACE_REQUIRE(grid);
    if (!grid->sites->count) return LACE_OK;
    LACE_REQUIRE(coords);
    LACE_TRY(lace_grid_check(queue, grid));
    return queue->device.backend->sites_coords(&queue->device, grid->sites, coords);
}
