/* The arithmetic that a booking string may give a width in. */
#include "formats/tmva/tmva_method.h"

#include <math.h>
#include <string.h>

enum { DEEPEST_BRACKET = 16 };

static double read_sum(lace_span *rest, double variables, int depth);

static double read_factor(lace_span *rest, double variables, int depth) {
    if (lace_span_take(rest, "N")) return variables;
    if (depth < DEEPEST_BRACKET && lace_span_take(rest, "(")) {
        const double value = read_sum(rest, variables, depth + 1);
        return lace_span_take(rest, ")") ? value : NAN;
    }
    lace_span number = {rest->begin, rest->begin};
    while (number.end < rest->end && !strchr("+-*/) ", *number.end)) number.end++;
    rest->begin = number.end;
    double value;
    return lace_span_double(number, &value) ? value : NAN;
}

static double read_product(lace_span *rest, double variables, int depth) {
    double value = read_factor(rest, variables, depth);
    for (bool times; (times = lace_span_take(rest, "*")) || lace_span_take(rest, "/");) {
        const double factor = read_factor(rest, variables, depth);
        value = times ? value * factor : value / factor;
    }
    return value;
}

static double read_sum(lace_span *rest, double variables, int depth) {
    double value = read_product(rest, variables, depth);
    for (bool plus; (plus = lace_span_take(rest, "+")) || lace_span_take(rest, "-");)
        value += (plus ? 1 : -1) * read_product(rest, variables, depth);
    return value;
}

double lace_tmva_formula(lace_span text, double variables) {
    const double value = read_sum(&text, variables, 0);
    return text.begin == text.end ? value : NAN;
}
