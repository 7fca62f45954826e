#include "report/report.h"

#include "base/file.h"
#include "report/drawing.h"

#include <math.h>
#include <string.h>

enum { THUMBNAIL = 148, MOST_TABLED_CLASSES = 32, MATRIX_PIXELS = 600 };

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
    "<title>lacenet training report</title>\n<style>\n"
    "body{font:15px/1.4 sans-serif;color:#222;max-width:1000px;margin:2em auto;padding:0 1em}\n"
    "table{border-collapse:collapse}td,th{padding:2px 10px 2px 0;text-align:left}\n"
    "th{font-weight:normal;color:#666}figure{display:inline-block;margin:0 14px 14px 0;"
    "vertical-align:top}\n"
    ".matrix{font-size:12px}.matrix td{border:1px solid #eee;padding:3px 5px;text-align:center}\n"
    ".matrix thead th{writing-mode:vertical-rl;text-align:right;padding:4px}\n"
    ".mistake{width:148px;font-size:13px;overflow-wrap:anywhere}img{image-rendering:pixelated}\n"
    "</style></head><body>\n";

static const lace_color WHITE = {{255, 255, 255}}, RIGHT = {{110, 165, 230}},
                        WRONG = {{235, 90, 70}};

typedef struct page {
    const lace_report *report;
    lace_buffer html, png;
    lace_canvas canvas;
    lace_batcher *batcher;
    lace_pool pool;
} page;

static void put_text(lace_buffer *html, const char *text) {
    json_t *valid = lace_any_text(text);
    if (!valid) html->status = LACE_ERROR_MEMORY;
    for (text = json_string_value(valid); text && *text; text++)
        if (strchr("&<>\"'", *text))
            lace_buffer_print(html, "&#%d;", (uint8_t)*text);
        else
            lace_buffer_append(html, text, 1);
    json_decref(valid);
}

static void put_element(lace_buffer *html, const char *tag, const char *text) {
    lace_buffer_print(html, "<%s>", tag);
    put_text(html, text);
    lace_buffer_print(html, "</%s>", tag);
}

static void put_base64(lace_buffer *html, const lace_buffer *bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int64_t first = 0; first < bytes->size; first += 3) {
        const int count = (int)LACE_MIN(bytes->size - first, 3);
        uint32_t bits = 0;
        for (int i = 0; i < count; i++) bits |= (uint8_t)bytes->data[first + i] << (16 - 8 * i);
        for (int i = 0; i < 4; i++)
            lace_buffer_append(html, i <= count ? &digits[bits >> (18 - 6 * i) & 63] : "=", 1);
    }
}

/* Puts the page's canvas in it, and frees that. */
static lace_status put_canvas(page *work, const char *description) {
    work->png.size = 0;
    LACE_TRY(lace_canvas_encode(&work->canvas, &work->png));
    lace_canvas_free(&work->canvas);
    lace_buffer_print(&work->html, "<img alt=\"%s\" src=\"data:image/png;base64,", description);
    put_base64(&work->html, &work->png);
    lace_buffer_print(&work->html, "\">");
    return LACE_OK;
}

/* A row for each number or text of the object. */
static void put_figures(lace_buffer *html, const json_t *object) {
    const char *key = NULL;
    json_t *value = NULL;
    lace_buffer_print(html, "<table>\n");
    json_object_foreach((json_t *)object, key, value) {
        if (!json_is_string(value) && !json_is_number(value)) continue;
        lace_buffer_print(html, "<tr>");
        put_element(html, "th", key);
        if (json_is_string(value))
            put_element(html, "td", json_string_value(value));
        else
            lace_buffer_print(html, json_is_integer(value) ? "<td>%.0f</td>" : "<td>%.5g</td>",
                              json_number_value(value));
        lace_buffer_print(html, "</tr>\n");
    }
    lace_buffer_print(html, "</table>\n");
}

/* The root brings out the rare mistakes. */
static lace_color cell_color(const lace_scores *scores, int32_t truth, int32_t guess) {
    const double share = (double)scores->confusion[truth * scores->classes + guess] /
                         (double)LACE_MAX(scores->counts[truth].truths, 1);
    return lace_color_mix(WHITE, truth == guess ? RIGHT : WRONG, sqrt(share));
}

static void put_confusion_table(lace_buffer *html, const lace_scores *scores) {
    char *const *names = scores->names->items;
    lace_buffer_print(html, "<table class=\"matrix\"><thead><tr><th></th>");
    for (int32_t guess = 0; guess < scores->classes; guess++) put_element(html, "th", names[guess]);
    lace_buffer_print(html, "</tr></thead>\n");
    for (int32_t truth = 0; truth < scores->classes; truth++) {
        lace_buffer_print(html, "<tr>");
        put_element(html, "th", names[truth]);
        for (int32_t guess = 0; guess < scores->classes; guess++) {
            const lace_color color = cell_color(scores, truth, guess);
            /* With a precision of 0, a zero prints as nothing. */
            lace_buffer_print(html, "<td style=\"background:#%02x%02x%02x\">%.0lld</td>",
                              color.rgb[0], color.rgb[1], color.rgb[2],
                              (long long)scores->confusion[truth * scores->classes + guess]);
        }
        lace_buffer_print(html, "</tr>\n");
    }
    lace_buffer_print(html, "</table>\n");
}

