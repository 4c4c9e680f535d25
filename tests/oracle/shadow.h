/*
 * The true stack of a thread, from the calls, returns and signals that it was seen to make. No
 * unwind information is used.
 *
 * A stack is a list of calls that are never changed or freed, so threads, children and suspended
 * fibers share their tails. Equal stacks are one list, so memory grows only with their variety.
 */
#pragma once

#include "tests/oracle/space.h"

struct call {
    const struct call *parent;
    uint64_t return_pc;
    uint64_t sp;    /* in the caller */
    uint64_t frame; /* what a walk must report */
    /* It may also report this much more: a fiber's entry, or a system call that will restart. */
    int slack;
};

const struct call *shadow_call(const struct call *top, struct space *space, uint64_t return_pc,
                               uint64_t sp);
/* A signal took the thread from @before to a handler, at @after. */
const struct call *shadow_signal(const struct call *top, struct space *space,
                                 const struct frame_regs *before, const struct frame_regs *after);
/*
 * The stack after a return or an indirect jump that led to @regs. *@left is set if that was no
 * ordinary one: longjmp, a throw, or a switch of fibers.
 */
const struct call *shadow_land(const struct call *top, struct space *space,
                               const struct frame_regs *regs, bool *left);

bool shadow_follows_system_call(struct space *space, uint64_t runtime_pc);
/* Where a function that has just been entered with @regs returns to. */
uint64_t shadow_return_pc(const struct space *space, const struct frame_regs *regs);
