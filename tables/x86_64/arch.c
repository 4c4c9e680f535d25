#include "tables/arch.h"

#include "tables/builder/rows.h"
#include "tables/go/scripts.h"

enum plt_effect {
    PLT_PADS,
    PLT_PASSES,
    PLT_PUSHES,
    /* The header's push. The entry that jumped there has pushed one word already. */
    PLT_PUSHES_LINK_MAP,
    PLT_JUMPS,
};

/* Every instruction that GNU ld, gold, lld and mold put in a PLT. */
static const struct plt_instruction {
    struct span opcode;
    uint8_t size;
    enum plt_effect effect;
} plt_instructions[] = {
    {SPAN_INIT("\xff\x25"), 6, PLT_JUMPS},           /* jmp *slot(%rip) */
    {SPAN_INIT("\xf2\xff\x25"), 7, PLT_JUMPS},       /* bnd jmp *slot(%rip) */
    {SPAN_INIT("\xe9"), 5, PLT_JUMPS},               /* jmp header */
    {SPAN_INIT("\xf2\xe9"), 6, PLT_JUMPS},           /* bnd jmp header */
    {SPAN_INIT("\x68"), 5, PLT_PUSHES},              /* push $index */
    {SPAN_INIT("\x41\x53"), 2, PLT_PUSHES},          /* push %r11 */
    {SPAN_INIT("\xff\x35"), 6, PLT_PUSHES_LINK_MAP}, /* push got+8(%rip) */
    {SPAN_INIT("\x41\xbb"), 6, PLT_PASSES},          /* mov $index, %r11d */
    {SPAN_INIT("\xf3\x0f\x1e\xfa"), 4, PLT_PASSES},  /* endbr64 */
    {SPAN_INIT("\x90"), 1, PLT_PADS},
    {SPAN_INIT("\xcc"), 1, PLT_PADS},
    {SPAN_INIT("\x66\x90"), 2, PLT_PADS},
    {SPAN_INIT("\x0f\x1f\x00"), 3, PLT_PADS},
    {SPAN_INIT("\x0f\x1f\x40\x00"), 4, PLT_PADS},
    {SPAN_INIT("\x0f\x1f\x44\x00\x00"), 5, PLT_PADS},
    {SPAN_INIT("\x66\x0f\x1f\x44\x00\x00"), 6, PLT_PADS},
};

static const struct plt_instruction *decode(struct span code)
{
    for (size_t i = 0; i < G_N_ELEMENTS(plt_instructions); i++)
        if (span_starts_with(code, plt_instructions[i].opcode))
            return plt_instructions[i].size <= code.size ? &plt_instructions[i] : NULL;
    return NULL;
}

/* Instructions up to and including a jump. */
struct plt_stub {
    size_t size;
    int32_t entry_depth;
    size_t push_count;
    size_t push_ends[2];
};

static bool decode_stub(struct span code, struct plt_stub *stub)
{
    *stub = (struct plt_stub){0};
    for (const struct plt_instruction *next; (next = decode(span_from(code, stub->size)));) {
        stub->size += next->size;
        if (next->effect == PLT_JUMPS)
            return true;
        if (next->effect == PLT_PUSHES_LINK_MAP && stub->push_count == 0)
            stub->entry_depth = 8;
        if (next->effect == PLT_PUSHES || next->effect == PLT_PUSHES_LINK_MAP) {
            if (stub->push_count == G_N_ELEMENTS(stub->push_ends))
                return false;
            stub->push_ends[stub->push_count++] = stub->size;
        }
    }
    return false;
}

static void add_stub(struct row_set *rows, uint64_t start_vaddr, const struct plt_stub *stub)
{
    if (!rows_begin_function(rows, start_vaddr, stub->size))
        return;
    struct unwind_rule rule = arch_leaf_rule(&arch_x86_64, stub->entry_depth);
    rows_add(rows, start_vaddr, &rule);
    for (size_t i = 0; i < stub->push_count; i++) {
        rule.cfa_offset += 8;
        rows_add(rows, start_vaddr + stub->push_ends[i], &rule);
    }
}

/* Stops at the first instruction that it does not know, as in a retpoline PLT. */
static void add_plt(struct row_set *rows, struct region section)
{
    const struct plt_instruction *first;
    for (size_t offset = 0; (first = decode(span_from(section.span, offset)));) {
        struct plt_stub stub;
        if (first->effect == PLT_PADS) {
            offset += first->size;
        } else if (decode_stub(span_from(section.span, offset), &stub)) {
            add_stub(rows, section.elf_vaddr + offset, &stub);
            offset += stub.size;
        } else {
            return;
        }
    }
}

static const char *const reg_names[] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
                                        "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};

const struct arch arch_x86_64 = {
    .machine = EM_X86_64,
    .reg_count = G_N_ELEMENTS(reg_names),
    .reg_names = reg_names,
    .slot_count = 8,
    .slot_regs = {[SLOT_RA] = 16, [SLOT_SP] = 7, [SLOT_FP] = 6, 3, 12, 13, 14, 15},
    .fiber_code_before = SPAN_INIT("\x55\xff\xe3"), /* push %rbp; jmp *%rbx */
    .fiber_code_after =
        {
            SPAN_INIT("\x48\x31\xff\xe8"),                 /* xor %rdi, %rdi; call _exit */
            SPAN_INIT("\xf3\x0f\x1e\xfa\x48\x31\xff\xe8"), /* the same after endbr64 */
        },
    .sigreturn_code =
        {
            SPAN_INIT("\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"), /* mov $15, %rax; syscall */
            SPAN_INIT("\xb8\x0f\x00\x00\x00\x0f\x05"),         /* mov $15, %eax; syscall */
        },
    .system_call_code = SPAN_INIT("\x0f\x05"),
    .decode = x86_64_decode,
    .add_plt = add_plt,
    .go = &go_x86_64,
};
