#include "support/testing.h"

#include "base/file.h"
#include "base/path.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static char scratch_folder[] = "/tmp/lacenet-test-XXXXXX";
static lace_names paths;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch(void) { nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

static const char *kept_path(const char *folder, const char *name) {
    char *path = lace_path_join(folder, name);
    int32_t position = 0;
    assert_ok(lace_names_add(&paths, path, strlen(path), &position));
    lace_free(path);
    return paths.items[position];
}

const char *scratch_path(const char *name) {
    static bool made;
    if (!made) {
        assert_non_null(mkdtemp(scratch_folder));
        assert_int_equal(atexit(remove_scratch), 0);
        made = true;
    }
    return kept_path(scratch_folder, name);
}

const char *scratch_file(const char *name, const void *bytes, size_t count) {
    const char *path = scratch_path(name);
    char *folder = lace_copy_text(path, (size_t)(lace_path_name(path) - path));
    assert_ok(lace_folder_make(folder));
    lace_free(folder);
    assert_ok(lace_file_write(path, bytes, count));
    return path;
}

const char *scratch_text(const char *name, const char *text) {
    return scratch_file(name, text, strlen(text));
}

const char *shared_path(const char *name) {
    const char *chosen = getenv("LACENET_SHARED"), *ci = getenv("CI");
    const char *folder = chosen ? chosen : "../shared", *path = kept_path(folder, name);
    if (!lace_path_exists(path)) {
        if (ci && strcmp(ci, "true") == 0 && lace_path_exists(folder))
            fail_msg("CI may not skip this test, but %s is not there", path);
        print_message("skipped: %s is not there\n", path);
        skip();
    }
    return path;
}
