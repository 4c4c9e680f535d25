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

#define CACHED_RANGES 8
#define CACHED_SPACES 16

struct cached_range {
    struct code_range range;
    uint64_t checked_in; /* the serial of the last walk that used it */
    uint32_t changes;    /* as of that walk */
    uint32_t generation;
    uint64_t ctime_ns;
    uint64_t inode; /* 0 without a file */
    uint64_t vma, file;
};

struct cached_space {
    uint64_t id;
    uint64_t epoch;
    uint64_t count;
    uint64_t runtime_pc; /* 0, or an address that was in a language runtime's binary */
    struct cached_range ranges[CACHED_RANGES];
};

struct vma_cache {
    uint64_t mm;
    uint64_t serial;  /* of this walk */
    uint32_t changes; /* to the mappings, so far */
    uint32_t space;
    struct cached_space spaces[CACHED_SPACES];
};

ALWAYS_INLINE struct cached_space *current_space(struct vma_cache *cache)
{
    return &cache->spaces[cache->space % CACHED_SPACES];
}

/* Begins a walk in @mm. */
ALWAYS_INLINE void vma_cache_enter(struct vma_cache *cache, struct mm_struct *mm)
{
    uint64_t id = arch_address_space_id(mm), epoch = shared.files_epoch;
    cache->mm = (uint64_t)mm;
    cache->serial++;
    if (bpf_core_field_exists(struct mm_struct___6_14, mm_lock_seq))
        cache->changes = ((struct mm_struct___6_14 *)mm)->mm_lock_seq.sequence;
    else if (bpf_core_field_exists(struct mm_struct___6_4, mm_lock_seq))
        cache->changes = (uint32_t)((struct mm_struct___6_4 *)mm)->mm_lock_seq;
    else
        cache->changes = (uint32_t)cache->serial;

    cache->space = id * 0x9e3779b97f4a7c15ULL >> 32;
    struct cached_space *space = current_space(cache);
    /* On arm64, an address space has no ID until it first runs. */
    if (space->id != id || !id || space->epoch != epoch) {
        space->id = id;
        space->epoch = epoch;
        space->count = 0;
        space->runtime_pc = 0;
    }
}

/* From 6.4 the kernel marks a VMA as it leaves its tree. Before, only the tree can tell. */
ALWAYS_INLINE bool vma_is_attached(struct vma_search *search, const struct cached_range *known,
                                   uint64_t mm)
{
    if (bpf_core_field_exists(struct vm_area_struct___6_15, vm_refcnt))
        return KERNEL_READ(vm_area_struct___6_15, known->vma, vm_refcnt.refs.counter) != 0;
    if (bpf_core_field_exists(struct vm_area_struct___6_4, detached))
        return !KERNEL_READ(vm_area_struct___6_4, known->vma, detached);
    return maple_find(search, mm, known->range.runtime_start) && search->entry == known->vma;
}

OUTLINED bool vma_is_as_cached(struct vma_search *search, const struct cached_range *known,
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

ALWAYS_INLINE bool still_holds(const struct vma_cache *cache, struct cached_range *known,
                               struct vma_search *search)
{
    if (known->checked_in == cache->serial)
        return true;
    if ((known->changes != cache->changes && !vma_is_as_cached(search, known, cache->mm)) ||
        (known->inode && inode_ctime_ns(known->inode) != known->ctime_ns))
        return false;
    known->checked_in = cache->serial;
    known->changes = cache->changes;
    return true;
}

ALWAYS_INLINE bool vma_cache_find(struct vma_cache *cache, struct vma_search *search,
                                  uint64_t runtime_pc, struct code_range *range)
{
    struct cached_space *space = current_space(cache);
    uint64_t i = 0;
    while (i < CACHED_RANGES && !code_range_has(&space->ranges[i].range, runtime_pc))
        i++;
    i = opaque(i);
    struct cached_range *known = &space->ranges[i % CACHED_RANGES];
    if (i >= CACHED_RANGES || i >= space->count)
        return false;
    if (!still_holds(cache, known, search)) {
        known->range.size = 0;
        return false;
    }
    *range = known->range;
    return true;
}

/* Keeps @range, which @search has just found, in place of the oldest. */
ALWAYS_INLINE void vma_cache_add(struct vma_cache *cache, const struct vma_search *search,
                                 const struct code_range *range)
{
    struct cached_space *space = current_space(cache);
    const struct mapping *mapping = &search->mapping;
    space->ranges[space->count++ % CACHED_RANGES] = (struct cached_range){
        .range = *range,
        .checked_in = cache->serial,
        .changes = cache->changes,
        .generation = mapping->key.generation,
        .ctime_ns = mapping->key.ctime_ns,
        .inode = mapping->key.inode_address,
        .vma = mapping->kind == MAPPING_FILE ? search->entry : 0,
        .file = search->file,
    };
}
