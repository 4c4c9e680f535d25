/*
 * A hold on one process's /tmp/perf-PID.map, and a record of how it has grown.
 *
 * The process's /tmp is held open, so the map can be read after the process and its container have
 * gone, even if it was written at exit. The hold does not make `umount` fail: it is through a
 * clone of the mount (binaries/mounts.h), or for a data disk, only a path.
 * Times are g_get_monotonic_time(). All of this may block.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct perf_map_file;

/* NULL if the process that had @pid at @seen_us has gone. The map need not exist yet. */
struct perf_map_file *perf_map_file_open(uint32_t pid, int64_t seen_us);
/* The map that a process left in our /tmp, if this user or root wrote it. */
struct perf_map_file *perf_map_file_open_left(uint32_t pid);
void perf_map_file_close(struct perf_map_file *file);

/* Looks for the map again and notes its size. False once the process has gone. */
bool perf_map_file_poll(struct perf_map_file *file);
/* Is our only path to the map through the process, so that it will be lost when that exits? */
bool perf_map_file_is_fleeting(const struct perf_map_file *file);
/*
 * A descriptor to read and then close. -1 while there is no regular file that the process, or its
 * owner, wrote in the process's life.
 */
int perf_map_file_open_map(struct perf_map_file *file);

/* The size at the nearest poll on that side of @time_us, or else at the nearest on the other. */
uint64_t perf_map_file_size_before(const struct perf_map_file *file, int64_t time_us);
uint64_t perf_map_file_size_after(const struct perf_map_file *file, int64_t time_us);
