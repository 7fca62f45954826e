/* The backward pass for a caller who has the outputs' gradients, and wants the rest. */
#ifndef LACE_NET_BACKWARD_H
#define LACE_NET_BACKWARD_H

#include "net/feed.h"

/* Adds the gradient of a result, in the rows that the caller was given, and then perhaps a row for
 * the background. */
lace_status lace_engine_seed(lace_engine *engine, const lace_feed *feed, lace_run *run,
                             int32_t result, bool background, const lace_view *gradient);
/* Rewinds the tape, and writes each tensor's whole gradient to its entry, unless that or the list
 * is NULL. A tensor that no seed reaches, or that is not learnt, gets zeros. */
lace_status lace_engine_backward(lace_engine *engine, const lace_feed *feed, lace_run *run,
                                 float *const *gradients);
/* After that, fills a view with the gradient of the input that it names. */
lace_status lace_engine_input_gradient(lace_engine *engine, const lace_feed *feed, lace_view *view);

/* Which of a tensor's values the run's gradient covers; batchwise dropout leaves some out. */
lace_update_part lace_gradient_part(const lace_run *run, const lace_layer *layer,
                                    const lace_parameter *parameter);

#endif
