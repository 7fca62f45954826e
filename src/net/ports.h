/* A network's inputs, outputs and losses. */
#ifndef LACE_NET_PORTS_H
#define LACE_NET_PORTS_H

#include "net/graph.h"

/* Lists the outputs, once the layers have been read. */
lace_status lace_ports_read(lace_model *model);
/* Completes them, and lists the inputs and losses, once the layers have been resolved. */
lace_status lace_ports_resolve(lace_model *model);
int32_t lace_ports_find_output(const lace_model *model, const char *name);

/* Whether `name` is `stem` followed by `suffix`, as in "hits.coords". */
bool lace_name_extends(const char *name, const char *stem, const char *suffix);

#endif
