#include "formats/clouds/las/crs.h"

#include "formats/clouds/las/epsg_feet.h"
#include "formats/containers/scalar.h"

#include <math.h>
#include <string.h>

/* What a unit would measure in a node of well-known text, version 1 or 2. */
typedef enum wkt_place { ACROSS, UP, GLOBE, OUTSIDE, ELSEWHERE } wkt_place;

static wkt_place place_within(wkt_place outer, lace_span keyword, lace_span rest) {
    if (outer == ELSEWHERE) return outer;
    if (lace_word_is_among(keyword, "VERT_CS VERTCS VERTCRS VERTICALCRS")) return UP;
    if (lace_span_is(keyword, "AXIS")) {
        const char *comma = memchr(rest.begin, ',', (size_t)(rest.end - rest.begin));
        return comma && lace_span_take(&(lace_span){comma + 1, rest.end}, "up") ? UP : outer;
    }
    if (outer != OUTSIDE) return ELSEWHERE;
    if (lace_word_is_among(keyword,
                           "PROJCS PROJCRS PROJECTEDCRS LOCAL_CS ENGCRS ENGINEERINGCRS GEOCCS"))
        return ACROSS;
    if (lace_word_is_among(keyword, "GEOGCS GEOGCRS GEOGRAPHICCRS GEODCRS GEODETICCRS"))
        return GLOBE;
    return lace_word_is_among(keyword, "COMPD_CS COMPOUNDCRS BOUNDCRS SOURCECRS") ? OUTSIDE
                                                                                  : ELSEWHERE;
}

/* `rest` starts with the unit's name and its size. Some programs give feet the size 1. */
static void read_wkt_unit(wkt_place place, lace_span keyword, lace_span rest, lace_units *units) {
    if (place == GLOBE && !lace_span_is(keyword, "LENGTHUNIT")) units->degrees = true;
    if (place > UP || !lace_span_take(&rest, "\"")) return;
    const char *quote = memchr(rest.begin, '"', (size_t)(rest.end - rest.begin));
    lace_span size;
    double metres;
    if (!quote || !lace_span_word(&(lace_span){quote + 1, rest.end}, ",])", &size) ||
        !lace_span_double(size, &metres) || !(metres > 0 && isfinite(metres)))
        return;
    bool foot = false, survey = false;
    for (lace_span name = {rest.begin, quote}, word; lace_span_word(&name, "_", &word);) {
        foot |= lace_word_is_among(word, "foot feet");
        survey |= lace_word_is_among(word, "us survey");
    }
    if (foot && metres == 1) metres = survey ? LACE_US_FOOT : LACE_FOOT;
    /* However many digits it is written with, one unit must be one number. */
    if (fabs(metres - LACE_US_FOOT) < 1e-7) metres = LACE_US_FOOT;
    units->metres[place] = metres;
    if (place == ACROSS) units->degrees = false;
}

void lace_units_from_wkt(lace_span wkt, lace_units *units) {
    enum { DEEPEST = 32 };
    wkt_place places[DEEPEST] = {OUTSIDE};
    int depth = 0;
    bool quoted = false;
    const char *word = wkt.begin;
    for (const char *at = wkt.begin; at < wkt.end && depth + 1 < DEEPEST; at++) {
        quoted ^= *at == '"';
        if (quoted || !strchr("[](),", *at)) continue;
        const lace_span keyword = lace_span_trim((lace_span){word, at}), rest = {at + 1, wkt.end};
        word = at + 1;
        if ((*at == ']' || *at == ')') && depth > 0) depth--;
        if (*at != '[' && *at != '(') continue;
        if (lace_word_is_among(keyword, "UNIT LENGTHUNIT ANGLEUNIT"))
            read_wkt_unit(places[depth], keyword, rest, units);
        places[depth + 1] = place_within(places[depth], keyword, rest);
        depth++;
    }
}

