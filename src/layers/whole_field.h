/* What the layers that see a whole sample at once share: global_pool, flatten and reshape. */
#ifndef LACE_LAYERS_WHOLE_FIELD_H
#define LACE_LAYERS_WHOLE_FIELD_H

#include "layers/layer.h"

/* For settings that begin with the int32_t[LACE_MAX_DIMS] of "size", which is 0 if left out. */
extern const lace_field_spec lace_size_fields[];

/* Gives that size as the input's field. */
lace_status lace_size_input_field(const lace_layer *layer, const lace_field *out, lace_field *in);
/* Checks the input against that size, and makes the output one site for each sample. */
lace_status lace_resolve_per_sample(lace_layer *layer, const lace_resolving *resolving);
/* Makes every site of the output active. */
lace_status lace_place_everywhere(const lace_layer *layer, const lace_planning *planning,
                                  lace_placement *placement);

#endif
