/* fuzz_replay TARGET ROUNDS FILE...: runs a target on each file and prints what it said, then on
 * ROUNDS changed copies of it, the same ones every time. Needs no libFuzzer. */
#include "fuzz/fuzz.h"

#include "base/buffer.h"
#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PICK(random, array) (array)[lace_random_below(random, LACE_COUNT_OF(array))]

static void change(lace_random *random, lace_buffer *bytes) {
    static const char *const words[] = {"-1",    "0",   "2147483647",  "4294967296",
                                        "1e308", "nan", "\n",          "9223372036854775807",
                                        "\"",    " ",   "\xED\xA0\x80"};
    static const uint8_t edges[] = {0, 1, 0x7F, 0x80, 0xFF};
    if (bytes->size == 0) return;
    const int64_t at = lace_random_below(random, bytes->size);
    const int64_t from = lace_random_below(random, bytes->size);
    const int64_t run = 1 + lace_random_below(random, LACE_MIN(bytes->size - from, 24));
    int64_t resume = at + 1;
    lace_buffer changed = {0};
    lace_buffer_append(&changed, bytes->data, at);
    switch (lace_random_below(random, 6)) {
    case 0: lace_buffer_append(&changed, &PICK(random, edges), 1); break;
    case 1: lace_buffer_append(&changed, bytes->data + from, 1); break;
    case 2: lace_buffer_append(&changed, bytes->data + from, run); break;
    case 3: lace_buffer_print(&changed, "%s", PICK(random, words)); break;
    case 4: resume = LACE_MIN(at + run, bytes->size); break;
    default: resume = bytes->size;
    }
    lace_buffer_append(&changed, bytes->data + resume, bytes->size - resume);
    FUZZ_CHECK(changed.status == LACE_OK);
    lace_buffer_free(bytes);
    *bytes = changed;
}

/* As it is stored: the library's reader would unpack it. */
static lace_buffer read_input(const char *path) {
    lace_buffer bytes = {0};
    FILE *file = fopen(path, "rb");
    FUZZ_CHECK(file);
    char chunk[4096];
    do lace_buffer_append(&bytes, chunk, fread(chunk, 1, sizeof chunk, file));
    while (!feof(file) && !ferror(file));
    fclose(file);
    return bytes;
}

int main(int count, char **arguments) {
    const fuzz_target *target = fuzz_find(count > 3 ? arguments[1] : NULL);
    for (int i = 3; i < count; i++) {
        lace_buffer seed = read_input(arguments[i]);
        const bool accepted = fuzz_run(target, seed.data, seed.size) == LACE_OK;
        printf("%s: %s\n", arguments[i], accepted ? "accepted" : lace_last_error());
        fflush(stdout);
        lace_random random = {(uint64_t)i};
        for (long round = strtol(arguments[2], NULL, 10); round > 0; round--) {
            lace_buffer bytes = {0};
            lace_buffer_append(&bytes, seed.data, seed.size);
            for (long changes = 1 + round % 3; changes > 0; changes--) change(&random, &bytes);
            (void)fuzz_run(target, bytes.data, bytes.size);
            lace_buffer_free(&bytes);
        }
        lace_buffer_free(&seed);
    }
    return 0;
}
