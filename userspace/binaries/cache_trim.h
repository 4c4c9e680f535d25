/* Eviction for the disk cache. A file's modification time is when it was last used. */
#pragma once

#include <stdint.h>

#define CACHE_DRAFT_KIND "draft"
#define CACHE_NAME_BYTES 56

/*
 * Removes abandoned drafts, then the oldest entries until the rest fit @limit_bytes and a quarter
 * of the room on their disk. Files whose names are not a key and a kind are never touched.
 */
void cache_trim(int folder, uint64_t limit_bytes);
