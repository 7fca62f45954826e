/* The "table" encoder: an event's variables, channel by channel, fill the whole field. */
#include "data/encoders/encoder.h"

#include <math.h>

/* The names are for the formats, which find the columns, and for writing TMVA files. */
typedef struct table_settings {
    json_t *variables, *targets, *aliases, *arrays, *spectators;
    const char *columns;
    bool ignore_negative_weights;
} table_settings;

static const lace_field_spec fields[] = {
    {"variables", LACE_FIELD_JSON, offsetof(table_settings, variables)},
    {"targets", LACE_FIELD_JSON, offsetof(table_settings, targets)},
    {"aliases", LACE_FIELD_JSON, offsetof(table_settings, aliases)},
    {"columns", LACE_FIELD_TEXT, offsetof(table_settings, columns)},
    {"arrays", LACE_FIELD_JSON, offsetof(table_settings, arrays)},
    {"spectators", LACE_FIELD_JSON, offsetof(table_settings, spectators)},
    {"ignore_negative_weights", LACE_FIELD_BOOL, offsetof(table_settings, ignore_negative_weights)},
    {NULL}};

static lace_status check_names(const json_t *names, const char *key) {
    bool valid = !names || json_is_array(names);
    for (size_t i = 0; i < json_array_size(names); i++)
        valid &= json_is_string(json_array_get(names, i));
    return valid ? LACE_OK : LACE_FAIL(LACE_ERROR_DATA, "\"%s\" must be a list of names", key);
}

static lace_status configure(lace_encoder *encoder, const lace_raw *example) {
    const table_settings *settings = encoder->settings;
    LACE_TRY(check_names(settings->variables, "variables"));
    LACE_TRY(check_names(settings->targets, "targets"));
    if (!encoder->field.bounded || encoder->simplex)
        return LACE_FAIL(LACE_ERROR_DATA, "a table needs a \"size\" and the square lattice");
    const int64_t sites = lace_field_volume(&encoder->field);
    const int64_t values =
        example ? example->event.value_count : (int64_t)json_array_size(settings->variables);
    if (values == 0)
        return LACE_FAIL(LACE_ERROR_DATA, "without a table at hand, \"variables\" must be listed");
    if (values % sites != 0)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "%lld variables do not fill a field of %lld sites evenly; is a label, "
                         "weight or target column among them?",
                         (long long)values, (long long)sites);
    encoder->channels = (int32_t)(values / sites);
    encoder->target_count = (int32_t)json_array_size(settings->targets);
    if (!example || example->event.target_count == 0) return LACE_OK;
    if (settings->targets && encoder->target_count != example->event.target_count)
        return LACE_FAIL(LACE_ERROR_DATA, "the network has %d target(s), but the table gives %d",
                         encoder->target_count, example->event.target_count);
    encoder->target_count = example->event.target_count;
    return LACE_OK;
}

static lace_status encode(const lace_encoder *encoder, const lace_raw *raw, lace_random *augment,
                          lace_pool *scratch, lace_encoded *encoded) {
    (void)augment;
    const lace_event *event = &raw->event;
    const int64_t sites = lace_field_volume(&encoder->field), channels = encoder->channels;
    if (event->value_count != sites * channels ||
        (event->targets && event->target_count != encoder->target_count))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the event has %d variables and %d targets, not %lld and %d",
                         event->value_count, event->target_count, (long long)(sites * channels),
                         encoder->target_count);
    /* An event with one NaN has no answer, even if a pool would have passed over it. */
    bool spoilt = false;
    for (int32_t i = 0; i < event->value_count; i++) spoilt |= isnan(event->values[i]);
    *encoded = (lace_encoded){.rows = sites, .features = event->values, .targets = event->targets};
    if (!spoilt && (channels == 1 || sites == 1)) return LACE_OK;
    float *features;
    LACE_TAKE(scratch, features, event->value_count);
    for (int64_t site = 0; site < sites; site++)
        for (int64_t c = 0; c < channels; c++)
            features[site * channels + c] = spoilt ? NAN : event->values[c * sites + site];
    encoded->features = features;
    return LACE_OK;
}

const lace_encoder_type lace_table_encoder = {
    "table", LACE_RAW_EVENT, fields, sizeof(table_settings), configure, encode};
