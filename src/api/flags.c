#include "lacenet/flags.h"

#include "commands/flags.h"

const lace_flag *lace_flags(void) { return lace_flag_table; }
