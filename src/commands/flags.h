/* The one table of flags. It drives the program's parsing and help, and Python's keywords. */
#ifndef LACE_COMMANDS_FLAGS_H
#define LACE_COMMANDS_FLAGS_H

#include "lacenet/flags.h"

extern const lace_flag lace_flag_table[];

#endif
