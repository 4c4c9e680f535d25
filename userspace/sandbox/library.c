#include "sandbox/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(const char *soname, const char *const *names, void *pointers, GError **error)
{
    void *library = dlopen(soname, RTLD_LAZY);
    for (size_t i = 0; library && names[i]; i++) {
        void *function = dlsym(library, names[i]);
        if (!function)
            return fail(error, "%s has no %s", soname, names[i]);
        memcpy((char *)pointers + i * sizeof(function), (void *)&function, sizeof(function));
    }
    return library || fail(error, "%s", dlerror());
}
