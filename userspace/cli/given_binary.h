/* A binary that a command is given by its path. */
#pragma once

#include "binaries/binary.h"
#include "profile/profile.h"

/* After workers_init(). */
struct binary *given_binary_load(struct binary_store *store, const char *path, GError **error);

/* The same, if it has the build ID of one of the profile's mappings. */
struct binary *given_binary_load_from(const struct profile *profile, const char *path,
                                      GError **error);
