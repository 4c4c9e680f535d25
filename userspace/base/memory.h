/* How much memory this process has, and how much more it could take. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MIB (1ULL << 20)

/*
 * What can still be allocated before the kernel must swap, throttle or kill: the least that the
 * machine and each memory cgroup above us leave. The page cache counts as free.
 */
uint64_t memory_room_bytes(void);
/* The same, with /proc and the cgroup mounts taken to be below the folder @root. */
uint64_t memory_room_bytes_under(const char *root);

/* Our resident memory that no file or BPF map backs. */
uint64_t memory_heap_bytes(void);

/* For a large block that is about to be filled, and then read at random. A small one is left alone.
 */
void memory_use_huge_pages(void *block, size_t size);
