/* A sample's language sections, which are kept apart from its record until both are sent. */
#pragma once

#include "bpf/maps.h"

struct language_stack {
    struct language_head head;
    struct language_entry entries[MAX_LANGUAGE_ENTRIES];
    uint32_t native_sps[MAX_USER_FRAMES];
};

/* With the same index as the walk's workspace. */
PER_CPU_ARRAY(language_stacks, struct language_stack);

ALWAYS_INLINE struct language_stack *language_stack_of(uint32_t workspace)
{
    return bpf_map_lookup_elem(&language_stacks, &workspace);
}

/* Writes all of @record's sections to a ring. */
ALWAYS_INLINE void write_sample(struct bpf_dynptr *out, uint64_t at, struct sample_record *record,
                                uint32_t workspace)
{
    const struct sample_header *header = &record->header;
    uint64_t language_at = sizeof(*header) + 8 * section_start(header, SECTION_LANGUAGE);
    bpf_dynptr_write(out, at, record, language_at, 0);
    struct language_stack *stack =
        header->section_words[SECTION_LANGUAGE] ? language_stack_of(workspace) : NULL;
    if (!stack)
        return;
    uint64_t bytes =
        8 * at_most(header->section_words[SECTION_LANGUAGE], LANGUAGE_WORDS(MAX_LANGUAGE_ENTRIES));
    bpf_dynptr_write(out, at + language_at, stack, bytes, 0);
    bpf_dynptr_write(
        out, at + language_at + bytes, stack->native_sps,
        8 * at_most(header->section_words[SECTION_STACK_POINTERS], MAX_USER_FRAMES / 2), 0);
}
