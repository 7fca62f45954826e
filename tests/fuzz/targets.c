/* The list of targets, and laying an input out as the files that its target reads. */
#include "fuzz/fuzz.h"

#include "base/path.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const fuzz_target targets[] = {
    {"ply", fuzz_samples, "a.ply", .format = "ply"},
    {"off", fuzz_samples, "a.off", .format = "off"},
    {"obj", fuzz_samples, "a.obj", .format = "obj"},
    {"stl", fuzz_samples, "a.stl", .format = "stl"},
    {"pcd", fuzz_samples, "a.pcd", .format = "pcd"},
    {"xyz", fuzz_cloud_stream, "a.xyz", .format = "xyz"},
    {"npy", fuzz_samples, "a.npy", "a_labels.npy", "npy"},
    {"las", fuzz_cloud_stream, "a.las", .format = "las"},
    {"scan", fuzz_cloud_stream, "a.bin", "a.label", "kitti"},
    {"idx", fuzz_samples, "images-idx3-ubyte", "labels-idx1-ubyte", "idx"},
    {"cifar", fuzz_samples, "train.bin", "coarse_label_names.txt", "cifar100"},
    {"unipen", fuzz_samples, "a.unipen", .format = "unipen"},
    {"omniglot", fuzz_samples, "a.txt", .format = "omniglot"},
    {"pot", fuzz_samples, "a.pot", .format = "pot"},
    {"quickdraw", fuzz_samples, "a.ndjson", .format = "quickdraw"},
    {"sparse", fuzz_samples, "a.safetensors", .format = "sparse", .may_expand = true},
    /* Recognition by content, gzip and xz, and PNG and JPEG. */
    {"any", fuzz_samples, "a", .may_expand = true},
    {"csv", fuzz_table, "a.csv", .format = "csv"},
    {"npy-table", fuzz_table, "a.npy", .format = "npy-table"},
    {"folder", fuzz_folder},
    {"hierarchy", fuzz_hierarchy, "a.txt"},
    {"network", fuzz_network},
    {"model", fuzz_model, "model.safetensors"},
    {"checkpoint", fuzz_checkpoint, "checkpoint.safetensors", "a.csv"},
    {"tmva", fuzz_model, "a.weights.xml"},
    {"booking", fuzz_booking, .file_beside = "a.csv", .may_expand = true},
    {"cnn2015", fuzz_cnn2015, "a.cnn"},
};

const fuzz_target *fuzz_find(const char *name) {
    for (int i = 0; name && i < LACE_COUNT_OF(targets); i++)
        if (strcmp(targets[i].name, name) == 0) return &targets[i];
    for (int i = 0; i < LACE_COUNT_OF(targets); i++) printf("%s\n", targets[i].name);
    exit(2);
}

void fuzz_fail(const char *promise) {
    fprintf(stderr, "broken promise: %s (last message: %s)\n", promise, lace_last_error());
    abort();
}

static char folder[64];

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

void fuzz_remove(const char *name) {
    nftw(fuzz_scratch(name), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_scratch(void) { fuzz_remove(""); }

const char *fuzz_scratch(const char *name) {
    static char path[PATH_MAX];
    if (!*folder) {
        const bool in_memory = access("/dev/shm", W_OK) == 0; /* where syncing costs nothing */
        snprintf(folder, sizeof folder, "%s/lacenet-fuzz-XXXXXX", in_memory ? "/dev/shm" : "/tmp");
        FUZZ_CHECK(mkdtemp(folder) && atexit(remove_scratch) == 0);
    }
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* A safetensors file may be given as its header, a zero byte and its data, so that the header can
 * grow and shrink without its length having to follow. */
static void write_part(const char *name, lace_span part) {
    const char *path = fuzz_scratch(name);
    if (!part.begin) {
        unlink(path);
        return;
    }
    FILE *file = fopen(path, "wb");
    FUZZ_CHECK(file);
    const char *zero = memchr(part.begin, 0, part.end - part.begin);
    if (zero && *part.begin == '{' && lace_path_has_suffix(name, ".safetensors")) {
        const uint64_t length = zero - part.begin;
        fwrite(&length, sizeof length, 1, file);
        fwrite(part.begin, 1, length, file);
        part.begin = zero + 1;
    }
    fwrite(part.begin, 1, part.end - part.begin, file);
    FUZZ_CHECK(fclose(file) == 0);
}

/* A block of the exact size lets AddressSanitizer see any read past the end. */
static lace_span exact_copy(const char *begin, const char *end) {
    char *copy = lace_alloc(end - begin, 1);
    FUZZ_CHECK(copy);
    memcpy(copy, begin, end - begin);
    return (lace_span){copy, copy + (end - begin)};
}

/* The options point into `text`. */
static void read_flags(char *text, lace_open_options *options) {
    lace_run_options *run = &options->run;
    const char *input = NULL;
    const struct {
        const char *name, **value;
    } flags[] = {{"columns", &run->columns},
                 {"header", &run->header},
                 {"dtype", &run->dtype},
                 {"units", &run->units},
                 {"decimal", &run->decimal},
                 {"label", &run->label_column},
                 {"weight", &run->weight_column},
                 {"target", &run->target_columns},
                 {"sample-column", &run->sample_column},
                 {"encoding", &run->encoding},
                 {"input", &input}};
    while (text) {
        char *value = strsep(&text, "\n");
        const char *name = strsep(&value, "=");
        for (int i = 0; i < LACE_COUNT_OF(flags); i++)
            if (strcmp(name, flags[i].name) == 0) *flags[i].value = value;
    }
    json_t *section = NULL;
    if (input) (void)lace_json_parse(input, (int64_t)strlen(input), &section);
    options->input = section;
}

lace_status fuzz_run(const fuzz_target *target, const char *bytes, size_t size) {
    const char *flags = memmem(bytes, size, FUZZ_FLAGS, strlen(FUZZ_FLAGS));
    char *flag_text = flags ? lace_copy_text(flags, bytes + size - flags) : NULL;
    if (flags) size = flags - bytes;
    const char *mark = memmem(bytes, size, FUZZ_BESIDE, strlen(FUZZ_BESIDE)), *end = bytes + size;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", fuzz_scratch(target->file ? target->file : ""));
    fuzz_input input = {
        exact_copy(bytes, mark ? mark : end), {0}, path, {.run.format = target->format}};
    read_flags(flag_text, &input.options);
    if (mark) input.beside = exact_copy(mark + strlen(FUZZ_BESIDE), end);
    if (target->file) write_part(target->file, input.first);
    if (target->file_beside) write_part(target->file_beside, input.beside);

    lace_error_set("%s", "");
    const lace_status status = target->run(&input);
    if (status != LACE_OK) {
        FUZZ_CHECK(*lace_last_error());
        FUZZ_CHECK(!target->file || strstr(lace_last_error(), folder)); /* it names the file */
        FUZZ_CHECK(status != LACE_ERROR_MEMORY || target->may_expand);
    }
    json_decref((json_t *)input.options.input);
    lace_free(flag_text);
    lace_free((char *)input.first.begin);
    lace_free((char *)input.beside.begin);
    return status;
}
