/* What V8's code looks like on arm64. */
#pragma once

#include "tables/aarch64/code.h"
#include "tables/runtimes/javascript/objects.h"

enum {
    V8_REG_BYTECODE = 20,
    V8_REG_BYTECODE_OFFSET = 19,
    /* The registers that an entry frame saves above its record. */
    V8_ENTRY_SAVED_BYTES = 144,
};

/* @before ends at a return address: ldr x2, [x21, x1]; blr x2 */
ALWAYS_INLINE bool v8_calls_bytecode_handler(uint64_t before)
{
    return before == 0xd63f0040f8616aa2;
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
    const uint32_t set_fp = 0x910003fd, pop_record = 0xa8c17bfd, ret = 0xd65f03c0;
    if (!POINTERS_OK(walk))
        return false;
    const struct frame_regs *regs = &walk->regs;
    uint8_t *copy = v8_copy(walk, V8_COPY_TABLE);
    if (!language_read(walk, copy, SEARCHED_BYTES, regs->runtime_pc))
        return false;
    for (int at = 0; at < SEARCHED_BYTES; at += 4) {
        uint64_t code = (uint32_t)v8_load(copy + at);
        if (arch_starts_frame(code) || code == set_fp || code == ret) {
            language_step_to(walk, regs->value[REG_LR],
                             regs->value[REG_SP] + (code == set_fp ? 16 : 0), regs->value[REG_FP],
                             0);
            return true;
        }
        bool is_branch = (code >> 26 & 0x1f) == 5; /* b or bl */
        if (code == pop_record || is_branch || arch_ends_in_indirect_call(code << 32))
            return false;
    }
    return false;
}

/* No version with Maglev is read here. */
ALWAYS_INLINE uint32_t v8_next_checked_point(struct language_walk *walk __attribute__((unused)))
{
    return 0;
}

/* Nor are WebAssembly's functions told apart. */
#define v8_wasm_callee(walk, return_pc, before) 0
