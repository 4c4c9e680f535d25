/*
 * A miss is late, not lost: a walk that needs a table which is not loaded goes to userspace, with
 * its registers, the rest of its stack and its process's executable mappings.
 */
#pragma once

#include "bpf/go_stacks.h"

/* Bounds the time spent in an interrupt. Gaps count too. */
#define MAX_LISTED_RANGES 2048
#define MAX_REPORTED_RANGES 65536
#define CHANGING_STEP_BYTES (16 << 10)
/* Each CPU earns a byte to defer in this time, which is 62 MB a second, and can save up a burst. */
#define BUDGET_NS_PER_BYTE 16
#define BUDGET_BURST_BYTES (64 << 20)

/*
 * Lists the mapping at @address if it is code, and reports its file if that is new. Sets
 * space->listed_from to the start of what it has dealt with. False when the list is full.
 */
ALWAYS_INLINE bool list_mapping(struct walk *walk, struct miss_space *space, uint64_t address)
{
    struct walk_source *source = &walk->source;
    enum stop_reason stop = find_code_mapping(&space->search, source->mm, address);
    space->listed_from = space->search.first;
    /* The tree is changing just here, so the range that it gave may be far too large. */
    if (stop == STOP_MAPPINGS_CHANGED && address - space->listed_from > CHANGING_STEP_BYTES)
        space->listed_from = address - CHANGING_STEP_BYTES;
    if (stop != STOP_NONE)
        return true;
    uint64_t count = space->deferred.mapping_count;
    if (count >= MAX_DEFERRED_MAPPINGS)
        return false;
    resolve_mapping(&space->search, source->task, source->workspace);
    if (space->search.file_entry.is_runtime && !source->met_runtime_pc)
        source->met_runtime_pc =
            space->search.first + (space->search.last - space->search.first) / 2;
    space->mappings[count] = space->search.mapping;
    space->deferred.mapping_count = (uint16_t)(count + 1);
    return true;
}

struct listing {
    struct walk *walk;
    struct miss_space *space;
    uint64_t only_reports;
};

/*
 * The two mappings that the walk surely needs, then all of them from the top down, which in a huge
 * process meets the libraries that it started with first.
 */
static long list_loop(uint32_t index, struct listing *listing)
{
    struct walk *walk = listing->walk;
    struct miss_space *space = listing->space;
    const struct frame_regs *regs = &walk->step.regs;
    uint64_t address = space->listed_from - 1;
    if (index == LISTED_NEEDED)
        address = arch_strip_pc(regs->runtime_pc, walk->address_mask) - !regs->interrupted;
    else if (index == LISTED_PROGRAM)
        address = KERNEL_READ(mm_struct, walk->source.mm, start_code);
    if (!list_mapping(walk, space, address))
        return 1;
    if (listing->only_reports)
        space->deferred.mapping_count = 0;
    if (index <= LISTED_PROGRAM)
        space->listed_from = 0;
    else
        space->deferred.mappings_cut = space->listed_from != 0;
    /* clang 19 would flip the byte's lowest bit, and the verifier must see a result of 0 or 1. */
    return opaque(space->deferred.mappings_cut) == 0;
}

ALWAYS_INLINE void list_mappings(struct walk *walk, struct miss_space *space)
{
    space->deferred.mapping_count = 0;
    space->deferred.mappings_cut = true;
    bpf_loop(MAX_LISTED_RANGES, list_loop, &(struct listing){walk, space, false}, 0);
}

/* Reports every new file that the process has code from. Not for an interrupt: it may take long. */
ALWAYS_INLINE void report_mappings(struct walk *walk, struct miss_space *space)
{
    space->deferred.mapping_count = 0;
    space->deferred.mappings_cut = true;
    bpf_loop(MAX_REPORTED_RANGES, list_loop, &(struct listing){walk, space, true}, 0);
}

/*
 * Fills space->deferred, but for its mappings. The stack ends with its VMA, where the process began
 * it, or at the thread's own record, which the C library puts on top of it.
 *
 * A stack that is too large to copy mostly has one huge frame near its root, as rustc's has. The
 * walk reads only that frame's ends, so it can go on in the stack's outermost chunks.
 */
