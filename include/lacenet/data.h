/* Reading data files into memory, and voxelising points. See docs/c-api.md. */
#ifndef LACENET_DATA_H
#define LACENET_DATA_H

#include "lacenet/run.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The samples of a file or folder, in any format that a run reads. For one thread at a time. */
typedef struct lace_data lace_data;

typedef struct lace_data_options {
    size_t size;
    const char *path;
    /* As a run's. Its "input" section turns samples into batches. NULL to read samples only. */
    const char *network;
    bool training; /* of a folder with `train` and `test` halves, take the first */
} lace_data_options;

/* What `run` points to must outlive the data. */
LACE_API lace_status lace_data_open(const lace_run_options *run, const lace_data_options *options,
                                    lace_data **data);
LACE_API void lace_data_free(lace_data *data);

LACE_API int64_t lace_data_count(const lace_data *data);
/* The name of a sample's label, or NULL if there are not so many classes. */
LACE_API const char *lace_data_class(const lace_data *data, int32_t label);
/* Gives the network with what it leaves to the data filled in, and its own or initial weights. */
LACE_API lace_status lace_data_model(const lace_data *data, lace_model **model);

/* What these two give is owned by the data, and valid until the next call of the same function. */

/* A sample as its file holds it, in arrays such as "points", "pixels" and "label". */
LACE_API lace_status lace_data_sample(lace_data *data, int64_t index, const lace_array **arrays,
                                      int32_t *count);
/* Encodes samples for the network, with labels numbered as its classes. `augment` has a seed for
 * each sample's random changes, or is NULL for none. */
LACE_API lace_status lace_data_batch(lace_data *data, const int64_t *indices, int32_t count,
                                     const uint64_t *augment, lace_batch *batch);

/* Where lace_voxelize writes. Each array has room for as many rows as the batch. */
typedef struct lace_voxels {
    size_t size;
    int64_t count;        /* receives the number of sites */
    int32_t *coords;      /* [count, 1 + dims], in rising order */
    float *features;      /* [count, channels], the mean of each site's rows */
    int32_t *site_of_row; /* [the batch's rows] */
} lace_voxels;

/* Finds the sites of a batch with `points` or `coords`, as a session would, on the CPU. */
LACE_API lace_status lace_voxelize(const lace_batch *batch, int32_t threads, lace_voxels *voxels);

/* Points, and the voxels that a detector makes of them. A point's first `dims` channels are its
 * position, and its cell is (position - origin) / voxel, in float32, rounded down. Voxels are
 * numbered as their first points come; those past the limits, and points outside, are left out. */
typedef struct lace_point_groups {
    size_t size;
    int32_t dims, channels;
    float origin[4], voxel[4];
    int32_t extent[4];                /* in voxels */
    int32_t most_voxels, most_points; /* in all, and in each voxel */
    int64_t rows;
    const float *points; /* [rows, channels] */

    /* The first three have room for `most_voxels`, or `rows` if that is less. */
    float *members;          /* [count, most_points, channels], filled up with zeros */
    int32_t *coords;         /* [count, dims], the last axis first: z, y, x */
    int32_t *counts;         /* [count], of members */
    int64_t *voxel_of_point; /* [rows], -1 for none; also for points that their voxel left out */
    int32_t count;           /* receives the number of voxels */
} lace_point_groups;

/* On the CPU. It agrees exactly with spconv's voxeliser. */
LACE_API lace_status lace_group_points(lace_point_groups *groups);

#ifdef __cplusplus
}
#endif
#endif
