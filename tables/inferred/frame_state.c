#include "tables/inferred/frame_state.h"

#define MAX_DEPTH (1 << 28)

static int32_t deepen(int32_t depth, int64_t bytes)
{
    return depth == DEPTH_UNKNOWN || ABS(depth + bytes) > MAX_DEPTH ? DEPTH_UNKNOWN
                                                                    : (int32_t)(depth + bytes);
}

static int32_t depth_of(const struct frame_state *state, const struct arch *arch, unsigned reg)
{
    if (reg == arch->slot_regs[SLOT_SP])
        return state->sp_depth;
    return reg == state->anchor_reg ? state->anchor_depth : DEPTH_UNKNOWN;
}

static place place_at_depth(int32_t depth)
{
    bool fits = depth > 0 && depth % 8 == 0 && -depth / 8 >= PLACE_OPERAND_MIN;
    return fits ? place_make(PLACE_AT_CFA, -depth / 8) : PLACE_LOST;
}

/* The bit of the register that holds the caller's value for @slot, or 0. */
static uint32_t holder(const struct frame_state *state, const struct arch *arch, unsigned slot)
{
    place where = state->places[slot];
    if (where == PLACE_SAME)
        return slot == SLOT_SP ? 0 : 1U << arch->slot_regs[slot];
    return place_kind(where) == PLACE_IN_REG ? 1U << place_operand(where) : 0;
}

static void set_spill(struct frame_state *state, int32_t depth, int64_t offset)
{
    bool is_known = depth != DEPTH_UNKNOWN && ABS(offset) <= MAX_DEPTH;
    state->spill_depth = is_known ? depth : DEPTH_UNKNOWN;
    state->spill_offset = is_known ? (int32_t)offset : 0;
}

/* @regs has a bit for each register. */
static void clobber(struct frame_state *state, const struct arch *arch, uint32_t regs)
{
    if (regs >> arch->slot_regs[SLOT_SP] & 1) {
        state->sp_depth = DEPTH_UNKNOWN;
        set_spill(state, DEPTH_UNKNOWN, 0);
    }
    if (regs >> state->anchor_reg & 1)
        state->anchor_depth = DEPTH_UNKNOWN;
    for (unsigned slot = 0; slot < arch->slot_count; slot++)
        if (regs & holder(state, arch, slot))
            state->places[slot] = PLACE_LOST;
}

static void apply_set(struct frame_state *state, const struct arch *arch, unsigned reg,
                      int32_t depth)
{
    clobber(state, arch, 1U << reg);
    bool has_frame_pointer =
        state->anchor_depth != DEPTH_UNKNOWN && state->anchor_reg == arch->slot_regs[SLOT_FP];
    if (reg == arch->slot_regs[SLOT_SP]) {
        state->sp_depth = depth;
    } else if (depth != DEPTH_UNKNOWN && !has_frame_pointer &&
               (state->sp_depth != DEPTH_UNKNOWN || state->anchor_depth == DEPTH_UNKNOWN)) {
        state->anchor_reg = reg;
        state->anchor_depth = depth;
    }
}

static void apply_store(struct frame_state *state, const struct arch *arch, unsigned reg,
                        place where)
{
    for (unsigned slot = 0; slot < arch->slot_count && where != PLACE_LOST; slot++) {
        if (holder(state, arch, slot) == 1U << reg)
            state->places[slot] = where;
        else if (state->places[slot] == where && arch->slot_regs[slot] != reg)
            state->places[slot] = PLACE_LOST;
    }
}

/* A value that is still in its frame is safer there than in a register. */
static void apply_load(struct frame_state *state, const struct arch *arch, unsigned reg,
                       int32_t depth)
{
    place where = place_at_depth(depth);
    bool popped = state->sp_depth != DEPTH_UNKNOWN && depth > state->sp_depth;
    clobber(state, arch, 1U << reg);
    for (unsigned slot = 0; slot < arch->slot_count && where != PLACE_LOST; slot++) {
        if (state->places[slot] == where && arch->slot_regs[slot] == reg)
            state->places[slot] = PLACE_SAME;
        else if (state->places[slot] == where && popped)
            state->places[slot] = place_make(PLACE_IN_REG, (int)reg);
    }
}

