/* What V8's code looks like on x86-64. */
#pragma once

#include "tables/runtimes/javascript/objects.h"
#include "tables/x86_64/code.h"

enum {
    V8_REG_BYTECODE = 12,
    V8_REG_BYTECODE_OFFSET = 9,
    V8_ENTRY_SAVED_BYTES = 0,
    V8_REGEXP_SAVED_BYTES = 0,
};

/* @before ends at a return address: mov (%r15,%r10,8), %rcx; call *%rcx */
ALWAYS_INLINE bool v8_calls_bytecode_handler(uint64_t before)
{
    return before >> 16 == 0xd1ffd70c8b4b;
}

/* Each word of a frame is stored as it is pushed. */
ALWAYS_INLINE bool v8_is_filling_frame(struct language_walk *walk __attribute__((unused)))
{
    return false;
}

/* With no link register, no old return address is taken for a new one. */
ALWAYS_INLINE bool v8_is_popping_frame(struct language_walk *walk __attribute__((unused)))
{
    return false;
}

/*
 * If the leaf is on its way out with its frame gone, returns its return address; otherwise 0.
 * It may compare the count of arguments, and drop them from under that address.
 */
ALWAYS_INLINE uint64_t v8_return_from_epilogue(struct language_walk *walk, uint64_t at)
{
    enum {
        MOST_INSTRUCTIONS = 4
    };
    bool has_popped = false;
    for (int i = 0; i < MOST_INSTRUCTIONS; i++) {
        uint64_t code = v8_load(v8_copy(walk, V8_COPY_TABLE) + (opaque(at) & 127));
        if ((code & 0xfe) == 0xc2 || (code & 0xffffff) == 0xc2037f) /* ret, perhaps after jg */
            return v8_slot(walk, walk->regs.value[REG_SP]);
        if ((code & 0xfff8ff) == 0xc35041) /* push %r8-%r15; ret */
            return has_popped ? v8_slot(walk, walk->regs.value[REG_SP])
                              : walk->regs.value[8 + (opaque(code >> 8) & 7)];
        if ((code & 0xf8ff) == 0x5841) { /* pop %r8-%r15 */
            has_popped = true;
            at += 2;
        } else if ((code & 0xbffffd) == 0x248d48) { /* lea n(%rsp,%reg,8), %rsp */
            at += 4 + (code >> 22 & 1);
        } else if ((code & 0xf8fffe) == 0xf88348) { /* cmp $n, %reg */
            at += 4;
        } else {
            return 0;
        }
    }
    return 0;
}

/*
 * For a leaf in generated code. If the frame pointer is still or again its caller's, moves
 * walk->regs to that caller. Code starts at a multiple of 64, and pushes %rbp before the next.
 */
OUTLINED bool v8_leave_frameless(struct language_walk *walk)
{
    enum {
        ALIGNMENT = 64,
        PAST_BYTES = 24,
        PUSH_RSI = 0x56
    };
    if (!POINTERS_OK(walk))
        return false;
    uint8_t *copy = v8_copy(walk, V8_COPY_TABLE);
    uint64_t at = walk->regs.runtime_pc % ALIGNMENT, sp = walk->regs.value[REG_SP];
    if (!language_read(walk, copy, ALIGNMENT + PAST_BYTES, walk->regs.runtime_pc - at))
        return false;
    uint64_t push_at = 0;
    for (; push_at < ALIGNMENT && !arch_starts_frame(v8_load(copy + push_at)); push_at++)
        continue;
    push_at = opaque(push_at);
    /* A function pushes its context next. A regular expression's prologue follows its body. */
    bool is_function = copy[(push_at & (ALIGNMENT - 1)) + 4] == PUSH_RSI;
    bool is_entering = push_at < ALIGNMENT && at <= push_at + 1 && (is_function || at >= push_at);
    sp += is_entering && at > push_at ? 8 : 0;
    uint64_t return_pc = is_entering ? v8_slot(walk, sp) : v8_return_from_epilogue(walk, at);
    if (return_pc)
        language_step_to(walk, return_pc, sp + 8, walk->regs.value[REG_FP], 0);
    return return_pc;
}

/* If @code starts with a conditional jump, how far that goes from its own start; otherwise 0. */
ALWAYS_INLINE int32_t v8_check_distance(uint64_t code)
{
    enum {
        JUMP_BYTES = 6
    };
    return (code & 0xf0ff) == 0x800f ? (int32_t)((uint32_t)(code >> 16) + JUMP_BYTES) : 0;
}

/*
 * For a leaf in the WebAssembly at state->code_start. If it has no frame, moves walk->regs to its
 * caller. Then the stack starts with the return from a call to it, by way of a table of jumps.
 */
ALWAYS_INLINE bool v8_leave_wasm_leaf(struct language_walk *walk)
{
    enum {
        JUMP = 0xe9,
        JUMP_BYTES = 5
    };
    struct v8_state *state = v8_state(walk);
    uint64_t sp = walk->regs.value[REG_SP], return_pc = v8_slot(walk, sp);
    uint64_t before = v8_peek(walk, return_pc - 8);
    state->is_guess = arch_ends_in_indirect_call(before);
    if (!arch_ends_in_direct_call(before))
        return false;
    uint64_t slot = return_pc + arch_call_distance(before), jump = v8_peek(walk, slot);
    uint64_t callee = (uint8_t)jump == JUMP ? slot + JUMP_BYTES + (int32_t)(jump >> 8) : slot;
    if (callee != state->code_start)
        return false;
    language_step_to(walk, return_pc, sp + 8, walk->regs.value[REG_FP], 0);
    return true;
}
