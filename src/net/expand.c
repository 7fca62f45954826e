#include "net/expand.h"

#include "net/graph.h"

#include <string.h>

enum { DEEPEST = 16, MOST_ENTRIES = 4 * LACE_MAX_LAYERS };
/* In values: a network may grow to this many, and so many times its own. */
enum { FREE_GROWTH = 1 << 20, MOST_GROWTH = 8 };

typedef struct expansion {
    const json_t *blocks;
    json_t *layers;
    json_t *channels;     /* by layer name, as far as shortcuts need them; 0 where unknown */
    json_t *keep;         /* holds temporary values until the end */
    const char *previous; /* what a layer without "inputs" reads */
    const char *written;  /* the last layer in `layers` */
    int32_t entries;
    int64_t room; /* for more values */
} expansion;

typedef struct scope {
    const struct scope *outer;
    const char *prefix;
    json_t *names; /* from local names to the layers that they mean */
    const json_t *parameters;
    int depth;
} scope;

static lace_status expand_list(expansion *all, const scope *here, const json_t *list);

/* Long text counts as several. */
static int64_t count_values(const json_t *value) {
    enum { TEXT_BYTES = 32 };
    int64_t count = 1 + (int64_t)json_string_length(value) / TEXT_BYTES;
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach((json_t *)value, key, member) {
        count += count_values(member) + (int64_t)strlen(key) / TEXT_BYTES;
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        count += count_values(json_array_get(value, i));
    return count;
}

/* Blocks that pass a parameter on several times would otherwise grow without bound. */
static lace_status make_room(expansion *all, const json_t *copied) {
    all->room -= count_values(copied);
    if (all->room >= 0) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "the network is too large once its blocks are written out");
}

/* Takes over a new value, which lasts as long as the expansion. */
static lace_status keep(expansion *all, json_t *value, json_t **kept) {
    *kept = value;
    LACE_TRY(lace_json_append(all->keep, value));
    return make_room(all, value);
}

static const char *meaning_of(const scope *here, const char *name) {
    for (; here; here = here->outer)
        if (json_object_get(here->names, name))
            return json_string_value(json_object_get(here->names, name));
    return name;
}

static lace_status look_up_parameter(expansion *all, const scope *here, const json_t *value,
                                     json_t **found) {
    const char *text = json_string_value(value);
    *found = NULL;
    if (!text || text[0] != '$' || !here->outer) return LACE_OK;
    for (; here && !*found; here = here->outer)
        *found = json_object_get(here->parameters, text + 1);
    if (*found) return make_room(all, *found);
    return LACE_FAIL(LACE_ERROR_DATA, "\"%.60s\" is not given under \"with\"", text);
}

/* Replaces each "$name" inside an object or a list. */
static lace_status substitute(expansion *all, const scope *here, json_t *container, int depth) {
    json_t *value = NULL, *found = NULL;
    const char *key = NULL;
    size_t index = 0;
    if (depth > 2) return LACE_OK;
    json_object_foreach(container, key, value) {
        LACE_TRY(look_up_parameter(all, here, value, &found));
        LACE_TRY(found ? lace_json_set(container, key, json_deep_copy(found))
                       : substitute(all, here, value, depth + 1));
    }
    json_array_foreach(container, index, value) {
        LACE_TRY(look_up_parameter(all, here, value, &found));
        if (found && json_array_set(container, index, found) != 0) return LACE_ERROR_MEMORY;
    }
    return LACE_OK;
}

static lace_status translate(expansion *all, const scope *here, json_t *name) {
    if (!json_is_string(name)) return LACE_OK; /* for the layer's fields to refuse */
    const char *meant = meaning_of(here, json_string_value(name));
    if (json_string_set(name, meant) == 0) return make_room(all, name);
    return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory");
}

static const char *first_input(const expansion *all, const json_t *entry) {
    const char *name = json_string_value(json_array_get(json_object_get(entry, "inputs"), 0));
    return name ? name : all->previous;
}

static bool has_type(const json_t *entry, const char *type) {
    const char *given = json_string_value(json_object_get(entry, "type"));
    return given && strcmp(given, type) == 0;
}

static double channels_of(const expansion *all, const char *name) {
    return name ? json_number_value(json_object_get(all->channels, name)) : 0;
}

static double guess_channels(const expansion *all, const json_t *layer) {
    if (json_object_get(layer, "channels"))
        return json_number_value(json_object_get(layer, "channels"));
    if (has_type(layer, "points")) return channels_of(all, "input");
    if (has_type(layer, "flatten") || has_type(layer, "tree_linear")) return 0;
    if (!has_type(layer, "concat")) return channels_of(all, first_input(all, layer));
    const json_t *inputs = json_object_get(layer, "inputs");
    double sum = 0;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const double part = channels_of(all, json_string_value(json_array_get(inputs, i)));
        if (part == 0) return 0;
        sum += part;
    }
    return fmin(sum, LACE_MAX_CHANNELS);
}

