/* Projecting a drawing's dots onto a panel. */
#include "report/drawing.h"

#include "base/order.h"
#include "data/encoders/transform.h"

#include <math.h>
#include <stdlib.h>

enum { RIGHT, DOWN, AWAY, VIEW_AXES };
enum { MARGIN = 4, SMALLEST_GRIDDED_CELL = 6 };
static const double TURN = 0.55, TILT = 0.45; /* radians */
static const double FARTHEST_SHADE = 0.55;
static const lace_color PAPER = {{250, 250, 250}}, EDGE = {{205, 205, 205}}, SHADE = {{0, 0, 0}};

typedef struct mark {
    double view[VIEW_AXES];
    lace_color color;
    bool stray;
} mark;

typedef struct panel {
    const lace_drawing *drawing;
    lace_canvas *canvas;
    lace_box box;
    int axes; /* those drawn as space */
    bool slanted;
    lace_affine from_lattice;
    double low[VIEW_AXES], high[VIEW_AXES];
    double scale; /* pixels to a site */
} panel;

static bool is_flat(const lace_drawing *drawing, double *scratch) {
    double sides[3];
    for (int axis = 0; axis < 3; axis++) {
        double span[2];
        lace_drawing_axis_span(drawing, axis, scratch, span);
        sides[axis] = span[1] - span[0];
    }
    return 2 * sides[2] < fmax(sides[0], sides[1]);
}

static void project(const panel *to, const double *site, double view[VIEW_AXES]) {
    double p[LACE_MAX_DIMS] = {0};
    lace_affine_apply(&to->from_lattice, site, p);
    if (to->slanted) {
        const double ahead = p[0] * sin(TURN) + p[1] * cos(TURN);
        view[RIGHT] = p[0] * cos(TURN) - p[1] * sin(TURN);
        view[DOWN] = -p[2] * cos(TILT) - ahead * sin(TILT);
        view[AWAY] = ahead * cos(TILT) - p[2] * sin(TILT);
        return;
    }
    const bool map = to->drawing->scene || to->axes == 1;
    view[RIGHT] = map ? p[0] : p[1];
    view[DOWN] = map ? -p[1] : p[0];
    view[AWAY] = -p[2];
}

static void include(panel *frame, const double view[VIEW_AXES]) {
    for (int axis = 0; axis < VIEW_AXES; axis++) {
        frame->low[axis] = fmin(frame->low[axis], view[axis]);
        frame->high[axis] = fmax(frame->high[axis], view[axis]);
    }
}

/* Bit a of `corner` chooses the end of axis a. */
static void project_corner(const panel *to, int corner, double view[VIEW_AXES]) {
    double site[LACE_MAX_DIMS] = {0};
    for (int axis = 0; axis < to->axes; axis++)
        site[axis] = (corner >> axis & 1) * (double)to->drawing->field.size[axis] - 0.5;
    project(to, site, view);
}

/* Frames a bounded field whole, and any other around its dots. */
static void choose_frame(panel *frame, const mark *marks, double *scratch) {
    const lace_drawing *drawing = frame->drawing;
    for (int axis = 0; axis < VIEW_AXES; axis++) {
        int64_t count = 0;
        for (int64_t i = 0; i < drawing->count; i++)
            if (!marks[i].stray) scratch[count++] = marks[i].view[axis];
        double span[2];
        lace_drawing_span(drawing, scratch, count, span);
        frame->low[axis] = span[0] - 0.5;
        frame->high[axis] = span[1] + 0.5;
    }
    for (int corner = 0; drawing->field.bounded && corner < 1 << frame->axes; corner++) {
        double view[VIEW_AXES];
        project_corner(frame, corner, view);
        view[AWAY] = frame->low[AWAY]; /* the shading spans the dots alone */
        include(frame, view);
    }
    frame->scale = (frame->box.width - 2 * MARGIN) / fmax(frame->high[RIGHT] - frame->low[RIGHT],
                                                          frame->high[DOWN] - frame->low[DOWN]);
}

