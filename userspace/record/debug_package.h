/* Which Debian or Ubuntu package holds a binary's debug file. */
#pragma once

#include <glib.h>

/* From each of @paths that dpkg knows to the name of its debug package. */
GHashTable *debug_packages_find(const char *const *paths);

/* How to install one of those packages, which apt's usual sources may not have. */
char *debug_package_steps(const char *package);
