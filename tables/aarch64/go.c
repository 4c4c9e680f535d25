/* Go's runtime on arm64: runtime/asm_arm64.s, sys_linux_arm64.s and cgo/asm_arm64.s. */
#include "tables/go/scripts.h"
#include "tables/rule.h"

enum {
    G = 28,
    FP = 29,
    LR = 30,
    SP = 31
};

#define INSTRUCTION(word)                           \
    {                                               \
        (const uint8_t *)&(const uint32_t){word}, 4 \
    }
/* mov to or from sp */
#define MOVE(to, from) INSTRUCTION(0x91000000U | (from) << 5 | (to))
#define ACCESS(opcode, reg, base, offset) \
    INSTRUCTION((opcode) | (offset) / 8 << 10 | (base) << 5 | (reg))
#define LOAD(...) ACCESS(0xf9400000U, __VA_ARGS__)
#define STORE(...) ACCESS(0xf9000000U, __VA_ARGS__)
#define FP_AND_LR(opcode, offset) \
    INSTRUCTION((opcode) | (offset) / 8 << 15 | LR << 10 | SP << 5 | FP)
#define LOAD_FP_AND_LR(offset) FP_AND_LR(0xa9400000U, offset)
#define STORE_FP_AND_LR(offset) FP_AND_LR(0xa9000000U, offset)

/* mcall and morestack have no frame, so they lose their return address before they switch. */
#define SWITCH_G LOAD(G, 8, 0)

static const struct go_script scripts[] = {
    {{"runtime.systemstack"},
     .milestones = {{MOVE(SP, 3), GO_ON_SYSTEM, 0}, {MOVE(SP, 0), GO_BY_DEPTH, 0}}},
    {{"runtime.mcall"}, .milestones = {{SWITCH_G, GO_OUTERMOST, 0}}},
    {{"runtime.morestack"},
     .milestones = {{STORE(3, G, 88), GO_BY_DEPTH, 0}, {SWITCH_G, GO_GROWING, 88}}},
    {{"runtime.morestack"},
     .milestones = {{STORE(3, G, 96), GO_BY_DEPTH, 0}, {SWITCH_G, GO_GROWING, 96}}},
    /* Its write of the stack pointer changes nothing. */
    {{"runtime.morestack_noctxt"}, .first_form = GO_BY_DEPTH},

    /* The second half is for a call from the system stack. */
    {{"runtime.asmcgocall"},
     .milestones = {{MOVE(SP, 0), GO_IN_REG, 2},
                    {STORE(4, SP, 8), GO_IN_C, 0},
                    {MOVE(SP, 5), GO_BY_DEPTH, 0},
                    {MOVE(SP, 13), GO_IN_REG, 2},
                    {STORE(2, SP, 8), GO_SAVED_SP, 8},
                    {MOVE(SP, 2), GO_BY_DEPTH, 0}}},
    /* It moves to the goroutine's stack, but its frame pointer stays among the C frames. */
    {{"runtime.cgocallback"},
     .milestones = {{MOVE(SP, 4), GO_BY_FP, 0}, {MOVE(SP, 0), GO_BY_DEPTH, 0}}},
    {{"runtime.cgocallback"},
     .milestones = {{MOVE(SP, 0), GO_BY_FP, 0}, {MOVE(SP, 0), GO_BY_DEPTH, 0}}},
    {{"crosscall2"},
     GO_BY_LINK_REG,
     {{STORE_FP_AND_LR(176), GO_HOLDS_C_REGS, 176}, {LOAD_FP_AND_LR(176), GO_BY_LINK_REG, 0}}},
    {{"crosscall2"},
     GO_BY_LINK_REG,
     {{STORE(LR, SP, 120), GO_HOLDS_C_REGS, 112}, {LOAD(LR, SP, 120), GO_BY_LINK_REG, 0}}},

    /* Callers of the vDSO, which keep the stack pointer in a callee-saved register. */
    {{"runtime.nanotime1", "runtime.walltime", "runtime.vgetrandom1"},
     .milestones = {{MOVE(20, SP), GO_IN_REG, 20}}},

    {{"runtime.clone"},
     .milestones = {{INSTRUCTION(0xd4000001U), GO_CLONING, 0},     /* svc #0 */
                    {INSTRUCTION(0xd65f03c0U), GO_OUTERMOST, 0}}}, /* the parent's ret */

    {{"runtime.asyncPreempt", "runtime.sigpanic"}, .first_form = GO_INJECTED},
    /* Go's tracebacks end here. Ours go on, through the kernel's signal frame. */
    {{"runtime.sigtramp"}, .first_form = GO_BY_DEPTH},
    {.names = {NULL}},
};

static uint32_t find_curg_offset(struct span systemstack)
{
    for (struct cursor code = cursor_over(systemstack); cursor_left(&code);) {
        uint32_t instruction = cursor_u32(&code);
        if ((instruction & 0xffc003ffU) == 0xf9400086U) /* ldr x6, [x4, #m_curg] */
            return (instruction >> 10 & 0xfff) * 8;
    }
    return 0;
}

/* `str x30, [sp, #-N]!`, or for a large frame `mov sp, x20` (x27 in Go 1.18) after the store. */
static bool has_usual_prologue(struct span code, size_t offset)
{
    uint32_t instruction = span_uint(code, offset - 4, 4);
    return (instruction & 0xffe00fffU) == 0xf8000ffeU || instruction == 0x9100029fU ||
           instruction == 0x9100037fU;
}

const struct go_arch go_aarch64 = {
    .scripts = scripts,
    .g_slot = SLOT_OTHERS + 9, /* x28 */
    .cgo_depth_distance = 8,
    .c_regs_offset = 32,
    .find_curg_offset = find_curg_offset,
    .has_usual_prologue = has_usual_prologue,
};
