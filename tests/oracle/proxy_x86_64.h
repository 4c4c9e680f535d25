/* Part of proxy.c. */
#pragma once

#include <Zydis/Zydis.h>
#include <asm/prctl.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    VECTOR_REGSET = NT_X86_XSTATE,
    MAX_INSTRUCTION_BYTES = 16,
    VECTOR_PARTS = 0xe7, /* x87, SSE, AVX and AVX-512 */
    JUMP_BYTES = 5,
    FS_PREFIX = 0x64,
    GS_PREFIX = 0x65,
};

static _Alignas(64) uint8_t vectors[16 << 10];
__attribute__((used)) static uint64_t own_sp, entered_slot, was_taken;

/* The registers are popped from `cpu` and pushed back, in the order of its members. */
__asm__(".pushsection .text\n"
        "enter_slot:\n"
        "  .irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .endr\n"
        "  mov %rsp, own_sp(%rip); mov %rdi, entered_slot(%rip); movb $0, was_taken(%rip)\n"
        "  lea cpu(%rip), %rsp\n"
        "  .irp r, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi\n"
        "  pop %\\r; .endr\n"
        "  lea 24(%rsp), %rsp; popfq; pop %rsp; jmp *entered_slot(%rip)\n"
        "leave_taken:\n"
        "  movb $1, was_taken(%rip)\n"
        "leave_slot:\n"
        "  mov %rsp, cpu+152(%rip); lea cpu+152(%rip), %rsp; pushfq; lea -24(%rsp), %rsp\n"
        "  .irp r, rdi, rsi, rdx, rcx, rax, r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15\n"
        "  push %\\r; .endr\n"
        "  cld; mov own_sp(%rip), %rsp; mov was_taken(%rip), %eax\n"
        "  .irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr\n"
        "  ret\n"
        ".popsection");
_Static_assert(offsetof(struct user_regs_struct, rsp) == 152, "enter_slot() knows the layout");

/* How to run the instruction that starts with @bytes, at any address. */
struct plan {
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    enum {
        PLAN_NONE,
        PLAN_REFUSE,
        PLAN_SLOT,
        PLAN_JUMP,
        PLAN_CALL,
        PLAN_RETURN
    } kind;
    uint8_t length;
    bool uses_vectors;
    /* A branch leads to base + index * scale + offset, or to the word that is there. */
    bool is_loaded;
    uint8_t scale;
    int64_t offset;
    unsigned long long *base, *index;
    unsigned long long *stand_in; /* takes the place of RIP in the slot */
};

static unsigned long long *find_reg(ZydisRegister reg)
{
    static unsigned long long none;
    static unsigned long long *const regs[] = {
        &cpu.rax, &cpu.rcx, &cpu.rdx, &cpu.rbx, &cpu.rsp, &cpu.rbp, &cpu.rsi, &cpu.rdi,
        &cpu.r8,  &cpu.r9,  &cpu.r10, &cpu.r11, &cpu.r12, &cpu.r13, &cpu.r14, &cpu.r15};
    unsigned index =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) - ZYDIS_REGISTER_RAX;
    return reg == ZYDIS_REGISTER_RIP ? &cpu.rip : index < G_N_ELEMENTS(regs) ? regs[index] : &none;
}

struct decoded {
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const uint8_t *bytes, struct decoded *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, MAX_INSTRUCTION_BYTES, &decoded->is,
                                               decoded->operands));
}

static bool is_for_the_thread(const ZydisDecodedInstruction *is)
{
    switch (is->meta.category) {
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_SYSRET:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_SEGOP:
    case ZYDIS_CATEGORY_RDWRFSGS:
    case ZYDIS_CATEGORY_PKU:
        return true;
    default:
        return is->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
               is->meta.isa_ext == ZYDIS_ISA_EXT_RTM || is->mnemonic == ZYDIS_MNEMONIC_POPFQ ||
               is->mnemonic == ZYDIS_MNEMONIC_IRETQ || is->address_width != 64 ||
               (is->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS);
    }
}

static bool plan_target(struct plan *plan, const ZydisDecodedOperand *target)
{
    plan->base = plan->index = find_reg(ZYDIS_REGISTER_NONE);
    if (target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        plan->base = &cpu.rip;
        plan->offset = target->imm.value.s;
    } else if (target->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        plan->base = find_reg(target->reg.value);
    } else {
        plan->is_loaded = true;
        plan->base = find_reg(target->mem.base);
        plan->index = find_reg(target->mem.index);
        plan->scale = target->mem.scale;
        plan->offset = target->mem.disp.value;
    }
    return !plan->is_loaded || target->mem.segment != ZYDIS_REGISTER_FS;
}

