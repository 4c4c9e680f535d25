/*
 * What a deferred sample needs besides its stack, if its thread is one of Go's: the runtime's
 * records of the thread, and its other stacks. tables/go/step.h reads them.
 *
 * The binary may have no table yet, so the thread is known by how those records point to each
 * other.
 */
#pragma once

#include "bpf/walker.h"

enum {
    /* Of runtime.m, enough for g0, gsignal and curg in every release. */
    GO_M_WORDS = 32,
    /* A signal or a call of the vDSO leaves a stack without noting where. */
    GO_STACK_MARGIN_BYTES = 16 << 10,
    GO_STACK_CHUNKS = 16,
    /* Of a system stack that Go allocated. */
    GO_LARGEST_OWN_SYSTEM_BYTES = 32 << 10,
};

/* The start of runtime.g. */
struct go_g {
    uint64_t stack_low, stack_high, unused[4], m, sched_sp, sched_pc, rest[4];
};
_Static_assert(offsetof(struct go_g, m) == GO_G_M, "as the steps have it");

/* 0 if it cannot be read. A read that fails is slow, and most small numbers are no address. */
OUTLINED uint64_t user_word(uint64_t address)
{
    uint64_t word = 0;
    if (address >= SMALLEST_PAGE_BYTES && address <= settings.address_mask && address % 8 == 0)
        bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

/* As user_word(), for what may be anything: even a device's register, which a read could disturb.
 */
OUTLINED uint64_t memory_word(struct vma_search *search, uint64_t mm, uint64_t address)
{
    if (!search || address < SMALLEST_PAGE_BYTES || !maple_find(search, mm, address) ||
        !search->entry || !vma_agrees(search, mm))
        return 0;
    return VMA_FIELD(search, vm_flags) & (VM_IO | VM_PFNMAP) ? 0 : user_word(address);
}

/* The runtime.m of @g, or 0 if that is no runtime.g. An m starts with its system stack's g. */
OUTLINED uint64_t go_thread_of(struct vma_search *search, uint64_t mm, uint64_t g)
{
    uint64_t m = memory_word(search, mm, g + GO_G_M), system_g = memory_word(search, mm, m);
    return system_g && memory_word(search, mm, system_g + GO_G_M) == m &&
                   user_word(system_g + GO_G_STACK_HIGH) > user_word(system_g)
               ? m
               : 0;
}

/* Go code has its g in a register. For C code and signals it is in thread-local storage. */
ALWAYS_INLINE uint64_t go_find_thread(struct walk *walk, struct task_struct *task)
{
    struct walk_source *source = &walk->source;
    uint64_t m = go_thread_of(&source->search, source->mm, walk->first_regs.value[ARCH_GO_G_REG]);
    uint64_t storage = arch_thread_pointer(task) + ARCH_FIRST_TLS_WORDS_AT;
    for (uint64_t i = 0; !m && i < ARCH_FIRST_TLS_WORDS; i++)
        m = go_thread_of(&source->search, source->mm, user_word(storage + 8 * i));
    return m;
}

/* Adds the chunk that holds @address, unless the record has it or is full. */
OUTLINED int add_far_chunk(struct deferred_record *deferred, uint64_t address)
{
    if (!deferred || deferred->chunk_count >= MAX_STACK_CHUNKS)
        return 0;
    uint64_t start = address & -(uint64_t)STACK_CHUNK_BYTES;
    for (uint64_t i = 0; i < MAX_STACK_CHUNKS && i < deferred->chunk_count; i++)
        if (deferred->chunk_starts[i] == start)
            return 0;
    deferred->chunk_starts[at_most(deferred->chunk_count++, MAX_STACK_CHUNKS - 1)] = start;
    return 0;
}

/* Go's stacks are in its heap, so their mapping says nothing of where they end. */
ALWAYS_INLINE void go_end_own_stack(struct deferred_record *deferred, const struct go_g *g)
{
    uint64_t chunks = (g->stack_high - deferred->chunk_starts[0]) / STACK_CHUNK_BYTES + 1;
    /* Leave room for the rest. */
    if (chunks > MAX_STACK_CHUNKS - GO_STACK_CHUNKS)
        chunks = MAX_STACK_CHUNKS - GO_STACK_CHUNKS;
    if (chunks < deferred->chunk_count)
        deferred->chunk_count = deferred->own_chunk_count = (uint16_t)chunks;
}

enum go_pass {
    GO_OWN_STACK,
    GO_RECORDS,
    GO_OTHER_STACKS,
};

/* One pass's work for the word at @field, in runtime.m @m, if it points to one of m's g's. */
OUTLINED int go_add_g(struct deferred_record *deferred, uint64_t m, uint64_t field,
                      enum go_pass pass)
{
    struct go_g g;
    uint64_t address = user_word(field);
    if (!deferred || user_word(address + GO_G_M) != m ||
        bpf_probe_read_user(&g, sizeof(g), (void *)address))
        return 0;
    uint64_t size = g.stack_high - g.stack_low;
    bool is_own = deferred->regs.value[REG_SP] - g.stack_low < size;
    /* The bounds of a thread that C made are only a guess. */
    if (pass == GO_OWN_STACK && is_own && (field != m || size <= GO_LARGEST_OWN_SYSTEM_BYTES))
        go_end_own_stack(deferred, &g);
    if (pass == GO_RECORDS) {
        add_far_chunk(deferred, field);
        add_far_chunk(deferred, address);
        add_far_chunk(deferred, address + sizeof(g) - 1);
    }
    if (pass != GO_OTHER_STACKS || is_own)
        return 0;
    uint64_t left_at = g.sched_sp - g.stack_low < size ? g.sched_sp : g.stack_high;
    uint64_t from = left_at - g.stack_low > GO_STACK_MARGIN_BYTES ? left_at - GO_STACK_MARGIN_BYTES
                                                                  : g.stack_low;
    for (uint64_t i = 0; i < GO_STACK_CHUNKS && from < g.stack_high + STACK_CHUNK_BYTES; i++) {
        add_far_chunk(deferred, from);
        from += STACK_CHUNK_BYTES;
    }
    return 0;
}

/* After measure_stack(), for runtime.m @m. */
OUTLINED int go_add_stacks(struct deferred_record *deferred, uint64_t m)
{
    if (!deferred || !m)
        return 0;
    deferred->stack_cut = true;
    for (enum go_pass pass = GO_OWN_STACK; pass <= GO_OTHER_STACKS; pass++)
        for (uint64_t i = GO_M_WORDS; i-- > 0;)
            go_add_g(deferred, m, m + 8 * i, pass);
    return 0;
}
