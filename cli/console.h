/* Standard error: progress, warnings and errors. Also the signals that ask a run to stop. */
#ifndef LACENET_CLI_CONSOLE_H
#define LACENET_CLI_CONSOLE_H

#include <lacenet/lacenet.h>

/* Prints an error as one line, and gives false. */
bool complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets the run's callbacks. */
void console_attach(lace_run_options *run, bool quiet);
/* From now on SIGINT and SIGTERM make the progress callback ask to stop. */
void console_catch_signals(void);
/* Removes the progress bar, if one is showing. */
void console_clear(void);

#endif
