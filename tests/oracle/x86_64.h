/* Part of machine.h. */
#pragma once

#include <string.h>

enum {
    CALL_PUSHES_BYTES = 8,
    SYSTEM_CALL_BYTES = 2,
    SYSTEM_CALL_REG = 0,
    RETURN_REG = 0, /* none */
};

static inline struct frame_regs machine_regs(const struct user_regs_struct *r)
{
    return (struct frame_regs){
        .runtime_pc = r->rip,
        .known = ALL_REGS,
        .interrupted = true,
        .value = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9,
                  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15},
    };
}

static inline enum transfer machine_transfer(uint64_t code)
{
    static const char prefixes[] = {0x2e, 0x3e, 0x64, 0x65, 0x66, 0x67, '\xf2', '\xf3'};
    while (memchr(prefixes, (uint8_t)code, sizeof(prefixes)) || (code & 0xf0) == 0x40)
        code >>= 8;
    if ((code & 0xff) == 0xe8 || (code & 0x38ff) == 0x10ff)
        return TRANSFER_CALL;
    if ((code & 0xfe) == 0xc2 || (code & 0x38ff) == 0x20ff)
        return TRANSFER_INDIRECT;
    return (code & 0xffff) == 0x050f ? TRANSFER_SYSTEM_CALL : TRANSFER_NONE;
}

/* Every instruction can be stepped. */
static inline bool machine_emulate(pid_t tid __attribute__((unused)),
                                   uint64_t code __attribute__((unused)))
{
    return false;
}
