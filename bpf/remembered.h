/*
 * The mappings that recent walks on this CPU used, so that most walks search no tree.
 *
 * The key is the address space's ID and files_epoch. A range is used again only if the kernel's
 * count of changes to the mappings stands still, or its VMA is still in place and says the same;
 * and if its file's ctime is unchanged. A kernel before 6.4 keeps no such count.
 */
#pragma once

#include "bpf/arch.h"
#include "bpf/mappings.h"

#define REMEMBERED_RANGES 8
#define REMEMBERED_SPACES 16

struct remembered_range {
    struct code_range range;
    uint64_t checked_in; /* the serial of the last walk that used it */
    uint32_t changes;    /* as of that walk */
    uint32_t generation;
    uint64_t ctime_ns;
    uint64_t inode; /* 0 without a file */
    uint64_t vma, file;
};

struct remembered_space {
    uint64_t id;
    uint64_t epoch;
    uint64_t count;
    struct remembered_range ranges[REMEMBERED_RANGES];
};

struct remembered {
    uint64_t mm;
    uint64_t serial;  /* of this walk */
    uint32_t changes; /* to the mappings, so far */
    uint32_t space;
    struct remembered_space spaces[REMEMBERED_SPACES];
};

ALWAYS_INLINE struct remembered_space *current_space(struct remembered *remembered)
{
    return &remembered->spaces[remembered->space % REMEMBERED_SPACES];
}

/* Begins a walk in @mm. */
ALWAYS_INLINE void remembered_enter(struct remembered *remembered, struct mm_struct *mm)
{
    uint64_t id = arch_address_space_id(mm), epoch = shared.files_epoch;
    remembered->mm = (uint64_t)mm;
    remembered->serial++;
    if (bpf_core_field_exists(struct mm_struct___6_14, mm_lock_seq))
        remembered->changes = ((struct mm_struct___6_14 *)mm)->mm_lock_seq.sequence;
    else if (bpf_core_field_exists(struct mm_struct___6_4, mm_lock_seq))
        remembered->changes = (uint32_t)((struct mm_struct___6_4 *)mm)->mm_lock_seq;
    else
        remembered->changes = (uint32_t)remembered->serial;

    remembered->space = id * 0x9e3779b97f4a7c15ULL >> 32;
    struct remembered_space *space = current_space(remembered);
    /* On arm64, an address space has no ID until it first runs. */
    if (space->id != id || !id || space->epoch != epoch) {
        space->id = id;
        space->epoch = epoch;
        space->count = 0;
    }
}

/* From 6.4 the kernel marks a VMA as it leaves its tree. Before, only the tree can tell. */
ALWAYS_INLINE bool vma_is_attached(struct vma_search *search, const struct remembered_range *known,
                                   uint64_t mm)
{
    if (bpf_core_field_exists(struct vm_area_struct___6_15, vm_refcnt))
        return KERNEL_READ(vm_area_struct___6_15, known->vma, vm_refcnt.refs.counter) != 0;
    if (bpf_core_field_exists(struct vm_area_struct___6_4, detached))
        return !KERNEL_READ(vm_area_struct___6_4, known->vma, detached);
    return maple_find(search, mm, known->range.runtime_start) && search->entry == known->vma;
}

OUTLINED bool vma_is_as_remembered(struct vma_search *search, const struct remembered_range *known,
                                   uint64_t mm)
{
    if (!search || !known || !known->vma)
        return false;
    const struct code_range *range = &known->range;
    return (uint64_t)KERNEL_READ(file, known->file, f_inode) == known->inode &&
           KERNEL_READ(inode, known->inode, i_generation) == known->generation &&
           vma_spans(search, known->vma, mm, range->runtime_start,
                     range->runtime_start + range->size) &&
           VMA_FIELD(search, vm_pgoff) << settings.page_shift ==
               range->runtime_start - range->runtime_base &&
           VMA_FIELD(search, vm_file) == known->file && (VMA_FIELD(search, vm_flags) & VM_EXEC) &&
           vma_is_attached(search, known, mm);
}

ALWAYS_INLINE bool still_holds(const struct remembered *remembered, struct remembered_range *known,
                               struct vma_search *search)
{
    if (known->checked_in == remembered->serial)
        return true;
    if ((known->changes != remembered->changes &&
         !vma_is_as_remembered(search, known, remembered->mm)) ||
        (known->inode && inode_ctime_ns(known->inode) != known->ctime_ns))
        return false;
    known->checked_in = remembered->serial;
    known->changes = remembered->changes;
    return true;
}

ALWAYS_INLINE bool remembered_find(struct remembered *remembered, struct vma_search *search,
                                   uint64_t runtime_pc, struct code_range *range)
{
    struct remembered_space *space = current_space(remembered);
    uint64_t i = 0;
    while (i < REMEMBERED_RANGES && !code_range_has(&space->ranges[i].range, runtime_pc))
        i++;
    i = opaque(i);
    struct remembered_range *known = &space->ranges[i % REMEMBERED_RANGES];
    if (i >= REMEMBERED_RANGES || i >= space->count)
        return false;
    if (!still_holds(remembered, known, search)) {
        known->range.size = 0;
        return false;
    }
    *range = known->range;
    return true;
}

/* Keeps @range, which @search has just found, in place of the oldest. */
ALWAYS_INLINE void remembered_add(struct remembered *remembered, const struct vma_search *search,
                                  const struct code_range *range)
{
    struct remembered_space *space = current_space(remembered);
    const struct mapping *mapping = &search->mapping;
    space->ranges[space->count++ % REMEMBERED_RANGES] = (struct remembered_range){
        .range = *range,
        .checked_in = remembered->serial,
        .changes = remembered->changes,
        .generation = mapping->key.generation,
        .ctime_ns = mapping->key.ctime_ns,
        .inode = mapping->key.inode_address,
        .vma = mapping->kind == MAPPING_FILE ? search->entry : 0,
        .file = search->file,
    };
}
