/* What a user may name as a network: a file, a recipe, a model or a booking string. */
#ifndef LACE_COMMANDS_BLUEPRINT_H
#define LACE_COMMANDS_BLUEPRINT_H

#include "commands/job.h"
#include "data/source.h"
#include "net/model.h"

typedef struct lace_blueprint {
    const char *name;  /* for messages */
    json_t *network;   /* with the job's overrides; NULL for a booking string until it is booked */
    lace_model *model; /* of that network, if weights came with it */
    lace_buffer booking; /* TMVA's booking string, if it is one */
} lace_blueprint;

/* Whether a file is to be opened as a network, and not as data. */
bool lace_blueprint_recognise(const char *name);
/* Start from {0}, and free it whatever the result. */
lace_status lace_blueprint_open(lace_job *job, const char *name, lace_blueprint *blueprint);
/* Turns a booking string into a model; anything else is left alone. `training` may be NULL. */
lace_status lace_blueprint_book(lace_job *job, lace_blueprint *blueprint,
                                const lace_source *training);
void lace_blueprint_free(lace_blueprint *blueprint);

/* Opens a network that must come with weights. */
lace_status lace_job_model(lace_job *job, const char *name, lace_model **model);

/* Applies "path.to.key=value". A step into a list is a position or a layer's name. */
lace_status lace_network_override(json_t *network, const char *assignment);

#endif
