/*
 * How to unwind the assembly functions of Go's runtime that switch stacks.
 *
 * Go's table says only that such a function writes the stack pointer. A script names the
 * instructions at which its frame changes form, in order. It is used only if all of them are found,
 * so in a release whose code differs the function is RULE_UNSUPPORTED, not wrong.
 */
#pragma once

#include "tables/cursor.h"

/* Where the function's frame is. "The frame" is the stack pointer as it was at the milestone. */
enum go_form {
    GO_BY_DEPTH,     /* as in any Go function: the depth table is right */
    GO_UNKNOWN,      /* nowhere that a rule can say */
    GO_OUTERMOST,    /* it has left its goroutine for good */
    GO_IN_REG,       /* in register `operand` */
    GO_BY_FP,        /* beside the frame pointer */
    GO_SAVED_SP,     /* at [sp + operand] */
    GO_ON_SYSTEM,    /* RULE_GO_SYSTEM */
    GO_GROWING,      /* RULE_GO_GROWING; `operand` is gobuf.lr's offset in a g */
    GO_IN_C,         /* RULE_GO_IN_C; the g is at [sp + operand] */
    GO_INJECTED,     /* by depth, but a signal handler made the call */
    GO_BY_LINK_REG,  /* by depth, but the return address is still in its register */
    GO_POPPED_RA,    /* by depth, but the return address has been popped to register `operand` */
    GO_CLONING,      /* by depth in the parent; outermost in the new thread */
    GO_HOLDS_C_REGS, /* by depth, with C's saved registers; on arm64 x29 is at [sp + operand] */
};

struct go_milestone {
    struct span instruction; /* the form holds from its end */
    enum go_form form;
    int32_t operand;
};

#define GO_MAX_MILESTONES 6

struct go_script {
    const char *names[4];
    enum go_form first_form;
    struct go_milestone milestones[GO_MAX_MILESTONES];
};

struct go_arch {
    /* Scripts for one name are tried in order. The last has no names. */
    const struct go_script *scripts;
    uint8_t g_slot; /* of the register that holds the running g */
    /* From the saved g to the saved depth, in asmcgocall's frame. */
    int32_t cgo_depth_distance;
    /* From the stack pointer to the first of C's registers, in crosscall2's frame. */
    int32_t c_regs_offset;
    /* The offset of m.curg, which moves between releases, from systemstack's code; or 0. */
    uint32_t (*find_curg_offset)(struct span systemstack);
    /* Does assembly whose stack depth first changes at @offset have the compiler's prologue? */
    bool (*has_usual_prologue)(struct span code, size_t offset);
};

extern const struct go_arch go_x86_64, go_aarch64;
