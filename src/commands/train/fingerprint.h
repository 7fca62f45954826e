/* Numbers that stand for the contents of a run's inputs, wherever those lie and whenever they were
 * written. They catch accidents, not forgeries. */
#ifndef LACE_COMMANDS_TRAIN_FINGERPRINT_H
#define LACE_COMMANDS_TRAIN_FINGERPRINT_H

#include "data/source.h"

uint64_t lace_fingerprint_bytes(uint64_t print, const void *bytes, int64_t count);

/* Each of these mixes its subject into `*print`. */
lace_status lace_fingerprint_source(const lace_source *source, int threads, uint64_t *print);
lace_status lace_fingerprint_file(const char *path, uint64_t *print);
void lace_fingerprint_tree(const lace_tree *tree, uint64_t *print);

#endif