static void apply_effect(struct frame_state *state, const struct arch *arch,
                         const struct effect *effect)
{
    int32_t depth = deepen(depth_of(state, arch, effect->base), -(int64_t)effect->offset);
    if (effect->kind == EFFECT_SET)
        apply_set(state, arch, effect->reg, depth);
    else if (effect->kind == EFFECT_STORE)
        apply_store(state, arch, effect->reg, place_at_depth(depth));
    else
        apply_load(state, arch, effect->reg, depth);
}

/* An effect whose base is a stack pointer of unknown depth. */
static void apply_realigned(struct frame_state *state, const struct arch *arch,
                            const struct effect *effect)
{
    struct frame_state before = *state;
    bool is_spill = before.spill_depth != DEPTH_UNKNOWN && before.spill_offset == effect->offset;
    if (effect->kind == EFFECT_LOAD && is_spill) {
        apply_set(state, arch, effect->reg, before.spill_depth);
        return;
    }
    apply_effect(state, arch, effect);
    int32_t stored_depth = depth_of(&before, arch, effect->reg);
    bool keeps_anchor = stored_depth != DEPTH_UNKNOWN && before.spill_depth == DEPTH_UNKNOWN &&
                        effect->reg != arch->slot_regs[SLOT_FP];
    if (effect->kind == EFFECT_STORE && (is_spill || keeps_anchor))
        set_spill(state, stored_depth, effect->offset);
    else if (effect->kind == EFFECT_SET && effect->reg == effect->base)
        set_spill(state, before.spill_depth, (int64_t)before.spill_offset - effect->offset);
}

static uint32_t call_clobbers(const struct arch *arch)
{
    uint32_t clobbers = UINT32_MAX >> (32 - arch->reg_count);
    for (unsigned slot = SLOT_SP; slot < arch->slot_count; slot++)
        clobbers &= ~(1U << arch->slot_regs[slot]);
    return clobbers;
}

void frame_state_apply(struct frame_state *state, const struct arch *arch,
                       const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        bool is_realigned =
            state->sp_depth == DEPTH_UNKNOWN && effect->base == arch->slot_regs[SLOT_SP];
        (is_realigned ? apply_realigned : apply_effect)(state, arch, effect);
    }
    uint32_t clobbers =
        instruction->flow == FLOW_CALL ? call_clobbers(arch) : instruction->clobbers;
    if (clobbers)
        clobber(state, arch, clobbers);

    /* A callee overwrites what was popped. */
    for (unsigned slot = 0; instruction->flow == FLOW_CALL && slot < arch->slot_count; slot++)
        if (place_kind(state->places[slot]) == PLACE_AT_CFA && state->sp_depth != DEPTH_UNKNOWN &&
            -8 * place_operand(state->places[slot]) > state->sp_depth)
            state->places[slot] = PLACE_LOST;
}

int32_t sp_depth_before(const struct arch *arch, const struct instruction *instruction,
                        int32_t after)
{
    unsigned sp = arch->slot_regs[SLOT_SP];
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        if (effect->reg == sp && effect->kind != EFFECT_STORE)
            after = effect->kind == EFFECT_SET && effect->base == sp ? deepen(after, effect->offset)
                                                                     : DEPTH_UNKNOWN;
    }
    return instruction->clobbers >> sp & 1 ? DEPTH_UNKNOWN : after;
}

place fp_place_before(const struct arch *arch, const struct instruction *instruction,
                      int32_t sp_depth, place after)
{
    unsigned sp = arch->slot_regs[SLOT_SP], fp = arch->slot_regs[SLOT_FP];
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        int32_t depth =
            effect->base == sp ? deepen(sp_depth, -(int64_t)effect->offset) : DEPTH_UNKNOWN;
        if (effect->reg == sp && effect->kind == EFFECT_SET)
            sp_depth = depth;
        else if (effect->reg == fp && effect->kind == EFFECT_STORE)
            return after == place_at_depth(depth) && after != PLACE_LOST ? PLACE_SAME : after;
        else if (effect->reg == fp && after == PLACE_SAME)
            return effect->kind == EFFECT_LOAD ? place_at_depth(depth) : PLACE_LOST;
    }
    return after == PLACE_SAME && instruction->clobbers >> fp & 1 ? PLACE_LOST : after;
}

