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

static unsigned hash_stack(const void *pointer)
{
    const struct call *call = pointer;
    return hash_call(call) * 31 + g_direct_hash(call->parent);
}

static gboolean equal_stacks(const void *left_pointer, const void *right_pointer)
{
    const struct call *left = left_pointer, *right = right_pointer;
    return equal_calls(left, right) && left->parent == right->parent &&
           left->frame == right->frame && left->slack == right->slack;
}

static const struct call *intern(struct call call)
{
    static GHashTable *stacks;
    if (!stacks)
        stacks = g_hash_table_new(hash_stack, equal_stacks);
    struct call *found = g_hash_table_lookup(stacks, &call);
    if (!found) {
        found = g_memdup2(&call, sizeof(call));
        g_hash_table_add(stacks, found);
    }
    return found;
}

bool shadow_follows_system_call(struct space *space, uint64_t runtime_pc)
{
    uint64_t code = 0;
    space_read_code(runtime_pc - SYSTEM_CALL_BYTES, &code, space);
    return machine_transfer(code) == TRANSFER_SYSTEM_CALL;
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
    const struct call *call =
        intern((struct call){top, return_pc, sp, space_frame(space, return_pc - 1), 0});
    g_hash_table_add(resumable, (void *)call);
    return call;
}

/* The frame of a function that was entered with a return address put there by other means. */
static const struct call *plant(const struct call *top, struct space *space,
                                const struct frame_regs *regs)
{
    uint64_t return_pc = shadow_return_pc(space, regs);
    return intern((struct call){top, return_pc, regs->value[REG_SP] + CALL_PUSHES_BYTES,
                                space_frame(space, return_pc - 1), .slack = 1});
}

const struct call *shadow_signal(const struct call *top, struct space *space,
                                 const struct frame_regs *before, const struct frame_regs *after)
{
    struct call call = {top, 0, before->value[REG_SP], space_frame(space, before->runtime_pc), 0};
    if (shadow_follows_system_call(space, before->runtime_pc))
        call.slack = -SYSTEM_CALL_BYTES;
    return plant(intern(call), space, after);
}

/* Fibers' stacks lie side by side, with guard pages between them. */
static bool share_stack(struct space *space, uint64_t sp, uint64_t other_sp)
{
    const struct mapping *one = mapping_at(space_mappings(space), sp - 1);
    const struct mapping *other = mapping_at(space_mappings(space), other_sp - 1);
    return sp - other_sp + MAX_STACK_DISTANCE < 2ULL * MAX_STACK_DISTANCE &&
           (one == other || !one || !other);
}

static bool is_on_stack(const struct call *top, struct space *space, uint64_t sp)
{
    for (const struct call *call = top; call; call = call->parent)
        if (share_stack(space, sp, call->sp))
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
    if (resumes_inside)
        return inside;
    /* Ruby's fibers have zero in place of a return address. */
    return shadow_return_pc(space, regs) ? plant(NULL, space, regs) : NULL;
}

/* A new Boost.Context fiber pushes a return address of its choice, and jumps to its function. */
static bool is_trampoline_jump(const struct call *top, struct space *space,
                               const struct frame_regs *regs)
{
    bool is_new = !top || (!top->parent && top->slack &&
                           regs->value[REG_SP] + 2UL * CALL_PUSHES_BYTES == top->sp);
    return CALL_PUSHES_BYTES > 0 && is_new &&
           frame_path(space_frame(space, shadow_return_pc(space, regs)));
}

const struct call *shadow_land(const struct call *top, struct space *space,
                               const struct frame_regs *regs, bool *left)
{
    struct call here = {.return_pc = regs->runtime_pc, .sp = regs->value[REG_SP]};
    *left = false;
    /* A fiber that has ended has no frames, and may jump to another. */
    if (!top && suspended && g_hash_table_contains(suspended, &here.sp))
        return switch_stacks(top, space, regs, &here);
    if (is_trampoline_jump(top, space, regs))
        return plant(NULL, space, regs);
    if (!top)
        return NULL;
    if (equal_calls(top, &here))
        return top->parent;
    if (here.sp <= top->sp - CALL_PUSHES_BYTES && share_stack(space, here.sp, top->sp))
        return top;

    *left = true;
    if (!is_on_stack(top, space, here.sp))
        return switch_stacks(top, space, regs, &here);
    /* A signal's own stack may lie above or below the one that it interrupted. */
    while (top && (top->sp <= here.sp || !share_stack(space, here.sp, top->sp)))
        top = top->parent;
    return top;
}
