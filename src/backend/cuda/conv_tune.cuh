#pragma once
#include <stdlib.h>
inline int tune(const char *name, int usual) {
    const char *v = getenv(name);
    return v && *v ? atoi(v) : usual;
}
