#include "base/memory.h"

const char *lace_version(void) { return LACE_VERSION; }

void lace_text_free(char *text) { lace_free(text); }
