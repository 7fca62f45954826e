#include "console.h"

#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { LINE_BYTES = 2048, BAR_CELLS = 16, PLAIN_LINE_SECONDS = 30, PATIENCE_SECONDS = 2 };

static struct {
    bool quiet, terminal, bar_showing;
    long long epochs;
    time_t last_line;
    char stage[sizeof "validate"];
    time_t stage_began;
} console;

static volatile sig_atomic_t stop_asked;

/* Schedulers often send a signal twice, so only a later one ends the program on the spot. */
static void note_signal(int number) {
    static volatile time_t first;
    if (!stop_asked) first = time(NULL);
    stop_asked = 1;
    if (time(NULL) - first <= PATIENCE_SECONDS) return;
    signal(number, SIG_DFL);
    raise(number);
}

void console_catch_signals(void) {
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL); /* mpirun passes this one on, and then waits */
}

void console_clear(void) {
    if (console.bar_showing) fputs("\r\033[K", stderr);
    console.bar_showing = false;
}

typedef struct line {
    char text[LINE_BYTES];
} line;

__attribute__((format(printf, 2, 3))) static void add(line *to, const char *format, ...) {
    const size_t length = strlen(to->text);
    va_list values;
    va_start(values, format);
    vsnprintf(to->text + length, sizeof to->text - length, format, values);
    va_end(values);
}

/* Names out of files must neither break the line nor steer the terminal. */
static void print_line(const char *heading, line *message) {
    for (char *at = message->text; *at; at++)
        if ((unsigned char)*at < ' ') *at = '?';
    console_clear();
    fprintf(stderr, "%s%s\n", heading, message->text);
    console.last_line = time(NULL);
}

bool complain(const char *format, ...) {
    line message;
    va_list values;
    va_start(values, format);
    vsnprintf(message.text, sizeof message.text, format, values);
    va_end(values);
    print_line("lacenet: error: ", &message);
    return false;
}

static bool warn(void *context, const char *text) {
    (void)context;
    line message = {""};
    add(&message, "%s", text);
    print_line("lacenet: warning: ", &message);
    return true;
}

