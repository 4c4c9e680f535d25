#include "tools/comparer/model.h"

#include <dwarf.h>
#include <stdlib.h>

#define NOT_EVALUATED ((struct value){.state = VALUE_NOT_EVALUATED})
#define X86_64_RIP 16
#define MAX_STEPS 64

uint64_t model_reg(uint64_t reg)
{
    return XXH3_64bits_withSeed(&reg, sizeof(reg), 1);
}

uint64_t model_load(uint64_t address)
{
    return XXH3_64bits(&address, sizeof(address));
}

uint64_t model_rule_cfa(const struct unwind_rule *rule, uint64_t elf_vaddr)
{
    uint64_t cfa = model_reg(rule->cfa_reg) + rule->cfa_offset;
    if (rule->kind == RULE_LINKED)
        return model_load(model_load(cfa) + 8LL * rule->link_words) + rule->cfa_addend;
    if (rule->kind == RULE_DEREF)
        return model_load(cfa + model_reg(rule->index_reg) * rule->index_scale) + rule->cfa_addend;
    return rule->kind == RULE_PLT && (int)(elf_vaddr & 15) >= rule->cfa_addend ? cfa + 8 : cfa;
}

struct value model_rule_slot(const struct unwind_rule *rule, const struct arch *arch, unsigned slot,
                             uint64_t cfa)
{
    int64_t operand = place_operand(rule->places[slot]);
    switch (place_kind(rule->places[slot])) {
    case PLACE_SAME:
        return KNOWN(slot == SLOT_SP ? cfa : model_reg(arch->slot_regs[slot]));
    case PLACE_AT_CFA:
        return KNOWN(model_load(cfa + 8 * operand));
    case PLACE_AT_SP:
        return KNOWN(model_load(model_reg(arch->slot_regs[SLOT_SP]) + 8 * operand));
    case PLACE_AT_FP:
        return KNOWN(model_load(model_reg(arch->slot_regs[SLOT_FP]) + 8 * operand));
    case PLACE_IN_REG:
        return KNOWN(model_reg(operand));
    case PLACE_IS_CFA:
        return KNOWN(cfa + 8 * operand);
    default:
        return (struct value){.state = VALUE_UNDEFINED};
    }
}

struct machine {
    uint64_t cfa;
    /* The value of DWARF register 16, if that is the pc; else 0. */
    uint64_t pc;
    size_t depth;
    uint64_t stack[MAX_STEPS];
};

static bool read_operand(const struct machine *machine, const Dwarf_Op *step, uint64_t *word)
{
    if (step->atom == DW_OP_breg0 + X86_64_RIP && machine->pc)
        *word = machine->pc + step->number;
    else if (step->atom >= DW_OP_breg0 && step->atom <= DW_OP_breg31)
        *word = model_reg(step->atom - DW_OP_breg0) + step->number;
    else if (step->atom == DW_OP_bregx)
        *word = model_reg(step->number) + step->number2;
    else if (step->atom >= DW_OP_lit0 && step->atom <= DW_OP_lit31)
        *word = step->atom - DW_OP_lit0;
    else if (step->atom >= DW_OP_const1u && step->atom <= DW_OP_consts)
        *word = step->number;
    else if (step->atom == DW_OP_call_frame_cfa)
        *word = machine->cfa;
    else
        return false;
    return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    if (atom == DW_OP_plus)
        *left += right;
    else if (atom == DW_OP_minus)
        *left -= right;
    else if (atom == DW_OP_mul)
        *left *= right;
    else if (atom == DW_OP_and)
        *left &= right;
    else if (atom == DW_OP_shl)
        *left <<= right % 64;
    else if (atom == DW_OP_ge)
        *left = (int64_t)*left >= (int64_t)right;
    else
        return false;
    return true;
}

static bool execute(struct machine *machine, const Dwarf_Op *step)
{
    if (read_operand(machine, step, &machine->stack[machine->depth]))
        return ++machine->depth;
    if (machine->depth == 0)
        return false;

    uint64_t *top = &machine->stack[machine->depth - 1];
    if (step->atom == DW_OP_deref)
        *top = model_load(*top);
    else if (step->atom == DW_OP_plus_uconst)
        *top += step->number;
    else if (step->atom == DW_OP_drop)
        machine->depth--;
    else if (step->atom != DW_OP_stack_value)
        return --machine->depth > 0 && combine(step->atom, top - 1, *top);
    return true;
}

static struct value evaluate(struct machine *machine, const Dwarf_Op *steps, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (i == MAX_STEPS || !execute(machine, &steps[i]))
            return NOT_EVALUATED;
    return machine->depth ? KNOWN(machine->stack[machine->depth - 1]) : NOT_EVALUATED;
}

struct value model_libdw_cfa(Dwarf_CFI *cfi, const struct arch *arch, uint64_t elf_vaddr)
{
    g_autofree Dwarf_Frame *frame = NULL;
    Dwarf_Op *steps;
    size_t count;
    if (dwarf_cfi_addrframe(cfi, elf_vaddr, &frame) != 0 ||
        dwarf_frame_cfa(frame, &steps, &count) != 0)
        return NOT_EVALUATED;
    return evaluate(&(struct machine){.pc = arch->has_link_register ? 0 : elf_vaddr}, steps, count);
}

struct value model_libdw_reg(Dwarf_CFI *cfi, int reg, uint64_t elf_vaddr, uint64_t cfa)
{
    g_autofree Dwarf_Frame *frame = NULL;
    Dwarf_Op room[3], *steps;
    size_t count;
    if (dwarf_cfi_addrframe(cfi, elf_vaddr, &frame) != 0 ||
        dwarf_frame_register(frame, reg, room, &steps, &count) != 0)
        return NOT_EVALUATED;
    if (count == 0)
        return steps ? (struct value){.state = VALUE_UNDEFINED} : KNOWN(model_reg(reg));

    struct value value = evaluate(&(struct machine){.cfa = cfa}, steps, count);
    if (steps[count - 1].atom != DW_OP_stack_value)
        value.word = model_load(value.word);
    return value;
}
