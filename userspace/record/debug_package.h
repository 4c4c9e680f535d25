/* Which Debian or Ubuntu package holds a binary's debug file. */
#pragma once

#include <glib.h>

/* From each of @paths that dpkg knows to the name of its debug package. */
GHashTable *debug_packages_find(const char *const *paths);
