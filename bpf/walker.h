/*
 * The walker's hooks in the kernel: stack windows, mappings, and tables in arenas.
 */
#pragma once

#include "bpf/copied_pages.h"
#include "bpf/files.h"
#include "bpf/language_stack.h"
#include "bpf/uprobes.h"
#include "bpf/vma_cache.h"

#define WARMED_FRAMES 96
#define WINDOW_BYTES (2 * SMALLEST_PAGE_BYTES)
/* An address this near below the process's first stack pointer is on that stack. */
#define MAIN_STACK_BYTES (1 << 20)
/* Samples that may be deferred for unread code: at once, and then for each tick of the clock. */
#define UNREAD_BURST 128
#define UNREAD_PER_TICK 4

enum stack_place {
    IN_CURRENT_TASK,
    IN_KERNEL,
    IN_COPIED_PAGES,
};

/*
 * One read serves several frames. A read that fails is slow, so a window ends with its page, unless
 * the stack is known to go on.
 */
struct stack_reader {
    uint64_t start;
    uint64_t limit; /* a word can be read at offsets below this */
    uint64_t entry_sp;
    uint64_t place; /* enum stack_place */
    uint8_t window[WINDOW_BYTES + 8];
};

ALWAYS_INLINE long read_user(const struct stack_reader *stack, void *into, uint64_t size,
                             uint64_t address)
{
    if (settings.sweeps && stack->place == IN_COPIED_PAGES)
        return bpf_probe_read_kernel(into, (uint32_t)size,
                                     (void *)copied_pages_find(address, size));
    return bpf_probe_read_user(into, (uint32_t)size, (void *)address);
}

ALWAYS_INLINE bool stack_fill_window(struct stack_reader *stack, uint64_t address, uint64_t size)
{
    size = at_most(size < 8 ? 8 : size, WINDOW_BYTES);
    long failed = stack->place == IN_KERNEL
                      ? bpf_probe_read_kernel(stack->window, (uint32_t)size, (void *)address)
                      : read_user(stack, stack->window, size, address);
    stack->start = address;
    stack->limit = failed ? 0 : size - 7;
    return !failed;
}

OUTLINED bool stack_move_window(struct stack_reader *stack, uint64_t address)
{
    if (!stack)
        return false;
    uint64_t in_page = SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES;
    uint64_t in_stack = stack->entry_sp - address, in_two = in_page + SMALLEST_PAGE_BYTES;
    return (in_stack < MAIN_STACK_BYTES &&
            stack_fill_window(stack, address, in_stack < in_two ? in_stack : in_two)) ||
           stack_fill_window(stack, address, in_page);
}

ALWAYS_INLINE void stack_reader_reset(struct stack_reader *stack, enum stack_place place)
{
    stack->limit = 0;
    stack->place = place;
}

ALWAYS_INLINE bool stack_read(struct stack_reader *stack, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - stack->start;
    if (offset >= stack->limit) {
        if (!stack_move_window(stack, address))
            return false;
        offset = 0;
    }
    offset = opaque(offset) % WINDOW_BYTES;
    /* Or clang reads it byte by byte. Both architectures allow an unaligned load. */
    *word = *(const uint64_t *)__builtin_assume_aligned(&stack->window[offset], 8);
    return true;
}

struct walk_source {
    uint32_t busy;
    uint32_t workspace;
    uint64_t task, mm;
    uint64_t met_runtime_pc; /* 0 unless the walk has come upon a language runtime's binary */
    struct saved_regs saved;
    struct frame_regs kernel_regs; /* of a walk of the kernel's stack */
    uint64_t kernel_end_sp;        /* where that ends: at the user's saved registers */
    struct stack_reader stack;
    struct sample_record record;
    struct vma_cache vma_cache;
    struct vma_search search;
};

struct table_reader {
    void *arena;
    uint32_t first_line;
};