/* "<prefix><name>", or without a name "<prefix><kind><position>". */
static lace_status full_name(expansion *all, const scope *here, const json_t *name,
                             const char *kind, json_t **full) {
    if (name && !json_is_string(name)) return LACE_FAIL(LACE_ERROR_DATA, "\"name\" must be text");
    return keep(all,
                name ? json_sprintf("%s%s", here->prefix, json_string_value(name))
                     : json_sprintf("%s%s%zu", here->prefix, kind ? kind : "layer",
                                    json_array_size(all->layers)),
                full);
}

static lace_status write_layer(expansion *all, const scope *here, json_t *entry) {
    json_t *name = NULL, *layer = NULL;
    LACE_TRY(full_name(all, here, json_object_get(entry, "name"),
                       json_string_value(json_object_get(entry, "type")), &name));
    LACE_TRY(keep(all, json_pack("{s:O}", "name", name), &layer));
    /* Not json_object_update_missing, which leaves keys out when memory is short. */
    if (json_object_update(layer, entry) != 0) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory");
    LACE_TRY(lace_json_set(layer, "name", json_incref(name)));
    const bool reads = !has_type(layer, "input") && !has_type(layer, "points");
    if (reads && !json_object_get(layer, "inputs") && strcmp(all->previous, all->written) != 0)
        LACE_TRY(lace_json_set(layer, "inputs", json_pack("[s]", all->previous)));
    LACE_TRY(lace_json_set(all->channels, json_string_value(name),
                           json_real(guess_channels(all, layer))));
    all->previous = all->written = json_string_value(name);
    return lace_json_append(all->layers, json_incref(layer));
}

typedef struct group {
    const char *kind, *name;
    json_t *inputs, *with;
    int32_t repeat, channels;
} group;

#define AT(member) offsetof(group, member)

static const lace_field_spec group_fields[] = {
    {"name", LACE_FIELD_TEXT, AT(name)},
    {"inputs", LACE_FIELD_JSON, AT(inputs)},
    {0},
};
static const lace_field_spec block_fields[] = {
    {"block", LACE_FIELD_TEXT, AT(kind)},
    {"with", LACE_FIELD_JSON, AT(with)},
    {"repeat", LACE_FIELD_INT, AT(repeat), 1, 0, LACE_MAX_LAYERS},
    {0},
};
static const lace_field_spec shortcut_fields[] = {
    {"type", LACE_FIELD_TEXT, AT(kind)},
    {"channels", LACE_FIELD_INT, AT(channels), 0, 1, LACE_MAX_CHANNELS, .required = true},
    {0},
};

/* Reads an entry that stands for several layers, and makes its input the one read next. */
static lace_status begin_group(expansion *all, const json_t *entry, const lace_field_spec *fields,
                               group *read) {
    const lace_field_spec *const tables[] = {fields, group_fields};
    *read = (group){.repeat = 1};
    LACE_TRY(lace_fields_check_keys(tables, 2, entry));
    for (int i = 0; i < 2; i++) LACE_TRY(lace_fields_read(tables[i], entry, 1, read));
    if (read->inputs &&
        (json_array_size(read->inputs) != 1 || !json_is_string(json_array_get(read->inputs, 0))))
        return LACE_FAIL(LACE_ERROR_DATA, "\"inputs\" must be a list of one name");
    all->previous = first_input(all, entry);
    return LACE_OK;
}

static lace_status expand_group(expansion *all, const scope *here, const json_t *entry,
                                const group *read, const json_t *list) {
    json_t *name = NULL;
    LACE_TRY(full_name(all, here, json_object_get(entry, "name"), read->kind, &name));
    if (here->depth == DEEPEST)
        return LACE_FAIL(LACE_ERROR_DATA, "blocks are nested over %d deep; does one use itself?",
                         DEEPEST);
    for (int32_t round = 0; round < read->repeat; round++) {
        json_t *prefix = NULL, *names = NULL;
        LACE_TRY(keep(all,
                      read->repeat > 1 ? json_sprintf("%s.%d.", json_string_value(name), round)
                                       : json_sprintf("%s.", json_string_value(name)),
                      &prefix));
        LACE_TRY(keep(all, json_pack("{s:s}", "in", all->previous), &names));
        const scope inner = {here, json_string_value(prefix), names, read->with, here->depth + 1};
        LACE_TRY(expand_list(all, &inner, list));
    }
    return LACE_OK;
}

static lace_status expand_block(expansion *all, const scope *here, const json_t *entry) {
    group block;
    LACE_TRY(begin_group(all, entry, block_fields, &block));
    const json_t *list = json_object_get(all->blocks, block.kind);
    if (!list) return LACE_FAIL(LACE_ERROR_DATA, "\"blocks\" has no \"%.60s\"", block.kind);
    const lace_status status = expand_group(all, here, entry, &block, list);
    if (status != LACE_OK && !here->outer) lace_error_prefix("block \"%.60s\"", block.kind);
    return status;
}

