#include "formats/clouds/las/asprs.h"

#include "formats/clouds/shape_formats.h"

#include <string.h>

static const lace_asprs_class classes[] = {{"never classified", {205, 205, 205}},
                                           {"unclassified", {140, 140, 150}},
                                           {"ground", {200, 170, 120}},
                                           {"low vegetation", {175, 220, 120}},
                                           {"medium vegetation", {105, 190, 85}},
                                           {"high vegetation", {40, 125, 55}},
                                           {"building", {210, 80, 60}},
                                           {"low noise", {230, 40, 200}},
                                           {"model key point", {120, 85, 40}},
                                           {"water", {60, 120, 220}},
                                           {"rail", {110, 60, 130}},
                                           {"road surface", {70, 70, 75}},
                                           {"overlap", {240, 225, 170}},
                                           {"guard wire", {250, 225, 70}},
                                           {"conductor wire", {250, 180, 20}},
                                           {"transmission tower", {240, 120, 20}},
                                           {"wire connector", {90, 210, 210}},
                                           {"bridge deck", {150, 120, 220}},
                                           {"high noise", {255, 130, 220}},
                                           {"overhead structure", {30, 150, 150}},
                                           {"ignored ground", {165, 140, 110}},
                                           {"snow", {195, 230, 250}},
                                           {"temporal exclusion", {120, 30, 50}}};

const lace_asprs_class *lace_asprs_class_of(const lace_source *source, const char *label_column,
                                            int64_t id) {
    const bool classified =
        source->format && !strcmp(source->format, lace_format_las.name) &&
        (!label_column || lace_span_is(lace_span_of(label_column), "classification"));
    return classified && id >= 0 && id < LACE_COUNT_OF(classes) ? &classes[id] : NULL;
}
