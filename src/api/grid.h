/* The inside of the public queues and grids. */
#ifndef LACE_API_GRID_H
#define LACE_API_GRID_H

#include "geometry/cache.h"
#include "lacenet/ops.h"

struct lace_queue {
    lace_device device;
    lace_gpu_access access;
};

struct lace_grid {
    struct lace_lineage *lineage;
    const lace_sites *sites;
};

/* Checks a caller's kernel and turns it into a window. */
lace_status lace_kernel_window(const lace_kernel *kernel, int32_t dims, lace_window *window);
/* Gives the built map between two grids of one lineage. */
lace_status lace_grid_map(lace_queue *queue, const lace_grid *fine, const lace_grid *coarse,
                          const lace_window *window, unsigned uses, int32_t channels,
                          lace_map *map);
/* Fails if a grid cannot be used on this queue. */
lace_status lace_grid_check(const lace_queue *queue, const lace_grid *grid);

#endif
