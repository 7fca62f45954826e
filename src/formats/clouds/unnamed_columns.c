/* The usual layouts are x, y and z, and then:
 *     PTS, Semantic3D    intensity, colour, perhaps a normal
 *     CloudCompare       colour, scalar fields, normal; each of them optional
 *     MeshLab            normal, colour
 * A column that could be several things gets no name, so a network that needs it says so. */
#include "formats/clouds/unnamed_columns.h"

#include "base/path.h"

#include <math.h>

enum { FIRST_FREE = 3, WITH_A_TRIPLE = 6, PTS_COLUMNS = 7 };

typedef struct lace_column_facts facts;

bool lace_survey_begin(lace_column_survey *survey, const lace_open_options *options,
                       int32_t count) {
    *survey = (lace_column_survey){0};
    for (int32_t c = 0; c < count && survey->count < LACE_MOST_SURVEYED; c++) {
        if (count > FIRST_FREE && lace_column_is_picked(options, c)) continue;
        survey->facts[survey->count] = (facts){INFINITY, -INFINITY};
        survey->places[survey->count++] = c;
    }
    return survey->count >= WITH_A_TRIPLE;
}

void lace_survey_add(lace_column_survey *survey, const double *values) {
    static const double tolerance = 0.02; /* of the squared length */
    survey->points++;
    for (int32_t c = FIRST_FREE; c < survey->count; c++) {
        facts *column = &survey->facts[c];
        const double *v = values + c;
        if (!isfinite(*v)) continue;
        column->low = LACE_MIN(column->low, *v);
        column->high = LACE_MAX(column->high, *v);
        column->fractions |= *v != floor(*v);
        if (c + 2 >= survey->count) continue;
        const double square = v[0] * v[0] + v[1] * v[1] + v[2] * v[2];
        column->vectors += square > 0;
        column->unit_vectors += fabs(square - 1) < tolerance;
    }
}

static bool are_normals(const facts *triple) {
    static const double most = 0.9, nearly_one = 1.01;
    bool negative = false, fractions = false;
    int used = 0;
    for (const facts *column = triple; column < triple + 3; column++) {
        if (column->low < -nearly_one || column->high > nearly_one) return false;
        negative |= column->low < 0;
        fractions |= column->fractions;
        used += column->high > 0;
    }
    const bool unit = (double)triple->unit_vectors > most * (double)triple->vectors;
    /* Pure red, green and blue have length 1 as well. */
    return negative || (unit && (fractions || used == 1));
}

typedef enum likeness { UNLIKE, POSSIBLE, LIKELY } likeness;

static int depth_of(const facts *column) { return (column->high > 1) + (column->high > UINT8_MAX); }

/* A colour's three columns are numbers of one kind; a class or a return's number is small. */
static likeness like_colors(const lace_column_survey *survey, int32_t first) {
    enum { SMALL = 32, MANY_POINTS = 20 };
    if (first + 3 > survey->count) return UNLIKE;
    const facts *triple = survey->facts + first;
    likeness like = LIKELY;
    for (const facts *a = triple; a < triple + 3; a++) {
        if (a->low < 0 || a->high > UINT16_MAX) return UNLIKE;
        for (const facts *b = triple; b < triple + 3; b++) {
            if (a->low == a->high || b->low == b->high || survey->points < MANY_POINTS) {
                if (a->high > 0 && a->fractions && !b->fractions && b->high > 1) like = POSSIBLE;
            } else if (!a->fractions && a->high > 1 && b->fractions) {
                return UNLIKE;
            } else if (!a->fractions && a->high < SMALL && b->high > 4 * SMALL) {
                like = POSSIBLE;
            }
            if (a->high > 0 && depth_of(a) < depth_of(b)) like = POSSIBLE;
        }
    }
    return like;
}

static void name(const lace_column_survey *survey, int32_t first, const char *list,
                 lace_point_column *columns) {
    lace_point_column named[3];
    const int32_t count = lace_columns_name(list, named, LACE_COUNT_OF(named));
    for (int32_t i = 0; i < count && first + i < survey->count; i++) {
        columns[survey->places[first + i]].name = named[i].name;
        columns[survey->places[first + i]].guessed = true;
    }
}

/* The first of the normal's columns, or 0. It comes straight after the position, or last. */
static int32_t find_normals(const lace_column_survey *survey, const char *path) {
    if (lace_path_has_suffix(path, ".xyzn")) return FIRST_FREE;
    const int32_t last = survey->count - 3;
    if (lace_path_has_suffix(path, ".xyzrgb") && last < WITH_A_TRIPLE) return 0;
    const int32_t places[] = {FIRST_FREE, last, LACE_MIN(WITH_A_TRIPLE, last)};
    int32_t found = 0;
    for (int i = 0; i < LACE_COUNT_OF(places); i++) {
        const facts *triple = survey->facts + places[i];
        if (are_normals(triple) &&
            (!found || triple->unit_vectors > survey->facts[found].unit_vectors))
            found = places[i];
    }
    return found;
}

lace_status lace_survey_name(const lace_column_survey *survey, const char *path, bool counted,
                             lace_point_column *columns) {
    name(survey, 0, "x,y,z", columns);
    if (survey->count < WITH_A_TRIPLE) {
        name(survey, FIRST_FREE, "intensity", columns);
        return LACE_OK;
    }
    const int32_t normals = find_normals(survey, path);
    if (normals) name(survey, normals, "nx,ny,nz", columns);
    const int32_t first = normals == FIRST_FREE ? WITH_A_TRIPLE : FIRST_FREE;
    const int32_t free = (normals > FIRST_FREE ? normals : survey->count) - first;
    const bool pts = first == FIRST_FREE && lace_path_has_suffix(path, ".pts");

    likeness before = free >= 3 ? like_colors(survey, first) : UNLIKE;
    likeness after = free >= 4 && first == FIRST_FREE ? like_colors(survey, first + 1) : UNLIKE;
    if (lace_path_has_suffix(path, ".xyzrgb") && free >= 3) before = LIKELY, after = UNLIKE;
    if (pts && after > UNLIKE && free == 4 && before != LIKELY) after = LIKELY;
    if (pts && after == LIKELY) before = UNLIKE;
    if (counted && survey->count == PTS_COLUMNS && before == after && after > UNLIKE)
        return LACE_FAIL(
            LACE_ERROR_DATA,
            "the colour could be in columns 4 to 6, as from CloudCompare, or 5 to 7, as "
            "in PTS: give --columns x,y,z,r,g,b,_ or --columns x,y,z,intensity,r,g,b");
    if (after > before && (after == LIKELY || counted)) {
        name(survey, first, "intensity", columns);
        name(survey, first + 1, "red,green,blue", columns);
    } else if (before > after && (before == LIKELY || free == 3)) {
        name(survey, first, "red,green,blue", columns);
    } else if (pts && free > 0) {
        name(survey, first, "intensity", columns);
    }
    return LACE_OK;
}
