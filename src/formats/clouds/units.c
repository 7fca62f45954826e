#include "formats/clouds/units.h"

#include <strings.h>

static const struct {
    double metres;
    int epsg;
    const char *names; /* with spaces between */
} lengths[] = {{1, 9001, "m metres meters metre meter"},
               {0.01, 1033, "cm centimetres centimeters"},
               {0.001, 1025, "mm millimetres millimeters"},
               {1000, 9036, "km kilometres kilometers"},
               {LACE_FOOT, 9002, "ft feet foot"},
               {LACE_US_FOOT, 9003, "us-feet us-foot us-ft ftus usft"},
               {3 * LACE_FOOT, 9096, "yd yards"},
               {0.0254, 0, "in inches"}};

bool lace_word_is_among(lace_span word, const char *list) {
    for (lace_span rest = lace_span_of(list), item; lace_span_word(&rest, "", &item);)
        if (item.end - item.begin == word.end - word.begin &&
            strncasecmp(item.begin, word.begin, (size_t)(word.end - word.begin)) == 0)
            return true;
    return false;
}

double lace_unit_named(lace_span name) {
    for (int i = 0; i < LACE_COUNT_OF(lengths); i++)
        if (lace_word_is_among(name, lengths[i].names)) return lengths[i].metres;
    return 0;
}

lace_status lace_units_parse(const char *text, lace_units *units) {
    lace_span rest = lace_span_of(text), across, up;
    lace_span_word(&rest, ",", &across);
    if (!lace_span_word(&rest, ",", &up)) up = across;
    *units = (lace_units){{lace_unit_named(across), lace_unit_named(up)}};
    if (units->metres[0] > 0 && units->metres[1] > 0 && rest.begin == rest.end) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_ARGUMENT,
                     "--units is \"%.60s\", not m, cm, mm, km, feet, us-feet, yards or inches, or "
                     "two of them, as m,feet, for x and y and for z",
                     text);
}

double lace_unit_numbered(int epsg) {
    for (int i = 0; i < LACE_COUNT_OF(lengths); i++)
        if (epsg > 0 && lengths[i].epsg == epsg) return lengths[i].metres;
    return 0;
}
