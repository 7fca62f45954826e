/* Writing a network's JSON call by call. The first failure is kept for the end. */
#ifndef LACE_NET_BUILDER_H
#define LACE_NET_BUILDER_H

#include "base/fields.h"
#include "lacenet/model.h"

struct lace_builder {
    json_t *network;
    json_t *part; /* where the setters write */
    lace_status status;
    char message[LACE_MESSAGE_BYTES];
};

/* These ignore a builder that is NULL or has failed, and take over `value`. */
void lace_builder_set(lace_builder *builder, const char *key, json_t *value);
void lace_builder_begin_layer(lace_builder *builder, const char *type);
void lace_builder_begin_section(lace_builder *builder, const char *name);
/* Keeps a failure, with the message in hand. Gives whether the builder can go on. */
bool lace_builder_note(lace_builder *builder, const char *key, lace_status status);

#endif
