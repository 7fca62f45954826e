/* Solids of one or two parts, as the voxels of their surfaces. Each sample is what a camera far
 * away sees of one, and the array "shape" has the whole surface. */
#include "console.h"
#include "generate.h"

#include <math.h>

enum { SIDE = 32, CELLS = SIDE * SIDE * SIDE, MOST_PARTS = 2, COLUMNS = 4 };
enum { BALL, BOX, CYLINDER, KINDS };

typedef struct part {
    int kind, axis;
    double centre[3], radius[3];
} part;

typedef struct site_list {
    int32_t *coords;
    int64_t rows, capacity;
} site_list;

static part draw_part(unsigned short state[3]) {
    part made = {(int)between(state, 0, KINDS)};
    made.axis = (int)between(state, 0, 3);
    for (int axis = 0; axis < 3; axis++) {
        made.centre[axis] = SIDE * between(state, 0.38, 0.62);
        made.radius[axis] = SIDE * between(state, 0.12, 0.28);
    }
    return made;
}

static bool holds(const part *solid, const int at[3]) {
    double squares = 0, largest = 0;
    for (int axis = 0; axis < 3; axis++) {
        const double along = (at[axis] + 0.5 - solid->centre[axis]) / solid->radius[axis];
        const bool flat = solid->kind == BOX || (solid->kind == CYLINDER && axis == solid->axis);
        squares += flat ? 0 : along * along;
        largest = fmax(largest, fabs(along));
    }
    return squares <= 1 && largest <= 1;
}

static bool is_filled(const bool *filled, const int at[3]) {
    for (int axis = 0; axis < 3; axis++)
        if (at[axis] < 0 || at[axis] >= SIDE) return false;
    return filled[(at[0] * SIDE + at[1]) * SIDE + at[2]];
}

static bool is_on_surface(const bool *filled, const int at[3]) {
    for (int side = 0; side < 6; side++) {
        int next[3] = {at[0], at[1], at[2]};
        next[side / 2] += side % 2 ? 1 : -1;
        if (!is_filled(filled, next)) return true;
    }
    return false;
}

/* Whether the way to the camera is free, from just outside the voxel. */
static bool is_seen(const bool *filled, const int at[3], const double way[3]) {
    for (int step = 2; step < 2 * SIDE; step++) {
        int next[3];
        for (int axis = 0; axis < 3; axis++) next[axis] = at[axis] + (int)lround(step * way[axis]);
        if (is_filled(filled, next)) return false;
    }
    return true;
}

static bool append(site_list *list, int32_t sample, const int at[3]) {
    if (list->rows == list->capacity) {
        list->capacity = 2 * list->capacity + CELLS;
        int32_t *more = reallocarray(list->coords, (size_t)list->capacity, COLUMNS * sizeof *more);
        if (!more) return complain("out of memory");
        list->coords = more;
    }
    int32_t *row = list->coords + list->rows++ * COLUMNS;
    row[0] = sample;
    for (int axis = 0; axis < 3; axis++) row[1 + axis] = at[axis];
    return true;
}

static bool add_sample(int32_t sample, unsigned short state[3], site_list *seen, site_list *whole) {
    bool filled[CELLS] = {0};
    for (int left = (int)between(state, 1, MOST_PARTS + 1); left > 0; left--) {
        const part solid = draw_part(state);
        for (int cell = 0; cell < CELLS; cell++)
            filled[cell] |=
                holds(&solid, (int[]){cell / SIDE / SIDE, cell / SIDE % SIDE, cell % SIDE});
    }
    const double height = between(state, -1, 1), turn = between(state, 0, 2 * M_PI);
    const double across = sqrt(1 - height * height);
    const double way[3] = {across * cos(turn), across * sin(turn), height};
    for (int cell = 0; cell < CELLS; cell++) {
        const int at[3] = {cell / SIDE / SIDE, cell / SIDE % SIDE, cell % SIDE};
        if (!filled[cell] || !is_on_surface(filled, at)) continue;
        if (!append(whole, sample, at) || (is_seen(filled, at, way) && !append(seen, sample, at)))
            return false;
    }
    return true;
}

static bool save(const char *path, int32_t samples, const site_list *seen, const site_list *whole) {
    float *ones = malloc((size_t)whole->rows * sizeof *ones + 1);
    if (!ones) return complain("out of memory");
    for (int64_t row = 0; row < whole->rows; row++) ones[row] = 1;
    const lace_view views[] = {
        {"shape", ones, LACE_ARRAY_FLOAT32, whole->rows, 1},
        {"shape.coords", whole->coords, LACE_ARRAY_INT32, whole->rows, COLUMNS}};
    const lace_batch batch = {sizeof batch,
                              samples,
                              .dims = 3,
                              .channels = 1,
                              .coord_rows = seen->rows,
                              .coords = seen->coords,
                              .feature_rows = seen->rows,
                              .features = ones,
                              .views = views,
                              .view_count = 2};
    const bool saved =
        lace_batch_save(&batch, 0, path) == LACE_OK || complain("%s", lace_last_error());
    free(ones);
    return saved;
}

bool write_shapes(const char *path, int32_t samples, unsigned short state[3]) {
    site_list seen = {0}, whole = {0};
    bool done = true;
    for (int32_t sample = 0; done && sample < samples; sample++)
        done = add_sample(sample, state, &seen, &whole);
    done = done && save(path, samples, &seen, &whole);
    free(seen.coords);
    free(whole.coords);
    return done;
}
