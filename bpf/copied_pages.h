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
    /* With the start of the next page, for a word that lies across both. */
    uint8_t bytes[COPIED_PAGES][SMALLEST_PAGE_BYTES + 8];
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
}

/* As bpf_probe_read_user(), for at least a word and at most to the end of its page. */
ALWAYS_INLINE long copied_pages_read(void *into, uint64_t size, uint64_t address)
{
    struct copied_pages *pages = the_copied_pages();
    uint64_t offset = address % SMALLEST_PAGE_BYTES, i = 0;
    if (!pages)
        return -1;
    while (i < COPIED_PAGES && pages->addresses[i] != address - offset)
        i++;
    if (i == COPIED_PAGES) {
        pages->wanted = pages->wanted ?: address - offset;
        return -1;
    }
    i = opaque(i) % COPIED_PAGES;
    if (offset + size > pages->sizes[i])
        return -1;
    return bpf_probe_read_kernel(into, (uint32_t)size, pages->bytes[i] + offset);
}

ALWAYS_INLINE void copied_pages_fetch(struct copied_pages *pages, struct task_struct *task)
{
    uint64_t i = opaque(pages->copied++) % COPIED_PAGES;
    uint8_t *bytes = pages->bytes[i];
    void *address = (void *)pages->wanted;
    pages->addresses[i] = pages->wanted;
    pages->sizes[i] = SMALLEST_PAGE_BYTES + 8;
    if (!bpf_copy_from_user_task(bytes, SMALLEST_PAGE_BYTES + 8, address, task, 0))
        return;
    pages->sizes[i] = bpf_copy_from_user_task(bytes, SMALLEST_PAGE_BYTES, address, task, 0)
                          ? 0
                          : SMALLEST_PAGE_BYTES;
}