/* Makes the operand `offset(%rip)` relative to a register that the instruction does not use. */
static bool plan_stand_in(struct plan *plan, uint8_t *slot, const struct decoded *old)
{
    uint8_t *modrm = slot + old->is.raw.modrm.offset;
    for (int rm = 7; rm >= 0; rm--) {
        struct decoded changed;
        *modrm = 0x80 | (*modrm & 0x38) | rm;
        if (rm == 4 || !decode(slot, &changed))
            continue;
        for (int i = 0; i < old->is.operand_count_visible; i++)
            if (old->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
                plan->stand_in = find_reg(changed.operands[i].mem.base);
        bool is_used = false;
        for (int i = 0; i < old->is.operand_count; i++)
            is_used |= old->operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                       find_reg(old->operands[i].reg.value) == plan->stand_in;
        if (!is_used)
            return true;
    }
    return false;
}

static void write_jump(uint8_t *at, const char *target)
{
    int32_t distance = (int32_t)((intptr_t)target - (intptr_t)at - JUMP_BYTES);
    at[0] = 0xe9;
    memcpy(at + 1, &distance, sizeof(distance));
}

static bool plan_slot(struct plan *plan, uint8_t *slot, const struct decoded *decoded)
{
    const ZydisDecodedInstruction *is = &decoded->is;
    plan->uses_vectors = is->meta.isa_ext != ZYDIS_ISA_EXT_BASE &&
                         is->meta.isa_ext != ZYDIS_ISA_EXT_LONGMODE &&
                         is->meta.isa_ext != ZYDIS_ISA_EXT_CET;
    memcpy(slot, plan->bytes, is->length);
    write_jump(slot + is->length, leave_slot);
    write_jump(slot + is->length + JUMP_BYTES, leave_taken);
    /* FS stays ours, and GS has the thread's. */
    for (int i = 0; i < is->raw.prefix_count; i++)
        slot[i] = slot[i] == FS_PREFIX ? GS_PREFIX : slot[i];
    if (is->meta.category != ZYDIS_CATEGORY_COND_BR)
        return !(is->attributes & ZYDIS_ATTRIB_IS_RELATIVE) || plan_stand_in(plan, slot, decoded);
    memcpy(slot + is->raw.imm[0].offset, &(int32_t){JUMP_BYTES}, is->raw.imm[0].size / 8);
    return plan_target(plan, decoded->operands);
}

static void make_plan(struct plan *plan, uint8_t *slot)
{
    struct decoded decoded;
    *plan = (struct plan){.kind = PLAN_REFUSE};
    memcpy(plan->bytes, (void *)cpu.rip, sizeof(plan->bytes));
    if (!decode(plan->bytes, &decoded) || is_for_the_thread(&decoded.is))
        return;
    plan->length = decoded.is.length;
    ZydisMnemonic name = decoded.is.mnemonic;
    if (name == ZYDIS_MNEMONIC_RET)
        plan->kind = decoded.is.operand_count_visible ? PLAN_REFUSE : PLAN_RETURN;
    else if (name != ZYDIS_MNEMONIC_CALL && name != ZYDIS_MNEMONIC_JMP)
        plan->kind = plan_slot(plan, slot, &decoded) ? PLAN_SLOT : PLAN_REFUSE;
    else if (plan_target(plan, decoded.operands))
        plan->kind = name == ZYDIS_MNEMONIC_CALL ? PLAN_CALL : PLAN_JUMP;
}

__attribute__((target("xsave"))) static bool run_slot(const struct plan *plan, const void *slot)
{
    uint64_t displaced = 0;
    if (plan->stand_in) {
        displaced = *plan->stand_in;
        *plan->stand_in = cpu.rip;
    }
    if (plan->uses_vectors)
        _xrstor64(vectors, VECTOR_PARTS);
    bool taken = enter_slot(slot);
    if (plan->uses_vectors)
        _xsave64(vectors, VECTOR_PARTS);
    if (plan->stand_in)
        *plan->stand_in = displaced;
    return taken;
}

static bool run_instruction(void)
{
    static struct plan plans[SLOT_COUNT];
    size_t index = (cpu.rip ^ cpu.rip >> 16) % SLOT_COUNT;
    struct plan *plan = &plans[index];
    if (plan->kind == PLAN_NONE || memcmp(plan->bytes, (void *)cpu.rip, sizeof(plan->bytes)) != 0)
        make_plan(plan, slots[index]);
    if (plan->kind == PLAN_REFUSE)
        return false;

    cpu.rip += plan->length;
    if (plan->kind == PLAN_RETURN) {
        cpu.rip = *(volatile uint64_t *)cpu.rsp;
        cpu.rsp += CALL_PUSHES_BYTES;
    } else if (plan->kind != PLAN_SLOT || run_slot(plan, slots[index])) {
        uint64_t target = *plan->base + *plan->index * plan->scale + plan->offset;
        if (plan->is_loaded)
            target = *(volatile uint64_t *)target;
        if (plan->kind == PLAN_CALL)
            *(volatile uint64_t *)(cpu.rsp -= CALL_PUSHES_BYTES) = cpu.rip;
        cpu.rip = target;
    }
    return true;
}

static bool adopt_thread(pid_t tid G_GNUC_UNUSED)
{
    cpu.orig_rax = -1; /* it is in no system call */
    return syscall(SYS_arch_prctl, ARCH_SET_GS, cpu.fs_base) == 0;
}
