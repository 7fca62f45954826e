/* The weights files (.cnn) of the 2015 SparseConvNet. */
#ifndef LACE_FORMATS_MODELS_CNN2015_H
#define LACE_FORMATS_MODELS_CNN2015_H

#include "net/model.h"

/* The file holds only numbers, so `network` says what they are. Messages name the file. */
lace_status lace_cnn2015_read(const char *path, const json_t *network, lace_model **model);

#endif
