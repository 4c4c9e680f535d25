#include "tables/cfi/state.h"

#include "tables/cfi/expression.h"

#define LOST place_make(PLACE_LOST, 0)

static bool fits_int32(int64_t value)
{
    return value == (int32_t)value;
}

static place place_in_words(enum place_kind kind, int64_t bytes)
{
    if (bytes % 8 != 0 || bytes / 8 < PLACE_OPERAND_MIN || bytes / 8 > PLACE_OPERAND_MAX)
        return LOST;
    return place_make(kind, (int)(bytes / 8));
}

static void set_place(struct cfi_state *state, unsigned slot, place where)
{
    if (slot == SLOT_COUNT)
        return;
    state->rule.places[slot] = where;
    state->far_slots &= ~(1U << slot);
    if (slot == SLOT_RA)
        state->is_outermost = false;
}

static void set_cfa_fields(struct unwind_rule *rule, enum rule_kind kind, uint8_t reg,
                           int32_t offset)
{
    rule->kind = kind;
    rule->cfa_reg = reg;
    rule->cfa_offset = offset;
    rule->cfa_addend = 0;
    rule->index_reg = 0;
    rule->index_scale = 0;
    rule->link_words = 0;
}

void cfi_state_init(struct cfi_state *state, const struct arch *arch, uint64_t ra_column)
{
    *state = (struct cfi_state){.rule.kind = RULE_UNSUPPORTED, .cfa_reg = UINT64_MAX};
    /* A register that holds the return address does not hold the caller's value. */
    for (unsigned slot = SLOT_SP; slot < arch->slot_count; slot++)
        if (arch->slot_regs[slot] == ra_column)
            set_place(state, slot, LOST);
    cfi_set_register(state, arch, SLOT_RA, ra_column);
}

void cfi_set_cfa(struct cfi_state *state, const struct arch *arch, uint64_t reg, int64_t offset)
{
    state->cfa_reg = reg;
    state->cfa_offset = offset;
    state->cfa_is_expression = false;
    bool fits = reg < arch->reg_count && fits_int32(offset);
    set_cfa_fields(&state->rule, fits ? RULE_OFFSET : RULE_UNSUPPORTED, reg, (int32_t)offset);
}

void cfi_set_cfa_offset(struct cfi_state *state, const struct arch *arch, int64_t offset)
{
    if (state->cfa_is_expression)
        state->cfa_offset = offset;
    else
        cfi_set_cfa(state, arch, state->cfa_reg, offset);
}

void cfi_set_cfa_expression(struct cfi_state *state, const struct arch *arch,
                            struct span expression)
{
    struct unwind_rule *rule = &state->rule;
    struct term term;
    int32_t threshold;
    state->cfa_is_expression = true;

    if (arch->machine == EM_X86_64 && expression_is_plt(expression, &threshold)) {
        set_cfa_fields(rule, RULE_PLT, arch->slot_regs[SLOT_SP], 8);
        rule->cfa_addend = threshold;
    } else if (expression_reduce(expression, false, arch->reg_count, &term) &&
               fits_int32((int64_t)term.offset) && fits_int32((int64_t)term.addend) &&
               term.scale <= (term.loads == 1 ? UINT8_MAX : 0) &&
               (int64_t)term.link == 8LL * (int8_t)(term.link / 8)) {
        static const enum rule_kind by_loads[] = {RULE_OFFSET, RULE_DEREF, RULE_LINKED};
        set_cfa_fields(rule, by_loads[term.loads], term.base, (int32_t)term.offset);
        rule->link_words = (int8_t)(term.link / 8);
        rule->cfa_addend = (int32_t)term.addend;
        rule->index_reg = term.scale ? term.index : 0;
        rule->index_scale = term.scale;
    } else {
        rule->kind = RULE_UNSUPPORTED;
    }
}

