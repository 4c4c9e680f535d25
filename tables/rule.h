/*
 * A rule: how to get from a frame's registers to its caller's, for one range of instructions.
 *
 * The CFA (canonical frame address) is the stack pointer's value at the call. Registers have
 * their DWARF numbers. A rule means the same on every architecture; each one's regs.h says which
 * registers the slots stand for. Unused fields are zero, so equal rules have equal bytes.
 */
#pragma once

#include "tables/types.h"

enum rule_kind {
    RULE_NONE,        /* no unwind information covers the address */
    RULE_UNSUPPORTED, /* there is some, which no kind can express */
    RULE_OUTERMOST,   /* the frame has no caller */
    RULE_OFFSET,      /* cfa = cfa_reg + cfa_offset */
    RULE_DEREF,       /* cfa = *(cfa_reg + cfa_offset + index_reg * index_scale) + cfa_addend */
    RULE_PLT,         /* cfa = cfa_reg + cfa_offset + ((pc & 15) >= cfa_addend ? 8 : 0) */
    RULE_SIGNAL,      /* the kernel's signal frame, at the stack pointer, has every register */
    /* Go's runtime; see tables/go/step.h. `curg` is *(cfa_reg->m + cfa_offset). */
    RULE_GO_SYSTEM,   /* cfa = curg->sched.sp + cfa_addend */
    RULE_GO_GROWING,  /* the caller is curg->sched; its link register is *(curg + cfa_addend) */
    RULE_GO_IN_C,     /* cfa = (*(sp + cfa_offset))->stack.hi - SLOT_SP's value + cfa_addend */
    RULE_GO_INJECTED, /* cfa = sp + cfa_offset; the caller was interrupted at cfa + cfa_addend */
    /* Code whose rules have yet to be found; see table_extend(). No stepper sees this. */
    RULE_UNREAD,
    RULE_LINKED, /* cfa = *(*(cfa_reg + cfa_offset) + 8 * link_words) + cfa_addend */
    RULE_KIND_COUNT,
};

enum rule_flag {
    /* The rule was inferred, not declared: its result is checked, and marked as guessed. */
    RULE_GUESSED = 1,
    /* The CFI marks a signal frame that is not the kernel's: the way to declare a switch of stacks.
     */
    RULE_SWITCHES = 2,
    /* Just after the clone system call: where that returned 0, the frame is outermost. */
    RULE_CLONES = 16,
    /* The frame is not as its rule says: a throw is replacing its saved registers, say. */
    RULE_OVERWRITTEN = 32,
    RULE_ALL_FLAGS = RULE_GUESSED | RULE_SWITCHES | RULE_CLONES | RULE_OVERWRITTEN,
};

/* Where the caller's value of a register is. `n` is the place's operand. */
enum place_kind {
    PLACE_SAME,   /* still in the register; for SLOT_SP the cfa, for SLOT_RA the link register */
    PLACE_LOST,   /* unknown */
    PLACE_AT_CFA, /* *(cfa + 8 * n) */
    PLACE_AT_SP,  /* *(sp + 8 * n), with this frame's stack pointer */
    PLACE_AT_FP,  /* *(fp + 8 * n), with this frame's frame pointer */
    PLACE_IN_REG, /* in register n */
    PLACE_IS_CFA, /* cfa + 8 * n */
};

typedef int16_t place; /* n * 8 + kind */

#define PLACE_OPERAND_MIN (-4096)
#define PLACE_OPERAND_MAX 4095

ALWAYS_INLINE place place_make(enum place_kind kind, int operand)
{
    return (place)(operand * 8 + (int)kind);
}

ALWAYS_INLINE enum place_kind place_kind(place where)
{
    return (enum place_kind)(where & 7);
}

ALWAYS_INLINE int64_t place_operand(place where)
{
    return where >> 3;
}

enum rule_slot {
    SLOT_RA,
    SLOT_SP,
    SLOT_FP,
    /* The other callee-saved registers: rbx, r12..r15, or x19..x28. */
    SLOT_OTHERS,
    SLOT_COUNT = SLOT_OTHERS + 10,
};

struct unwind_rule {
    uint8_t kind;  /* enum rule_kind */
    uint8_t flags; /* enum rule_flag */
    uint8_t cfa_reg;
    uint8_t index_reg;
    int32_t cfa_offset;
    int32_t cfa_addend;
    uint8_t index_scale; /* 0: no index */
    int8_t link_words;
    place places[SLOT_COUNT];
};
_Static_assert(sizeof(struct unwind_rule) == 40, "shared with BPF");

ALWAYS_INLINE bool rule_is_go(const struct unwind_rule *rule)
{
    return rule->kind >= RULE_GO_SYSTEM && rule->kind <= RULE_GO_INJECTED;
}

/* Was @rule RULE_UNREAD? It is then RULE_NONE, for a walk that goes on without waiting for it. */
ALWAYS_INLINE bool rule_take_unread(struct unwind_rule *rule)
{
    if (rule->kind != RULE_UNREAD)
        return false;
    rule->kind = RULE_NONE;
    return true;
}

/* arm64's lazy binding leaves out of its CFA the return address that the PLT pushed. */
ALWAYS_INLINE bool rule_saves_above_cfa(const struct unwind_rule *rule, unsigned sp_reg)
{
    place ra = rule->places[SLOT_RA];
    return rule->cfa_reg == sp_reg && place_kind(ra) == PLACE_AT_CFA && place_operand(ra) >= 0;
}
