#include "tables/cfi/interpreter.h"

#include <dwarf.h>

/* Compilers nest DW_CFA_remember_state one deep. */
#define MAX_REMEMBERED 16
#define PRIMARY_OPERAND_MASK 0x3f
/* DW_CFA_AARCH64_negate_ra_state_with_pc, which Debian 12's dwarf.h lacks. */
#define NEGATE_RA_STATE_WITH_PC 0x2c
/* Registers 0 and 1 pass an exception to its handler. Little but an unwinder saves them. */
#define EXCEPTION_REGISTERS 3

struct program {
    const struct cie *cie;
    const struct arch *arch;
    struct cursor code;
    struct cfi_state state;
    size_t remembered_count;
    struct cfi_state *remembered; /* MAX_REMEMBERED of them */
    uint64_t saved_registers;     /* a bit for each */
};

static unsigned slot_of(const struct cie *cie, uint64_t reg)
{
    if (reg == cie->ra_column)
        return SLOT_RA;
    return reg < ARCH_MAX_REGS ? cie->slot_of[reg] : SLOT_COUNT;
}

static int64_t factored(const struct program *program, uint64_t operand)
{
    return (int64_t)(operand * (uint64_t)program->cie->data_alignment);
}

static struct span read_block(struct cursor *code)
{
    return cursor_span(code, cursor_uleb(code));
}

/* An instruction whose first operand is the register that it describes. */
static void describe_register(struct program *program, uint8_t opcode)
{
    struct cfi_state *state = &program->state;
    struct cursor *code = &program->code;
    uint64_t reg = cursor_uleb(code);
    unsigned slot = slot_of(program->cie, reg);

    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return cfi_set_offset(
            state, slot, PLACE_AT_CFA,
            factored(program, cursor_leb(code, opcode != DW_CFA_offset_extended)));
    case DW_CFA_GNU_negative_offset_extended:
        return cfi_set_offset(state, slot, PLACE_AT_CFA, factored(program, -cursor_uleb(code)));
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return cfi_set_offset(state, slot, PLACE_IS_CFA,
                              factored(program, cursor_leb(code, opcode != DW_CFA_val_offset)));
    case DW_CFA_restore_extended:
        return cfi_restore(state, slot, &program->cie->initial);
    case DW_CFA_undefined:
        return cfi_set_undefined(state, slot);
    case DW_CFA_same_value:
        /* Of the stack pointer, unwinders take this to mean no rule: the CFA. */
        if (slot == SLOT_SP)
            return cfi_set_undefined(state, slot);
        return cfi_set_register(state, program->arch, slot, reg);
    case DW_CFA_register:
        return cfi_set_register(state, program->arch, slot, cursor_uleb(code));
    default:
        return cfi_set_expression(state, program->arch, slot, read_block(code),
                                  opcode == DW_CFA_val_expression);
    }
}

static void describe_cfa(struct program *program, uint8_t opcode)
{
    struct cfi_state *state = &program->state;
    struct cursor *code = &program->code;
    if (opcode == DW_CFA_def_cfa_offset)
        return cfi_set_cfa_offset(state, program->arch, (int64_t)cursor_uleb(code));
    if (opcode == DW_CFA_def_cfa_offset_sf)
        return cfi_set_cfa_offset(state, program->arch, factored(program, cursor_sleb(code)));
    if (opcode == DW_CFA_def_cfa_expression)
        return cfi_set_cfa_expression(state, program->arch, read_block(code));

    uint64_t reg = cursor_uleb(code);
    int64_t offset = state->cfa_offset;
    if (opcode == DW_CFA_def_cfa)
        offset = (int64_t)cursor_uleb(code);
    else if (opcode == DW_CFA_def_cfa_sf)
        offset = factored(program, cursor_sleb(code));
    cfi_set_cfa(state, program->arch, reg, offset);
}

static void remember_state(struct program *program)
{
    if (program->remembered_count == MAX_REMEMBERED)
        cursor_fail(&program->code);
    else
        program->remembered[program->remembered_count++] = program->state;
}

static void restore_state(struct program *program)
{
    if (program->remembered_count == 0)
        cursor_fail(&program->code);
    else
        program->state = program->remembered[--program->remembered_count];
}