ALWAYS_INLINE const void *table_line(const struct table_reader *table, uint32_t line)
{
    uint32_t index = table->first_line + line;
    return bpf_map_lookup_elem(table->arena, &index);
}

#include "tables/lookup.h"
#include "tables/walk.h"

PER_CPU_ARRAY(workspaces, struct walk);
/* Plain words, so that the skeleton needs no walker types. */
uint64_t quick_words[sizeof(struct quick_cache) / 8] __attribute__((aligned(64)));

ALWAYS_INLINE struct quick_cache *walk_quick_cache(struct walk *walk __attribute__((unused)))
{
    return (struct quick_cache *)quick_words;
}

ALWAYS_INLINE uint64_t *walk_frames(struct walk *walk)
{
    return SAMPLE_SECTION(&walk->source.record, SECTION_USER_FRAMES);
}

/*
 * Inferring a large program can take seconds, and a deferred sample of Chromium costs it most of a
 * millisecond. The other samples guess. A walk asks twice, and is deferred after the second time.
 */
ALWAYS_INLINE bool may_await_rules(const struct walk *walk)
{
    uint64_t earned = shared.clock * UNREAD_PER_TICK;
    uint64_t spent = shared.unread_spent > earned ? shared.unread_spent : earned;
    if (spent >= earned + UNREAD_BURST)
        return false;
    shared.unread_spent = spent + walk->all_regs;
    return true;
}

OUTLINED bool walk_find_rule(struct walk *walk, uint32_t file_offset)
{
    if (!walk)
        return false;
    uint32_t binary_id = walk->range.binary_id;
    struct table_slot *slot = &shared.slots[binary_id % TABLE_SLOTS];
    uint64_t place = *(volatile uint64_t *)&slot->place;
    if (place >> 40 != binary_id)
        return false;
    if (slot->used_at != shared.clock)
        slot->used_at = shared.clock;

    uint32_t arena = (uint8_t)(place >> 32);
    struct table_reader table = {bpf_map_lookup_elem(&arenas, &arena), (uint32_t)place};
    return table.arena && table_lookup(&table, file_offset, &walk->step.rule) &&
           !(rule_take_unread(&walk->step.rule) && may_await_rules(walk));
}

/* A page of code that is not mapped in, as just after fork, can still be read from its file. */
OUTLINED enum stop_reason walk_read_code(struct walk *walk, uint64_t runtime_pc)
{
    if (!walk || read_user(&walk->source.stack, &walk->code, sizeof(walk->code), runtime_pc))
        return STOP_NO_TABLE;
    return STOP_NONE;
}

OUTLINED enum stop_reason walk_search_range(struct walk *walk, uint64_t runtime_pc)
{
    if (!walk)
        return STOP_NOT_CODE;
    struct walk_source *source = &walk->source;
    enum stop_reason stop = find_code_mapping(&source->search, source->mm, runtime_pc);
    if (stop != STOP_NONE)
        return stop;
    if (walk->leaf_only && source->search.mapping.kind == MAPPING_VDSO)
        return STOP_COMPAT_32;
    resolve_mapping(&source->search, source->task, source->workspace);
    mapping_to_range(&source->search.mapping, &source->search.file_entry, &walk->range);
    if (!code_range_has(&walk->range, runtime_pc))
        return STOP_NOT_CODE;

    if (walk->range.state == CODE_HAS_TABLE || walk->range.state == CODE_GENERATED)
        vma_cache_add(&source->vma_cache, &source->search, &walk->range);
    return STOP_NONE;
}

OUTLINED bool walk_recall_range(struct walk *walk, uint64_t runtime_pc)
{
    return walk &&
           vma_cache_find(&walk->source.vma_cache, &walk->source.search, runtime_pc, &walk->range);
}

ALWAYS_INLINE enum stop_reason walk_find_range(struct walk *walk, uint64_t runtime_pc)
{
    enum stop_reason stop =
        walk_recall_range(walk, runtime_pc) ? STOP_NONE : walk_search_range(walk, runtime_pc);
    if (stop == STOP_NONE && walk->range.is_runtime && !walk->source.met_runtime_pc)
        walk->source.met_runtime_pc = runtime_pc;
    return stop;
}

