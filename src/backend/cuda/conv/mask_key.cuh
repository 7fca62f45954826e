/* The key that rows are sorted by, such that neighbours in its order use nearly the same taps.
 *
 *   key:  [ a bit for each face of the window ][ one for each tap on no unused face, rarest first ]
 *
 * Sites lie on surfaces, so most rows use nothing on several faces. The first bits thus give the
 * box that holds a row's taps, and the rest are spent only inside it. The whole is read as a Gray
 * code, so that a tile across two keys pays for one bit. */
#ifndef LACE_BACKEND_CUDA_CONV_MASK_KEY_CUH
#define LACE_BACKEND_CUDA_CONV_MASK_KEY_CUH

#include "backend/cuda/conv/conv_layouts.cuh"

#include <algorithm>
#include <numeric>

namespace lace_cuda {

/* A bit for each bundle of taps. */
template <int WORDS>
struct alignas(WORDS * sizeof(uint32_t)) tap_mask {
    uint32_t words[WORDS];

    /* Indexing would put the words in local memory. */
    __device__ uint32_t word(uint32_t index) const {
        uint32_t chosen = words[0];
#pragma unroll
        for (uint32_t i = 1; i < WORDS; i++) chosen = index == i ? words[i] : chosen;
        return chosen;
    }

    __device__ bool meets(const tap_mask &other) const {
        uint32_t shared = 0;
        for (int i = 0; i < WORDS; i++) shared |= words[i] & other.words[i];
        return shared;
    }
};

/* A byte for each of some bundles: its word, and below that the left shift which makes its bit the
 * highest. Past the last, the shift leaves nothing. */
struct alignas(sizeof(uint4)) tap_list {
    static constexpr int MOST = sizeof(uint4), BYTE_BITS = 8, WORD_TAPS = sizeof(uint32_t);
    static constexpr uint32_t SHIFTS = 2 * MASK_TAPS;

    uint32_t words[MOST / WORD_TAPS];
};

constexpr int KEY_FACES = 2 * AXES;

template <int WORDS>
struct mask_key {
    using mask = tap_mask<WORDS>;

    mask faces[KEY_FACES];              /* empty where there are fewer */
    uint8_t bundles[WORDS * MASK_TAPS]; /* the rarest first */
    int32_t face_count, bundle_count, bits;

    /* `used` has a bit for each face, the first highest. */
    __device__ tap_list taps_inside(uint32_t used) const {
        mask outside = {};
        for (int face = 0; face < face_count; face++)
            for (int i = 0; i < WORDS; i++)
                outside.words[i] |= used >> (face_count - 1 - face) & 1 ? 0 : faces[face].words[i];
        tap_list list;
        for (uint32_t &word : list.words) word = MASK_TAPS * 0x01010101U;
#pragma unroll 1
        for (int i = bundle_count - 1; i >= 0; i--) {
            const uint32_t place = bundles[i] / MASK_TAPS, bit = bundles[i] % MASK_TAPS;
            if (outside.word(place) >> bit & 1) continue;
#pragma unroll
            for (int word = list.MOST / list.WORD_TAPS - 1; word > 0; word--)
                list.words[word] =
                    __funnelshift_l(list.words[word - 1], list.words[word], list.BYTE_BITS);
            list.words[0] =
                list.words[0] << list.BYTE_BITS | (place * list.SHIFTS + MASK_TAPS - 1 - bit);
        }
        return list;
    }

    /* `inside` has taps_inside of each set of faces. */
    __device__ uint32_t of(const mask &row, const tap_list *inside) const {
        uint32_t key = 0;
#pragma unroll
        for (int face = 0; face < KEY_FACES; face++)
            if (row.meets(faces[face])) key |= 1U << (KEY_FACES - 1 - face);
        key >>= KEY_FACES - face_count;
        const tap_list list = inside[key];
#pragma unroll
        for (int i = 0; i < list.MOST; i++) {
            const uint32_t entry =
                __byte_perm(list.words[i / list.WORD_TAPS], 0, 0x4440 + i % list.WORD_TAPS);
            const uint32_t shift = WORDS == 1 ? entry : entry % list.SHIFTS;
            key =
                __funnelshift_l(__funnelshift_lc(0, row.word(entry / list.SHIFTS), shift), key, 1);
        }
        key >>= max(face_count + list.MOST - bits, 0);
#pragma unroll
        for (int shift = 1; shift < MASK_TAPS; shift *= 2) key ^= key >> shift;
        return key;
    }
};

/* A bit for each face that a tap lies on. The last axis comes first, and in a window that is deep
 * along it, all on either side of the middle counts as a face too. */
inline uint32_t faces_of(const lace_window &window, const int32_t *position, int32_t *count) {
    uint32_t faces = 0;
    *count = 0;
    const auto note = [&](bool after, bool before) {
        faces |= (uint32_t{after} | uint32_t{before} << 1) << *count;
        *count += 2;
    };
    for (int32_t turn = 0; turn < window.dims; turn++) {
        const int32_t axis = (turn + window.dims - 1) % window.dims;
        const int32_t last = window.kernel[axis] - 1, k = position[axis];
        if (turn == 0 && last > 2 && window.dims < AXES) note(2 * k > last, 2 * k < last);
        note(last > 0 && k == last, last > 0 && k == 0);
    }
    return faces;
}

/* Taps far from the centre are the rare ones, most of all along the last axis, which in scans is
 * the height. A bundle is as rare as its commonest tap, and lies on the faces that all its taps do.
 * With no more bundles than the key has bits, it needs no faces. */
template <int WORDS>
mask_key<WORDS> mask_key_for(const lace_window &window, const int32_t *positions, int32_t taps,
                             int32_t bundle_taps, int32_t bits) {
    mask_key<WORDS> key = {{}, {}, 0, divide_up(taps, bundle_taps), bits};
    int32_t distances[WORDS * MASK_TAPS];
    for (int32_t bundle = 0, tap = 0; bundle < key.bundle_count; bundle++) {
        uint32_t faces = taps > bits || bundle_taps > 1 ? UINT32_MAX : 0;
        distances[bundle] = INT32_MAX;
        for (; tap < LACE_MIN((bundle + 1) * bundle_taps, taps); tap++) {
            const int32_t *position = positions + tap * LACE_MAX_DIMS;
            int32_t distance = 0;
            for (int32_t axis = 0; axis < window.dims; axis++)
                distance += abs(2 * position[axis] + 1 - window.kernel[axis]) *
                            (axis == window.dims - 1 ? 3 : 2);
            distances[bundle] = LACE_MIN(distances[bundle], distance);
            if (faces) faces &= faces_of(window, position, &key.face_count);
        }
        for (int face = 0; face < KEY_FACES; face++)
            key.faces[face].words[bundle / MASK_TAPS] |= (faces >> face & 1) << bundle % MASK_TAPS;
    }
    std::iota(key.bundles, key.bundles + key.bundle_count, uint8_t{0});
    std::sort(key.bundles, key.bundles + key.bundle_count,
              [&](uint8_t a, uint8_t b) { return distances[a] + (a > b) > distances[b]; });
    return key;
}

} // namespace lace_cuda

#endif
