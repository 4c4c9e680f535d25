/*
 * Source files, read only from under one folder.
 *
 * A capture's paths are untrusted, and are those of the machine that built the program. So a file
 * is looked for under the folder by ever shorter ends of its path: for /build/app/src/a.c, that is
 * build/app/src/a.c, then app/src/a.c, src/a.c and a.c. No link or `..` leads out of the folder.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"

#define MAX_SOURCE_BYTES (16 << 20)

struct source_folder;

struct source_folder *source_folder_open(const char *path, GError **error);
void source_folder_close(struct source_folder *folder);
AUTOPTR_DEFINE(source_folder, source_folder_close)

struct source_file {
    char *path;       /* printable; where it was found, from the folder */
    GPtrArray *lines; /* printable, with tabs as spaces; line 1 is the first */
    int64_t modified_ns;
};

/* It belongs to the folder. NULL unless there is such a regular file of at most MAX_SOURCE_BYTES.
 */
const struct source_file *source_folder_find(struct source_folder *folder, const char *path);
