/* Checking a caller's batch and views, and bringing views to the device. */
#ifndef LACE_NET_BATCH_H
#define LACE_NET_BATCH_H

#include "backend/backend.h"
#include "net/model.h"

/* Checks the sizes in a batch's own members against the field and channels of `info`. */
lace_status lace_batch_check(const lace_model_info *info, const lace_batch *batch);
/* Checks that each view can be read, and that no two have one name. */
lace_status lace_batch_check_views(const lace_device *device, const lace_batch *batch);
/* The view called `stem` followed by `suffix`, or NULL. */
const lace_view *lace_batch_find(const lace_batch *batch, const char *stem, const char *suffix);
/* Whether the network's inputs or losses have a use for a view of this name. */
bool lace_model_takes_view(const lace_model *model, const char *name);
/* Gives the batch's own rows as views, whether it has members or views for them. `places` holds
 * int32 coordinates or float64 points, and has no columns for a dense batch. */
lace_status lace_batch_unpack(const lace_model *model, const lace_batch *batch, lace_view *places,
                              lace_view *features);

/* Checks a view's type, sizes, alignment and memory. */
lace_status lace_view_check(const lace_device *device, const lace_view *view);
/* Fails unless the view has this shape. `each` is what it should have a row for. */
lace_status lace_view_check_shape(const lace_view *view, int64_t rows, int32_t columns,
                                  const char *each);
/* Points the views that are on the host at copies in `pool`, unless the device is the host too.
 * Those that interleave are copied together. */
lace_status lace_views_upload(lace_device *device, lace_pool *pool, lace_view *views,
                              int32_t count);

static inline bool lace_view_is_floating(const lace_view *view) {
    return view->type != LACE_ARRAY_INT32 && view->type != LACE_ARRAY_UINT8 &&
           view->type != LACE_ARRAY_UINT16;
}

static inline bool lace_view_has_gaps(const lace_view *view) {
    return view->rows > 1 && lace_view_stride(view) != lace_view_row_bytes(view);
}

#endif
