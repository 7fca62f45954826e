/* The per-channel part of batch normalisation on the host. The passes over the rows are each back
 * end's own; what lies between them is too little work to tune. */
#ifndef LACE_BACKEND_REF_NORM_H
#define LACE_BACKEND_REF_NORM_H

#include "backend/ref/ref.h"

/* What rows are normalised by. `saved` holds the same: both arrays, and then the count. */
typedef struct lace_norm_figures {
    float *mean, *inverse_deviation; /* [channels], one block from the device's pool */
    double count;                    /* of the sites behind them; 0 for the running figures */
} lace_norm_figures;

/* In training, `moments` is [2 * channels + 1]: this process's sums of x and of x squared over its
 * active rows, and room for their count. Shares them, updates the running figures and fills
 * `saved`. In evaluation it is not read. */
lace_status lace_ref_norm_figures(lace_device *device, const lace_norm *norm, double *moments,
                                  lace_norm_figures *figures);
/* The figures that the forward call used. */
lace_status lace_ref_norm_recall(lace_device *device, const lace_norm *norm,
                                 lace_norm_figures *figures);
/* `sums` is [2 * channels]: over all rows, the sums of dz, the gradient ahead of the activation,
 * and of dz times the normalised x. Writes the weights' gradients, and turns the sums into what
 * each active row gives back for its part in the statistics:
 * dx = scale * inverse_deviation * (dz - sums[c] - normalised x * sums[channels + c]). */
lace_status lace_ref_norm_settle_sums(const lace_norm *norm, const lace_norm_figures *figures,
                                      const lace_gradients *gradients, double *sums);

#endif
