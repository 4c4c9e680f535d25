/* What V8's code looks like on arm64. */
#pragma once

#include "tables/aarch64/code.h"
#include "tables/runtimes/javascript/objects.h"

enum {
    V8_REG_BYTECODE = 20,
    V8_REG_BYTECODE_OFFSET = 19,
    /* The registers that these frames save above their records. */
    V8_ENTRY_SAVED_BYTES = 144,
    V8_REGEXP_SAVED_BYTES = 80,
};

#define V8_SET_FP 0x910003fdU     /* mov x29, sp */
#define V8_POP_RECORD 0xa8c17bfdU /* ldp x29, x30, [sp], #16 */
#define V8_RET 0xd65f03c0U

/*
 * @before ends at a return address: ldr x2, [x21, x1]; blr x2. For a frame that has come back from
 * compiled code, it is mov x17, x2; and then blr x17, or br x17 with the link register set before.
 */
ALWAYS_INLINE bool v8_calls_bytecode_handler(uint64_t before)
{
    return before == 0xd63f0040f8616aa2 || (before | 1ULL << 53) == 0xd63f0220aa0203f1;
}

/* The offset, in bytes, in a load or store of a pair of registers. */
ALWAYS_INLINE int64_t v8_pair_offset(uint64_t code)
{
    return (int64_t)(code << 42) >> 57 << 3;
}

/*
 * Code makes room for four words before it stores the upper two. Until then, the places of the
 * context and the function still hold those of an earlier frame.
 */
ALWAYS_INLINE bool v8_is_filling_frame(struct language_walk *walk)
{
    if (walk->regs.value[REG_FP] - walk->regs.value[REG_SP] != 32)
        return false;
    /* stp xM, xN, [sp, #16] */
    return (v8_peek(walk, walk->regs.runtime_pc) & 0xffff83e0) == 0xa90103e0;
}

/*
 * For a leaf in generated code. If the frame pointer is still or again its caller's, moves
 * walk->regs to that caller. Then the code comes to a prologue or a return before any call or jump.
 */
OUTLINED bool v8_leave_frameless(struct language_walk *walk)
{
    enum {
        SEARCHED_BYTES = 48
    };
    if (!POINTERS_OK(walk))
        return false;
    const struct frame_regs *regs = &walk->regs;
    uint8_t *copy = v8_copy(walk, V8_COPY_TABLE);
    if (!language_read(walk, copy, SEARCHED_BYTES, regs->runtime_pc))
        return false;
    uint64_t sp = regs->value[REG_SP];
    for (int at = 0; at < SEARCHED_BYTES; at += 4) {
        uint64_t code = (uint32_t)v8_load(copy + at);
        if (code == V8_SET_FP || code == V8_RET) {
            language_step_to(walk, regs->value[REG_LR], sp + (code == V8_SET_FP && !at ? 16 : 0),
                             regs->value[REG_FP], 0);
            return true;
        }
        bool is_branch = (code >> 26 & 0x1f) == 5; /* b or bl */
        if (code == V8_POP_RECORD || is_branch || arch_ends_in_indirect_call(code << 32))
            return false;
        /* ldp xM, xN, [sp], #n. No branch, for the verifier. */
        uint64_t is_pop = (opaque((code & 0xffc003e0) ^ 0xa8c003e0) - 1) >> 63;
        sp += is_pop * (uint64_t)v8_pair_offset(code);
    }
    return false;
}

/*
 * Does the leaf go on to pop a frame that it did not push? Baseline code returns by a jump to such
 * a built-in function, with the link register as its last call left it.
 */
OUTLINED bool v8_is_popping_frame(struct language_walk *walk)
{
    enum {
        SEARCHED_BYTES = 128
    };
    if (!POINTERS_OK(walk))
        return false;
    uint8_t *copy = v8_copy(walk, V8_COPY_TABLE);
    if (!language_read(walk, copy, SEARCHED_BYTES, walk->regs.runtime_pc))
        return false;
    for (int at = 0; at < SEARCHED_BYTES; at += 4) {
        uint32_t code = (uint32_t)v8_load(copy + at);
        /* b, br or ret */
        bool is_jump = code >> 26 == 5 || (code & 0xffbffc1f) == 0xd61f0000;
        bool sets_fp = (code & 0xffc003ff) == V8_SET_FP; /* with any offset */
        if (is_jump || sets_fp || code == V8_POP_RECORD)
            return code == V8_POP_RECORD;
    }
    return false;
}

/* If @code starts with a conditional jump, how far that goes from its own start; otherwise 0. */
OUTLINED int32_t v8_check_distance(uint64_t code)
{
    if ((code & 0x7e000000) == 0x36000000) /* tbz, tbnz */
        return (int32_t)(code << 13) >> 18 << 2;
    if ((code & 0x7e000000) == 0x34000000 || (code & 0xff000010) == 0x54000000) /* cbz, b.cond */
        return (int32_t)(code << 8) >> 13 << 2;
    return 0;
}

/*
 * For a leaf in the WebAssembly at state->code_start. If it has no frame, moves walk->regs to its
 * caller. With one, the link register is as the frame has it, or as a call has left it.
 */
ALWAYS_INLINE bool v8_leave_wasm_leaf(struct language_walk *walk)
{
    const struct v8_state *state = v8_state(walk);
    uint64_t return_pc = walk->regs.value[REG_LR], fp = walk->regs.value[REG_FP];
    if (return_pc - state->code_start <= state->code_bytes || return_pc == v8_slot(walk, fp + 8))
        return false;
    language_step_to(walk, return_pc, walk->regs.value[REG_SP], fp, 0);
    return true;
}