static double figure(const json_t *figures, const char *key) {
    const json_t *value = json_object_get(figures, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Each of several losses has keys such as "test_loss.NAME" and "test_error.NAME". */
static void add_score(line *to, const json_t *figures, const char *heading, const char *loss_key,
                      const char *error_key) {
    const double loss = figure(figures, loss_key), error = figure(figures, error_key);
    if (!isnan(loss)) add(to, "  %sloss %.4f", heading, loss);
    if (!isnan(error)) add(to, "  error %.2f%%", 100 * error);
    const size_t length = strlen(loss_key);
    const char *key = NULL;
    json_t *value = NULL;
    int named = 0;
    json_object_foreach((json_t *)figures, key, value) {
        if (strncmp(key, loss_key, length) != 0 || key[length] != '.' || json_is_null(value))
            continue;
        line own_error = {""};
        add(&own_error, "%s%s", error_key, key + length);
        add(to, "%s%s %.4f", named++ ? "; " : " (", key + length + 1, json_number_value(value));
        if (!isnan(figure(figures, own_error.text)))
            add(to, ", error %.2f%%", 100 * figure(figures, own_error.text));
    }
    if (named) add(to, ")");
}

static void add_figures(line *to, const json_t *figures) {
    const double speed = figure(figures, "samples_per_second");
    const double work = figure(figures, "multiply_adds_per_sample");
    const double active = figure(figures, "active_share");
    add_score(to, figures, "", "loss", "error");
    add_score(to, figures, "| validation ", "validation_loss", "validation_error");
    add_score(to, figures, "| test ", "test_loss", "test_error");
    if (!isnan(speed)) add(to, "  | %.*f samples/s", speed < 100 ? 2 : 0, speed);
    if (!isnan(work)) {
        const int thousands = work < 1e3 ? 0 : work < 1e6 ? 1 : work < 1e9 ? 2 : 3;
        add(to, "  %.3g%s multiply-adds/sample", work / pow(1e3, thousands),
            (const char *[]){"", "k", "M", "G"}[thousands]);
    }
    if (!isnan(active)) add(to, "  %.3g%% of sites active", 100 * active);
}

static void describe_start(line *to, const json_t *figures) {
    console.epochs = (long long)figure(figures, "epochs");
    add(to, "training %.0f parameters on %.0f sample%s", figure(figures, "parameters"),
        figure(figures, "samples"), figure(figures, "samples") == 1 ? "" : "s");
    if (figure(figures, "held_out") > 0)
        add(to, " (%.0f more held out)", figure(figures, "held_out"));
    add(to, ": %s (%s), %s, %.0f thread%s", json_string_value(json_object_get(figures, "device")),
        json_string_value(json_object_get(figures, "processor")),
        json_string_value(json_object_get(figures, "precision")), figure(figures, "threads"),
        figure(figures, "threads") == 1 ? "" : "s");
    if (figure(figures, "processes") > 0)
        add(to, "; %.0f process%s over %s", figure(figures, "processes"),
            figure(figures, "processes") == 1 ? "" : "es",
            json_string_value(json_object_get(figures, "exchange")));
    if (figure(figures, "step") > 0) add(to, "; resuming after step %.0f", figure(figures, "step"));
}

static void add_bar(line *to, double share) {
    add(to, " [");
    for (int cell = 0; cell < BAR_CELLS; cell++) add(to, cell < share * BAR_CELLS ? "#" : "-");
    add(to, "]");
}

/* Training has its epochs to go by. */
static void add_time_left(line *to, const char *stage, double share) {
    enum { MINUTE = 60, HOUR = 3600, SETTLING_SECONDS = 3 };
    if (strcmp(console.stage, stage) != 0) {
        snprintf(console.stage, sizeof console.stage, "%s", stage);
        console.stage_began = time(NULL);
    }
    const time_t spent = time(NULL) - console.stage_began;
    if (console.epochs || spent < SETTLING_SECONDS || !(share > 0)) return;
    const long long left = llround((double)spent * (1 - share) / share);
    add(to, "  %lld:%02lld:%02lld left", left / HOUR, left % HOUR / MINUTE, left % MINUTE);
}

static void draw_bar(const line *bar) {
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\033[K", (window.ws_col ? window.ws_col : 80) - 1, bar->text);
    console.bar_showing = true;
}

static void show(const lace_progress *progress, const json_t *figures) {
    line text = {""};
    if (!strcmp(progress->stage, "start")) {
        describe_start(&text, figures);
        print_line("", &text);
        return;
    }
    const bool finished = !strcmp(progress->stage, "epoch");
    const double share = (double)progress->done / (double)progress->total;
    if (isnan(figure(figures, "epoch")))
        add(&text, "%s", progress->stage);
    else
        add(&text, "epoch %.0f/%lld", figure(figures, "epoch"), console.epochs);
    if (!finished && console.terminal) add_bar(&text, share);
    if (!finished) add(&text, " %3.0f%%", floor(100 * share));
    add_time_left(&text, progress->stage, share);
    add_figures(&text, figures);
    if (!finished && console.terminal)
        draw_bar(&text);
    else if (finished || time(NULL) - console.last_line >= PLAIN_LINE_SECONDS)
        print_line("", &text);
}

static bool report(void *context, const lace_progress *progress) {
    (void)context;
    json_t *figures = console.quiet ? NULL : json_loads(progress->figures, 0, NULL);
    if (figures) show(progress, figures);
    json_decref(figures);
    return !stop_asked;
}

void console_attach(lace_run_options *run, bool quiet) {
    const char *terminal = getenv("TERM");
    console.quiet = quiet;
    console.terminal = isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
    console.last_line = time(NULL);
    run->progress = report;
    run->warning = warn;
}
