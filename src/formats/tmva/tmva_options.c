#include "formats/tmva/tmva_options.h"

#include "formats/tmva/tmva_method.h"

#include <string.h>

static const char *const option_names[LACE_TMVA_OPTIONS] = {
    "InputLayout",          "Layout",
    "TrainingStrategy",     "ErrorStrategy",
    "WeightInitialization", "ValidationSize",
    "VarTransform",         "AnalysisType",
    "RandomSeed",           "IgnoreNegWeightsInTraining",
    "CreateMVAPdfs"};

/* These say what ROOT prints and how it computes, and do not bear on the network. */
static const char *const root_options[] = {"H", "V", "VerbosityLevel", "Architecture",
                                           "BatchLayout"};

static bool is_empty(lace_span span) { return span.begin == span.end; }

/* Takes the next KEY=VALUE off a list parted by colons. KEY alone is True, and !KEY is False. */
static bool next_option(lace_span *rest, lace_span *key, lace_span *value) {
    if (is_empty(*rest)) return false;
    *value = lace_tmva_cut(rest, ':');
    const bool flag = !lace_span_contains(*value, "=");
    *key = lace_tmva_cut(value, '=');
    const bool negated = lace_span_take(key, "!");
    *value = flag ? lace_span_of(negated ? "False" : "True") : lace_span_trim(*value);
    return true;
}

static bool starts_option(lace_span line) {
    lace_span key, value;
    return next_option(&line, &key, &value) &&
           (lace_tmva_find_name(key, option_names, LACE_TMVA_OPTIONS) >= 0 ||
            lace_tmva_find_name(key, root_options, LACE_COUNT_OF(root_options)) >= 0);
}

/* The line without white space and the quotes of a C++ or Python literal; empty for a comment. */
static lace_span bare_line(lace_span line) {
    line = lace_span_trim(line);
    if (lace_span_starts_with(line, "#") || lace_span_starts_with(line, "//"))
        line.end = line.begin;
    if (line.end - line.begin >= 2 && strchr("\"'", *line.begin) && line.end[-1] == *line.begin)
        line = (lace_span){line.begin + 1, line.end - 1};
    return line;
}

bool lace_tmva_booking_recognise(lace_span text) {
    lace_lines lines = lace_lines_of(text.begin, text.end - text.begin);
    for (lace_span line; lace_lines_next(&lines, &line);) {
        line = bare_line(line);
        if (is_empty(line)) continue;
        return starts_option(line) && memchr(text.begin, '=', (size_t)(text.end - text.begin));
    }
    return false;
}

/* Makes one line of a file: a line that starts no option continues the one above. */
static lace_status join_lines(lace_span text, lace_buffer *joined) {
    if (memchr(text.begin, 0, (size_t)(text.end - text.begin)))
        return LACE_FAIL(LACE_ERROR_DATA, "it holds a zero byte, so it is not text");
    lace_lines lines = lace_lines_of(text.begin, text.end - text.begin);
    for (lace_span line; lace_lines_next(&lines, &line);) {
        line = bare_line(line);
        if (is_empty(line)) continue;
        const bool continues = joined->size && strchr(",|+=", joined->data[joined->size - 1]);
        if (starts_option(line) || !(continues || strchr(",|+", *line.begin)))
            lace_buffer_print(joined, ":");
        lace_buffer_append(joined, line.begin, (size_t)(line.end - line.begin));
    }
    lace_buffer_print(joined, ":");
    return joined->status;
}

static lace_status read_truth(const lace_tmva_options *options, lace_tmva_option option,
                              bool *truth) {
    static const char *const words[] = {"",     "False", "F", "0",     "kFALSE", "no",
                                        "True", "T",     "1", "kTRUE", "yes"};
    enum { FIRST_TRUE = 6 };
    const int found = lace_tmva_find_name(options->values[option], words, LACE_COUNT_OF(words));
    *truth = found >= FIRST_TRUE;
    if (found >= 0) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "%s is \"%.*s\", not True or False", option_names[option],
                     LACE_SPAN_ARGS(options->values[option]));
}

