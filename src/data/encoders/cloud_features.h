/* The features of a cloud's points. Each depends on the point alone or, for the height, on fixed
 * columns around it, so a part of a cloud has the features that it has in the whole. */
#ifndef LACE_DATA_ENCODERS_CLOUD_FEATURES_H
#define LACE_DATA_ENCODERS_CLOUD_FEATURES_H

#include "data/encoders/posing.h"

enum { LACE_MOST_HEIGHTS = 8 };

typedef struct lace_cloud_features {
    json_t *features, *defaults, *height_columns; /* named as their keys */
    lace_feature_list list;
    int32_t height_count;
    double height_widths[LACE_MOST_HEIGHTS];
} lace_cloud_features;

/* Those of a shape's points that go to the network. */
typedef struct lace_posed_cloud {
    const lace_shape *shape;
    int64_t count;
    int64_t *rows;   /* in the shape */
    lace_v3 *points; /* posed */
    lace_affine pose;
} lace_posed_cloud;

lace_status lace_cloud_features_configure(lace_cloud_features *features, int32_t *channels);
/* How far along x or y a feature looks. */
double lace_cloud_features_reach(const lace_cloud_features *features);

lace_status lace_cloud_features_write(const lace_cloud_features *features,
                                      const lace_posed_cloud *cloud, lace_pool *scratch,
                                      lace_channels channels);

#endif
