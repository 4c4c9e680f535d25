#include "tables/arch.h"

#include "tables/builder/rows.h"
#include "tables/go/scripts.h"

#define NOP 0xd503201fU

/* br xN */
static bool is_jump(uint32_t instruction)
{
    return (instruction & 0xfffffc1fU) == 0xd61f0000U;
}

/* stp xN, xM, [sp, #-16]! */
static bool is_push(uint32_t instruction)
{
    return (instruction & 0xffff83e0U) == 0xa9bf03e0U;
}

static bool is_padding(uint32_t instruction)
{
    return instruction == NOP || instruction == 0 || (instruction & 0xffe0001fU) == 0xd4200000U;
}

/* Entries touch neither the link register nor the stack, but for one push in the header. */
static void add_plt(struct row_set *rows, struct region section)
{
    struct unwind_rule at_entry = arch_leaf_rule(&arch_aarch64, 0);
    struct unwind_rule after_push = arch_leaf_rule(&arch_aarch64, 16);
    uint64_t start_vaddr = section.elf_vaddr, pushed_vaddr = 0;

    for (size_t offset = 0; offset + 4 <= section.span.size; offset += 4) {
        uint32_t instruction = span_uint(section.span, offset, 4);
        uint64_t end_vaddr = section.elf_vaddr + offset + 4;
        if (is_padding(instruction) && end_vaddr == start_vaddr + 4)
            start_vaddr = end_vaddr;
        if (is_push(instruction))
            pushed_vaddr = end_vaddr;
        if (!is_jump(instruction))
            continue;
        if (rows_begin_function(rows, start_vaddr, end_vaddr - start_vaddr)) {
            rows_add(rows, start_vaddr, &at_entry);
            if (pushed_vaddr > start_vaddr)
                rows_add(rows, pushed_vaddr, &after_push);
        }
        start_vaddr = end_vaddr;
    }
}

static const char *const reg_names[] = {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",
                                        "x8",  "x9",  "x10", "x11", "x12", "x13", "x14", "x15",
                                        "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23",
                                        "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp"};

const struct arch arch_aarch64 = {
    .machine = EM_AARCH64,
    .reg_count = G_N_ELEMENTS(reg_names),
    .reg_names = reg_names,
    .slot_count = 13,
    .slot_regs = {30, 31, 29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28},
    .has_link_register = true,
    /* str x1, [x0, #0x98]; ret; and then mov x0, #0 */
    .fiber_code_before = SPAN_INIT("\x01\x4c\x00\xf9\xc0\x03\x5f\xd6"),
    .fiber_code_after = {SPAN_INIT("\x00\x00\x80\xd2")},
    .sigreturn_code =
        {
            SPAN_INIT("\x68\x11\x80\xd2\x01\x00\x00\xd4"), /* mov x8, #139; svc #0 */
            SPAN_INIT("\x68\x11\x80\x52\x01\x00\x00\xd4"), /* mov w8, #139; svc #0 */
        },
    .system_call_code = SPAN_INIT("\x01\x00\x00\xd4"),
    .decode = aarch64_decode,
    .add_plt = add_plt,
    .go = &go_aarch64,
};
