/* Keeps copies of small samples up to a fixed budget, so that a small data set is parsed once.
 * Nothing is ever evicted: every epoch reads every sample, so none is worth more than another.
 * Threads may share a cache. */
#ifndef LACE_DATA_RAW_CACHE_H
#define LACE_DATA_RAW_CACHE_H

#include "data/raw.h"

typedef struct lace_raw_cache lace_raw_cache;

lace_status lace_raw_cache_create(int64_t samples, lace_raw_cache **cache);
/* NULL if the sample is not kept. */
const lace_raw *lace_raw_cache_find(const lace_raw_cache *cache, int64_t index);
lace_status lace_raw_cache_offer(lace_raw_cache *cache, int64_t index, const lace_raw *raw);
void lace_raw_cache_free(lace_raw_cache *cache);

#endif