/* Fills a rectangle of so many pixels around a point of the view, within the panel. */
static void dab(const panel *on, const double *view, double width, double height,
                lace_color color) {
    const double size[2] = {width, height};
    int32_t first[2], end[2];
    for (int axis = RIGHT; axis <= DOWN; axis++) {
        const double middle =
            on->box.width / 2.0 + on->scale * (view[axis] - (on->low[axis] + on->high[axis]) / 2);
        const double start = round(middle - size[axis] / 2);
        const double stop = fmax(round(middle + size[axis] / 2), start + 1);
        first[axis] = (int32_t)fmin(fmax(start, 0), on->box.width);
        end[axis] = (int32_t)fmin(fmax(stop, 0), on->box.width);
    }
    const lace_box box = {on->box.left + first[RIGHT], on->box.top + first[DOWN],
                          end[RIGHT] - first[RIGHT], end[DOWN] - first[DOWN]};
    lace_canvas_fill(on->canvas, box, color);
}

static void paint_edges(const panel *on) {
    const int steps = 2 * on->box.width;
    for (int corner = 0; corner < 1 << on->axes; corner++)
        for (int axis = 0; axis < on->axes; axis++) {
            if (corner >> axis & 1) continue;
            double from[VIEW_AXES], to[VIEW_AXES];
            project_corner(on, corner, from);
            project_corner(on, corner | 1 << axis, to);
            for (int step = 0; step <= steps; step++) {
                const double view[2] = {from[RIGHT] + (to[RIGHT] - from[RIGHT]) * step / steps,
                                        from[DOWN] + (to[DOWN] - from[DOWN]) * step / steps};
                dab(on, view, 1, 1, EDGE);
            }
        }
}

/* The marks of one site come together. */
static int farthest_first(const void *a, const void *b) {
    int order = 0;
    for (int axis = AWAY; axis >= RIGHT && !order; axis--)
        order = lace_order_double(&((const mark *)b)->view[axis], &((const mark *)a)->view[axis]);
    return order;
}

static void paint_marks(const panel *on, mark *marks) {
    const int64_t count = on->drawing->count;
    const double width = on->scale - (on->scale >= SMALLEST_GRIDDED_CELL && !on->slanted);
    const double height = on->axes == 1          ? on->box.width / 4.0
                          : on->drawing->simplex ? width * sqrt(3) / 2
                                                 : width;
    qsort(marks, count, sizeof *marks, farthest_first);
    for (const mark *next = marks; next < marks + count; next++) {
        if (next + 1 < marks + count && farthest_first(next, next + 1) == 0) continue;
        const double depth = (next->view[AWAY] - on->low[AWAY]) / (on->high[AWAY] - on->low[AWAY]);
        const double shade = on->slanted ? FARTHEST_SHADE * depth : 0;
        dab(on, next->view, width, height, lace_color_mix(next->color, SHADE, shade));
    }
}

lace_status lace_drawing_paint(const lace_drawing *drawing, lace_canvas *canvas, lace_box box) {
    panel on = {drawing, canvas, box, LACE_MIN(drawing->field.dims, VIEW_AXES)};
    lace_affine to_lattice = on.from_lattice = lace_affine_identity(on.axes);
    if (drawing->simplex) {
        lace_affine_to_lattice(&to_lattice, on.axes);
        lace_affine_invert(&to_lattice, &on.from_lattice);
    }
    mark *marks = lace_alloc(drawing->count, sizeof *marks);
    double *scratch = lace_alloc(drawing->count, sizeof *scratch);
    const bool room = marks && scratch;
    if (room) {
        on.slanted = on.axes == VIEW_AXES && !(drawing->scene && is_flat(drawing, scratch));
        for (int64_t i = 0; i < drawing->count; i++) {
            project(&on, drawing->dots[i].at, marks[i].view);
            marks[i].color = drawing->dots[i].color;
            marks[i].stray = !lace_bulk_holds(&drawing->bulk, drawing->dots[i].at);
        }
        choose_frame(&on, marks, scratch);
        lace_canvas_fill(canvas, box, PAPER);
        if (drawing->field.bounded) paint_edges(&on);
        paint_marks(&on, marks);
    }
    lace_free(marks);
    lace_free(scratch);
    return room ? LACE_OK : LACE_ERROR_MEMORY;
}
