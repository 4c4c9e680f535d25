/* DWARF register numbers on x86-64: rax rdx rcx rbx rsi rdi rbp rsp r8..r15. */
#pragma once

enum {
    REG_FP = 6,
    REG_SP = 7,
    REG_COUNT = 16,
};