OUTLINED int measure_stack(struct walk *walk, struct miss_space *space, uint64_t thread_pointer)
{
    if (!walk || !space)
        return 0;
    struct deferred_record *deferred = &space->deferred;
    uint64_t sp = walk->step.regs.value[REG_SP];
    uint64_t start = (sp - ARCH_RED_ZONE_BYTES) & -(uint64_t)STACK_CHUNK_BYTES;
    uint64_t last = sp;
    if (!walk->leaf_only && maple_find(&space->search, walk->source.mm, sp) && space->search.entry)
        last = space->search.last;
    if (sp <= walk->entry_sp && walk->entry_sp < last)
        last = walk->entry_sp;
    if (sp <= thread_pointer && thread_pointer < last)
        last = thread_pointer;
    uint64_t chunks = (last - start) / STACK_CHUNK_BYTES + 1;
    uint64_t skipped = chunks > MAX_STACK_CHUNKS ? chunks - MAX_STACK_CHUNKS : 0;
    const uint64_t inner = MAX_STACK_CHUNKS - OUTER_STACK_CHUNKS;

    deferred->kind = RECORD_DEFERRED;
    deferred->leaf_only = walk->leaf_only;
    deferred->stack_cut = skipped;
    deferred->chunk_count = (uint16_t)(chunks - skipped);
    deferred->own_chunk_count = (uint16_t)(skipped ? inner : chunks);
    for (uint64_t i = 0; i < MAX_STACK_CHUNKS; i++)
        deferred->chunk_starts[i] = start + (i < inner ? i : i + skipped) * STACK_CHUNK_BYTES;
    deferred->entry_sp = walk->entry_sp;
    deferred->trampoline_pc = walk->trampoline_pc;
    list_diversions(walk->source.task, deferred);
    deferred->regs = walk->step.regs;
    deferred->runtime = walk->runtime;
    return 0;
}

ALWAYS_INLINE bool misses_have_room(void)
{
    return bpf_ringbuf_query(&misses, BPF_RB_AVAIL_DATA) < settings.misses_full_bytes;
}

/* At start-up every sample can miss, on every CPU. */
ALWAYS_INLINE bool within_budget(struct miss_space *space)
{
    uint64_t earned = bpf_ktime_get_ns() / BUDGET_NS_PER_BYTE;
    uint64_t spent = space->budget_spent_bytes > earned ? space->budget_spent_bytes : earned;
    if (spent >= earned + BUDGET_BURST_BYTES)
        return false;
    space->budget_spent_bytes = spent + (uint64_t)space->deferred.chunk_count * STACK_CHUNK_BYTES;
    return true;
}

/* A task that is off its CPU. */
struct other_task {
    struct task_struct *task;
    uint64_t switches; /* task_switches() when its registers were read */
};

/*
 * Sends what measure_stack() and list_mappings() prepared. The stack is the current task's, or
 * @other's, which only a sleepable program may ask for.
 */
ALWAYS_INLINE bool send_deferred(struct walk *walk, struct miss_space *space,
                                 const struct other_task *other)
{
    struct deferred_record *deferred = &space->deferred;
    uint64_t mappings_at = deferred_mappings_offset(deferred),
             sample_at = deferred_sample_offset(deferred);
    uint64_t record_bytes = sample_bytes(&walk->source.record.header);

    struct bpf_dynptr out;
    if (bpf_ringbuf_reserve_dynptr(&misses, sample_at + record_bytes, 0, &out)) {
        bpf_ringbuf_discard_dynptr(&out, BPF_RB_NO_WAKEUP);
        return false;
    }
    bpf_dynptr_write(&out, mappings_at, space->mappings,
                     at_most(sample_at - mappings_at, sizeof(space->mappings)), 0);
    write_sample(&out, sample_at, &walk->source.record, walk->source.workspace);
    for (uint64_t i = 0; i < MAX_STACK_CHUNKS && i < deferred->chunk_count; i++) {
        void *chunk = bpf_dynptr_data(&out, deferred_chunk_offset(i), STACK_CHUNK_BYTES);
        if (!chunk)
            break;
        void *address = (void *)deferred->chunk_starts[i];
        long result =
            other ? bpf_copy_from_user_task(chunk, STACK_CHUNK_BYTES, address, other->task, 0)
                  : bpf_probe_read_user(chunk, STACK_CHUNK_BYTES, address);
        /* The sign bit, not a test: a branch here would double the verifier's work. */
        deferred->unreadable_chunks[i] = (uint64_t)result >> 63;
    }
    if (other && task_switches(other->task) != other->switches)
        __builtin_memset(deferred->unreadable_chunks, 1, MAX_STACK_CHUNKS);
    bpf_dynptr_write(&out, 0, deferred, sizeof(*deferred), 0);
    bpf_ringbuf_submit_dynptr(&out, BPF_RB_FORCE_WAKEUP);
    return true;
}

/* Hands the current task's unfinished walk to userspace, if there is room. */
OUTLINED bool defer_sample(struct walk *walk)
{
    if (!walk)
        return false;
    uint32_t workspace = walk->source.workspace;
    struct miss_space *space = bpf_map_lookup_elem(&miss_spaces, &workspace);
    if (!space || !misses_have_room())
        return false;
    struct task_struct *task = bpf_get_current_task_btf();
    measure_stack(walk, space, arch_thread_pointer(task));
    go_add_stacks(&space->deferred, go_find_thread(walk, task));
    if (!within_budget(space))
        return false;
    list_mappings(walk, space);
    return send_deferred(walk, space, NULL);
}
