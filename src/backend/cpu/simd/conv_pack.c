/* Packs weights a square of LACE_LANES at a time, which goes to the forward panels as it is and to
 * the backward ones transposed. */
#include "backend/cpu/simd/products.h"

/* Where a square lies among a tap's weights. */
typedef struct corner {
    int32_t group, tap, row, column;
} corner;

LACE_KERNEL lace_vec load_kept(const float *row, const lace_subset *kept, int64_t first, int left) {
    if (!kept->index) return vec_load_up_to(row + first, left);
    if (left >= LACE_LANES) return vec_gather(row, kept->index + first);
    float values[LACE_LANES] = {0};
    for (int i = 0; i < left; i++) values[i] = row[kept->index[first + i]];
    return vec_load(values);
}

/* From a framework's own type or layout. */
static void read_row(const lace_filter *filter, int32_t tap, int32_t in, int64_t first, int count,
                     float *values) {
    for (int i = 0; i < count; i++)
        values[i] = lace_filter_weight(filter, tap, in, (int32_t)first + i);
}

LACE_KERNEL void load_square(const lace_filter *filter, const lace_packed *packed, corner at,
                             lace_vec *square) {
    const lace_panels *panels = &packed->forward;
    const int left = panels->columns - at.column;
    const int64_t first = (int64_t)at.group * panels->columns + at.column;
    const int64_t total = filter->out.total;
    const bool foreign = filter->strides.out || filter->type != LACE_ARRAY_FLOAT32;
    const int64_t matrix = at.tap * total * (filter->in.total / filter->groups);
    const lace_vec scale = vec_load(packed->scale + first);
    LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) {
        square[i] = vec_zero();
        if (left <= 0 || at.row + i >= panels->depth) continue;
        if (foreign) {
            float values[LACE_LANES] = {0};
            read_row(filter, at.tap, at.row + i, first, LACE_MIN(left, LACE_LANES), values);
            square[i] = scale * vec_load(values);
            continue;
        }
        const int64_t row = matrix + lace_subset_at(&filter->in, at.row + i) * total;
        square[i] =
            scale * load_kept((const float *)filter->weight + row, &filter->out, first, left);
    }
}

/* Rounds to the nearest bf16, in the high half of each lane. */
LACE_KERNEL lace_uvec round_to_bf16(lace_vec values) {
    const lace_uvec bits = (lace_uvec)values;
    const lace_uvec rounded = bits + 0x7FFFU + (bits >> 16 & 1U);
    const lace_ivec is_nan = vec_is_nan(values);
    return (lace_uvec)vec_select(is_nan, vec_splat(NAN), (lace_vec)(rounded & 0xFFFF0000U));
}

LACE_KERNEL void store_square(const lace_panels *panels, corner at, const lace_vec *square) {
    if (at.column >= panels->padded) return;
    const int32_t first = at.column & -panels->engine->panel;
    const int64_t width = lace_panel_width(panels, first);
    float *to = lace_panel_at(panels, at.group, first, lace_panel_slot(panels, at.tap)) +
                (at.column - first);
    LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) {
        const int64_t word = panels->engine->bf16 ? (at.row + i) / 2 : at.row + i;
        if (word >= panels->words) break;
        if (!panels->engine->bf16)
            vec_store(to + word * width, square[i]);
        else if (i % 2)
            vec_store(to + word * width,
                      (lace_vec)(round_to_bf16(square[i - 1]) >> 16 | round_to_bf16(square[i])));
    }
}

void LACE_SIMD(lace_pack_strip)(const lace_filter *filter, const lace_packed *packed, int32_t group,
                                int32_t tap, int32_t first) {
    const lace_panels *forward = &packed->forward;
    const int64_t end =
        LACE_MIN(first + LACE_PACKING_STRIP, lace_round_up(forward->depth, forward->engine->step));
    for (int32_t column = 0; column < forward->padded; column += LACE_LANES) {
        for (int32_t row = first; row < end; row += LACE_LANES) {
            lace_vec square[LACE_LANES];
            load_square(filter, packed, (corner){group, tap, row, column}, square);
            store_square(forward, (corner){group, tap, row, column}, square);
            if (!packed->backward.mirrored) continue;
            vec_transpose(square);
            store_square(&packed->backward, (corner){group, tap, column, row}, square);
        }
    }
}