static lace_status expand_shortcut(expansion *all, const scope *here, const json_t *entry) {
    group shortcut;
    LACE_TRY(begin_group(all, entry, shortcut_fields, &shortcut));
    if (channels_of(all, all->previous) == shortcut.channels) return LACE_OK;
    json_t *list = NULL;
    LACE_TRY(keep(all,
                  json_pack("[{s:s, s:s, s:i, s:b}, {s:s, s:s}]", "name", "linear", "type",
                            "linear", "channels", shortcut.channels, "bias", false, "name", "norm",
                            "type", "batch_norm"),
                  &list));
    return expand_group(all, here, entry, &shortcut, list);
}

static lace_status expand_entry(expansion *all, const scope *here, const json_t *given) {
    if (!json_is_object(given)) return LACE_FAIL(LACE_ERROR_DATA, "a layer must be a JSON object");
    json_t *entry = NULL;
    LACE_TRY(keep(all, json_deep_copy(given), &entry));
    LACE_TRY(substitute(all, here, entry, 0));
    const json_t *inputs = json_object_get(entry, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        LACE_TRY(translate(all, here, json_array_get(inputs, i)));
    LACE_TRY(translate(all, here, json_object_get(entry, "to")));

    if (json_object_get(entry, "family")) {
        json_t *list = NULL;
        LACE_TRY(keep(all, json_array(), &list));
        LACE_TRY(lace_family_expand(entry, list));
        return expand_list(all, here, list);
    }
    LACE_TRY(json_object_get(entry, "block") ? expand_block(all, here, entry)
             : has_type(entry, "shortcut")   ? expand_shortcut(all, here, entry)
                                             : write_layer(all, here, entry));
    const char *name = json_string_value(json_object_get(entry, "name"));
    if (!name) return LACE_OK;
    if (json_object_get(here->names, name))
        return LACE_FAIL(LACE_ERROR_DATA, "the name \"%.60s\" is already taken", name);
    return lace_json_set(here->names, name, json_string(all->previous));
}

static lace_status expand_list(expansion *all, const scope *here, const json_t *list) {
    if (!json_array_size(list)) return LACE_FAIL(LACE_ERROR_DATA, "expected a list of layers");
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (++all->entries > MOST_ENTRIES || json_array_size(all->layers) >= LACE_MAX_LAYERS)
            return LACE_FAIL(LACE_ERROR_DATA, "a network has at most %d layers", LACE_MAX_LAYERS);
        LACE_TRY_IN(expand_entry(all, here, json_array_get(list, i)), "entry %zu", i + 1);
    }
    return LACE_OK;
}

/* What is wrong with an entry is left for the outputs' fields to refuse. */
static lace_status expand_outputs(expansion *all, const scope *top, json_t *outputs) {
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        json_t *output = json_array_get(outputs, i);
        if (json_is_string(output)) {
            LACE_TRY(keep(all, json_pack("{s:O}", "name", output), &output));
            if (json_array_set(outputs, i, output) != 0) return LACE_ERROR_MEMORY;
        }
        const json_t *name = json_object_get(output, "name");
        if (name && !json_object_get(output, "layer"))
            LACE_TRY(lace_json_set(output, "layer", json_deep_copy(name)));
        LACE_TRY(translate(all, top, json_object_get(output, "layer")));
    }
    return LACE_OK;
}

static lace_status expand_network(expansion *all, json_t *network) {
    scope top = {.prefix = ""};
    LACE_TRY(keep(all, json_array(), &all->layers));
    LACE_TRY(keep(all, json_pack("{s:s}", "input", "input"), &top.names));
    LACE_TRY(keep(all, json_pack("{s:O*}", "input", json_object_get(network, "channels")),
                  &all->channels));
    LACE_TRY_IN(expand_list(all, &top, json_object_get(network, "layers")), "\"layers\"");
    if (strcmp(all->previous, all->written) != 0) { /* it ends in a shortcut that changes nothing */
        json_t *last = NULL;
        LACE_TRY(keep(all, json_pack("{s:s}", "type", "activation"), &last));
        LACE_TRY(write_layer(all, &top, last));
    }
    LACE_TRY(expand_outputs(all, &top, json_object_get(network, "outputs")));
    json_object_del(network, "blocks");
    return lace_json_set(network, "layers", json_incref(all->layers));
}

lace_status lace_network_expand(const json_t *network, json_t **expanded) {
    *expanded = NULL;
    if (!json_is_object(network))
        return LACE_FAIL(LACE_ERROR_DATA, "a network must be a JSON object, in braces");
    expansion all = {.blocks = json_object_get(network, "blocks"),
                     .keep = json_array(),
                     .previous = "input",
                     .written = "input",
                     .room = FREE_GROWTH + MOST_GROWTH * count_values(network)};
    json_t *copy = NULL;
    lace_status status = keep(&all, json_deep_copy(network), &copy);
    if (status == LACE_OK) status = expand_network(&all, copy);
    if (status == LACE_OK) *expanded = json_incref(copy);
    json_decref(all.keep);
    return status;
}
