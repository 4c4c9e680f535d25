/* The callers that each kind of edge may have. See callers.h. */
#pragma once

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/runtimes/java/x86_64.h"
#else
#include "tables/runtimes/java/aarch64.h"
#endif

/* Stubs with larger frames save all the registers, and keep a frame pointer. */
#define JAVA_SMALL_STUB_BYTES 64

OUTLINED int java_offer_for_method(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint64_t sp = walk->regs.value[REG_SP], bytes = java_frame_bytes(walk);
    uint8_t shape = java_state(walk)->shape;
    if (shape == JAVA_ONLY_RECORD)
        java_offer_record(walk, sp, 0);
    else if (shape != JAVA_WHOLE_FRAME)
        java_offer_unsaved(walk, shape == JAVA_ALL_BUT_RECORD ? bytes : 0,
                           shape == JAVA_PERHAPS_NO_FRAME ? JAVA_GUESS : 0);
    java_offer_record(walk, sp + bytes - 16, shape == JAVA_WHOLE_FRAME ? 0 : JAVA_GUESS);
    /* What is left is a method that has pushed something. */
    java_state(walk)->edge.slot = sp + bytes;
    return 0;
}

/* Before any frame: adapters, dispatch through tables, and the ends of all the other stubs. */
OUTLINED int java_offer_for_leaf_stub(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint64_t sp = walk->regs.value[REG_SP], trust = JAVA_ANY_CALL | JAVA_MAY_BE_NATIVE;
    uint8_t shape = java_state(walk)->shape;
    /* Before any Java code can run, the JVM calls a slow stub that asks what the CPU has. */
    if (!java_global(walk, java_layout(walk)->call_stub_return))
        java_state(walk)->edge.search_trust |= JAVA_MAY_BE_NATIVE;
    bool has_moved = java_sender_register(walk) - sp - 9 < JAVA_MAX_ARGUMENT_BYTES;
    if (!java_frame_bytes(walk) && has_moved)
        java_offer_sender(walk, JAVA_GUESS);
    if (shape == JAVA_ONLY_RECORD)
        java_offer_record(walk, sp, trust);
    else if (shape == JAVA_ALL_BUT_RECORD)
        java_offer_unsaved(walk, java_frame_bytes(walk), trust);
    else if (java_stub_may_lack_frame(walk))
        java_offer_unsaved(walk, 0, trust);
    return 0;
}

/* Most stubs keep a frame pointer. */
OUTLINED int java_offer_for_stub(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint64_t sp = walk->regs.value[REG_SP], fp = java_register(walk, REG_FP);
    uint64_t bytes = java_frame_bytes(walk);
    if (java_stub_may_own_fp(walk))
        java_offer_record(walk, fp, JAVA_ANY_CALL | JAVA_MAY_BE_NATIVE);
    /* A leaf may not have built its frame, and a long step would then skip its callers. */
    if (bytes && (!walk->regs.interrupted || bytes <= JAVA_SMALL_STUB_BYTES))
        java_offer_record(walk, sp + bytes - 16, JAVA_ANY_CALL);
    return 0;
}

/* For the interpreter's leaf, before its frame has been added. */
OUTLINED int java_offer_for_leaf_interpreter(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return 0;
    java_offer_for_interpreter(walk);
    java_offer_interpreted(walk, JAVA_GUESS);
    return 0;
}

ALWAYS_INLINE enum stop_reason java_list_callers(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    state->edge.runtime_pc = walk->regs.runtime_pc;
    state->edge.fp = java_register(walk, REG_FP);
    state->edge.slot = walk->regs.value[REG_SP];
    state->edge.count = walk->count;
    state->edge.search_trust = JAVA_ANY_CALL | JAVA_GUESS | JAVA_SEARCHED;
    state->edge.next = state->edge.callers = 0;
    if (state->site.kind == JAVA_COMPILED) {
        java_offer_for_method(walk);
    } else if (state->site.kind == JAVA_INTERPRETED) {
        java_offer_for_leaf_interpreter(walk);
    } else {
        if (walk->regs.interrupted)
            java_offer_for_leaf_stub(walk);
        java_offer_for_stub(walk);
    }
    state->edge.end_slot = state->edge.slot + JAVA_SEARCHED_BYTES;
    return java_go(walk, JAVA_TRY_CALLER);
}
