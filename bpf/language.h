/*
 * Language frames: finding a process's runtime, and walking its frames with the native ones.
 *
 * Nothing is kept for a process that cannot be lost. Any address in the runtime's binary leads to
 * its descriptor and its load bias, and the VMA cache keeps one such address.
 */
#pragma once

#include "bpf/defer.h"
#include "bpf/language_hooks.h"
#include "tables/runtimes/hand_over.h"

#define SEARCHED_SPACES 1024
#define HINTED_THREADS 2048

/* What a search of all an address space's mappings found: 0, or an address in a runtime. */
static struct searched_space {
    uint64_t space, runtime_pc;
} searched_spaces[SEARCHED_SPACES];

static struct thread_hint {
    uint64_t owner, hint;
} thread_hints[HINTED_THREADS];

ALWAYS_INLINE uint64_t address_space_of(struct walk *walk)
{
    return key_mix(current_space(&walk->source.vma_cache)->id, walk->source.mm);
}

ALWAYS_INLINE uint64_t load_bias_of(const struct runtime_descriptor *runtime,
                                    const struct code_range *range, uint64_t runtime_pc)
{
    uint64_t bias = 0;
    for (int i = 0; i < RUNTIME_SEGMENTS; i++) {
        const struct runtime_segment *segment = &runtime->segments[i];
        if (!bias || file_range_has(segment->range, (uint32_t)(runtime_pc - range->runtime_base)))
            bias = 1 | (range->runtime_base + segment->range.file_offset - segment->elf_vaddr);
    }
    return bias & ~1ULL;
}

/* Sets walk->runtime, if @runtime_pc is still in one. */
OUTLINED bool runtime_enter(struct walk *walk, uint64_t runtime_pc)
{
    struct language_walk *language = walk ? language_walk_of(walk->source.workspace) : NULL;
    if (!language)
        return false;
    const struct code_range *range = &walk->range;
    struct cached_space *space = current_space(&walk->source.vma_cache);
    space->runtime_pc = 0;
    if (walk_find_range(walk, runtime_pc) != STOP_NONE || !range->is_runtime)
        return false;
    if (language->source.binary_id != range->binary_id) {
        const void *descriptor = bpf_map_lookup_elem(&runtimes, &(uint32_t){range->binary_id});
        if (!descriptor)
            return false;
        bpf_probe_read_kernel(&language->runtime, sizeof(language->runtime), descriptor);
        language->source.binary_id = range->binary_id;
    }
    space->runtime_pc = runtime_pc;
    language->load_bias = load_bias_of(&language->runtime, range, runtime_pc);
    walk->runtime.binary_id = range->binary_id;
    walk->runtime.is_on_stack = !(~language->runtime.flags & (RUNTIME_READABLE | RUNTIME_ON_STACK));
    __builtin_memcpy(walk->runtime.loops, language->runtime.loops, sizeof(walk->runtime.loops));
    walk->runtime.runtime_start = range->runtime_start;
    walk->runtime.size = range->size;
    walk->runtime.runtime_base = range->runtime_base;
    __builtin_memcpy(walk->runtime.generated_callers, language->runtime.generated_callers,
                     sizeof(walk->runtime.generated_callers));
    __builtin_memcpy(walk->runtime.generated_rules, language->runtime.generated_rules,
                     sizeof(walk->runtime.generated_rules));
    return true;
}

/* Before a native walk. */
ALWAYS_INLINE void runtime_recall(struct walk *walk)
{
    uint64_t runtime_pc = current_space(&walk->source.vma_cache)->runtime_pc;
    walk->runtime.binary_id = 0;
    walk->runtime.met_generated_code = walk->runtime.is_on_stack = false;
    if (runtime_pc && runtime_enter(walk, runtime_pc))
        walk->range.size = 0;
    walk->source.met_runtime_pc = 0;
}

