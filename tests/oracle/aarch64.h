/* Part of machine.h. */
#pragma once

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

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

/*
 * A store-exclusive fails after every step, so its loop would never end: do it for the thread.
 * That is not atomic, but where the processor has atomic instructions only start-up code gets here.
 */
static inline bool machine_emulate(pid_t tid, uint64_t code)
{
    struct user_regs_struct saved;
    struct iovec buffer = {&saved, sizeof(saved)};
    if ((code & 0x3fe00000) != 0x08000000 ||
        ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &buffer) != 0)
        return false;
    unsigned source = code & 31, base = code >> 5 & 31, status = code >> 16 & 31;
    uint64_t value = source == 31 ? 0 : saved.regs[source];
    struct iovec local = {&value, 1U << (code >> 30 & 3)};
    struct iovec remote = {(void *)(base == 31 ? saved.sp : saved.regs[base]), local.iov_len};
    process_vm_writev(tid, &local, 1, &remote, 1, 0);
    if (status != 31)
        saved.regs[status] = 0;
    saved.pc += 4;
    return ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &buffer) == 0;
}