OUTLINED uint64_t walk_find_real_return(struct walk *walk)
{
    return walk ? find_diversion(walk->source.task, walk->step.regs.value[REG_SP]) : 0;
}

OUTLINED int walk_keep_sp(struct walk *walk)
{
    struct language_stack *stack = walk ? language_stack_of(walk->source.workspace) : NULL;
    if (stack)
        stack->native_sps[opaque(walk->depth) % MAX_USER_FRAMES] =
            (uint32_t)walk->step.regs.value[REG_SP];
    return 0;
}

/*
 * A walk would meet its cache misses one after another. The last walk on this CPU probably shares
 * most of its frames, so touch their sets now, when the loads can overlap.
 */
OUTLINED int walk_warm_cache(struct walk *walk)
{
    if (!walk)
        return 0;
    const uint64_t *frames = walk_frames(walk);
    uint64_t depth = walk->depth;
    for (uint64_t i = 0; i < WARMED_FRAMES && i < depth; i += 4) {
#pragma unroll
        for (uint64_t j = i; j < i + 4; j++)
            (void)*quick_set(walk_quick_cache(walk), frames[j]);
    }
    return 0;
}

/* Readies a walk of @task's user stack. False if it has none just now. */
ALWAYS_INLINE bool walk_prepare(struct walk *walk, struct task_struct *task)
{
    struct walk_source *source = &walk->source;
    if (!has_user_stack(task) ||
        bpf_probe_read_kernel(&source->saved, sizeof(source->saved),
                              (void *)bpf_task_pt_regs(task)) ||
        arch_in_sigreturn(&source->saved))
        return false;

    struct mm_struct *mm = task->mm;
    /* Stored in a map and read back, these are plain numbers to the verifier. */
    source->task = (uint64_t)task;
    source->mm = (uint64_t)mm;
    stack_reader_reset(&source->stack, IN_CURRENT_TASK);
    vma_cache_enter(&source->vma_cache, mm);
    walk_warm_cache(walk);

    arch_frame_regs(&source->saved, &walk->first_regs);
    walk->first_regs.known = ALL_REGS;
    walk->first_regs.interrupted = true;
    walk->leaf_only = arch_is_32_bit(&source->saved);
    walk->entry_sp = source->stack.entry_sp = mm->start_stack;
    walk->address_mask = settings.address_mask;
    walk->trampoline_pc = uprobe_trampoline_pc(task);
    walk->leaf_may_have_run = false;
    walk_begin(walk, 0);
    return true;
}

/* After walk_prepare() for the current task, which was @in_kernel. */
ALWAYS_INLINE void walk_mend_leaf(struct walk *walk, struct task_struct *task, bool in_kernel)
{
    if (!bpf_core_field_exists(task->utask) || !task->utask)
        return;
    walk->leaf_may_have_run =
        uprobe_mend_leaf(walk->source.task, &walk->first_regs, walk->trampoline_pc,
                         in_kernel && arch_is_in_trap(&walk->source.saved));
    walk->step.regs = walk->first_regs;
}

/* Some programs can be preempted, and any can be interrupted by a sample. */
ALWAYS_INLINE struct walk *workspace_claim(void)
{
    for (uint32_t i = 0; i < settings.workspace_count; i++) {
        uint32_t index = i;
        struct walk *walk = bpf_map_lookup_elem(&workspaces, &index);
        if (walk && __sync_val_compare_and_swap(&walk->source.busy, 0, 1) == 0) {
            walk->source.workspace = index;
            return walk;
        }
    }
    return NULL;
}

ALWAYS_INLINE void workspace_release(struct walk *walk)
{
    __asm__ volatile("" ::: "memory");
    walk->source.busy = 0;
}