/* For a walk that ended before it could reach the runtime's frames, if there are any. */
OUTLINED int runtime_search(struct walk *walk)
{
    struct miss_space *space =
        walk ? bpf_map_lookup_elem(&miss_spaces, &(uint32_t){walk->source.workspace}) : NULL;
    if (!space)
        return 0;
    uint64_t id = address_space_of(walk), key = id ^ shared.runtimes_added;
    struct searched_space *searched = &searched_spaces[id % SEARCHED_SPACES];
    if (searched->space == key) {
        walk->source.met_runtime_pc = searched->runtime_pc;
        return 0;
    }
    list_mappings(walk, space);
    *searched = (struct searched_space){key, walk->source.met_runtime_pc};
    return 0;
}

/* After a native walk. True if that must be made again, now that its runtime is known. */
ALWAYS_INLINE bool runtime_discover(struct walk *walk)
{
    if (walk->runtime.binary_id || walk->leaf_only)
        return false;
    if (!walk->source.met_runtime_pc && walk->stop != STOP_COMPLETE && shared.runtimes_added)
        runtime_search(walk);
    if (!walk->source.met_runtime_pc || !runtime_enter(walk, walk->source.met_runtime_pc))
        return false;
    walk_begin(walk, 0);
    return true;
}

/* Before a native walk whose runtime is known. */
ALWAYS_INLINE void language_prepare(struct walk *walk, struct task_struct *task)
{
    struct language_walk *language =
        walk->runtime.binary_id ? language_walk_of(walk->source.workspace) : NULL;
    if (!language)
        return;
    struct language_source *source = &language->source;
    source->workspace = walk->source.workspace;
    source->from_copies = walk->source.stack.place == IN_COPIED_PAGES;
    source->was_refused = false;
    uint64_t space = address_space_of(walk), owner = key_mix(space, (uint64_t)task->pid);
    if (owner != source->hint_owner)
        language->neighbours_hint = space == source->record.space ? language->hint : 0;
    source->record.space = space;
    source->hint_owner = owner;
    const struct thread_hint *hint = &thread_hints[source->hint_owner % HINTED_THREADS];
    language->hint = hint->owner == source->hint_owner ? hint->hint : 0;
    language->key_seed = key_mix(shared.key_secret, source->record.space);
    language->thread_pointer = arch_thread_pointer(task);
    language->entry_sp = walk->entry_sp;
    language->thread_id = (uint32_t)task->pid;
    language->is_main_thread = task->pid == task->tgid;
}

/* After the native walk. True if the thread may have frames on an interpreter's own stack. */
OUTLINED bool language_begin(struct walk *walk, struct language_walk *language)
{
    if (!walk || !language || (!walk->source.met_runtime_pc && walk->stop == STOP_COMPLETE))
        return false;
    language->source.stop = STOP_TOO_DEEP;
    language->may_have_generated_code =
        walk->runtime.met_generated_code || walk->stop != STOP_COMPLETE;
    language->regs = walk->first_regs;
    language_reset(language);
    walk->runtime.has_begun = walk->runtime.in_run = true;
    return true;
}

/* Adds the language sections to the walk's record. */
OUTLINED int language_finish(struct walk *walk)
{
    struct language_stack *stack = walk ? language_stack_of(walk->source.workspace) : NULL;
    struct language_walk *language = stack ? language_walk_of(walk->source.workspace) : NULL;
    if (!language)
        return 0;
    struct language_source *source = &language->source;
    struct thread_hint *hint = &thread_hints[source->hint_owner % HINTED_THREADS];
    if (hint->owner != source->hint_owner || hint->hint != language->hint)
        *hint = (struct thread_hint){source->hint_owner, language->hint};
    if (walk->runtime.is_on_stack) {
        source->stop = STOP_COMPLETE;
        /* An empty section tells a deferred walk that the runtime was known. */
        if (!language->count && walk->stop != STOP_NO_TABLE)
            return 0;
    }

    uint16_t *words = walk->source.record.header.section_words;
    stack->head = (struct language_head){source->record.space, source->binary_id, source->stop};
    words[SECTION_LANGUAGE] = (uint16_t)LANGUAGE_WORDS(language->count);
    words[SECTION_STACK_POINTERS] = (uint16_t)((walk->depth + 1) / 2);
    return 0;
}