/* The name is the first text in quotes, and the code is in a node of the outermost one. */
void lace_name_from_wkt(lace_span wkt, lace_buffer *name) {
    const char *quote = NULL, *word = wkt.begin;
    int depth = 0;
    for (const char *at = wkt.begin; at < wkt.end && *at; at++) {
        if (*at == '"' && quote && name->size == 0)
            lace_buffer_append(name, quote, (size_t)(at - quote));
        if (*at == '"') quote = quote ? NULL : at + 1;
        if (quote || !strchr("[](),", *at)) continue;
        lace_span rest = {at + 1, wkt.end}, authority, code;
        if (depth == 1 &&
            lace_word_is_among(lace_span_trim((lace_span){word, at}), "AUTHORITY ID") &&
            lace_span_word(&rest, "\",", &authority) && lace_span_word(&rest, "\",])", &code))
            lace_buffer_print(name, " (%.*s:%.*s)", LACE_SPAN_ARGS(authority),
                              LACE_SPAN_ARGS(code));
        depth += (*at == '[' || *at == '(') - (*at == ']' || *at == ')');
        word = at + 1;
    }
}

enum {
    MODEL_KEY = 1024,
    GEOGRAPHIC_KEY = 2048,
    PROJECTED_KEY = 3072,
    UNIT_KEY = 3076,
    UNIT_SIZE_KEY = 3077,
    VERTICAL_KEY = 4096,
    VERTICAL_UNIT_KEY = 4099
};
enum { PROJECTED_MODEL = 1, GEOGRAPHIC_MODEL = 2, USER_DEFINED = 32767, KEY_BYTES = 8 };

/* A key's own value, or its place among the doubles; -1 if it is absent. */
static int key_value(lace_span keys, int id) {
    for (int64_t at = KEY_BYTES; at + KEY_BYTES <= keys.end - keys.begin; at += KEY_BYTES)
        if ((int)lace_read_unsigned(keys.begin + at, 2) == id)
            return (int)lace_read_unsigned(keys.begin + at + 6, 2);
    return -1;
}

/* Codes that are no length's at all are common, and say nothing. */
static lace_status read_unit_code(int code, double *metres) {
    enum { FIRST_LENGTH = 9001, LAST_LENGTH = 9099 };
    const double known = lace_unit_numbered(code);
    if (known > 0) *metres = known;
    if (known > 0 || code < FIRST_LENGTH || code > LAST_LENGTH) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                     "the coordinates are in the unit EPSG:%d; name the nearest with --units",
                     code);
}

lace_status lace_units_from_geotiff(lace_span keys, lace_span doubles, lace_units *units) {
    const int model = key_value(keys, MODEL_KEY), projected = key_value(keys, PROJECTED_KEY);
    if (projected > 0 && projected < USER_DEFINED) {
        const double foot = lace_epsg_foot(projected);
        units->metres[0] = foot > 0 ? foot : 1;
    }
    /* Heights in feet are often filed under their datum's code for metres, which thus says nothing.
     */
    const double vertical_foot = lace_epsg_foot(key_value(keys, VERTICAL_KEY));
    if (vertical_foot > 0) units->metres[1] = vertical_foot;
    LACE_TRY(read_unit_code(key_value(keys, UNIT_KEY), &units->metres[0]));
    LACE_TRY(read_unit_code(key_value(keys, VERTICAL_UNIT_KEY), &units->metres[1]));
    const int place = key_value(keys, UNIT_SIZE_KEY);
    if (key_value(keys, UNIT_KEY) == USER_DEFINED && place >= 0 &&
        place < (doubles.end - doubles.begin) / 8) {
        const double metres = lace_read_real(doubles.begin + 8 * place, 8);
        if (metres > 0 && isfinite(metres)) units->metres[0] = metres;
    }
    if (model == PROJECTED_MODEL || projected > 0)
        units->degrees = false;
    else if (model == GEOGRAPHIC_MODEL || (model <= 0 && key_value(keys, GEOGRAPHIC_KEY) > 0))
        units->degrees = true;
    return LACE_OK;
}

void lace_name_from_geotiff(lace_span keys, lace_buffer *name) {
    int across = key_value(keys, PROJECTED_KEY);
    const int up = key_value(keys, VERTICAL_KEY);
    if (across <= 0 && key_value(keys, MODEL_KEY) != PROJECTED_MODEL)
        across = key_value(keys, GEOGRAPHIC_KEY);
    if (across <= 0 || across >= USER_DEFINED) {
        lace_buffer_print(name, "user-defined");
        return;
    }
    lace_buffer_print(name, "EPSG:%d", across);
    if (up > 0 && up < USER_DEFINED) lace_buffer_print(name, "+%d", up);
}
