/*
 * From an address to its mapping and file, by reading the kernel's own maple tree of VMAs.
 *
 * Nothing here takes a lock, so a node or a VMA can be freed or half-updated as we read it. Every
 * read is a probe read, and a result counts only if the VMA agrees with the tree before and after.
 */
#pragma once

#include "bpf/maps.h"
#include "tables/stop.h"

enum {
    MAPLE_LEAF = 1,
    MAPLE_RANGE = 2,
    MAPLE_ARANGE = 3,
    MAPLE_MAX_HEIGHT = 8,
};

/* A search for one address. @entry is a node on the way down, and a VMA or 0 at the end. */
struct vma_search {
    uint64_t address;
    uint64_t entry;
    uint64_t first, last; /* the addresses that @entry covers */
    uint64_t file;        /* the mapping's struct file, or 0 */
    struct mapping mapping;
    struct file_entry file_entry;
    uint64_t node[32]; /* a copy of the last node or VMA that was read */
};

/* Moves one level down. Returns the type of the node that it left, or 0 if that node was dead. */
OUTLINED int maple_descend(struct vma_search *search)
{
    if (!search)
        return 0;
    uint64_t node = search->entry & ~255ULL;
    int type = (int)(search->entry >> 3) & 15;
    if (type < MAPLE_LEAF || type > MAPLE_ARANGE)
        return 0;
    /* A node is its parent, then its inclusive pivots, then one slot more than it has pivots. */
    uint64_t pivots = type == MAPLE_ARANGE ? 9 : 15;
    if (bpf_probe_read_kernel(search->node, 16 * (pivots + 1), (void *)node))
        return 0;

    uint64_t slot = 0;
    for (; slot < pivots && search->node[1 + slot] < search->address; slot++)
        search->first = search->node[1 + slot] + 1;
    if (slot < pivots)
        search->last = search->node[1 + slot];
    search->entry = search->node[1 + pivots + slot];

    /* A dead node is its own parent. It may have died while we read its slots. */
    uint64_t parent;
    if (bpf_probe_read_kernel(&parent, sizeof(parent), (void *)node) || (parent & ~255ULL) == node)
        return 0;
    return type;
}

OUTLINED bool maple_find(struct vma_search *search, uint64_t mm, uint64_t address)
{
    if (!search)
        return false;
    search->address = address;
    search->entry = (uint64_t)KERNEL_READ(mm_struct, mm, mm_mt.ma_root);
    search->first = 0;
    search->last = ~0ULL;
    for (int level = 0; level < MAPLE_MAX_HEIGHT; level++) {
        int type = maple_descend(search);
        if (type == MAPLE_LEAF || type == 0)
            return type == MAPLE_LEAF;
    }
    return false;
}

ALWAYS_INLINE uint64_t timespec_ns(const struct timespec64 *address)
{
    uint64_t time[2];
    bpf_probe_read_kernel(time, sizeof(time), address);
    return time[0] * 1000000000 + time[1];
}

ALWAYS_INLINE uint64_t inode_mtime_ns(uint64_t inode)
{
    if (bpf_core_field_exists(struct inode___6_11, i_mtime_sec))
        return KERNEL_READ(inode___6_11, inode, i_mtime_sec) * 1000000000 +
               KERNEL_READ(inode___6_11, inode, i_mtime_nsec);
    if (bpf_core_field_exists(struct inode___6_7, __i_mtime))
        return timespec_ns(&((struct inode___6_7 *)inode)->__i_mtime);
    return timespec_ns(&((struct inode *)inode)->i_mtime);
}

ALWAYS_INLINE uint64_t inode_ctime_ns(uint64_t inode)
{
    /* From 6.13, stat() sets the top bit of the nanoseconds. */
    if (bpf_core_field_exists(struct inode___6_11, i_ctime_sec))
        return KERNEL_READ(inode___6_11, inode, i_ctime_sec) * 1000000000 +
               (KERNEL_READ(inode___6_11, inode, i_ctime_nsec) & ~(1U << 31));
    if (bpf_core_field_exists(struct inode___6_6, __i_ctime))
        return timespec_ns(&((struct inode___6_6 *)inode)->__i_ctime);
    return timespec_ns(&((struct inode *)inode)->i_ctime);
}

