/* Cuts a cloud that comes in chunks into tiles that overlap, by way of a scratch file.
 *
 * The ground is divided into square columns as wide as the overlap. A tile is a rectangle of
 * columns and the ring around it. The cloud passes three times, in the same order: to be counted,
 * to be stored column by column, and to collect its points' classes. */
#ifndef LACE_DATA_TILING_TILING_H
#define LACE_DATA_TILING_TILING_H

#include "base/pool.h"
#include "data/raw.h"

typedef struct lace_tiling lace_tiling;

/* An infinite `overlap` makes one tile. The scratch file is made beside `path`, and has no name. */
lace_status lace_tiling_create(double overlap, const char *path, lace_tiling **tiling);
void lace_tiling_free(lace_tiling *tiling);

lace_status lace_tiling_count(lace_tiling *tiling, const lace_shape *chunk);

/* Tiles have at most `most_points`, or as many as one column and its ring if that is more. */
lace_status lace_tiling_plan(lace_tiling *tiling, int64_t most_points, int64_t *tiles,
                             int64_t *largest);
lace_status lace_tiling_store(lace_tiling *tiling, const lace_shape *chunk);

/* Gives a tile's points in the cloud's order, without labels. They last until the next call. */
lace_status lace_tiling_load(lace_tiling *tiling, int64_t tile, lace_shape *shape);
/* Takes a class for each point last loaded, and keeps those inside the ring. */
lace_status lace_tiling_keep(lace_tiling *tiling, const int32_t *classes);

/* Gives -1 for points that are left out or not finite: those are in no tile. */
lace_status lace_tiling_collect(lace_tiling *tiling, const lace_shape *chunk, int32_t *classes);

#endif
