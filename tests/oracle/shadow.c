#include "tests/oracle/shadow.h"

#include "tests/oracle/machine.h"

/* A stack pointer this far from every frame is on another stack. */
#define MAX_STACK_DISTANCE (16 << 20)

/* The newest call with each return address and stack pointer: where longjmp and fibers resume. */
static GHashTable *resumable;

/* By stack pointer, the call that a function with no frame was in when it left its stack. */
static GHashTable *suspended;

static unsigned hash_call(const void *pointer)
{
    const struct call *call = pointer;
    return (unsigned)(call->return_pc * 31 + call->sp / 8);
}

static gboolean equal_calls(const void *left_pointer, const void *right_pointer)
{
    const struct call *left = left_pointer, *right = right_pointer;
    return left->return_pc == right->return_pc && left->sp == right->sp;
}

static struct call *push(const struct call *top, uint64_t return_pc, uint64_t sp, uint64_t frame)
{
    return g_memdup2(&(struct call){top, return_pc, sp, frame, 0}, sizeof(struct call));
}

uint64_t shadow_return_pc(const struct space *space, const struct frame_regs *regs)
{
    return CALL_PUSHES_BYTES ? space_read_word(space, regs->value[REG_SP])
                             : regs->value[RETURN_REG];
}

const struct call *shadow_call(const struct call *top, struct space *space, uint64_t return_pc,
                               uint64_t sp)
{
    if (!resumable)
        resumable = g_hash_table_new(hash_call, equal_calls);
    struct call *call = push(top, return_pc, sp, space_frame(space, return_pc - 1));
    g_hash_table_add(resumable, call);
    return call;
}

/* The frame of a function that was entered with a return address put there by other means. */
static const struct call *plant(const struct call *top, struct space *space,
                                const struct frame_regs *regs)
{
    uint64_t return_pc = shadow_return_pc(space, regs);
    struct call *call = push(top, return_pc, regs->value[REG_SP] + CALL_PUSHES_BYTES,
                             space_frame(space, return_pc - 1));
    call->slack = 1;
    return call;
}

const struct call *shadow_signal(const struct call *top, struct space *space,
                                 const struct frame_regs *before, const struct frame_regs *after)
{
    struct call *call = push(top, 0, before->value[REG_SP], space_frame(space, before->runtime_pc));
    uint64_t code = 0;
    space_read_code(before->runtime_pc - SYSTEM_CALL_BYTES, &code, space);
    if (machine_transfer(code) == TRANSFER_SYSTEM_CALL)
        call->slack = -SYSTEM_CALL_BYTES;
    return plant(call, space, after);
}

static bool is_on_stack(const struct call *top, uint64_t sp)
{
    for (const struct call *call = top; call; call = call->parent)
        if (sp - call->sp + MAX_STACK_DISTANCE < 2ULL * MAX_STACK_DISTANCE)
            return true;
    return false;
}

/* glibc's swapcontext() on arm64 resumes inside itself, not at its return address. */
static const struct call *switch_stacks(const struct call *top, struct space *space,
                                        const struct frame_regs *regs, const struct call *here)
{
    if (!suspended)
        suspended = g_hash_table_new(g_int64_hash, g_int64_equal);
    while (top && top->parent && top->parent->sp == top->sp)
        top = top->parent;
    if (top)
        g_hash_table_insert(suspended, (void *)&top->sp, (void *)top);

    const struct call *resumed = g_hash_table_lookup(resumable, here);
    if (resumed)
        return resumed->parent;
    const struct call *inside = g_hash_table_lookup(suspended, &here->sp);
    bool resumes_inside =
        inside && !CALL_PUSHES_BYTES && regs->value[RETURN_REG] == regs->runtime_pc;
    return resumes_inside ? inside : plant(NULL, space, regs);
}

const struct call *shadow_land(const struct call *top, struct space *space,
                               const struct frame_regs *regs, bool *left)
{
    struct call here = {.return_pc = regs->runtime_pc, .sp = regs->value[REG_SP]};
    *left = false;
    /* A fiber that has ended has no frames, and may jump to another. */
    if (!top)
        return suspended && g_hash_table_contains(suspended, &here.sp)
                   ? switch_stacks(top, space, regs, &here)
                   : NULL;
    if (equal_calls(top, &here))
        return top->parent;
    bool on_stack = is_on_stack(top, here.sp);
    if (on_stack && here.sp <= top->sp - CALL_PUSHES_BYTES &&
        top->sp - here.sp < MAX_STACK_DISTANCE)
        return top;

    *left = true;
    if (!on_stack)
        return switch_stacks(top, space, regs, &here);
    /* A signal's own stack may lie above or below the one that it interrupted. */
    while (top && (top->sp <= here.sp || top->sp - here.sp >= MAX_STACK_DISTANCE))
        top = top->parent;
    return top;
}
