/* CIFAR's binary files. A record is a label (in CIFAR-100 a coarse one, then a fine one) and three
 * planes of 32 by 32 bytes. */
#include "formats/format.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text_file.h"
#include "data/tree.h"

#include <string.h>
#include <sys/stat.h>

enum { SIDE = 32, PLANE = SIDE * SIDE, COLORS = 3, IMAGE_BYTES = COLORS * PLANE, GROUPS = 20 };

typedef struct cifar_variant {
    const char *title, *names_file;
    int label_bytes, classes;
} cifar_variant;

static const cifar_variant cifar10 = {"CIFAR-10", "batches.meta.txt", 1, 10};
static const cifar_variant cifar100 = {"CIFAR-100", "fine_label_names.txt", 2, 100};

typedef struct cifar_file {
    lace_buffer contents;
    int label_bytes;
} cifar_file;

static const uint8_t *record_at(const cifar_file *file, int64_t index) {
    return (const uint8_t *)file->contents.data + index * (file->label_bytes + IMAGE_BYTES);
}

static lace_status get(const lace_source *source, int64_t index, lace_pool *scratch,
                       lace_raw *raw) {
    const cifar_file *file = source->own;
    const uint8_t *planes = record_at(file, index) + file->label_bytes;
    uint8_t *pixels = NULL;
    LACE_TAKE(scratch, pixels, IMAGE_BYTES);
    for (int p = 0; p < PLANE; p++)
        for (int c = 0; c < COLORS; c++) pixels[p * COLORS + c] = planes[c * PLANE + p];
    *raw = (lace_raw){LACE_RAW_IMAGE, planes[-1], 1, .image = {1, SIDE, SIDE, COLORS, pixels}};
    return LACE_OK;
}

static void close_file(lace_source *source) {
    cifar_file *file = source->own;
    lace_buffer_free(&file->contents);
    lace_free(file);
}

static lace_status read_name_lines(const char *path, const char *encoding, int count,
                                   lace_names *names) {
    lace_buffer contents = {0};
    LACE_TRY(lace_text_read(path, encoding, &contents));
    lace_status status = LACE_OK;
    lace_lines lines = lace_lines_of(contents.data, contents.size);
    for (lace_span line; status == LACE_OK && lace_lines_next(&lines, &line);) {
        line = lace_span_trim(line);
        if (line.begin < line.end) status = lace_class_add(names, line, NULL);
    }
    lace_buffer_free(&contents);
    LACE_TRY_IN(status, "%s: line %lld", path, (long long)lines.number);
    if (names->count == count) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "%s: it has %d different names, not %d", path, names->count,
                     count);
}

/* From the file of that name beside `path`, or without one `prefix` and a number. */
static lace_status find_names(const char *path, const char *encoding, const char *names_file,
                              const char *prefix, int count, lace_names *names) {
    lace_buffer text = {0};
    lace_buffer_print(&text, "%.*s%s", (int)(lace_path_name(path) - path), path, names_file);
    lace_status status = text.status;
    if (status == LACE_OK && lace_path_exists(text.data))
        status = read_name_lines(text.data, encoding, count, names);
    while (status == LACE_OK && names->count < count) {
        text.size = 0;
        lace_buffer_print(&text, "%s%d", prefix, names->count);
        status = text.status ? text.status : lace_class_add(names, lace_buffer_span(&text), NULL);
    }
    lace_buffer_free(&text);
    return status;
}

/* A class without an image in the file hangs from the root. */
static lace_status build_tree(const cifar_file *file, const lace_names *groups,
                              lace_source *source) {
    LACE_TRY(lace_tree_create(LACE_COMMON_ROOT, &source->tree));
    for (int group = 0; group < GROUPS; group++)
        LACE_TRY(lace_tree_add_child(source->tree, 0, groups->items[group], NULL));
    int32_t parent_of[UINT8_MAX + 1] = {0};
    for (int64_t i = 0; i < source->count; i++) {
        const int group = record_at(file, i)[0], label = record_at(file, i)[1];
        if (group >= GROUPS || (parent_of[label] && parent_of[label] != 1 + group))
            return LACE_FAIL(
                LACE_ERROR_DATA, "record %lld has the coarse label %d, which %s", (long long)i + 1,
                group, group >= GROUPS ? "is beyond CIFAR-100's" : "others of its class do not");
        parent_of[label] = 1 + group;
    }
    for (int32_t c = 0; c < source->classes.count; c++)
        LACE_TRY(lace_tree_add_child(source->tree, parent_of[c], source->classes.items[c], NULL));
    return LACE_OK;
}