void cfi_set_undefined(struct cfi_state *state, unsigned slot)
{
    /* Some assembly says this of the stack pointer, and unwinders take the CFA all the same. */
    set_place(state, slot, slot == SLOT_SP ? place_make(PLACE_SAME, 0) : LOST);
    state->is_outermost |= slot == SLOT_RA;
}

void cfi_set_offset(struct cfi_state *state, unsigned slot, enum place_kind kind, int64_t bytes)
{
    place where = place_in_words(kind, bytes);
    set_place(state, slot, where);
    if (where == LOST && kind == PLACE_AT_CFA && slot < SLOT_COUNT && fits_int32(bytes)) {
        state->far_slots |= 1U << slot;
        state->far_offsets[slot] = (int32_t)bytes;
    }
}

void cfi_set_register(struct cfi_state *state, const struct arch *arch, unsigned slot, uint64_t reg)
{
    if (slot == SLOT_COUNT)
        return;
    if (reg >= arch->reg_count)
        set_place(state, slot, LOST);
    else if (reg == arch->slot_regs[slot] && slot != SLOT_SP)
        set_place(state, slot, place_make(PLACE_SAME, 0));
    else
        set_place(state, slot, place_make(PLACE_IN_REG, (int)reg));
}

/* The kind of place that is an offset from @base. */
static enum place_kind kind_at(const struct arch *arch, int base)
{
    if (base == TERM_CFA)
        return PLACE_AT_CFA;
    if (base == arch->slot_regs[SLOT_SP])
        return PLACE_AT_SP;
    return base == arch->slot_regs[SLOT_FP] ? PLACE_AT_FP : PLACE_LOST;
}

void cfi_set_expression(struct cfi_state *state, const struct arch *arch, unsigned slot,
                        struct span expression, bool is_value)
{
    struct term term;
    set_place(state, slot, LOST);
    if (slot == SLOT_COUNT || !expression_reduce(expression, true, arch->reg_count, &term) ||
        term.scale != 0 || term.addend != 0)
        return;

    int loads = term.loads + !is_value;
    if (loads == 1 && kind_at(arch, term.base) != PLACE_LOST)
        cfi_set_offset(state, slot, kind_at(arch, term.base), (int64_t)term.offset);
    else if (loads == 0 && term.base == TERM_CFA)
        cfi_set_offset(state, slot, PLACE_IS_CFA, (int64_t)term.offset);
    else if (loads == 0 && term.offset == 0)
        cfi_set_register(state, arch, slot, term.base);
}

void cfi_restore(struct cfi_state *state, unsigned slot, const struct cfi_state *initial)
{
    if (slot == SLOT_COUNT)
        return;
    set_place(state, slot, initial->rule.places[slot]);
    state->is_outermost |= slot == SLOT_RA && initial->is_outermost;
}

/* On arm64 a large frame keeps its registers at the bottom, near the CFA's own register. */
static void place_far_slots(const struct cfi_state *state, const struct arch *arch,
                            struct unwind_rule *rule)
{
    enum place_kind kind = kind_at(arch, rule->cfa_reg);
    if (rule->kind != RULE_OFFSET || kind == PLACE_LOST)
        return;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (state->far_slots & (1U << slot))
            rule->places[slot] =
                place_in_words(kind, (int64_t)rule->cfa_offset + state->far_offsets[slot]);
}

const struct unwind_rule *cfi_state_rule(const struct cfi_state *state, const struct arch *arch,
                                         struct unwind_rule *room)
{
    static const struct unwind_rule outermost = {.kind = RULE_OUTERMOST};
    static const struct unwind_rule unsupported = {.kind = RULE_UNSUPPORTED};
    if (state->is_outermost)
        return &outermost;

    const struct unwind_rule *rule = &state->rule;
    if (state->far_slots) {
        *room = *rule;
        place_far_slots(state, arch, room);
        rule = room;
    }
    bool is_expressible = rule->kind != RULE_UNSUPPORTED && rule->places[SLOT_RA] != LOST &&
                          rule->places[SLOT_SP] != LOST;
    return is_expressible ? rule : &unsupported;
}
