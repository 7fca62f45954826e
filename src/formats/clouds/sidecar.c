#include "formats/clouds/sidecar.h"

#include "base/file.h"
#include "base/path.h"

#include <ctype.h>
#include <string.h>

static const char *const packings[] = {"", ".gz", ".xz"};

/* Leaves `path` empty if there is no such file. */
static lace_status look(const char *cloud_path, const lace_sidecar *place, lace_buffer *path) {
    if (!lace_path_has_suffix(cloud_path, place->cloud_suffix)) return LACE_OK;
    const char *name = lace_path_name(cloud_path);
    const char *name_end =
        cloud_path + lace_path_plain_length(cloud_path) - strlen(place->cloud_suffix);
    for (int upper_case = 0; upper_case < 2; upper_case++) {
        for (int i = 0; i < LACE_COUNT_OF(packings); i++) {
            lace_buffer_print(path, "%.*s%s%.*s", (int)(name - cloud_path), cloud_path,
                              place->folder, (int)(name_end - name), name);
            for (const char *c = place->suffix; *c; c++)
                lace_buffer_print(path, "%c", upper_case ? toupper((unsigned char)*c) : *c);
            lace_buffer_print(path, "%s", packings[i]);
            LACE_TRY(path->status);
            if (lace_path_exists(path->data)) return LACE_OK;
            path->size = 0;
        }
    }
    return LACE_OK;
}

static lace_status parse_file(const char *path, lace_sidecar_parser *parse, lace_pool *pool,
                              lace_shape *shape) {
    lace_buffer contents = {0};
    lace_status status = lace_file_read(path, &contents);
    if (status == LACE_OK) {
        status = parse(lace_buffer_span(&contents), pool, shape);
        if (status != LACE_OK) lace_error_prefix("its companion %s", path);
    }
    lace_buffer_free(&contents);
    return status;
}

lace_status lace_sidecar_read(const char *cloud_path, const lace_sidecar *places, int place_count,
                              lace_sidecar_parser *parse, lace_pool *pool, lace_shape *shape) {
    lace_buffer path = {0};
    lace_status status = LACE_OK;
    for (int i = 0; i < place_count && status == LACE_OK && path.size == 0; i++)
        status = look(cloud_path, &places[i], &path);
    if (status == LACE_OK && path.size > 0) status = parse_file(path.data, parse, pool, shape);
    lace_buffer_free(&path);
    return status;
}
