#include "data/encoders/signature.h"

void lace_signature_begin(int depth, float *signature) {
    signature[0] = 1;
    for (int i = 1; i < lace_signature_terms(depth); i++) signature[i] = 0;
}

/* By Chen's identity level k becomes the sum over j of level j times step^(k - j) / (k - j)!,
 * in tensor products. Horner's rule sums that, and going from the top down does it in place. */
void lace_signature_extend(int depth, const float step[2], float *signature) {
    for (int k = depth; k >= 1; k--) {
        float sum[1 << LACE_DEEPEST_SIGNATURE];
        sum[0] = 1;
        for (int j = 1; j <= k; j++) {
            const float *level = signature + lace_signature_terms(j - 1);
            const float share = 1.0F / (float)(k - j + 1);
            for (int i = (1 << j) - 1; i >= 0; i--)
                sum[i] = level[i] + sum[i / 2] * step[i % 2] * share;
        }
        for (int i = 0; i < 1 << k; i++) signature[lace_signature_terms(k - 1) + i] = sum[i];
    }
}
