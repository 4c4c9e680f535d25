/* Captures: profiles saved as gzipped pprof. */
#pragma once

#include "profile/profile.h"

/* Reads any program's pprof file, gzipped or not. */
struct profile *capture_read(const char *path, GError **error);
bool capture_write(const struct profile *profile, FILE *stream, GError **error);
