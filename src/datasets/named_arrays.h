/* What a network reads from its data by name: its further inputs, and its losses' labels. */
#ifndef LACE_DATASETS_NAMED_ARRAYS_H
#define LACE_DATASETS_NAMED_ARRAYS_H

#include "data/named.h"
#include "net/model.h"

/* Whether any loss takes the labels that the data have of their own. */
bool lace_model_takes_own_labels(const lace_model *model);
/* Makes the object that lace_open_options calls `wanted`. The model may be an outline, or NULL. */
lace_status lace_named_wanted(const lace_model *model, json_t **wanted);

/* Start from {0}. The model must outlive it. */
typedef struct lace_named_list {
    lace_named_spec *specs;
    int32_t count;
    lace_pool memory;
} lace_named_list;

/* These two add specs, and fail unless the first sample has what they ask for. */
lace_status lace_named_list_inputs(lace_named_list *list, const lace_model *model,
                                   const lace_source *source, const lace_encoder *encoder);
lace_status lace_named_list_labels(lace_named_list *list, const lace_model *model,
                                   const lace_source *source, const lace_encoder *encoder,
                                   bool only_scored);
/* NULL if there is none. */
const lace_named_spec *lace_named_list_find(const lace_named_list *list, const char *name);
void lace_named_list_free(lace_named_list *list);

/* Looks at all the labels that a loss names. If they are classes, lists those in `classes`, by
 * their numbers. `columns` is 0 if the data lack them. */
lace_status lace_named_survey(const lace_model *model, const lace_loss_info *loss,
                              const lace_source *source, lace_names *classes, int32_t *columns);

#endif
