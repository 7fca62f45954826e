#include "formats/registry.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text_file.h"
#include "data/batcher.h"
#include "formats/clouds/shape_formats.h"

#include <string.h>
#include <strings.h>

extern const lace_format lace_format_sparse_batch;
extern const lace_format lace_format_csv, lace_format_npy_table;
extern const lace_format lace_format_unipen, lace_format_omniglot, lace_format_casia,
    lace_format_quickdraw;
extern const lace_format lace_format_idx, lace_format_png, lace_format_jpeg, lace_format_cifar10,
    lace_format_cifar100;

/* Of two formats that fit a file equally well, the earlier wins. */
static const lace_format *const formats[] = {
    &lace_format_sparse_batch, &lace_format_idx,       &lace_format_png,    &lace_format_jpeg,
    &lace_format_cifar10,      &lace_format_cifar100,  &lace_format_unipen, &lace_format_omniglot,
    &lace_format_casia,        &lace_format_quickdraw, &lace_format_csv,    &lace_format_kitti,
    &lace_format_nuscenes,     &lace_format_las,       &lace_format_pcd,    &lace_format_npy_cloud,
    &lace_format_npy_table,    &lace_format_ply,       &lace_format_off,    &lace_format_obj,
    &lace_format_stl,          &lace_format_xyz,
};

/* Files that people take for data, and what to do about each. */
static const struct {
    size_t offset, length;
    const char *magic, *advice;
} near_misses[] = {
    {0, 2, "\x1F\x9D", "is packed with Unix compress: unpack it with `gzip -d`"},
    {0, 2, "\xFF\xFE", "is UTF-16 from line 1 on: give --encoding utf-16"},
    {0, 2, "\xFE\xFF", "is UTF-16 from line 1 on: give --encoding utf-16"},
    {0, 3, "BZh", "is packed with bzip2: unpack it with `bzip2 -d`"},
    {0, 4, "\x28\xB5\x2F\xFD", "is packed with Zstandard: unpack it with `zstd -d`"},
    {0, 4, "PK\3\4", "is a zip archive: unpack it with `unzip` and give the folder"},
    {257, 5, "ustar", "is a tar archive: unpack it with `tar xf` and give the folder"},
    {0, 4, "7z\xBC\xAF", "is a 7-Zip archive: unpack it and give the folder"},
    {0, 4, "Rar!", "is a RAR archive: unpack it and give the folder"},
    {0, 4, "GIF8", "is a GIF: convert it to PNG"},
    {0, 4, "II*\0", "is a TIFF: convert it to PNG"},
    {0, 4, "MM\0*", "is a TIFF: convert it to PNG"},
    {8, 4, "WEBP", "is a WebP picture: convert it to PNG"},
    {0, 4, "\0\0\x08\x01", "holds IDX labels: give the file of images beside it"},
    {0, 23, "version https://git-lfs", "is a Git LFS pointer: get the file with `git lfs pull`"},
    {0, 14, "<!DOCTYPE html", "is a web page: its download may have failed"},
};

bool lace_format_is_called(const lace_format *format, const char *name) {
    return name &&
           (!strcasecmp(format->name, name) || (format->alias && !strcasecmp(format->alias, name)));
}

bool lace_format_is_wanted(const lace_format *format, const lace_open_options *options) {
    const lace_run_options *run = &options->run;
    if (run->format) return lace_format_is_called(format, run->format);
    const lace_encoder_type *encoder = lace_encoder_named(options->input);
    if (encoder) return lace_raw_kinds_agree(encoder->kind, format->kind);
    if (run->sample_column || run->units) return format->kind == LACE_RAW_CLOUD;
    return (run->label_column || run->weight_column || run->target_columns) &&
           format->kind == LACE_RAW_EVENT;
}

bool lace_format_recognises(const lace_format *format, lace_span start) {
    return format && format->recognise && start.end > start.begin && format->recognise(start);
}

/* Higher is better, and 0 is no fit. A longer suffix says more: .pcd.bin beats .bin. */
static int fit(const lace_format *format, const char *path, lace_span start,
               const lace_open_options *options) {
    enum { CLAIMED = 1 << 6, RECOGNISED = 1 << 7, WANTED = 1 << 8 };
    int score = 0;
    for (const char *const *suffix = format->suffixes; suffix && *suffix; suffix++)
        if (lace_path_has_suffix(path, *suffix)) score = LACE_MAX(score, (int)strlen(*suffix));
    if (format->claims && format->claims(path)) score += CLAIMED;
    /* --columns stands for the header that a text cloud is known by. */
    if (format == &lace_format_xyz && score > 0 && options->run.columns)
        start = lace_span_of(options->run.columns);
    if (lace_format_recognises(format, start)) score += RECOGNISED;
    return score > 0 && lace_format_is_wanted(format, options) ? score + WANTED : score;
}

const lace_format *lace_format_match(const char *path, lace_span start,
                                     const lace_open_options *options) {
    const lace_format *best = NULL;
    int best_score = 0;
    for (int i = 0; i < LACE_COUNT_OF(formats); i++) {
        const int score = fit(formats[i], path, start, options);
        if (score <= best_score) continue;
        best = formats[i];
        best_score = score;
    }
    return best;
}

