/* Keeps a cloud that comes in chunks in a scratch file, and gives it back in tiles.
 *
 * The ground is divided into square columns. A tile is a rectangle of columns and perhaps a ring
 * around it. Answers for a tile's points can be kept too, and collected chunk by chunk. */
#ifndef LACE_DATA_TILING_TILING_H
#define LACE_DATA_TILING_TILING_H

#include "base/scratch.h"
#include "data/encoders/label_map.h"
#include "data/tiling/tile_plan.h"

typedef struct lace_tiling lace_tiling;

/* A ring will reach `overlap` far; an infinite one makes one tile. Columns are no narrower than
 * `finest` unless the overlap is. Tilings may share a scratch file, which must outlive them. */
lace_status lace_tiling_create(lace_scratch *scratch, double overlap, double finest,
                               lace_tiling **tiling);
void lace_tiling_free(lace_tiling *tiling);

/* Every chunk must have the arrays that the first has. Of a chunk that is only context, `within`
 * may give the least x and y and the greatest of the points to keep. `work` is reset. */
lace_status lace_tiling_add(lace_tiling *tiling, const lace_shape *chunk, bool context,
                            const double *within, lace_pool *work);
lace_status lace_tiling_plan(const lace_tiling *tiling, bool rings, int64_t most_points,
                             lace_tile_plan *plan);
/* The least x and y of the tile without its ring, and the greatest. */
void lace_tiling_box(const lace_tiling *tiling, const lace_tile *tile, double box[4]);

typedef struct lace_loaded_tile {
    /* In the order in which they were added. It has the first chunk's facts. */
    lace_shape shape;
    uint8_t *context; /* marks the ring too */
    int64_t wanted;   /* the points that are not context */
    struct lace_run_of_points *runs;
    int64_t run_count;
    struct lace_point_origin *origins;
} lace_loaded_tile;

/* All its arrays are taken from `pool`. Several threads may load at once. */
lace_status lace_tiling_load(const lace_tiling *tiling, const lace_tile *tile, lace_pool *pool,
                             lace_loaded_tile *loaded);
/* Takes an answer for each point loaded, and keeps those of the wanted ones. */
lace_status lace_tiling_keep(const lace_tiling *tiling, const lace_loaded_tile *loaded,
                             const lace_point_answer *answers, lace_pool *pool);

/* How many chunks have been added. */
int64_t lace_tiling_chunks(const lace_tiling *tiling);
/* Gives the answers for a chunk that was wanted. Fails unless it had so many points. */
lace_status lace_tiling_collect(const lace_tiling *tiling, int64_t chunk, int64_t points,
                                lace_pool *pool, lace_point_answer *answers);

#endif
