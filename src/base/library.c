#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

lace_status lace_library_load(const char *name, const lace_symbol *symbols, void *table) {
    /* Global, for the sake of the library's own plug-ins. */
    void *library = dlopen(name, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
    if (!library) return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "%s", dlerror());
    for (; symbols->name; symbols++) {
        /* A program that links the library may hold the copy of an object that is in use. */
        void *address = dlsym(RTLD_DEFAULT, symbols->name);
        if (!address) break;
        memcpy((char *)table + symbols->offset, &address, sizeof address);
    }
    dlclose(library);
    if (!symbols->name) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "%s has no %s", name, symbols->name);
}
