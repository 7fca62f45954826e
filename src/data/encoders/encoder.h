/* Encoders turn raw samples into rows of sites, as a network's "input" section says. */
#ifndef LACE_DATA_ENCODERS_ENCODER_H
#define LACE_DATA_ENCODERS_ENCODER_H

#include "backend/sites.h"
#include "base/fields.h"
#include "base/random.h"
#include "data/source.h"
#include "lacenet/model.h"

/* One encoded sample. Its arrays are the raw sample's, or taken from the scratch pool. */
typedef struct lace_encoded {
    int64_t rows;
    const int32_t *coords; /* [rows, dims]; or */
    const double *points;  /* [rows, dims], for the device to voxelise; or neither: a dense field */
    const float *features; /* [rows, channels] */
    const int32_t *labels; /* [rows], or NULL */
    /* Each row's place in the file, where rows were dropped or regrouped; else NULL. */
    const int64_t *file_rows;
    const float *targets; /* [the encoder's target_count], or NULL */
    int64_t dropped;      /* points that were not finite */
} lace_encoded;

typedef struct lace_encoder_type lace_encoder_type;

/* Immutable once made, so threads share it. */
typedef struct lace_encoder {
    const lace_encoder_type *type;
    lace_field field; /* the network's input field, with "auto" resolved */
    bool simplex;
    const json_t *input; /* the section, or NULL */
    /* Which definitions of its features hold. A model that names none has the first. */
    int32_t revision;
    int32_t model_channels; /* 0 if there is no model yet */
    int32_t channels;
    double voxel;         /* if it gives points */
    int32_t target_count; /* if it gives targets */
    lace_names classes;   /* if it defines the classes itself, as a label map does */
    void *settings;       /* the type's struct, filled by its field table */
} lace_encoder;

/* One for each kind of raw sample; "encoder" in the "input" section names it. */
struct lace_encoder_type {
    const char *name;
    lace_raw_kind kind;
    const lace_field_spec *fields;
    size_t settings_bytes;
    /* Checks the settings and sets `channels` and what follows it. `example` is a sample of the
     * data, or NULL if there is none at hand. */
    lace_status (*configure)(lace_encoder *encoder, const lace_raw *example);
    /* `augment` is NULL for the plain sample. */
    lace_status (*encode)(const lace_encoder *encoder, const lace_raw *raw, lace_random *augment,
                          lace_pool *scratch, lace_encoded *encoded);
    void (*release)(lace_encoder *encoder); /* what `configure` allocated; may be NULL */
    int32_t revision; /* of its definitions, which new models record; 0 if they never changed */
    /* Whether that revision makes any difference to this network. NULL if it always does. */
    bool (*needs_revision)(const json_t *network);
};

/* The type that `input` names, or NULL. To list "variables" is to name tables. */
const lace_encoder_type *lace_encoder_named(const json_t *input);
/* The type that `input` names, or without a name the one for the source's kind. Ready-made sites
 * suit any network, whichever encoder it names. `input` may be NULL, and so may `source` if
 * `input` names one. */
lace_status lace_encoder_choose(const json_t *input, const lace_source *source,
                                const lace_encoder_type **type);
/* Makes an encoder of that type. `input` must outlive it. */
lace_status lace_encoder_create(const json_t *input, const lace_field *field, bool simplex,
                                const lace_source *source, lace_encoder **encoder);
/* The same, for a model's own section and field. */
lace_status lace_encoder_for_model(const lace_model *model, const lace_source *source,
                                   lace_encoder **encoder);
void lace_encoder_free(lace_encoder *encoder);

/* For a network that gets fresh weights: records the latest revision of the encoder that its
 * "input" names, or else of `unnamed` (which may be NULL), unless it asks for one or needs none. */
lace_status lace_network_stamp(json_t *network, const lace_encoder_type *unnamed);

/* For `configure`: fails if a network that is not yet a model gives this key, which has no effect
 * `unless`. */
lace_status lace_encoder_refuse_key(const lace_encoder *encoder, const char *key,
                                    const char *unless);

#endif
