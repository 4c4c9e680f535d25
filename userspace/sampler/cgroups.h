/*
 * Cgroups (version 2): from a path to the ID that the kernel side uses, and back.
 *
 * Paths are cached by ID, which the kernel never reuses. The cache is emptied when it is full. One
 * thread uses it at a time, but any may go from a path to an ID.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct cgroups;

struct cgroups *cgroups_new(void);
void cgroups_free(struct cgroups *cgroups);

/* @path is a folder in the cgroup2 file system, or a path below its root. */
int cgroups_open(struct cgroups *cgroups, const char *path, GError **error);
bool cgroups_find_id(struct cgroups *cgroups, const char *path, uint64_t *id, GError **error);
/* NULL if unknown. Good until the next call. */
const char *cgroups_path(struct cgroups *cgroups, uint64_t id);
/* Notes the path of a cgroup that is being removed, for the samples that are still on their way. */
void cgroups_note(struct cgroups *cgroups, uint64_t id, const char *path);