static lace_status put_confusion(page *work, const lace_scores *scores) {
    lace_buffer_print(&work->html, "<h2>Confusion matrix</h2>\n"
                                   "<p>A row for each true class, a column for each guess.</p>\n");
    if (scores->classes <= MOST_TABLED_CLASSES) {
        put_confusion_table(&work->html, scores);
        return LACE_OK;
    }
    const int32_t cell = LACE_MAX(MATRIX_PIXELS / scores->classes, 1);
    LACE_TRY(lace_canvas_create(&work->canvas, cell * scores->classes, cell * scores->classes));
    for (int32_t truth = 0; truth < scores->classes; truth++)
        for (int32_t guess = 0; guess < scores->classes; guess++)
            lace_canvas_fill(&work->canvas, (lace_box){guess * cell, truth * cell, cell, cell},
                             cell_color(scores, truth, guess));
    return put_canvas(work, "confusion matrix");
}

static lace_status put_mistake(page *work, const lace_scores *scores, const lace_mistake *mistake) {
    const lace_dataset *dataset = scores->dataset;
    const lace_batch_request request = {&mistake->sample, 1};
    lace_filled_batch sample;
    lace_drawing drawing;
    lace_pool_reset(&work->pool);
    LACE_TRY(lace_batcher_fill(work->batcher, &request, &sample));
    LACE_TRY(lace_drawing_of_sample(dataset, &sample.batch, &work->pool, &drawing));
    LACE_TRY(lace_canvas_create(&work->canvas, THUMBNAIL, THUMBNAIL));
    LACE_TRY(lace_drawing_paint(&drawing, &work->canvas, (lace_box){0, 0, THUMBNAIL, THUMBNAIL}));

    lace_buffer *html = &work->html;
    lace_buffer_print(html, "<figure class=\"mistake\">");
    LACE_TRY(put_canvas(work, "the sample"));
    lace_buffer_print(html, "<figcaption>Sample %lld is ", (long long)mistake->sample);
    put_element(html, "b", scores->names->items[mistake->truth]);
    lace_buffer_print(html, " (%.2f), taken for ", mistake->truth_score);
    put_element(html, "b", scores->names->items[mistake->guess]);
    lace_buffer_print(html, " (%.2f)</figcaption></figure>\n", mistake->guess_score);
    return LACE_OK;
}

static lace_status put_detail(page *work, const lace_scores *scores, const json_t *figures) {
    lace_buffer *html = &work->html;
    if (!json_object_get(figures, "accuracy")) return LACE_OK;
    if (scores->confusion) LACE_TRY(put_confusion(work, scores));
    if (!scores->per_sample) {
        lace_buffer_print(html, "<h2>Intersection over union</h2>\n");
        put_figures(html, json_object_get(figures, "iou"));
        return LACE_OK;
    }
    lace_buffer_print(html, "<h2>Worst mistakes</h2>\n%s",
                      scores->worst_count ? "" : "<p>None.</p>\n");
    if (!work->batcher) LACE_TRY(lace_dataset_batcher(scores->dataset, 1, &work->batcher));
    for (int32_t i = 0; i < scores->worst_count; i++)
        LACE_TRY(put_mistake(work, scores, &scores->worst[i]));
    return LACE_OK;
}

static lace_status put_scores(page *work, const lace_scorecard *card) {
    const lace_report *report = work->report;
    const json_t *figures = json_object_get(report->result, report->scored);
    lace_buffer *html = &work->html;
    lace_buffer_print(html, "<h2>Scores on the %s data</h2>\n",
                      strcmp(report->scored, "train") ? report->scored : "training");
    put_figures(html, figures);
    if (!lace_model_has_heads(card->model)) return put_detail(work, card->losses, figures);
    for (const lace_scores *scores = card->losses; scores < card->losses + card->count; scores++) {
        const json_t *own = json_object_get(json_object_get(figures, "losses"), scores->info->name);
        put_element(html, "h1", scores->info->name);
        put_figures(html, own);
        LACE_TRY(put_detail(work, scores, own));
    }
    return LACE_OK;
}

static void put_curves(lace_buffer *html, const lace_report *report) {
    const lace_model *model = report->model;
    const bool heads = lace_model_has_heads(model);
    lace_buffer_print(html, "<h2>Curves</h2>\n");
    if (heads) lace_chart_write(html, report->history, "loss", "Weighted sum of the losses", 1);
    for (int32_t i = 0; i < lace_model_describe(model)->loss_count; i++) {
        if (heads) put_element(html, "h3", lace_model_loss(model, i)->name);
        lace_chart_write(html, report->history, lace_loss_key(model, i, "", "loss").text, "Loss",
                         1);
        lace_chart_write(html, report->history, lace_loss_key(model, i, "", "error").text,
                         "Error, in percent", 100);
    }
}

static lace_status write_page(page *work, const char *path) {
    const lace_report *report = work->report;
    lace_buffer *html = &work->html;
    lace_buffer_print(html, "%s<h1>Training report</h1>\n<p>", HEAD);
    put_element(html, "code", report->network);
    lace_buffer_print(html, " trained on ");
    put_element(html, "code", report->data);
    lace_buffer_print(html, " by lacenet %s.</p>\n", lace_version());
    put_figures(html, report->result);
    put_curves(html, report);
    if (report->card) LACE_TRY(put_scores(work, report->card));
    lace_buffer_print(html, "</body></html>\n");
    LACE_TRY(html->status);
    return lace_file_write(path, html->data, html->size);
}

lace_status lace_report_write(const lace_report *report, const char *path) {
    page work = {report};
    const lace_status status = write_page(&work, path);
    lace_buffer_free(&work.html);
    lace_buffer_free(&work.png);
    lace_canvas_free(&work.canvas);
    lace_batcher_free(work.batcher);
    lace_pool_free(&work.pool);
    return status;
}
