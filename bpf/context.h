/* A sample's context: the trace that its thread is serving, and the application's own labels. */
#pragma once

#include "bpf/context_search.h"

/* Gives the reader a source's places, if its binary is still where the search found it. */
ALWAYS_INLINE void context_enter(struct walk *walk, struct context_space *space,
                                 struct context_read *read, enum context_source source)
{
    uint64_t text_pc = space->text_pcs[source];
    read->places[source] = (struct context_places){0};
    if (!text_pc)
        return;
    enum stop_reason stop = walk_find_range(walk, text_pc);
    uint32_t binary_id = stop == STOP_NONE ? walk->range.binary_id : 0;
    const struct context_places *places = bpf_map_lookup_elem(&context_places, &binary_id);
    if (!places || text_pc != walk->range.runtime_base + places->text_file_offset) {
        if (stop != STOP_MAPPINGS_CHANGED)
            space->text_pcs[source] = space->stamp = 0;
        return;
    }
    read->places[source] = *places;
    read->section.attributes.binary_id = binary_id;
    read->load_biases[source] = text_pc - places->text_vaddr;
    /* Or userspace would forget a binary whose code is never sampled. */
    struct table_slot *slot = &shared.slots[binary_id % TABLE_SLOTS];
    if (slot->used_at != shared.clock)
        slot->used_at = shared.clock;
}

/* After the walk, whose language workspace it takes over. */
OUTLINED int context_begin(struct walk *walk, uint64_t thread_pointer, bool from_copies)
{
    struct context_space *space = settings.context && walk ? context_space_of(walk) : NULL;
    struct language_walk *language = space ? language_walk_of(walk->source.workspace) : NULL;
    if (!language)
        return 0;
    uint64_t id = address_space_of(walk);
    /* The hint is for the next walk in the same address space. */
    if (language->source.record.space != id)
        language->hint = 0;
    language->source.record.space = id;
    language->source.workspace = walk->source.workspace;
    language->source.from_copies = from_copies;
    language->source.was_refused = false;
    language->key_seed = key_mix(shared.key_secret, id);
    language->thread_pointer = thread_pointer;

    struct context_read *read = context_read_of(language);
    context_reset(read);
    read->header = space->header;
    read->g_register = ARCH_GO_G_STAYS_IN_REG ? walk->first_regs.value[ARCH_GO_G_REG] : 0;
    context_enter(walk, space, read, CONTEXT_THREAD_RECORD);
    context_enter(walk, space, read, CONTEXT_GO_LABELS);
    return 0;
}

OUTLINED bool context_step(struct language_walk *language)
{
    return settings.context && language && context_next(language);
}

/* Adds the section to the walk's record. True if it refers to the process's context. */
OUTLINED bool context_finish(struct walk *walk)
{
    struct language_walk *language =
        settings.context && walk ? language_walk_of(walk->source.workspace) : NULL;
    if (!language)
        return false;
    struct context_read *read = context_read_of(language);
    struct context_section *section = &read->section;
    struct context_space *space = read->header_is_bad ? context_space_of(walk) : NULL;
    if (space)
        space->header = space->stamp = 0;
    const uint64_t *trace = (const uint64_t *)section;
    if (!(trace[0] | trace[1] | section->process_key | section->attributes.size))
        return false;

    section->space = language->source.record.space;
    struct sample_record *record = &walk->source.record;
    uint64_t words =
        at_most(CONTEXT_WORDS(section->attributes.size), CONTEXT_WORDS(MAX_ATTRIBUTE_BYTES));
    bpf_probe_read_kernel(SAMPLE_SECTION(record, SECTION_CONTEXT), (uint32_t)(8 * words), section);
    record->header.section_words[SECTION_CONTEXT] = (uint16_t)words;
    return section->process_key;
}

static long context_loop(uint32_t index __attribute__((unused)), struct language_walk **language)
{
    return !context_step(*language);
}

/* Readies the steps. NULL if the process has no context. */
ALWAYS_INLINE struct language_walk *context_prepare(struct walk *walk, struct task_struct *task,
                                                    bool in_sweep)
{
    uint32_t most_searched = in_sweep ? SEARCHED_IN_SWEEP : SEARCHED_IN_INTERRUPT;
    if (!walk->source.record.header.section_words[SECTION_USER_FRAMES] || walk->leaf_only ||
        !context_search(walk, mappings_stamp(task->mm), most_searched))
        return NULL;
    context_begin(walk, arch_thread_pointer(task), in_sweep);
    return language_walk_of(walk->source.workspace);
}

/*
 * For the current task, once the sections before this one are filled. True if the sample must
 * follow its process's context, on the shared ring.
 */
ALWAYS_INLINE bool add_context(struct walk *walk, struct task_struct *task)
{
    struct language_walk *language = context_prepare(walk, task, false);
    if (!language)
        return false;
    bpf_loop(CONTEXT_MAX_STEPS, context_loop, &language, 0);
    return context_finish(walk);
}
