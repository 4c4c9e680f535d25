/*
 * Pages of another task's memory, for a walk of its stack.
 *
 * Only a sleepable program's own body may copy them: on 6.1 the walker's global functions cannot be
 * given the task. So a step that needs a page notes its address and fails, and is tried again once
 * the page is here. They belong to one thread's walk; one sweep runs at a time.
 */
#pragma once

#include "bpf/maps.h"

#define SMALLEST_PAGE_BYTES 4096
/* More than any one step reads. */
#define COPIED_PAGES 16

struct copied_pages {
    uint64_t wanted; /* the address of a page that was missed, or 0 */
    uint64_t copied; /* so far; the oldest makes room */
    uint64_t addresses[COPIED_PAGES];
    uint64_t sizes[COPIED_PAGES]; /* 0 if it could not be read */
    uint64_t start;               /* the address of @bytes, as a plain number */
    /* Each with the next page, for a read that lies across both. */
    uint8_t bytes[COPIED_PAGES][2 * SMALLEST_PAGE_BYTES];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct copied_pages));
} copied_pages SEC(".maps");

ALWAYS_INLINE struct copied_pages *the_copied_pages(void)
{
    return bpf_map_lookup_elem(&copied_pages, &(uint32_t){0});
}

ALWAYS_INLINE void copied_pages_clear(struct copied_pages *pages)
{
    __builtin_memset(pages->addresses, 0, sizeof(pages->addresses));
    __builtin_memset(pages->sizes, 0, sizeof(pages->sizes));
    pages->start = (uint64_t)pages->bytes;
}

/* The kernel address of the copy of up to a page of bytes, or 0. */
ALWAYS_INLINE uint64_t copied_pages_find(uint64_t address, uint64_t size)
{
    struct copied_pages *pages = the_copied_pages();
    uint64_t offset = address % SMALLEST_PAGE_BYTES, i = 0;
    if (!pages)
        return 0;
    while (i < COPIED_PAGES && pages->addresses[i] != address - offset)
        i++;
    if (i == COPIED_PAGES) {
        pages->wanted = pages->wanted ?: address - offset;
        return 0;
    }
    i = opaque(i) % COPIED_PAGES;
    return offset + size <= pages->sizes[i] ? pages->start + i * sizeof(pages->bytes[0]) + offset
                                            : 0;
}

/* The same as a call, for the many reads of language steppers. */
OUTLINED uint64_t copied_pages_locate(uint64_t address, uint64_t size)
{
    return copied_pages_find(address, size);
}

ALWAYS_INLINE bool copied_pages_missed(void)
{
    const struct copied_pages *pages = the_copied_pages();
    return pages && pages->wanted;
}

ALWAYS_INLINE void copied_pages_fetch(struct copied_pages *pages, struct task_struct *task)
{
    uint64_t i = opaque(pages->copied++) % COPIED_PAGES;
    uint8_t *bytes = pages->bytes[i];
    void *address = (void *)pages->wanted;
    pages->addresses[i] = pages->wanted;
    pages->sizes[i] = 2ULL * SMALLEST_PAGE_BYTES;
    if (!bpf_copy_from_user_task(bytes, 2 * SMALLEST_PAGE_BYTES, address, task, 0))
        return;
    pages->sizes[i] = bpf_copy_from_user_task(bytes, SMALLEST_PAGE_BYTES, address, task, 0)
                          ? 0
                          : SMALLEST_PAGE_BYTES;
}
