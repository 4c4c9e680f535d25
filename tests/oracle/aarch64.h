/* Part of machine.h. */
#pragma once

#include <string.h>

enum {
    CALL_PUSHES_BYTES = 0,
    SYSTEM_CALL_BYTES = 4,
    SYSTEM_CALL_REG = 8,
    RETURN_REG = REG_LR,
};

static inline struct frame_regs machine_regs(const struct user_regs_struct *saved)
{
    struct frame_regs regs = {.runtime_pc = saved->pc, .known = ALL_REGS, .interrupted = true};
    memcpy(regs.value, saved->regs, sizeof(saved->regs));
    regs.value[REG_SP] = saved->sp;
    return regs;
}

static inline enum transfer machine_transfer(uint64_t code)
{
    uint32_t instruction = (uint32_t)code;
    bool through_register = instruction >> 25 == 0x6b;
    if (instruction >> 26 == 0x25 || (through_register && (instruction >> 21 & 7) == 1))
        return TRANSFER_CALL;
    if (through_register)
        return TRANSFER_INDIRECT;
    return instruction == 0xd4000001 ? TRANSFER_SYSTEM_CALL : TRANSFER_NONE;
}
