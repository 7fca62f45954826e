/* Signatures of paths in the plane: their iterated integrals, level by level from level 0.
 * Level k has 2^k terms, ordered by their axes with the last fastest. */
#ifndef LACE_DATA_ENCODERS_SIGNATURE_H
#define LACE_DATA_ENCODERS_SIGNATURE_H

enum { LACE_DEEPEST_SIGNATURE = 6 };

static inline int lace_signature_terms(int depth) { return (2 << depth) - 1; }

/* Sets the signature of a path that has not moved yet. */
void lace_signature_begin(int depth, float *signature);
/* Extends the path by a straight step. */
void lace_signature_extend(int depth, const float step[2], float *signature);

#endif
