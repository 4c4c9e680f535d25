/*
 * A binary's known paths: the first place where its file was seen, and the latest few.
 *
 * It holds only numbers and paths, so it keeps no container alive and blocks no unmount. It is
 * thread-safe. Its opens may block, for a few seconds at most.
 */
#pragma once

#include "binaries/file_stamp.h"
#include "binaries/locate.h"

struct known_paths;

struct known_paths *known_paths_new(void);
void known_paths_free(struct known_paths *paths);

void known_paths_add(struct known_paths *paths, const struct sighting *seen,
                     const struct file_stamp *stamp);
int known_paths_open_file(struct known_paths *paths);
int known_paths_open_beside(struct known_paths *paths, const char *path);
