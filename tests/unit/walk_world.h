/*
 * The walker's hooks on arrays: a stack of words, one binary with a rule for each 16 bytes of code,
 * and a page of generated code. For unit tests and the fuzzer.
 */
#pragma once

#include "tables/types.h"

#include <string.h>

enum {
    STACK_WORDS = 96,
    STACK_START = 0x7000,
    FUNCTION_BYTES = 16,
    FUNCTION_COUNT = 16,
    CODE_BYTES = FUNCTION_BYTES * FUNCTION_COUNT,
    NATIVE_START = 0x1000,
    GENERATED_START = NATIVE_START + CODE_BYTES,
};

struct stack_reader {
    uint64_t words[STACK_WORDS];
};

/* As in BPF, the stack's reader also reaches generated code. */
static const uint8_t *generated_code;

ALWAYS_INLINE bool stack_read(struct stack_reader *stack, uint64_t address, uint64_t *word)
{
    if (generated_code && address - GENERATED_START <= CODE_BYTES - sizeof(*word))
        return memcpy(word, generated_code + (address - GENERATED_START), sizeof(*word));
    if (address - STACK_START > sizeof(stack->words) - sizeof(*word))
        return false;
    memcpy(word, (const char *)stack->words + (address - STACK_START), sizeof(*word));
    return true;
}

#include "tables/quick.h"

struct walk_source {
    struct stack_reader stack;
    struct unwind_rule rules[FUNCTION_COUNT];
    uint8_t code[2 * CODE_BYTES]; /* native, then generated */
    bool code_is_absent;
    struct diverted_return diverted;
    unsigned lookups;
    uint64_t frames[MAX_USER_FRAMES];
    struct quick_cache cache;
};

#include "tables/walk.h"

ALWAYS_INLINE enum stop_reason walk_find_range(struct walk *walk, uint64_t runtime_pc)
{
    if (runtime_pc - NATIVE_START >= sizeof(walk->source.code))
        return STOP_NOT_CODE;
    walk->range =
        runtime_pc < GENERATED_START
            ? (struct code_range){NATIVE_START, CODE_BYTES, NATIVE_START, 1, CODE_HAS_TABLE, false}
            : (struct code_range){GENERATED_START, CODE_BYTES, 0, 0, CODE_GENERATED, false};
    return STOP_NONE;
}

OUTLINED bool walk_find_rule(struct walk *walk, uint32_t file_offset)
{
    walk->source.lookups++;
    walk->step.rule = walk->source.rules[file_offset / FUNCTION_BYTES % FUNCTION_COUNT];
    return true;
}

OUTLINED enum stop_reason walk_read_code(struct walk *walk, uint64_t runtime_pc)
{
    const struct walk_source *source = &walk->source;
    if (source->code_is_absent || runtime_pc - NATIVE_START > sizeof(source->code) - 8)
        return STOP_NO_TABLE;
    memcpy(&walk->code, source->code + (runtime_pc - NATIVE_START), 8);
    return STOP_NONE;
}

OUTLINED uint64_t walk_find_real_return(struct walk *walk)
{
    const struct diverted_return *diverted = &walk->source.diverted;
    return diverted->caller_sp == walk->step.regs.value[REG_SP] ? diverted->return_pc : 0;
}

OUTLINED int walk_keep_sp(struct walk *walk __attribute__((unused)))
{
    return 0;
}

ALWAYS_INLINE struct quick_cache *walk_quick_cache(struct walk *walk)
{
    return &walk->source.cache;
}

ALWAYS_INLINE uint64_t *walk_frames(struct walk *walk)
{
    return walk->source.frames;
}

/* Walks from walk->first_regs. STOP_NONE if that takes more steps than BPF would allow. */
static inline enum stop_reason walk_all(struct walk *walk, bool all_regs)
{
    walk->address_mask = (1ULL << 48) - 1;
    generated_code = walk->source.code + CODE_BYTES;
    walk_begin(walk, 0);
    walk->all_regs = all_regs;
    for (int step = 0; step < WALK_MAX_STEPS && walk_next(walk); step++)
        ;
    return walk->stop;
}
