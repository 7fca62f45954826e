#include "data/raw.h"

const char *lace_raw_kind_name(lace_raw_kind kind) {
    static const char *const names[] = {
        [LACE_RAW_SITES] = "sparse sites", [LACE_RAW_STROKES] = "strokes",
        [LACE_RAW_IMAGE] = "images",       [LACE_RAW_MESH] = "meshes",
        [LACE_RAW_CLOUD] = "point clouds", [LACE_RAW_EVENT] = "rows of a table"};
    return names[kind];
}

static bool is_shape(lace_raw_kind kind) { return kind == LACE_RAW_MESH || kind == LACE_RAW_CLOUD; }

bool lace_raw_kinds_agree(lace_raw_kind a, lace_raw_kind b) {
    return a == b || (is_shape(a) && is_shape(b));
}

lace_status lace_image_frame(const lace_image *image, int32_t frame, lace_pool *scratch,
                             lace_image *picture) {
    *picture = *image;
    return frame == 0 ? LACE_OK : image->read_frame(image->clip, frame, scratch, picture);
}
