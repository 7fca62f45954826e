/* What a model takes and gives, for programs that embed it. */
#ifndef LACE_RUNTIME_SIGNATURE_H
#define LACE_RUNTIME_SIGNATURE_H

#include "data/encoders/cloud_encoder.h"
#include "net/info.h"

/* The encoder of the model's raw points; NULL if it reads other data. */
lace_status lace_model_point_encoder(const lace_model *model, lace_encoder **encoder);
/* How many classes it tells apart. Of boxes, as many as it names. */
int32_t lace_output_class_count(const lace_output_info *output);
/* Writes the id of each of an output's classes: what a labelled cloud has, or else its number.
 * `encoder` is the above. */
void lace_output_class_ids(const lace_model *model, const lace_encoder *encoder, int32_t output,
                           int32_t *ids);

lace_status lace_signature_make(const lace_model *model, const lace_signature **signature);
void lace_signature_release(const lace_signature *signature);

#endif