static lace_status check_records(const cifar_file *file, const cifar_variant *variant,
                                 int64_t *count) {
    const int record_bytes = variant->label_bytes + IMAGE_BYTES;
    *count = file->contents.size / record_bytes;
    if (*count == 0 || file->contents.size % record_bytes != 0)
        return LACE_FAIL(LACE_ERROR_DATA, "its %lld bytes are not whole %s records of %d",
                         (long long)file->contents.size, variant->title, record_bytes);
    for (int64_t i = 0; i < *count; i++) {
        const int label = record_at(file, i)[variant->label_bytes - 1];
        if (label >= variant->classes)
            return LACE_FAIL(LACE_ERROR_DATA, "record %lld has the label %d, which is beyond %s's",
                             (long long)i + 1, label, variant->title);
    }
    return LACE_OK;
}

static lace_status open_variant(const char *path, const char *encoding,
                                const cifar_variant *variant, lace_source *source) {
    cifar_file *file = NULL;
    LACE_NEW(file, 1);
    file->label_bytes = variant->label_bytes;
    source->own = file;
    source->get = get;
    source->close = close_file;
    source->labelling = LACE_LABEL_PER_SAMPLE;
    LACE_TRY(lace_file_read(path, &file->contents));
    LACE_TRY_IN(check_records(file, variant, &source->count), "%s", path);
    return find_names(path, encoding, variant->names_file, "", variant->classes, &source->classes);
}

static lace_status open_cifar10(const char *path, const lace_open_options *options,
                                lace_source *source) {
    return open_variant(path, options->run.encoding, &cifar10, source);
}

static lace_status open_cifar100(const char *path, const lace_open_options *options,
                                 lace_source *source) {
    LACE_TRY(open_variant(path, options->run.encoding, &cifar100, source));
    lace_names groups = {0};
    lace_status status = find_names(path, options->run.encoding, "coarse_label_names.txt", "group ",
                                    GROUPS, &groups);
    if (status == LACE_OK) {
        status = build_tree(source->own, &groups, source);
        if (status != LACE_OK) lace_error_prefix("%s", path);
    }
    lace_names_free(&groups);
    return status;
}

static bool mentions_cifar100(const char *text) {
    return strcasestr(text, "cifar100") || strcasestr(text, "cifar-100") ||
           strcasestr(text, "cifar_100");
}

static bool claims_cifar10(const char *path) {
    const char *name = lace_path_name(path);
    return lace_path_has_suffix(path, ".bin") && !mentions_cifar100(name) &&
           (strcasestr(name, "cifar") || strcasestr(name, "data_batch") ||
            strcasestr(name, "test_batch"));
}

/* A scan may be called test.bin too, so there its folder or its size must agree. */
static bool claims_cifar100(const char *path) {
    const char *name = lace_path_name(path);
    const lace_span plain = {name, name + lace_path_plain_length(name)};
    if (!lace_span_is(plain, "train.bin") && !lace_span_is(plain, "test.bin"))
        return lace_path_has_suffix(path, ".bin") && mentions_cifar100(name);
    struct stat info;
    return *plain.end || mentions_cifar100(path) ||
           (stat(path, &info) == 0 && info.st_size % (cifar100.label_bytes + IMAGE_BYTES) == 0);
}

const lace_format lace_format_cifar10 = {.name = "cifar10",
                                         .kind = LACE_RAW_IMAGE,
                                         .open = open_cifar10,
                                         .claims = claims_cifar10,
                                         .takes = LACE_TAKES_ENCODING};
const lace_format lace_format_cifar100 = {.name = "cifar100",
                                          .kind = LACE_RAW_IMAGE,
                                          .open = open_cifar100,
                                          .claims = claims_cifar100,
                                          .takes = LACE_TAKES_ENCODING};
