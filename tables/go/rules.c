#include "tables/go/rules.h"

#define UNSUPPORTED ((struct unwind_rule){.kind = RULE_UNSUPPORTED})
/* Go's stacks stop at 1 GB. */
#define MAX_DEPTH (1 << 30)
/* What a signal handler pushes on arm64 to call a function: the link register, and padding. */
#define INJECTED_BYTES 16

/* The word @bytes above the stack pointer of a frame that is @depth below its CFA. */
static place place_in_frame(int32_t depth, int32_t bytes)
{
    int32_t words = (bytes - depth) / 8;
    return words >= PLACE_OPERAND_MIN ? place_make(PLACE_AT_CFA, words)
                                      : place_make(PLACE_AT_SP, bytes / 8);
}

/* On arm64 the return address is at the bottom of the frame, and the frame pointer below that. */
static struct unwind_rule rule_by_depth(const struct go_position *at, int32_t depth)
{
    struct unwind_rule rule = arch_leaf_rule(at->arch, depth);
    if (depth == 0)
        return rule;

    if (!at->arch->has_link_register) {
        if (!at->has_usual_prologue)
            rule.places[SLOT_FP] = place_make(PLACE_LOST, 0);
        else if (at->has_saved_fp)
            rule.places[SLOT_FP] = place_make(PLACE_AT_CFA, -2);
        return rule;
    }
    int32_t pushed = depth - at->frame_depth;
    if (!at->has_usual_prologue || pushed < 0 || pushed / 8 > PLACE_OPERAND_MAX)
        return UNSUPPORTED;
    rule.places[SLOT_RA] = place_in_frame(depth, pushed);
    if (at->has_saved_fp)
        rule.places[SLOT_FP] = place_in_frame(depth, pushed - 8);
    return rule;
}

static struct unwind_rule rule_with_c_regs(const struct go_position *at)
{
    struct unwind_rule rule = at->arch->has_link_register ? arch_leaf_rule(at->arch, at->depth)
                                                          : rule_by_depth(at, at->depth);
    int32_t below_cfa = arch_leaf_rule(at->arch, at->form_depth).cfa_offset;
    for (int slot = SLOT_OTHERS; slot < at->arch->slot_count; slot++)
        rule.places[slot] =
            place_in_frame(below_cfa, at->arch->go->c_regs_offset + 8 * (slot - SLOT_OTHERS));
    if (at->arch->has_link_register) {
        rule.places[SLOT_FP] = place_in_frame(below_cfa, at->operand);
        rule.places[SLOT_RA] = place_in_frame(below_cfa, at->operand + 8);
    }
    return rule;
}

static struct unwind_rule rule_injected(const struct go_position *at)
{
    struct unwind_rule rule = rule_by_depth(at, at->depth);
    if (rule.kind == RULE_OFFSET) {
        rule.kind = RULE_GO_INJECTED;
        rule.cfa_addend = at->arch->has_link_register ? INJECTED_BYTES : 0;
    }
    return rule;
}

/* The frame is where it was at the milestone; only the way to it differs. */
static struct unwind_rule rule_after_switch(const struct go_position *at)
{
    const struct arch *arch = at->arch;
    struct unwind_rule rule = rule_by_depth(at, at->form_depth);
    int32_t frame_size = rule.cfa_offset;
    if (rule.kind != RULE_OFFSET || place_kind(rule.places[SLOT_RA]) == PLACE_AT_SP)
        return UNSUPPORTED;
    /* Said outright, because the other stack may lie below this one. */
    rule.places[SLOT_SP] = place_make(PLACE_IS_CFA, 0);

    if (at->form == GO_IN_REG) {
        rule.cfa_reg = at->operand;
    } else if (at->form == GO_BY_FP) {
        rule.cfa_reg = arch->slot_regs[SLOT_FP];
        rule.cfa_offset = arch->has_link_register ? frame_size + 8 : 16;
    } else if (at->form == GO_ON_SYSTEM) {
        rule.kind = RULE_GO_SYSTEM;
        rule.cfa_reg = arch->slot_regs[arch->go->g_slot];
        rule.cfa_offset = (int32_t)at->curg_offset;
        rule.cfa_addend = frame_size;
    } else {
        rule.kind = at->form == GO_IN_C ? RULE_GO_IN_C : RULE_DEREF;
        rule.cfa_offset = at->operand;
        rule.cfa_addend = frame_size;
    }
    if (at->form == GO_IN_C)
        rule.places[SLOT_SP] =
            place_make(PLACE_AT_SP, (at->operand + arch->go->cgo_depth_distance) / 8);
    return rule;
}

static struct unwind_rule rule_of_form(const struct go_position *at)
{
    if (at->form == GO_OUTERMOST)
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    if (at->form == GO_POPPED_RA && at->depth == -8) {
        struct unwind_rule rule = arch_leaf_rule(at->arch, at->depth);
        rule.places[SLOT_RA] = place_make(PLACE_IN_REG, at->operand);
        return rule;
    }
    bool needs_curg = at->form == GO_ON_SYSTEM || at->form == GO_GROWING;
    if (at->form == GO_UNKNOWN || (needs_curg && at->curg_offset == 0) || at->depth < 0 ||
        at->depth > MAX_DEPTH || at->depth % 8 != 0 || at->form_depth < 0 || at->frame_depth < 0)
        return UNSUPPORTED;

    if (at->form == GO_BY_LINK_REG)
        return arch_leaf_rule(at->arch, at->depth);
    /* An epilogue, which runs on the function's own stack again. */
    if (at->form == GO_BY_DEPTH || at->form == GO_CLONING || at->depth < at->form_depth)
        return rule_by_depth(at, at->depth);
    if (at->form == GO_INJECTED)
        return rule_injected(at);
    if (at->form == GO_HOLDS_C_REGS)
        return rule_with_c_regs(at);
    if (at->form == GO_GROWING)
        return (struct unwind_rule){.kind = RULE_GO_GROWING,
                                    .cfa_reg = at->arch->slot_regs[at->arch->go->g_slot],
                                    .cfa_offset = (int32_t)at->curg_offset,
                                    .cfa_addend = at->operand};
    return at->form == GO_POPPED_RA ? UNSUPPORTED : rule_after_switch(at);
}

static struct unwind_rule rule_with_marks(const struct go_position *at)
{
    struct unwind_rule rule = rule_of_form(at);
    if (at->form == GO_CLONING)
        rule.flags |= RULE_CLONES;
    if (at->loses_g && rule.kind == RULE_OFFSET)
        rule.places[at->arch->go->g_slot] = place_make(PLACE_LOST, 0);
    return rule;
}

struct unwind_rule go_rule(const struct go_position *at)
{
    return at->form == GO_CLONING || at->loses_g ? rule_with_marks(at) : rule_of_form(at);
}
