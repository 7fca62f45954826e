/* Numbers in files are spelled one way, whatever locale the calling program has set. */
#ifndef LACE_BASE_C_LOCALE_H
#define LACE_BASE_C_LOCALE_H

#include <locale.h>

locale_t lace_c_locale(void);
/* Switches this thread to the "C" locale. Pass the result to uselocale to switch back. */
locale_t lace_use_c_locale(void);

#endif
