/* Cgroups (version 2): from a path to a folder, or to the ID that the kernel side uses. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct cgroups;

struct cgroups *cgroups_new(void);
void cgroups_free(struct cgroups *cgroups);

/* @path is a folder in the cgroup2 file system, or a path below its root. */
int cgroups_open(struct cgroups *cgroups, const char *path, GError **error);
bool cgroups_find_id(struct cgroups *cgroups, const char *path, uint64_t *id, GError **error);
