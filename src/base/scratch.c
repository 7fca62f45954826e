#include "base/scratch.h"

#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static lace_status fail(const lace_scratch *scratch, int error) {
    return LACE_FAIL(LACE_ERROR_IO, "%s: cannot write there, for a scratch file: %s",
                     scratch->folder.data, strerror(error));
}

static lace_status create(lace_scratch *scratch, lace_buffer *name) {
    LACE_TRY(scratch->folder.status);
    lace_buffer_print(name, "%s/." LACE_SCRATCH_NAME ".XXXXXX.part", scratch->folder.data);
    LACE_TRY(name->status);
    scratch->file = mkostemps(name->data, (int)strlen(".part"), O_CLOEXEC);
    if (scratch->file < 0) return fail(scratch, errno);
    unlink(name->data);
    return LACE_OK;
}

lace_status lace_scratch_open(lace_scratch *scratch, const char *beside) {
    const char *temporary = getenv("TMPDIR");
    const int length = beside ? (int)(lace_path_name(beside) - beside) : 0;
    if (!beside) /* /tmp is often memory */
        lace_buffer_print(&scratch->folder, "%s", temporary && *temporary ? temporary : "/var/tmp");
    else
        lace_buffer_print(&scratch->folder, "%.*s", length ? length : 1, length ? beside : ".");
    lace_buffer name = {0};
    const lace_status status = create(scratch, &name);
    lace_buffer_free(&name);
    if (status != LACE_OK) lace_buffer_free(&scratch->folder);
    return status;
}

void lace_scratch_close(lace_scratch *scratch) {
    if (scratch->folder.size) close(scratch->file);
    lace_buffer_free(&scratch->folder);
    *scratch = (lace_scratch){0};
}

static lace_status transfer(const lace_scratch *scratch, bool writing, int64_t place, char *at,
                            int64_t count) {
    while (count > 0) {
        const ssize_t moved = writing ? pwrite(scratch->file, at, (size_t)count, place)
                                      : pread(scratch->file, at, (size_t)count, place);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) return fail(scratch, moved < 0 ? errno : EIO);
        at += moved;
        place += moved;
        count -= moved;
    }
    return LACE_OK;
}

lace_status lace_scratch_write(const lace_scratch *scratch, int64_t place, const void *bytes,
                               int64_t count) {
    return transfer(scratch, true, place, (char *)bytes, count);
}

lace_status lace_scratch_read(const lace_scratch *scratch, int64_t place, void *bytes,
                              int64_t count) {
    return transfer(scratch, false, place, bytes, count);
}
