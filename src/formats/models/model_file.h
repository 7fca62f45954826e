/* Model files: a network and its tensors in a safetensors container. */
#ifndef LACE_FORMATS_MODELS_MODEL_FILE_H
#define LACE_FORMATS_MODELS_MODEL_FILE_H

#include "formats/containers/safetensors.h"
#include "net/model.h"

/* Makes the model that an open file holds. Tensors that the network lacks are an error, unless
 * their names begin with "state/". The caller puts the file's name before any message. */
lace_status lace_model_from_file(const lace_safetensors *file, lace_model **model);

/* Writes a model, with `extra` tensors named "state/..." and more metadata for a checkpoint. */
lace_status lace_model_write(const lace_model *model, const char *path,
                             const lace_stored_tensor *extra, int32_t extra_count,
                             const json_t *metadata);

lace_status lace_model_read(const char *path, lace_model **model);
/* Opens a model file or a TMVA weights file, by content. */
lace_status lace_model_open(const char *path, const lace_warnings *warnings, lace_model **model);

/* Fails unless values of this safetensors type and shape can be the model's tensor. */
lace_status lace_tensor_check_shape(const lace_tensor_info *wanted, const char *dtype,
                                    const int64_t *shape, int32_t rank);

#endif
