/* Curves over the epochs, as SVG. */
#include "report/report.h"

#include <math.h>
#include <stdio.h>

enum { WIDTH = 460, HEIGHT = 290, LEFT = 58, RIGHT = 445, TOP = 30, BOTTOM = 250 };
enum { TICKS = 5, MOST_MARKED_EPOCHS = 30, LEGEND_STEP = 100 };

static const struct {
    const char *prefix, *name, *color;
} series[] = {{"", "training", "#2563b0"},
              {"validation_", "validation", "#c77700"},
              {"test_", "test", "#18864b"}};

typedef struct chart {
    const json_t *history;
    const char *key;
    double factor;
    int epochs;
    double top, tick; /* of the vertical axis, which starts at 0 */
} chart;

static double value_of(const chart *plot, int line, int epoch) {
    char key[LACE_MESSAGE_BYTES];
    snprintf(key, sizeof key, "%s%s", series[line].prefix, plot->key);
    return plot->factor * lace_figure_get(json_array_get(plot->history, epoch - 1), key);
}

/* The least of 1, 2 and 5 times a power of ten that covers `span` in a few steps. */
static double tick_for(double span) {
    const double power = pow(10, floor(log10(span / TICKS)));
    const double needed = span / TICKS / power;
    return power * (needed <= 1 ? 1 : needed <= 2 ? 2 : needed <= 5 ? 5 : 10);
}

static double x_of(const chart *plot, int epoch) {
    return LEFT + (RIGHT - LEFT) * (double)epoch / plot->epochs;
}

static double y_of(const chart *plot, double value) {
    return BOTTOM - (BOTTOM - TOP) * fmax(value, 0) / plot->top;
}

static void write_axes(lace_buffer *html, const chart *plot) {
    for (int tick = 0; tick <= lround(plot->top / plot->tick); tick++) {
        const double y = y_of(plot, tick * plot->tick);
        lace_buffer_print(
            html,
            "<path d=\"M%d %.1fH%d\" stroke=\"#ddd\"/>"
            "<text x=\"%d\" y=\"%.1f\" dx=\"-6\" dy=\"4\" text-anchor=\"end\">%g</text>\n",
            LEFT, y, RIGHT, LEFT, y, tick * plot->tick);
    }
    const int step = (int)fmax(tick_for(plot->epochs), 1);
    for (int epoch = step; epoch <= plot->epochs; epoch += step)
        lace_buffer_print(html,
                          "<text x=\"%.1f\" y=\"%d\" dy=\"16\" text-anchor=\"middle\">%d</text>\n",
                          x_of(plot, epoch), BOTTOM, epoch);
    lace_buffer_print(html,
                      "<text x=\"%d\" y=\"%d\" dy=\"-6\" text-anchor=\"middle\">epoch</text>\n",
                      (LEFT + RIGHT) / 2, HEIGHT);
}

static void write_line(lace_buffer *html, const chart *plot, int line, int place) {
    const char *color = series[line].color;
    lace_buffer_print(html, "<text x=\"%d\" y=\"%d\" fill=\"%s\">&#9679; %s</text>\n",
                      LEFT + place * LEGEND_STEP, TOP / 2, color, series[line].name);
    lace_buffer_print(html, "<polyline fill=\"none\" stroke-width=\"2\" stroke=\"%s\" points=\"",
                      color);
    for (int epoch = 1; epoch <= plot->epochs; epoch++)
        if (!isnan(value_of(plot, line, epoch)))
            lace_buffer_print(html, "%.1f,%.1f ", x_of(plot, epoch),
                              y_of(plot, value_of(plot, line, epoch)));
    lace_buffer_print(html, "\"/>\n");
    for (int epoch = 1; plot->epochs <= MOST_MARKED_EPOCHS && epoch <= plot->epochs; epoch++) {
        const double value = value_of(plot, line, epoch);
        if (isnan(value)) continue;
        lace_buffer_print(
            html,
            "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=\"%s\"><title>%.4g</title></circle>\n",
            x_of(plot, epoch), y_of(plot, value), color, value);
    }
}

void lace_chart_write(lace_buffer *html, const json_t *history, const char *key, const char *title,
                      double factor) {
    chart plot = {history, key, factor, (int)json_array_size(history)};
    double highest[LACE_COUNT_OF(series)], top = NAN;
    for (int line = 0; line < LACE_COUNT_OF(series); line++) {
        highest[line] = NAN;
        for (int epoch = 1; epoch <= plot.epochs; epoch++)
            highest[line] = fmax(highest[line], value_of(&plot, line, epoch));
        top = fmax(top, highest[line]);
    }
    if (isnan(top)) return;
    if (!isnormal(top) || top < 0) top = 1;
    plot.tick = tick_for(top);
    plot.top = plot.tick * ceil(top / plot.tick);

    lace_buffer_print(html,
                      "<figure><figcaption>%s</figcaption>"
                      "<svg width=\"%d\" height=\"%d\" font-size=\"12\" role=\"img\">\n",
                      title, WIDTH, HEIGHT);
    write_axes(html, &plot);
    for (int line = 0, place = 0; line < LACE_COUNT_OF(series); line++)
        if (!isnan(highest[line])) write_line(html, &plot, line, place++);
    lace_buffer_print(html, "</svg></figure>\n");
}
