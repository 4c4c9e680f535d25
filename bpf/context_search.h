/*
 * Finding a process's context: the binaries that have it (tables/context/places.h), which need not
 * be on any stack, and the mapping named OTEL_CTX.
 *
 * A sample searches some of its process's mappings, and the next goes on from there. What is found
 * is kept for the address space, in a cache that all CPUs share without a lock. Each address is
 * checked when it is used, so a torn or stale entry costs only another search. A process that lacks
 * something is searched again after its mappings change, ever less often.
 */
#pragma once

#include "bpf/language.h"
#include "tables/context/step.h"

#define CONTEXT_WAYS 4
#define SEARCHED_IN_INTERRUPT 512
#define SEARCHED_IN_SWEEP 65536
/* The Nth search is followed by a rest of this many times its length, times N. */
#define SEARCH_REST_FACTOR 32
#define LONGEST_SEARCH_REST_NS 10000000000ULL

struct context_space {
    uint64_t id;
    uint64_t used_at; /* shared.clock */
    uint64_t header;
    uint64_t
        text_pcs[CONTEXT_SOURCES]; /* 0, or the start of the code of a binary with the source */
    uint64_t search_below;         /* 0 unless a search is under way */
    uint64_t stamp;                /* of the mappings at the last search; 0 asks for another */
    uint64_t contexts_added;       /* as of then */
    uint64_t searches, resting_until_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, CONTEXT_WAYS * sizeof(struct context_space));
} context_spaces SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(uint32_t)); /* a binary ID */
    __uint(value_size, sizeof(struct context_places));
} context_places SEC(".maps");

/* The entry of the walk's address space, in place of the least recently used if it had none. */
ALWAYS_INLINE struct context_space *context_space_of(struct walk *walk)
{
    uint64_t id = address_space_of(walk), way = 0, oldest = 0;
    struct context_space *set =
        bpf_map_lookup_elem(&context_spaces, &(uint32_t){(id >> 32) % CONTEXT_SETS});
    if (!set)
        return NULL;
    for (; way < CONTEXT_WAYS && set[way].id != id; way++)
        oldest = set[way].used_at < set[opaque(oldest) % CONTEXT_WAYS].used_at ? way : oldest;
    struct context_space *space = &set[opaque(way < CONTEXT_WAYS ? way : oldest) % CONTEXT_WAYS];
    if (space->id != id)
        *space = (struct context_space){.id = id};
    if (space->used_at != shared.clock)
        space->used_at = shared.clock;
    return space;
}

/* For the VMA that @search has just copied. It is a memfd, or anonymous memory with a name. */
ALWAYS_INLINE bool is_process_context(struct vma_search *search)
{
    uint64_t file = VMA_FIELD(search, vm_file), name = 0, start = 0;
    if (!(VMA_FIELD(search, vm_flags) & VM_DONTCOPY))
        return false;
    if (file)
        name = (uint64_t)KERNEL_READ(file, file, f_path.dentry, d_name.name) + sizeof("memfd:") - 1;
    else if (bpf_core_field_exists(struct vm_area_struct, anon_name))
        name = VMA_FIELD(search, anon_name) + bpf_core_field_offset(struct anon_vma_name, name);
    bpf_probe_read_kernel(&start, sizeof(start), (void *)name);
    return start == PROCESS_SIGNATURE;
}

/* The agent reads a file only once it is needed. */
OUTLINED int need_file(struct vma_search *search)
{
    if (settings.context && search)
        bpf_ringbuf_output(&misses, &(struct need_record){RECORD_NEED, search->mapping.key},
                           sizeof(struct need_record), BPF_RB_FORCE_WAKEUP);
    return 0;
}

/* For the executable mapping that @search holds. */
ALWAYS_INLINE void note_binary(struct walk *walk, struct context_space *space,
                               struct vma_search *search)
{
    /* A process that publishes no context is not worth reading all its libraries for. */
    if (space->header)
        resolve_mapping(search, walk->source.task, walk->source.workspace);
    else if (!read_file_entry(search))
        return;
    if (space->header && search->file_entry.state == CODE_PENDING) {
        need_file(search);
        space->stamp = 0;
    }
    const struct context_places *places =
        bpf_map_lookup_elem(&context_places, &(uint32_t){search->file_entry.binary_id});
    if (!places)
        return;
    mapping_to_range(&search->mapping, &search->file_entry, &walk->range);
    uint64_t text_pc = walk->range.runtime_base + places->text_file_offset;
    for (enum context_source source = 0; source < CONTEXT_SOURCES; source++)
        if (context_places_have(places, source) && code_range_has(&walk->range, text_pc))
            space->text_pcs[source] = text_pc;
}

struct context_search {
    struct walk *walk;
    struct context_space *space;
};

/* First the program, then from the top down. */
static long context_search_loop(uint32_t index, struct context_search *job)
{
    struct walk_source *source = &job->walk->source;
    struct vma_search *search = &source->search;
    struct context_space *space = job->space;
    uint64_t address =
        index ? space->search_below - 1 : KERNEL_READ(mm_struct, source->mm, start_code);
    if (!maple_find(search, source->mm, address) ||
        (search->entry && !vma_agrees(search, source->mm)))
        return 1; /* The mappings are changing just here. */
    if (search->entry && is_process_context(search)) {
        space->stamp = space->header ? space->stamp : 0;
        space->header = search->first;
    } else if (search->entry && (VMA_FIELD(search, vm_flags) & VM_EXEC) &&
               vma_describe(search, source->mm, VM_EXEC) == STOP_NONE && search->file) {
        note_binary(job->walk, space, search);
    }
    if (index)
        space->search_below = search->first;
    return !space->search_below;
}

ALWAYS_INLINE bool wants_search(const struct context_space *space, uint64_t stamp)
{
    if (space->header &&
        (space->text_pcs[CONTEXT_THREAD_RECORD] | space->text_pcs[CONTEXT_GO_LABELS]))
        return false;
    return space->contexts_added != shared.contexts_added ||
           (space->stamp != stamp && bpf_ktime_get_ns() >= space->resting_until_ns);
}

/* Looks at up to @most mappings, if that is due. True if the process has any context. */
OUTLINED bool context_search(struct walk *walk, uint64_t stamp, uint32_t most)
{
    /* 6.1 verifies a global function even if no call of it is reached. */
    struct context_space *space = settings.context && walk ? context_space_of(walk) : NULL;
    if (!space)
        return false;
    if (!space->search_below && wants_search(space, stamp)) {
        space->search_below = settings.address_mask;
        space->stamp = stamp;
        space->contexts_added = shared.contexts_added;
        space->searches++;
    }
    if (space->search_below) {
        uint64_t start_ns = bpf_ktime_get_ns();
        bpf_loop(most, context_search_loop, &(struct context_search){walk, space}, 0);
        uint64_t end_ns = bpf_ktime_get_ns();
        uint64_t rest_ns = (end_ns - start_ns) * SEARCH_REST_FACTOR * space->searches;
        space->resting_until_ns =
            end_ns + (rest_ns < LONGEST_SEARCH_REST_NS ? rest_ns : LONGEST_SEARCH_REST_NS);
    }
    return space->header | space->text_pcs[CONTEXT_THREAD_RECORD] |
           space->text_pcs[CONTEXT_GO_LABELS];
}

/* Never 0, and changes with nearly every change of the mappings. */
ALWAYS_INLINE uint64_t mappings_stamp(struct mm_struct *mm)
{
    return key_mix(key_mix((uint64_t)mm->map_count, mm->total_vm), mm->exec_vm) | 1;
}
