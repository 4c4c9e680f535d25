/* Go's runtime on x86-64: runtime/asm_amd64.s, sys_linux_amd64.s and cgo/asm_amd64.s. */
#include "tables/go/scripts.h"
#include "tables/rule.h"

enum {
    RDX = 1,
    RBX = 3,
    R12 = 12
};

#define LOAD_SP_FROM_RAX SPAN_INIT("\x48\x8b\x60\x38") /* mov g_sched_sp(%rax), %rsp */
#define LOAD_SP_FROM_RDX SPAN_INIT("\x48\x8b\x62\x38")
#define LOAD_SP_FROM_RBX SPAN_INIT("\x48\x8b\x63\x38")
#define LOAD_SP_FROM_RSI SPAN_INIT("\x48\x8b\x66\x38")
#define LOAD_SP_FROM_R14 SPAN_INIT("\x49\x8b\x66\x38")
#define MOVE_RBX_TO_SP SPAN_INIT("\x48\x89\xdc")
#define MOVE_RSI_TO_SP SPAN_INIT("\x48\x89\xf4")
#define MOVE_RDI_TO_SP SPAN_INIT("\x48\x89\xfc")
#define MOVE_SP_TO_RBX SPAN_INIT("\x48\x89\xe3")
#define MOVE_SP_TO_RBP SPAN_INIT("\x48\x89\xe5")
#define MOVE_SP_TO_R12 SPAN_INIT("\x49\x89\xe4")

static const struct go_script scripts[] = {
    {{"runtime.systemstack"},
     .milestones = {{LOAD_SP_FROM_RDX, GO_ON_SYSTEM, 0}, {LOAD_SP_FROM_RAX, GO_BY_DEPTH, 0}}},
    {{"runtime.systemstack"},
     .milestones = {{MOVE_RBX_TO_SP, GO_ON_SYSTEM, 0}, {LOAD_SP_FROM_RAX, GO_BY_DEPTH, 0}}},
    {{"runtime.mcall"}, .milestones = {{LOAD_SP_FROM_R14, GO_OUTERMOST, 0}}},
    {{"runtime.morestack"}, .milestones = {{LOAD_SP_FROM_RBX, GO_GROWING, 0}}},
    {{"gogo"}, .milestones = {{SPAN_INIT("\x48\x8b\x23"), GO_UNKNOWN, 0}}}, /* mov (%rbx), %rsp */

    /* The second half is for a call from the system stack. */
    {{"runtime.asmcgocall"},
     .milestones = {{LOAD_SP_FROM_RSI, GO_IN_REG, RDX},
                    {SPAN_INIT("\x48\x89\x3c\x24"), GO_IN_C, 8}, /* mov %rdi, (%rsp) */
                    {MOVE_RSI_TO_SP, GO_BY_DEPTH, 0},
                    {SPAN_INIT("\x48\x83\xec\x10"), GO_IN_REG, RDX}, /* sub $16, %rsp */
                    {SPAN_INIT("\x48\x89\x14\x24"), GO_SAVED_SP, 0}, /* mov %rdx, (%rsp) */
                    {MOVE_RSI_TO_SP, GO_BY_DEPTH, 0}}},
    {{"runtime.asmcgocall"},
     .milestones = {{LOAD_SP_FROM_RSI, GO_IN_REG, RDX},
                    {SPAN_INIT("\x48\x89\x7c\x24\x28"), GO_IN_C, 48}, /* mov %rdi, 40(%rsp) */
                    {MOVE_RSI_TO_SP, GO_BY_DEPTH, 0},
                    {SPAN_INIT("\x48\x83\xec\x40"), GO_IN_REG, RDX},      /* sub $64, %rsp */
                    {SPAN_INIT("\x48\x89\x54\x24\x28"), GO_SAVED_SP, 40}, /* mov %rdx, 40(%rsp) */
                    {MOVE_RSI_TO_SP, GO_BY_DEPTH, 0}}},
    /* It moves to the goroutine's stack, but its frame pointer stays among the C frames. */
    {{"runtime.cgocallback"},
     .milestones = {{MOVE_RDI_TO_SP, GO_BY_FP, 0}, {LOAD_SP_FROM_RSI, GO_BY_DEPTH, 0}}},
    {{"crosscall2"},
     .milestones = {{SPAN_INIT("\x4c\x89\x7c\x24\x20"), GO_HOLDS_C_REGS, 0}}}, /* save %r15 */

    /* Callers of the vDSO and of C, which keep the stack pointer in a callee-saved register. */
    {{"runtime.nanotime1", "time.now", "runtime.vgetrandom1"},
     .milestones = {{MOVE_SP_TO_R12, GO_IN_REG, R12}}},
    {{"runtime.callCgoMmap", "runtime.callCgoMunmap", "runtime.callCgoSigaction", "runtime.sigfwd"},
     .milestones = {{MOVE_SP_TO_RBX, GO_IN_REG, RBX}}},
    {{"runtime.sigfwd"}, .milestones = {{MOVE_SP_TO_RBP, GO_BY_FP, 0}}},

    {{"runtime.clone"},
     .milestones = {{SPAN_INIT("\x0f\x05"), GO_CLONING, 0}, /* syscall */
                    {MOVE_RSI_TO_SP, GO_OUTERMOST, 0}}},
    {{"syscall.rawVforkSyscall"},
     .milestones = {{SPAN_INIT("\x41\x5c"), GO_POPPED_RA, R12}, /* pop %r12 */
                    {SPAN_INIT("\x41\x54"), GO_BY_DEPTH, 0}}},

    {{"runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0"}, .first_form = GO_INJECTED},
    /* Go's tracebacks end here. Ours go on, through the kernel's signal frame. */
    {{"runtime.sigtramp"}, .first_form = GO_BY_DEPTH},
    {.names = {NULL}},
};

static uint32_t find_curg_offset(struct span systemstack)
{
    struct span compare = SPAN("\x48\x3b\x83"); /* cmp m_curg(%rbx), %rax */
    return span_uint(systemstack, span_find(systemstack, compare) + compare.size, 4);
}

/* Since Go 1.21 `push %rbp; mov %rsp, %rbp`; before, `sub $N, %rsp; mov %rbp, N-8(%rsp)`. */
static bool has_usual_prologue(struct span code, size_t offset)
{
    struct span rest = span_from(code, offset);
    return span_uint(code, offset - 1, 4) == 0xe5894855 ||
           span_starts_with(rest, SPAN("\x48\x89\x2c\x24")) ||
           span_starts_with(rest, SPAN("\x48\x89\x6c\x24")) ||
           span_starts_with(rest, SPAN("\x48\x89\xac\x24"));
}

const struct go_arch go_x86_64 = {
    .scripts = scripts,
    .g_slot = SLOT_OTHERS + 3, /* r14 */
    .cgo_depth_distance = -8,
    .c_regs_offset = 0,
    .find_curg_offset = find_curg_offset,
    .has_usual_prologue = has_usual_prologue,
};
