/*
 * Facts about this program, right also when it runs from a bundle.
 *
 * A bundle's launcher (tools/packaging/launcher.c) runs the bundle's dynamic loader, which then
 * loads us. So /proc/self/exe is that loader, and AT_BASE and AT_EXECFN are not what they seem.
 */
#pragma once

#include <stddef.h>

struct self {
    const char *host_loader; /* the path of the loader that this machine's programs use */
    const void *build_id;
    size_t build_id_size; /* 0 if we were linked without one */
    /*
     * The descriptor through which the loader reaches a bundle's libraries, or -1. It must stay
     * open wherever a library may yet be loaded. It is above 3, and closes on exec.
     */
    int library_folder;
    char *environment_end; /* of the strings that the kernel put on the stack */
};

/* Set before main(). */
const struct self *self_facts(void);