/* Any instruction but one that advances. A bad one fails the cursor. */
static void execute(struct program *program, uint8_t opcode)
{
    switch (opcode) {
    case DW_CFA_offset ... DW_CFA_offset + PRIMARY_OPERAND_MASK:
        program->saved_registers |= 1ULL << (opcode - DW_CFA_offset);
        return cfi_set_offset(&program->state, slot_of(program->cie, opcode - DW_CFA_offset),
                              PLACE_AT_CFA, factored(program, cursor_uleb(&program->code)));
    case DW_CFA_restore ... DW_CFA_restore + PRIMARY_OPERAND_MASK:
        return cfi_restore(&program->state, slot_of(program->cie, opcode - DW_CFA_restore),
                           &program->cie->initial);
    case DW_CFA_offset_extended ... DW_CFA_register:
    case DW_CFA_expression ... DW_CFA_offset_extended_sf:
    case DW_CFA_val_offset ... DW_CFA_val_expression:
    case DW_CFA_GNU_negative_offset_extended:
        return describe_register(program, opcode);
    case DW_CFA_def_cfa ... DW_CFA_def_cfa_expression:
    case DW_CFA_def_cfa_sf ... DW_CFA_def_cfa_offset_sf:
        return describe_cfa(program, opcode);
    case DW_CFA_remember_state:
        return remember_state(program);
    case DW_CFA_restore_state:
        return restore_state(program);
    case DW_CFA_GNU_args_size:
        return (void)cursor_uleb(&program->code);
    case DW_CFA_nop:
    /* The walker strips authentication bits from every return address, signed or not. */
    case DW_CFA_AARCH64_negate_ra_state:
    case NEGATE_RA_STATE_WITH_PC:
        return;
    default:
        return cursor_fail(&program->code);
    }
}

/* Runs up to the next instruction that ends a row. False if the program ends first. */
static bool run_row(struct program *program, uint32_t *advance)
{
    while (cursor_left(&program->code)) {
        uint8_t opcode = cursor_u8(&program->code);
        if ((opcode & ~PRIMARY_OPERAND_MASK) == DW_CFA_advance_loc) {
            *advance = opcode & PRIMARY_OPERAND_MASK;
            return true;
        }
        if (opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4) {
            *advance = opcode == DW_CFA_advance_loc1   ? cursor_uint(&program->code, 1)
                       : opcode == DW_CFA_advance_loc2 ? cursor_uint(&program->code, 2)
                                                       : cursor_uint(&program->code, 4);
            return !program->code.failed;
        }
        execute(program, opcode);
    }
    return false;
}

void cie_run(struct cie *cie, const struct arch *arch, struct span instructions)
{
    memset(cie->slot_of, SLOT_COUNT, sizeof(cie->slot_of));
    for (unsigned slot = SLOT_SP; slot < arch->slot_count; slot++)
        cie->slot_of[arch->slot_regs[slot]] = slot;
    cfi_state_init(&cie->initial, arch, cie->ra_column);
    cie->initial.rule.flags = cie->is_signal_frame ? RULE_SWITCHES : 0;

    struct cfi_state remembered[MAX_REMEMBERED];
    struct program program = {cie, arch, cursor_over(instructions), cie->initial,
                              .remembered = remembered};
    uint32_t advance;
    cie->is_understood =
        !run_row(&program, &advance) && !program.code.failed && cie->code_alignment <= UINT8_MAX;
    cie->initial = program.state;
}

/* Only the first row counts, and in most FDEs that is the CIE's. */
static bool may_start_outermost(const struct cie *cie, struct span instructions)
{
    uint8_t first = span_uint(instructions, 0, 1);
    bool advances = first > DW_CFA_advance_loc && first < DW_CFA_offset;
    return cie->initial.is_outermost ||
           (!advances && memchr(instructions.bytes, DW_CFA_undefined, instructions.size));
}

bool fde_may_be_watched(const struct cie *cie, struct span instructions)
{
    return may_start_outermost(cie, instructions) ||
           (memchr(instructions.bytes, DW_CFA_offset + 1, instructions.size) &&
            memchr(instructions.bytes, DW_CFA_offset, instructions.size));
}

void fde_run(const struct cie *cie, struct span instructions, uint64_t start_vaddr,
             struct row_set *rows)
{
    struct cfi_state remembered[MAX_REMEMBERED];
    struct program program = {cie, rows->arch, cursor_over(instructions), cie->initial,
                              .remembered = remembered};
    uint64_t elf_vaddr = start_vaddr;
    for (bool more = true; more && rows_count_raw(rows);) {
        uint32_t advance = 0;
        more = run_row(&program, &advance);
        if (program.code.failed) {
            program.state.rule.kind = RULE_UNSUPPORTED;
            program.state.is_outermost = false;
        }
        struct unwind_rule room;
        rows_add(rows, elf_vaddr, cfi_state_rule(&program.state, rows->arch, &room));
        elf_vaddr += advance * cie->code_alignment;
    }
    if ((program.saved_registers & EXCEPTION_REGISTERS) == EXCEPTION_REGISTERS)
        rows_watch_function(rows);
}
