/* Part of proxy.c. */
#pragma once

enum {
    VECTOR_REGSET = NT_PRFPREG,
    MAX_INSTRUCTION_BYTES = 4,
    ZERO_REG = 31,
    BRANCH_TYPE = 0xc00,
};

__attribute__((used)) static _Alignas(16) uint8_t vectors[sizeof(struct user_fpsimd_struct)];
__attribute__((used)) static uint64_t own[2]; /* stack and thread pointers */
static uint64_t thread_pointer;

/* The slot loads x30. To leave it, the thread pointer holds x0 for a moment. */
__asm__(".pushsection .text\n"
        ".macro address reg, name; adrp \\reg, \\name; add \\reg, \\reg, :lo12:\\name; .endm\n"
        ".macro kept op\n"
        "  .irp n, 19,20,21,22,23,24,25,26,27,28,29,30; \\op x\\n, [sp, 8 * \\n - 88]; .endr\n"
        "  .irp n, 8,9,10,11,12,13,14,15; \\op d\\n, [sp, 8 * \\n - 64]; .endr\n"
        ".endm\n"
        ".macro general op\n"
        "  .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29\n"
        "  \\op x\\n, [x0, 8 * \\n]; .endr\n"
        ".endm\n"
        ".macro vector op\n"
        "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; \\op q\\n, [x1, 16 * \\n]; .endr\n"
        "  .irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        "  \\op q\\n, [x1, 16 * \\n]; .endr\n"
        ".endm\n"
        ".macro leave taken\n"
        "  msr tpidr_el0, x0; address x0, cpu; general str; mov x4, \\taken; b 1f\n"
        ".endm\n"
        ".balign 4\n"
        "enter_slot:\n"
        "  sub sp, sp, 160; kept str; mov x30, x0\n"
        "  address x0, own; mov x1, sp; mrs x2, tpidr_el0; stp x1, x2, [x0]\n"
        "  address x1, vectors; vector ldr; ldr w2, [x1, 512]; msr fpsr, x2\n"
        "  address x0, cpu; ldr x1, [x0, 248]; mov sp, x1; ldr x1, [x0, 264]; msr nzcv, x1\n"
        "  general ldr; ldr x0, [x0]; br x30\n"
        "leave_taken: leave 1\n"
        "leave_slot: leave 0\n"
        "1:mrs x1, tpidr_el0; str x1, [x0]; mov x1, sp; stp x30, x1, [x0, 240]\n"
        "  mrs x1, nzcv; ldr x2, [x0, 264]; and x2, x2, ~0xf0000000; orr x2, x2, x1\n"
        "  str x2, [x0, 264]\n"
        "  address x1, vectors; vector str; mrs x2, fpsr; str w2, [x1, 512]\n"
        "  address x0, own; ldp x1, x2, [x0]; mov sp, x1; msr tpidr_el0, x2\n"
        "  kept ldr; add sp, sp, 160; mov x0, x4; ret\n"
        ".popsection");
_Static_assert(offsetof(struct user_regs_struct, pstate) == 264 &&
                   offsetof(struct user_fpsimd_struct, fpsr) == 512,
               "enter_slot() knows the layout");

static int64_t signed_field(uint32_t instruction, int lowest, int width)
{
    return (int32_t)(instruction << (32 - lowest - width)) >> (32 - width);
}

/* ADRP has its distance in two fields. */
static uint32_t with_distance(uint32_t instruction, uint64_t distance)
{
    return instruction | (distance & 3) << 29 | (distance >> 2 & 0x7ffff) << 5;
}

static uint32_t jump(const uint32_t *from, const char *to)
{
    return 0x14000000 | (((uint64_t)to - (uint64_t)from) >> 2 & 0x3ffffff);
}

/* A slot does not depend on the instruction's address, so it is found by the instruction. */
static bool run_slot(uint32_t instruction)
{
    uint32_t *slot = (uint32_t *)slots[instruction * 0x9e3779b1U / (UINT32_MAX / SLOT_COUNT + 1)];
    if (!slot[0] || slot[2] != instruction) {
        uint64_t link = (uint64_t)&cpu.regs[REG_LR];
        slot[0] = with_distance(0x9000001e, (link >> 12) - ((uint64_t)slot >> 12)); /* adrp x30 */
        slot[1] = 0xf94003de | (link & 0xfff) / 8 << 10; /* ldr x30, [x30, ...] */
        slot[2] = instruction;
        slot[3] = jump(slot + 3, leave_slot);
        slot[4] = jump(slot + 4, leave_taken);
        __builtin___clear_cache((char *)slot, (char *)(slot + 5));
    }
    return enter_slot(slot);
}

