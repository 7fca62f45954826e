#include "base/encoding.h"

bool lace_is_utf8(lace_span text) {
    int owed = 0;
    for (const char *at = text.begin; at < text.end; at++) {
        const uint8_t byte = (uint8_t)*at, next = at + 1 < text.end ? (uint8_t)at[1] : 0;
        const bool continues = (byte & 0xC0) == 0x80;
        if (continues != (owed > 0) || byte == 0xC0 || byte == 0xC1 || byte > 0xF4) return false;
        /* Longer than needed, a surrogate, or beyond Unicode. */
        if ((byte == 0xE0 && next < 0xA0) || (byte == 0xF0 && next < 0x90) ||
            (byte == 0xED && next >= 0xA0) || (byte == 0xF4 && next >= 0x90))
            return false;
        owed = continues ? owed - 1 : (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
    }
    return owed == 0;
}

static void append_utf8(lace_buffer *out, uint32_t code) {
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    const int tails = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4] = {(uint8_t)(leads[tails] | code >> 6 * tails)};
    for (int i = 1; i <= tails; i++) bytes[i] = 0x80 | (code >> 6 * (tails - i) & 0x3F);
    lace_buffer_append(out, bytes, (size_t)tails + 1);
}

void lace_append_latin1(lace_buffer *out, lace_span text) {
    for (const char *at = text.begin; at < text.end; at++) append_utf8(out, (uint8_t)*at);
}

lace_status lace_decode_utf16(lace_buffer *contents) {
    const uint8_t *in = (const uint8_t *)contents->data;
    if (contents->size < 4 || (!in[2] && !in[3])) return LACE_OK;
    const bool little = in[0] == 0xFF && in[1] == 0xFE, big = in[0] == 0xFE && in[1] == 0xFF;
    if (!little && !big) return LACE_OK;
    lace_buffer out = {0};
    uint32_t high = 0; /* the first of a surrogate pair */
    for (int64_t i = 0; i + 1 < contents->size; i += 2) {
        const uint32_t unit = (uint32_t)in[i + little] << 8 | in[i + big];
        const uint32_t kind = unit & 0xFC00, bits = unit & 0x3FF;
        if (kind == 0xDC00 && high)
            append_utf8(&out, 0x10000 + ((high & 0x3FF) << 10 | bits));
        else if (kind != 0xD800)
            append_utf8(&out, kind == 0xDC00 ? 0xFFFD : unit);
        high = kind == 0xD800 ? unit : 0;
    }
    lace_buffer_free(contents);
    *contents = out;
    return out.status;
}
