/*
 * Pages of another task's memory, for a walk of its stack.
 *
 * Only a sleepable program's own body may copy them: on 6.1 the walker's global functions cannot be
 * given the task. So a step that needs a page notes its address and fails, and is tried again once
 * the page is here. They belong to one thread's walk; one sweep runs at a time.
 */
#pragma once

#include "bpf/files.h"

#include <linux/magic.h>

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
    /* 6.1 verifies this even if no call is reached, and without sweeps there is no such map. */
    return settings.sweeps ? copied_pages_find(address, size) : 0;
}

ALWAYS_INLINE bool copied_pages_missed(void)
{
    const struct copied_pages *pages = the_copied_pages();
    return pages && pages->wanted;
}

/* Those on a disk. */
ALWAYS_INLINE bool is_local_file_system(uint64_t magic)
{
    return magic == EXT4_SUPER_MAGIC || magic == XFS_SUPER_MAGIC || magic == BTRFS_SUPER_MAGIC ||
           magic == F2FS_SUPER_MAGIC || magic == SQUASHFS_MAGIC || magic == EROFS_SUPER_MAGIC_V1;
}

/*
 * How many bytes may be copied from the page at @address on: none, one page or two. Unlike a probe
 * read, a copy brings pages in. So it keeps off devices, which a read could disturb, and off files
 * that could make it wait for ever, while it holds the target's mmap_lock.
 */
OUTLINED uint64_t copyable_bytes(struct vma_search *search, uint64_t mm, uint64_t address,
                                 bool for_runtime)
{
    if (!search || !maple_find(search, mm, address) || !search->entry || !vma_agrees(search, mm) ||
        (VMA_FIELD(search, vm_flags) & (VM_IO | VM_PFNMAP)))
        return 0;
    uint64_t bytes = search->last - address < SMALLEST_PAGE_BYTES ? SMALLEST_PAGE_BYTES
                                                                  : 2 * SMALLEST_PAGE_BYTES;
    uint64_t inode = (uint64_t)KERNEL_READ(file, VMA_FIELD(search, vm_file), f_inode);
    uint64_t magic = KERNEL_READ(inode, inode, i_sb, s_magic);
    if (!inode || magic == TMPFS_MAGIC || magic == HUGETLBFS_MAGIC)
        return bytes;
    /* A JVM maps its classes from a file. A native guess may follow a pointer to any data. */
    if (for_runtime && is_local_file_system(magic))
        return bytes;
    /* A binary's code and data that its thread is using are in memory already. */
    read_file_key(inode, &search->mapping.key);
    return magic != FUSE_SUPER_MAGIC && read_file_entry(search) &&
                   search->file_entry.state == CODE_HAS_TABLE
               ? bytes
               : 0;
}

ALWAYS_INLINE void copied_pages_fetch(struct copied_pages *pages, struct task_struct *task,
                                      struct vma_search *search, uint64_t mm, bool for_runtime)
{
    uint64_t size =
        at_most(copyable_bytes(search, mm, pages->wanted, for_runtime), 2 * SMALLEST_PAGE_BYTES);
    uint64_t i = opaque(pages->copied++) % COPIED_PAGES;
    pages->addresses[i] = pages->wanted;
    long failed =
        bpf_copy_from_user_task(pages->bytes[i], (uint32_t)size, (void *)pages->wanted, task, 0);
    pages->sizes[i] = failed ? 0 : size;
}