static lace_status read_seed(lace_span text, uint64_t *seed) {
    int64_t number = 0;
    if (!is_empty(text) && (!lace_span_integer(text, &number) || number < 0))
        return LACE_FAIL(LACE_ERROR_DATA, "RandomSeed is \"%.*s\", not a whole number",
                         LACE_SPAN_ARGS(text));
    *seed = (uint64_t)number;
    return LACE_OK;
}

static lace_status take_option(lace_span key, lace_span value, lace_span *values) {
    const int option = lace_tmva_find_name(key, option_names, LACE_TMVA_OPTIONS);
    if (is_empty(key) || lace_tmva_find_name(key, root_options, LACE_COUNT_OF(root_options)) >= 0)
        return LACE_OK;
    if (option < 0)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "unknown option \"%.*s\"; those read are InputLayout, Layout, "
                         "TrainingStrategy, ErrorStrategy, WeightInitialization, ValidationSize, "
                         "VarTransform, AnalysisType, RandomSeed and IgnoreNegWeightsInTraining",
                         LACE_SPAN_ARGS(key));
    if (!is_empty(values[option]) && !lace_span_equal(values[option], value))
        return LACE_FAIL(LACE_ERROR_DATA, "%s is given twice, as \"%.*s\" and as \"%.*s\"",
                         option_names[option], LACE_SPAN_ARGS(values[option]),
                         LACE_SPAN_ARGS(value));
    values[option] = value;
    return LACE_OK;
}

lace_status lace_tmva_read_options(lace_span text, lace_tmva_options *options) {
    for (int i = 0; i < LACE_TMVA_OPTIONS; i++) options->values[i] = lace_span_of("");
    LACE_TRY(join_lines(text, &options->line));
    text = lace_buffer_span(&options->line);
    for (lace_span key, value; next_option(&text, &key, &value);)
        LACE_TRY(take_option(key, value, options->values));
    LACE_TRY(read_truth(options, LACE_TMVA_NO_NEGATIVE_WEIGHTS, &options->no_negative_weights));
    LACE_TRY(read_truth(options, LACE_TMVA_PDFS, &options->pdfs));
    return read_seed(options->values[LACE_TMVA_SEED], &options->seed);
}

lace_status lace_tmva_describe_table(bool no_negative_weights, json_t *input) {
    LACE_TRY(lace_json_set(input, "encoder", json_string("table")));
    return no_negative_weights ? lace_json_set(input, "ignore_negative_weights", json_true())
                               : LACE_OK;
}

static lace_status outline(const lace_tmva_options *options, json_t *network) {
    if (!network) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for a network");
    lace_span sizes = options->values[LACE_TMVA_INPUT_LAYOUT];
    int64_t height = 0, width = 0;
    (void)lace_tmva_cut(&sizes, '|');
    if (lace_span_integer(lace_tmva_cut(&sizes, '|'), &height) &&
        lace_span_integer(lace_tmva_cut(&sizes, '|'), &width))
        LACE_TRY(lace_json_set(network, "size",
                               json_pack("[II]", (json_int_t)height, (json_int_t)width)));
    return lace_tmva_describe_table(options->no_negative_weights,
                                    json_object_get(network, "input"));
}

/* A fault in the options is reported when the network is booked. */
lace_status lace_tmva_booking_network(lace_span text, json_t **network) {
    lace_tmva_options options = {0};
    lace_status status = lace_tmva_read_options(text, &options);
    *network = json_pack("{s{}}", "input");
    if (status != LACE_ERROR_MEMORY) status = outline(&options, *network);
    lace_buffer_free(&options.line);
    if (status == LACE_OK) return LACE_OK;
    json_decref(*network);
    *network = NULL;
    return status;
}

uint64_t lace_tmva_booking_seed(lace_span text) {
    lace_tmva_options options = {0};
    (void)lace_tmva_read_options(text, &options);
    lace_buffer_free(&options.line);
    return options.seed;
}
