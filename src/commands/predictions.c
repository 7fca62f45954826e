#include "commands/predictions.h"

#include "base/path.h"
#include "report/scores.h"

#include <math.h>
#include <string.h>

enum { FLUSH_BYTES = 1 << 16 };

/* Writes a field and its comma. What a spreadsheet would run as a formula gets an apostrophe. */
static void put_name(lace_buffer *line, const char *name) {
    double number = 0;
    const bool formula =
        name[0] && strchr("=+-@\t\r", name[0]) && !lace_span_double(lace_span_of(name), &number);
    const bool quoted = strpbrk(name, ",;\"\t\r\n") != NULL;
    if (quoted) lace_buffer_append(line, "\"", 1);
    if (formula) lace_buffer_append(line, "'", 1);
    for (const char *quote; (quote = strchr(name, '"')); name = quote + 1)
        lace_buffer_print(line, "%.*s\"\"", (int)(quote - name), name);
    lace_buffer_print(line, "%s%s,", name, quoted ? "\"" : "");
}

static void put_number(lace_buffer *line, double value) {
    lace_buffer_print(line, "%.9g,", isnan(value) ? NAN : value); /* never "-nan" */
}

/* A survey's coordinates need more digits than a float has. */
static void put_coordinate(lace_buffer *line, double value) {
    if (value == (float)value && fabs(value) < 1e4)
        put_number(line, value);
    else
        lace_buffer_print(line, "%.15g,", isnan(value) ? NAN : value);
}

static void put_node(lace_predictions *out, int32_t node) {
    const char *name = lace_class_tree_name(&out->tree, node);
    if (name[0])
        put_name(&out->pending, name);
    else
        lace_buffer_print(&out->pending, "%d,", node);
}

/* The last comma ends the line. */
static void end_line(lace_buffer *line) {
    if (line->status == LACE_OK) line->data[line->size - 1] = '\n';
}

static void put_output_names(lace_predictions *out) {
    const lace_dataset *dataset = out->sweep->dataset;
    const json_t *input = json_object_get(lace_model_json(dataset->model), "input");
    const json_t *targets = json_object_get(input, "targets");
    const int32_t channels = out->sweep->channels;
    for (int32_t c = 0; c < channels; c++) {
        const char *name = dataset->named ? dataset->classes.items[channels == 1 ? 1 : c]
                                          : json_string_value(json_array_get(targets, c));
        if (name && !out->sweep->layer)
            put_name(&out->pending, name);
        else
            lace_buffer_print(&out->pending, "output_%d,", c);
    }
}

static void put_csv_header(lace_predictions *out) {
    const lace_sweep *sweep = out->sweep;
    lace_buffer *line = &out->pending;
    put_name(line, "sample");
    if (sweep->dataset->source->file) put_name(line, "file");
    if (sweep->kind == LACE_ROW_PER_INPUT) put_name(line, "row");
    if (sweep->by_point) lace_buffer_print(line, "x,y,z,");
    for (int32_t axis = 0; sweep->kind == LACE_ROW_PER_SITE && axis < out->sweep->dims; axis++)
        lace_buffer_print(line, "axis_%d,", axis);
    if (out->classifies) put_name(line, "class");
    if (out->options->confidence > 0) lace_buffer_print(line, "node,node_probability,");
    for (int32_t i = 0; i < out->node_count; i++) put_name(line, out->options->nodes[i]);
    put_output_names(out);
    end_line(line);
}

static void put_csv_row(lace_predictions *out, const lace_prediction *prediction) {
    const lace_sweep *sweep = out->sweep;
    lace_buffer *line = &out->pending;
    lace_buffer_print(line, "%lld,", (long long)prediction->sample);
    if (sweep->dataset->source->file)
        put_name(line, lace_dataset_file(sweep->dataset, prediction->sample));
    if (sweep->kind == LACE_ROW_PER_INPUT)
        lace_buffer_print(line, "%lld,", (long long)prediction->row);
    for (int axis = 0; sweep->by_point && axis < 3; axis++)
        put_coordinate(line, prediction->place[axis]);
    for (int32_t axis = 0; prediction->site && axis < out->sweep->dims; axis++)
        lace_buffer_print(line, "%d,", prediction->site[axis]);
    if (out->classifies) {
        const int32_t best = lace_best_class(prediction->values, sweep->channels);
        put_name(line, best < 0 ? "" : sweep->dataset->classes.items[best]);
    }
    if (out->tree.nodes) lace_class_tree_weigh(&out->tree, prediction->values);
    if (out->options->confidence > 0) {
        const int32_t node = lace_class_tree_specific(&out->tree, out->options->confidence);
        put_node(out, node);
        put_number(line, (float)out->tree.mass[node]);
    }
    for (int32_t i = 0; i < out->node_count; i++)
        put_number(line, (float)out->tree.mass[out->nodes[i]]);
    for (int32_t c = 0; c < sweep->channels; c++) put_number(line, prediction->values[c]);
    end_line(line);
}