bool needs_record_before(const struct arch *arch, const struct instruction *instruction, bool after)
{
    unsigned fp = arch->slot_regs[SLOT_FP];
    for (unsigned i = instruction->effect_count; i-- > 0;) {
        const struct effect *effect = &instruction->effects[i];
        if (effect->kind == EFFECT_SET && effect->reg == arch->slot_regs[SLOT_SP])
            after |= effect->base == fp && !arch->has_link_register;
        else if (effect->kind != EFFECT_STORE && effect->reg == fp)
            after = false;
    }
    return after && !(instruction->clobbers >> fp & 1);
}

struct frame_state frame_state_at_entry(const struct arch *arch)
{
    struct unwind_rule rule = arch_leaf_rule(arch, 0);
    struct frame_state state = {
        .sp_depth = rule.cfa_offset, .anchor_depth = DEPTH_UNKNOWN, .spill_depth = DEPTH_UNKNOWN};
    state.places[SLOT_RA] = rule.places[SLOT_RA];
    return state;
}

struct frame_state frame_state_at_depth(const struct arch *arch, int32_t sp_depth)
{
    struct frame_state state = frame_state_at_entry(arch);
    state.sp_depth = sp_depth;
    for (unsigned slot = 0; slot < arch->slot_count; slot++)
        if (slot != SLOT_SP && state.places[slot] == PLACE_SAME)
            state.places[slot] = PLACE_LOST;
    return state;
}

struct frame_state frame_state_at_record(const struct arch *arch)
{
    struct frame_state state = frame_state_at_depth(arch, DEPTH_UNKNOWN);
    state.anchor_reg = arch->slot_regs[SLOT_FP];
    state.anchor_depth = 16;
    state.places[SLOT_FP] = place_at_depth(state.anchor_depth);
    return state;
}

bool frame_state_has_record(const struct frame_state *state, const struct arch *arch)
{
    return state->anchor_reg == arch->slot_regs[SLOT_FP] &&
           place_kind(state->places[SLOT_FP]) == PLACE_AT_CFA &&
           state->places[SLOT_FP] == place_at_depth(state->anchor_depth);
}

bool frame_state_meet(struct frame_state *state, const struct frame_state *other)
{
    if (frame_state_equals(state, other))
        return false;
    struct frame_state before = *state;
    if (state->sp_depth != other->sp_depth)
        state->sp_depth = DEPTH_UNKNOWN;
    if (state->anchor_reg != other->anchor_reg || state->anchor_depth != other->anchor_depth)
        state->anchor_depth = DEPTH_UNKNOWN;
    if (state->spill_depth != other->spill_depth || state->spill_offset != other->spill_offset)
        set_spill(state, DEPTH_UNKNOWN, 0);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (state->places[slot] != other->places[slot])
            state->places[slot] = PLACE_LOST;
    return !frame_state_equals(state, &before);
}

struct unwind_rule frame_state_rule(const struct frame_state *state, const struct arch *arch)
{
    if (state->outermost)
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    /* A frame pointer is right even where a callee pops its own arguments. */
    bool from_sp = state->sp_depth != DEPTH_UNKNOWN && !frame_state_has_record(state, arch);
    struct unwind_rule rule = {
        .kind = RULE_OFFSET,
        .flags = RULE_GUESSED,
        .cfa_reg = from_sp ? arch->slot_regs[SLOT_SP] : state->anchor_reg,
        .cfa_offset = from_sp ? state->sp_depth : state->anchor_depth,
    };
    if (rule.cfa_offset == DEPTH_UNKNOWN && state->spill_depth != DEPTH_UNKNOWN) {
        rule.kind = RULE_DEREF;
        rule.cfa_reg = arch->slot_regs[SLOT_SP];
        rule.cfa_offset = state->spill_offset;
        rule.cfa_addend = state->spill_depth;
    }
    if (rule.cfa_offset < 0 || state->places[SLOT_RA] == PLACE_LOST)
        return (struct unwind_rule){.kind = RULE_UNSUPPORTED, .flags = RULE_GUESSED};
    memcpy(rule.places, state->places, sizeof(rule.places));
    return rule;
}