ALWAYS_INLINE void read_file_key(uint64_t inode, struct file_key *key)
{
    key->inode_address = inode;
    key->inode_number = KERNEL_READ(inode, inode, i_ino);
    key->size = (uint64_t)KERNEL_READ(inode, inode, i_size);
    key->mtime_ns = inode_mtime_ns(inode);
    key->ctime_ns = inode_ctime_ns(inode);
    key->device = KERNEL_READ(inode, inode, i_sb, s_dev);
    key->generation = KERNEL_READ(inode, inode, i_generation);
}

/* A field of the VMA that vma_spans() last copied. */
#define VMA_FIELD(search, field) \
    ((search)->node[bpf_core_field_offset(struct vm_area_struct, field) / 8])

/* Copies @vma, in one read. */
OUTLINED bool vma_spans(struct vma_search *search, uint64_t vma, uint64_t mm, uint64_t start,
                        uint64_t end)
{
    uint64_t size = at_most(bpf_core_type_size(struct vm_area_struct), sizeof(search->node));
    return search && !bpf_probe_read_kernel(search->node, (uint32_t)size, (void *)vma) &&
           VMA_FIELD(search, vm_mm) == mm && VMA_FIELD(search, vm_start) == start &&
           VMA_FIELD(search, vm_end) == end;
}

/* Is search->entry a live VMA of @mm, with the range that the tree gave it? */
ALWAYS_INLINE bool vma_agrees(struct vma_search *search, uint64_t mm)
{
    return vma_spans(search, search->entry, mm, search->first, search->last + 1);
}

/* The file whose code search->entry holds, or 0. Sets the mapping's kind and base. */
OUTLINED uint64_t vma_code_file(struct vma_search *search, uint64_t mm, uint64_t flags)
{
    if (!search)
        return 0;
    struct mapping *mapping = &search->mapping;
    uint64_t file = VMA_FIELD(search, vm_file);
    /* Loaders map code privately; JIT compilers share it with a writable view. */
    if (file && !(flags & (VM_SHARED | VM_HUGETLB))) {
        mapping->kind = MAPPING_FILE;
        mapping->runtime_base =
            search->first - (VMA_FIELD(search, vm_pgoff) << settings.page_shift);
        return file;
    }

    mapping->runtime_base = KERNEL_READ(mm_struct, mm, start_code);
    if (search->last >= mapping->runtime_base &&
        search->first < KERNEL_READ(mm_struct, mm, end_code)) {
        mapping->kind = MAPPING_MOVED_TEXT;
        return (uint64_t)KERNEL_READ(mm_struct, mm, exe_file);
    }
    mapping->runtime_base = search->first;
    bool vdso = search->first == (uint64_t)KERNEL_READ(mm_struct, mm, context.vdso);
    mapping->kind = vdso ? MAPPING_VDSO : MAPPING_ANONYMOUS;
    return 0;
}

/* Fills search->mapping from search->entry, if that has all of @required_flags. */
OUTLINED enum stop_reason vma_describe(struct vma_search *search, uint64_t mm,
                                       uint64_t required_flags)
{
    if (!search || !search->entry)
        return STOP_NOT_CODE;
    bool agrees = vma_agrees(search, mm);
    uint64_t flags = VMA_FIELD(search, vm_flags);
    if ((flags & required_flags) != required_flags)
        return STOP_NOT_CODE;
    if (!agrees)
        return STOP_MAPPINGS_CHANGED;

    struct mapping *mapping = &search->mapping;
    mapping->runtime_start = search->first;
    mapping->runtime_end = search->last + 1;
    uint64_t file = vma_code_file(search, mm, flags);
    if (file)
        read_file_key((uint64_t)KERNEL_READ(file, file, f_inode), &mapping->key);
    else
        mapping->key = (struct file_key){};
    search->file = file;
    /* The kernel's other special mappings, such as the page where it steps over a uprobe. */
    if (mapping->kind == MAPPING_ANONYMOUS && !(flags & (VM_SHARED | VM_HUGETLB)) &&
        VMA_FIELD(search, vm_ops))
        return STOP_NOT_CODE;
    return vma_agrees(search, mm) ? STOP_NONE : STOP_MAPPINGS_CHANGED;
}

/* Fills search->mapping with the executable mapping that holds @address. */
ALWAYS_INLINE enum stop_reason find_code_mapping(struct vma_search *search, uint64_t mm,
                                                 uint64_t address)
{
    enum stop_reason stop = STOP_MAPPINGS_CHANGED;
    for (int attempt = 0; attempt < 2 && stop == STOP_MAPPINGS_CHANGED; attempt++)
        if (maple_find(search, mm, address))
            stop = vma_describe(search, mm, VM_EXEC);
    return stop;
}
