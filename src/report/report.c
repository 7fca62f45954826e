#include "report/report.h"

#include "base/file.h"
#include "report/drawing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { THUMBNAIL = 148, MOST_TABLED_CLASSES = 32, MATRIX_PIXELS = 600 };

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
    "<title>lacenet report</title>\n<style>\n"
    "body{font:15px/1.4 sans-serif;color:#222;max-width:1000px;margin:2em auto;padding:0 1em}\n"
    "table{border-collapse:collapse}td,th{padding:2px 10px 2px 0;text-align:left}\n"
    "th{font-weight:normal;color:#666}figure{display:inline-block;margin:0 14px 14px 0;"
    "vertical-align:top}\n"
    ".matrix{font-size:12px}.matrix td{border:1px solid #eee;padding:3px 5px;text-align:center}\n"
    ".matrix thead th{writing-mode:vertical-rl;text-align:right;padding:4px}\n"
    ".mistake{width:148px;font-size:13px;overflow-wrap:anywhere}img{image-rendering:pixelated}\n"
    ".map{margin-right:8px}.map figcaption{max-width:490px}.key{margin-right:12px}\n"
    ".key,.key b{display:inline-block}.key b{width:16px;height:12px;margin-right:4px}\n"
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

static void put_classes(lace_buffer *html, const json_t *figures) {
    static const char *const keys[] = {"iou", "precision", "recall"};
    const char *name = NULL;
    json_t *iou = NULL;
    lace_buffer_print(html, "<h2>Classes</h2>\n<table><tr><th></th><th>IoU</th><th>precision</th>"
                            "<th>recall</th></tr>\n");
    json_object_foreach(json_object_get(figures, "iou"), name, iou) {
        lace_buffer_print(html, "<tr>");
        put_element(html, "th", name);
        for (int i = 0; i < LACE_COUNT_OF(keys); i++) {
            const double share = lace_figure_get(json_object_get(figures, keys[i]), name);
            lace_buffer_print(html, isnan(share) ? "<td></td>" : "<td>%.3f</td>", share);
        }
        lace_buffer_print(html, "</tr>\n");
    }
    lace_buffer_print(html, "</table>\n");
}

static void put_key(lace_buffer *html, lace_color color, const char *text) {
    lace_buffer_print(html, "<span class=\"key\"><b style=\"background:#%02x%02x%02x\"></b>",
                      color.rgb[0], color.rgb[1], color.rgb[2]);
    put_text(html, text);
    lace_buffer_print(html, "</span> ");
}

static void put_legend(lace_buffer *html, const lace_scores *scores, lace_cloud_theme theme) {
    enum { STEPS = 5 };
    const bool truth = theme == LACE_THEME_TRUTH, errors = theme == LACE_THEME_ERRORS;
    char title[LACE_MESSAGE_BYTES];
    for (int step = 0; theme == LACE_THEME_CONFIDENCE && step <= STEPS; step++) {
        snprintf(title, sizeof title, "%d%%", 100 * step / STEPS);
        put_key(html, lace_ramp_color((double)step / STEPS), title);
    }
    if (errors) put_key(html, lace_right_color, "right");
    if (errors) put_key(html, lace_wrong_color, "wrong");
    for (int32_t c = 0; theme <= LACE_THEME_PREDICTION && c < scores->classes; c++) {
        lace_class_title(scores->dataset, c, title, sizeof title);
        if (truth ? scores->counts[c].truths : scores->counts[c].guesses)
            put_key(html, lace_class_color(scores->dataset, c), title);
    }
    if (truth && scores->lacking.names.count)
        put_key(html, lace_class_color(scores->dataset, -2), "a class that the model lacks");
    if ((truth || errors) && scores->ignored)
        put_key(html, lace_class_color(scores->dataset, -1), "not scored");
}

static lace_status put_maps(page *work, const lace_scores *scores) {
    enum { MAP_PIXELS = 490 };
    static const char *const titles[] = {"Classes in the file", "Prediction", "Errors",
                                         "Confidence"};
    lace_cloud_picture *picture = work->report->picture;
    lace_buffer *html = &work->html;
    if (picture->count == 0) return LACE_OK;
    LACE_TRY(lace_cloud_picture_frame(picture, MAP_PIXELS));
    lace_buffer_print(html, "<h2>Maps</h2>\n%s",
                      picture->stacked ? "<p>Of the first cloud.</p>\n" : "");
    for (int theme = 0; theme < LACE_COUNT_OF(titles); theme++) {
        LACE_TRY(lace_canvas_create(&work->canvas, picture->width, picture->height));
        lace_cloud_picture_paint(picture, scores->dataset, theme, &work->canvas, 0, 0);
        lace_buffer_print(html, "<figure class=\"map\"><h3>%s</h3>", titles[theme]);
        LACE_TRY(put_canvas(work, titles[theme]));
        lace_buffer_print(html, "<figcaption>");
        put_legend(html, scores, theme);
        lace_buffer_print(html, "</figcaption></figure>");
    }
    return LACE_OK;
}

static lace_status put_detail(page *work, const lace_scores *scores, const json_t *figures) {
    lace_buffer *html = &work->html;
    if (!json_object_get(figures, "accuracy")) return LACE_OK;
    if (scores->confusion) LACE_TRY(put_confusion(work, scores));
    if (!scores->per_sample) {
        put_classes(html, figures);
        return scores == work->report->card->losses ? put_maps(work, scores) : LACE_OK;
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
    const char *scored = report->scored;
    const json_t *figures = scored ? json_object_get(report->result, scored) : report->result;
    lace_buffer *html = &work->html;
    if (scored)
        lace_buffer_print(html, "<h2>Scores on the %s data</h2>\n",
                          strcmp(scored, "train") ? scored : "training");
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
    lace_buffer_print(html, "%s<h1>%s report</h1>\n<p>", HEAD,
                      report->history ? "Training" : "Evaluation");
    put_element(html, "code", report->network);
    lace_buffer_print(html, report->history ? " trained on " : " scored on ");
    put_element(html, "code", report->data);
    lace_buffer_print(html, " by lacenet %s.</p>\n", lace_version());
    if (report->history) put_figures(html, report->result);
    if (report->history) put_curves(html, report);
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