static void shape_tensors(lace_predictions *out, int64_t rows) {
    const lace_sweep *sweep = out->sweep;
    out->tensors[0] = (lace_stored_tensor){"output", "F32", 2, {rows, sweep->channels}};
    out->tensors[1] = (lace_stored_tensor){"coords", "I32", 2, {rows, 1 + sweep->dims}};
}

static lace_status begin_tensors(lace_predictions *out) {
    const lace_sweep *sweep = out->sweep;
    const int64_t row_bytes = (int64_t)sizeof(float) * (sweep->channels + 1 + sweep->dims);
    shape_tensors(out, INT64_MAX / row_bytes);
    out->stream = (lace_safetensors_stream){out->writer, out->tensors,
                                            sweep->kind == LACE_ROW_PER_SITE ? 2 : 1};
    return lace_safetensors_begin(&out->stream);
}

static lace_status end_tensors(lace_predictions *out) {
    LACE_TRY(out->coords.status);
    lace_writer_write(out->writer, out->coords.data, out->coords.size);
    shape_tensors(out, out->rows);
    return lace_safetensors_end(&out->stream);
}

static void put_binary_row(lace_predictions *out, const lace_prediction *prediction) {
    lace_buffer_append(&out->pending, prediction->values, out->sweep->channels * sizeof(float));
    if (!prediction->site) return;
    const int32_t sample = (int32_t)prediction->sample;
    lace_buffer_append(&out->coords, &sample, sizeof sample);
    lace_buffer_append(&out->coords, prediction->site, out->sweep->dims * sizeof(int32_t));
}

static lace_status find_nodes(lace_predictions *out) {
    const lace_predict_options *options = out->options;
    const lace_sweep *sweep = out->sweep;
    while (options->nodes && options->nodes[out->node_count]) out->node_count++;
    if (!(options->confidence >= 0 && options->confidence <= 1))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the confidence must be from 0 to 1");
    if (!out->node_count && options->confidence == 0) return LACE_OK;
    if (out->binary || sweep->layer)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "tree nodes are columns of the last layer's CSV");
    if (lace_model_gives_probabilities(sweep->dataset->model))
        LACE_TRY(lace_class_tree_open(&sweep->job->run, sweep->dataset, &out->tree));
    if (!out->tree.nodes)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "%s: has no class tree; a softmax can be given one with --hierarchy",
                         options->model);
    LACE_NEW(out->nodes, out->node_count);
    for (int32_t i = 0; i < out->node_count; i++) {
        out->nodes[i] = lace_class_tree_find(&out->tree, options->nodes[i]);
        if (out->nodes[i] < 0)
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "the class tree has no node \"%s\"",
                             options->nodes[i]);
    }
    return LACE_OK;
}

lace_status lace_predictions_open(lace_predictions *out, const lace_predict_options *options,
                                  const lace_sweep *sweep) {
    out->options = options;
    out->sweep = sweep;
    out->binary = options->out && lace_path_has_suffix(options->out, ".safetensors");
    out->classifies = !sweep->layer && (sweep->dataset->named ||
                                        lace_model_gives_probabilities(sweep->dataset->model));
    LACE_TRY(find_nodes(out));
    if (options->out) LACE_TRY(lace_writer_open(options->out, &out->writer));
    if (out->binary) return begin_tensors(out);
    put_csv_header(out);
    return out->pending.status;
}

static lace_status flush(lace_predictions *out) {
    lace_buffer *pending = &out->pending;
    LACE_TRY(pending->status);
    if (out->writer)
        lace_writer_write(out->writer, pending->data, pending->size);
    else if (!out->options->write(out->sweep->job->run.context, pending->data, pending->size))
        return LACE_FAIL(LACE_ERROR_IO, "cannot write the predictions");
    pending->size = 0;
    return LACE_OK;
}

lace_status lace_predictions_add(lace_predictions *out, const lace_prediction *prediction) {
    if (out->binary)
        put_binary_row(out, prediction);
    else
        put_csv_row(out, prediction);
    out->rows++;
    return out->pending.size >= FLUSH_BYTES ? flush(out) : out->pending.status;
}

lace_status lace_predictions_commit(lace_predictions *out) {
    LACE_TRY(flush(out));
    if (out->binary) LACE_TRY(end_tensors(out));
    lace_writer *writer = out->writer;
    out->writer = NULL;
    return writer ? lace_writer_commit(writer) : LACE_OK;
}

void lace_predictions_free(lace_predictions *out) {
    lace_writer_abandon(out->writer);
    lace_buffer_free(&out->pending);
    lace_buffer_free(&out->coords);
    lace_class_tree_free(&out->tree);
    lace_free(out->nodes);
}