/* The distance is in @width bits from bit 5. */
static int64_t run_conditional_branch(uint32_t instruction, int width)
{
    uint32_t to_second_jump = (instruction & ~(((1U << width) - 1) << 5)) | 2 << 5;
    return run_slot(to_second_jump) ? 4 * signed_field(instruction, 5, width) : 4;
}

/* Pointer authentication is among the refused: the keys are the thread's own. */
static bool is_for_the_thread(uint32_t instruction)
{
    bool is_harmless = instruction == 0xd503201f ||                      /* nop */
                       instruction == 0xd50320ff ||                      /* xpaclri */
                       (instruction & 0xffffff3f) == 0xd503241f ||       /* bti */
                       (instruction & 0xfffff0ff) == 0xd50330bf ||       /* dmb */
                       (instruction & 0xffffffe0) == 0xd53b00e0 ||       /* mrs dczid_el0 */
                       (instruction & 0xffffffe0) == 0xd50b7420;         /* dc zva */
    return ((instruction & 0x1c000000) == 0x14000000 && !is_harmless) || /* system, branches */
           (instruction & 0x18000000) == 0 ||                            /* SVE, SME */
           (instruction & 0x3b000000) == 0x18000000 ||                   /* literal loads */
           (instruction & 0x3f800000) == 0x08000000 ||                   /* exclusives */
           (instruction & 0x3b200c00) == 0x19000400 ||                   /* cpy and set */
           (instruction & 0xffffc000) == 0xdac10000 ||                   /* pac and aut */
           (instruction & 0xffe0fc00) == 0x9ac03000 ||                   /* pacga */
           (instruction & 0xff200400) == 0xf8200400;                     /* ldraa */
}

static void set_reg(unsigned number, uint64_t value)
{
    if (number != ZERO_REG)
        cpu.regs[number] = value;
}

static bool run_instruction(void)
{
    uint64_t pc = cpu.pc, next = pc + 4;
    uint32_t instruction = *(volatile uint32_t *)pc;
    unsigned first = instruction & 31, second = instruction >> 5 & 31;
    if ((instruction & 0x7c000000) == 0x14000000) { /* b, bl */
        next = pc + 4 * signed_field(instruction, 0, 26);
    } else if ((instruction & 0xff9ffc1f) == 0xd61f0000 && second != ZERO_REG) { /* br, blr, ret */
        next = cpu.regs[second];
    } else if (instruction >> 24 == 0x54 || (instruction & 0x7e000000) == 0x34000000) { /* cbz */
        next = pc + run_conditional_branch(instruction, 19);
    } else if ((instruction & 0x7e000000) == 0x36000000) { /* tbz */
        next = pc + run_conditional_branch(instruction, 14);
    } else if ((instruction & 0x1f000000) == 0x10000000) { /* adr, adrp */
        int64_t distance = 4 * signed_field(instruction, 5, 19) + (instruction >> 29 & 3);
        set_reg(first, instruction >> 31 ? (pc & ~0xfffULL) + 4096 * distance : pc + distance);
    } else if ((instruction & 0xffffffe0) == 0xd53bd040) { /* mrs tpidr_el0 */
        set_reg(first, thread_pointer);
    } else if (is_for_the_thread(instruction)) {
        return false;
    } else {
        run_slot(instruction);
    }
    if (machine_transfer(instruction) == TRANSFER_CALL)
        cpu.regs[REG_LR] = pc + 4;
    cpu.pc = next;
    cpu.pstate &= ~BRANCH_TYPE;
    return true;
}

/* Slots run with our rounding mode, which is the default. */
static bool adopt_thread(pid_t tid)
{
    struct iovec buffer = {&thread_pointer, sizeof(thread_pointer)};
    uint32_t control;
    memcpy(&control, vectors + offsetof(struct user_fpsimd_struct, fpcr), sizeof(control));
    return control == 0 && ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &buffer) == 0;
}
