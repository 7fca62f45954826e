/* Results are printed as "key  value" lines, so a new figure needs no code here. Only the layers,
 * the confusion matrix and long lists get more care. */
#include "results.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { KEY_WIDTH = 22, INDENT = 2, LONGEST_LIST = 32 };

/* Prints a name without its control characters, and gives the columns taken. */
static int print_text(const char *text) {
    int width = 0;
    for (const unsigned char *at = (const unsigned char *)text; at && *at; at++) {
        putchar(*at < ' ' ? '?' : *at);
        width += (*at & 0xC0) != 0x80; /* not a continuation byte of UTF-8 */
    }
    return width;
}

static void pad(int width, int column) { printf("%*s", width < column ? column - width : 1, ""); }

static int print_scalar(const json_t *value) {
    const double number = json_number_value(value);
    switch (json_typeof(value)) {
    case JSON_STRING: return print_text(json_string_value(value));
    case JSON_INTEGER: return printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    /* Survey coordinates need their millimetres. */
    case JSON_REAL: return printf(fabs(number) < 1000 ? "%.6g" : "%.10g", number);
    case JSON_TRUE: return printf("true");
    case JSON_FALSE: return printf("false");
    case JSON_NULL: return printf("?");
    default: return printf("...");
    }
}

static int print_list(const json_t *list, const char *separator) {
    const size_t count = json_array_size(list);
    int width = 0;
    for (size_t i = 0; i < count && i < LONGEST_LIST; i++) {
        if (i) width += printf("%s", separator);
        width += print_scalar(json_array_get(list, i));
    }
    if (count > LONGEST_LIST) width += printf("%s... (%zu in all)", separator, count);
    return width;
}

static void print_layers(const json_t *layers) {
    enum { TYPE = 24, SIZE = 46, CHANNELS = 64, PARAMETERS = 74, ACTIVATION = 86 };
    printf("\n%-*s%-*s%-*s%-*s%-*sactivation\n", TYPE, "layer", SIZE - TYPE, "type",
           CHANNELS - SIZE, "field", PARAMETERS - CHANNELS, "channels", ACTIVATION - PARAMETERS,
           "parameters");
    bool unknown = false;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const json_t *size = json_object_get(layer, "size");
        pad(print_scalar(json_object_get(layer, "name")), TYPE);
        pad(print_scalar(json_object_get(layer, "type")), SIZE - TYPE);
        pad(json_is_array(size) ? print_list(size, "x") : printf("unbounded"), CHANNELS - SIZE);
        pad(print_scalar(json_object_get(layer, "channels")), PARAMETERS - CHANNELS);
        pad(print_scalar(json_object_get(layer, "parameters")), ACTIVATION - PARAMETERS);
        print_scalar(json_object_get(layer, "activation"));
        putchar('\n');
        unknown |= json_is_null(json_object_get(layer, "parameters"));
    }
    if (unknown) puts("\n? depends on the training data");
}

static void print_confusion(const json_t *rows, const json_t *classes, int indent) {
    const size_t count = json_array_size(rows);
    int width = 0;
    for (size_t cell = 0; cell < count * count; cell++) {
        const json_t *value = json_array_get(json_array_get(rows, cell / count), cell % count);
        const int digits = snprintf(NULL, 0, "%.0f", json_number_value(value));
        if (digits > width) width = digits;
    }
    printf("%*sconfusion (a row for each true class; the columns are the guesses, in the same "
           "order)\n",
           indent, "");
    for (size_t truth = 0; truth < count; truth++) {
        pad(printf("%*s", indent + INDENT, "") + print_scalar(json_array_get(classes, truth)),
            KEY_WIDTH + 2 * indent);
        for (size_t guess = 0; guess < count; guess++)
            printf("%s%*.0f", guess ? " " : "", width,
                   json_number_value(json_array_get(json_array_get(rows, truth), guess)));
        putchar('\n');
    }
}

static void print_members(json_t *object, int indent) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(object, key, value) {
        if (!indent && !strcmp(key, "layers")) continue;
        if (!strcmp(key, "confusion") && json_is_array(value)) {
            if (json_array_size(value) <= LONGEST_LIST)
                print_confusion(value, json_object_get(object, "classes"), indent);
            continue;
        }
        const int width = printf("%*s", indent, "") + print_text(key);
        if (json_is_object(value) && json_object_size(value) <= LONGEST_LIST) {
            putchar('\n');
            print_members(value, indent + INDENT);
            continue;
        }
        pad(width, KEY_WIDTH);
        if (json_is_object(value))
            printf("%zu entries: see --json", json_object_size(value));
        else if (json_is_array(value))
            print_list(value, ", ");
        else if (json_is_null(value) && !strcmp(key, "size"))
            printf("unbounded");
        else
            print_scalar(value);
        putchar('\n');
    }
}

static void drop_detail(json_t *scores) {
    static const char *const detail[] = {"classes", "iou", "precision", "recall", "confusion"};
    const char *name = NULL;
    json_t *own = NULL;
    for (size_t i = 0; i < sizeof detail / sizeof *detail; i++) json_object_del(scores, detail[i]);
    json_object_foreach(json_object_get(scores, "losses"), name, own) drop_detail(own);
}

/* Training has shown its epochs already, and its report has the detail. */
static void shorten_training(json_t *result) {
    static const char *const shown[] = {"history",   "device",  "processor", "precision",
                                        "threads",   "samples", "held_out",  "step",
                                        "processes", "exchange"};
    const char *key = NULL;
    json_t *scores = NULL;
    for (size_t i = 0; i < sizeof shown / sizeof *shown; i++) json_object_del(result, shown[i]);
    json_object_foreach(result, key, scores) drop_detail(scores);
}

bool print_result(const char *json) {
    json_t *result = json_loads(json, 0, NULL);
    if (!result) return false;
    if (json_object_get(result, "history")) shorten_training(result);
    json_t *recipes = json_object_get(result, "recipes");
    print_members(recipes ? recipes : result, 0);
    if (json_object_get(result, "layers")) print_layers(json_object_get(result, "layers"));
    json_decref(result);
    return true;
}
