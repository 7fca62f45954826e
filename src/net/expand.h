/* Writing out blocks, repeats, shortcuts and families as plain, named layers. */
#ifndef LACE_NET_EXPAND_H
#define LACE_NET_EXPAND_H

#include "base/fields.h"

/* Each of the "outputs" becomes an object that names its layer. */
lace_status lace_network_expand(const json_t *network, json_t **expanded);

#endif
