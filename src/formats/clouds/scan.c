#include "formats/clouds/scan.h"

#include "formats/clouds/shape_builder.h"
#include "formats/clouds/shape_formats.h"
#include "formats/clouds/sidecar.h"

static const lace_scan_layout kitti = {"KITTI", 4 * sizeof(float), 1};
static const lace_scan_layout nuscenes = {"nuScenes", 5 * sizeof(float), UINT8_MAX};

static const lace_sidecar label_places[] = {{".bin", "", ".label"},
                                            {".bin", "../labels/", ".label"},
                                            {".pcd.bin", "", ".label"},
                                            {".pcd.bin", "../labels/", ".label"},
                                            {".pcd.bin", "", "_lidarseg.bin"}};

const lace_scan_layout *lace_scan_layout_of(const lace_format *format) {
    if (format == &lace_format_kitti) return &kitti;
    return format == &lace_format_nuscenes ? &nuscenes : NULL;
}

lace_status lace_scan_decode(const lace_scan_layout *layout, lace_span records, int64_t offset,
                             lace_pool *pool, lace_raw *raw) {
    const int64_t size = records.end - records.begin;
    if (size % layout->point_bytes != 0)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "a %s scan has %d bytes a point, which do not divide its %lld: it is cut "
                         "short, or of another format",
                         layout->name, layout->point_bytes, (long long)(offset + size));
    lace_shape_builder builder = {pool, .full_intensity = layout->full_intensity};
    lace_shape_declare(&builder, LACE_ROLE_X, 4);
    LACE_TRY(lace_shape_reserve(&builder, size / layout->point_bytes));
    double values[LACE_ROLE_COUNT] = {0};
    for (const char *at = records.begin; at < records.end; at += layout->point_bytes) {
        for (int i = 0; i <= LACE_ROLE_INTENSITY; i++)
            values[i] = lace_read_real(at + i * sizeof(float), sizeof(float));
        LACE_TRY(lace_shape_add_point(&builder, values));
    }
    lace_shape_finish(&builder, raw);
    return LACE_OK;
}

/* SemanticKITTI has a uint32 a point, the class in its low half; nuScenes has a byte. */
static lace_status parse_labels(lace_span contents, lace_pool *pool, lace_shape *shape) {
    const int64_t size = contents.end - contents.begin;
    const int step = size == shape->points ? 1 : sizeof(uint32_t);
    if (size != step * shape->points)
        return LACE_FAIL(LACE_ERROR_DATA, "%lld bytes hold %lld labels, but there are %lld points",
                         (long long)size, (long long)(size / step), (long long)shape->points);
    int32_t *labels;
    LACE_TAKE(pool, labels, shape->points);
    for (int64_t i = 0; i < shape->points; i++)
        labels[i] = (int32_t)lace_read_unsigned(contents.begin + i * step, LACE_MIN(step, 2));
    shape->labels = labels;
    return LACE_OK;
}

static lace_status parse_scan(const lace_scan_layout *layout, const char *path, lace_span contents,
                              lace_pool *scratch, lace_raw *raw) {
    LACE_TRY(lace_scan_decode(layout, contents, 0, scratch, raw));
    return lace_sidecar_read(path, label_places, LACE_COUNT_OF(label_places), parse_labels, scratch,
                             &raw->shape);
}

static lace_status parse_kitti(const char *path, lace_span contents,
                               const lace_open_options *options, lace_pool *scratch,
                               lace_raw *raw) {
    (void)options;
    return parse_scan(&kitti, path, contents, scratch, raw);
}

static lace_status parse_nuscenes(const char *path, lace_span contents,
                                  const lace_open_options *options, lace_pool *scratch,
                                  lace_raw *raw) {
    (void)options;
    return parse_scan(&nuscenes, path, contents, scratch, raw);
}

const lace_format lace_format_kitti = {.name = "kitti",
                                       .kind = LACE_RAW_CLOUD,
                                       .suffixes = (const char *const[]){".bin", NULL},
                                       .parse = parse_kitti};

const lace_format lace_format_nuscenes = {.name = "nuscenes",
                                          .kind = LACE_RAW_CLOUD,
                                          .suffixes = (const char *const[]){".pcd.bin", NULL},
                                          .parse = parse_nuscenes};