/* Ends the message in hand with the names of the formats. */
static lace_status fail_listing_formats(lace_status status) {
    lace_buffer message = {0};
    lace_buffer_print(&message, "%s", lace_last_error());
    for (int i = 0; i < LACE_COUNT_OF(formats); i++)
        lace_buffer_print(&message, "%s %s", i ? "," : "", formats[i]->name);
    if (message.status == LACE_OK) lace_error_set("%s", message.data);
    lace_buffer_free(&message);
    return status;
}

static lace_status find_named(const char *name, const lace_format **format) {
    for (int i = 0; i < LACE_COUNT_OF(formats); i++) {
        *format = formats[i];
        if (lace_format_is_called(formats[i], name)) return LACE_OK;
    }
    lace_error_set("there is no format \"%s\"; the formats are", name);
    return fail_listing_formats(LACE_ERROR_ARGUMENT);
}

static lace_status fail_unknown(const char *path, const lace_buffer *start) {
    if (start->size == 0) return LACE_FAIL(LACE_ERROR_DATA, "%s: the file is empty", path);
    for (int i = 0; i < LACE_COUNT_OF(near_misses); i++) {
        const size_t offset = near_misses[i].offset, length = near_misses[i].length;
        if ((size_t)start->size >= offset + length &&
            memcmp(start->data + offset, near_misses[i].magic, length) == 0)
            return LACE_FAIL(LACE_ERROR_DATA, "%s: the file %s", path, near_misses[i].advice);
    }
    lace_error_set("%s: neither its content nor its name shows its format; name one of", path);
    return fail_listing_formats(LACE_ERROR_DATA);
}

lace_status lace_format_peek(const char *path, const lace_open_options *options, lace_buffer *start,
                             const lace_format **format) {
    LACE_TRY(lace_file_peek(path, start));
    *format = lace_format_match(path, lace_buffer_span(start), options);
    const bool binary = *format && !((*format)->takes & LACE_TAKES_ENCODING);
    if (!options->run.encoding ||
        (binary && lace_format_recognises(*format, lace_buffer_span(start))))
        return LACE_OK;
    lace_buffer_free(start);
    LACE_TRY_IN(lace_text_peek(path, options->run.encoding, start), "%s", path);
    *format = lace_format_match(path, lace_buffer_span(start), options);
    return LACE_OK;
}

/* Where events are wanted, a file is delimited text unless it is known to be something else. */
static bool is_table_by_elimination(const lace_format *match, lace_span start,
                                    const lace_open_options *options) {
    if (!lace_format_is_wanted(&lace_format_csv, options) || start.begin == start.end) return false;
    if (!match || match == &lace_format_xyz) return true;
    return match->kind != LACE_RAW_EVENT && !lace_format_recognises(match, start) &&
           !memchr(start.begin, 0, (size_t)(start.end - start.begin));
}

lace_status lace_format_choose(const char *path, const lace_open_options *options,
                               const lace_format **format) {
    if (options->run.format) return find_named(options->run.format, format);
    if (lace_file_check_rereadable(path) != LACE_OK)
        return LACE_FAIL(LACE_ERROR_IO, "%s, or name its format with --format", lace_last_error());
    lace_buffer start = {0};
    LACE_TRY(lace_format_peek(path, options, &start, format));
    if (is_table_by_elimination(*format, lace_buffer_span(&start), options))
        *format = &lace_format_csv;
    const lace_status status = *format ? LACE_OK : fail_unknown(path, &start);
    lace_buffer_free(&start);
    return status;
}

lace_status lace_format_check_options(const char *path, const lace_format *format,
                                      const lace_open_options *options) {
    const lace_run_options *run = &options->run;
    const struct {
        unsigned bit;
        const char *flag, *value;
    } flags[] = {
        {LACE_TAKES_ENCODING, "encoding", run->hierarchy ? NULL : run->encoding},
        {LACE_TAKES_COLUMNS, "columns", run->columns},
        {LACE_TAKES_HEADER, "header", run->header},
        {LACE_TAKES_DTYPE, "dtype", run->dtype},
        {LACE_TAKES_UNITS, "units", run->units},
        {LACE_TAKES_LABEL, "label", run->label_column},
        {LACE_TAKES_WEIGHT, "weight", run->weight_column},
        {LACE_TAKES_TARGETS, "target", run->target_columns},
        {LACE_TAKES_SAMPLE_COLUMN, "sample-column", run->sample_column},
        {LACE_TAKES_DECIMAL, "decimal", run->decimal},
    };
    for (int i = 0; i < LACE_COUNT_OF(flags); i++)
        if (flags[i].value && !(format->takes & flags[i].bit))
            return LACE_FAIL(
                LACE_ERROR_ARGUMENT, "%s: --%s %.60s does not apply to %s in the format %s", path,
                flags[i].flag, flags[i].value, lace_raw_kind_name(format->kind), format->name);
    return LACE_OK;
}

lace_status lace_format_find(const char *path, const char *name, const lace_format **format) {
    return lace_format_choose(path, &(lace_open_options){.run.format = name}, format);
}
