/*
 * The edges: frames whose caller is not simply at a known distance. The leaf may be building or
 * removing its frame, and most stubs say nothing of theirs.
 *
 * Such a frame lists the callers that it may have, likeliest first. Each is walked in turn, until
 * one leads on for three frames. After the list comes a search of the stack. That can find what an
 * earlier call left there, even several frames in a row. So the first that it finds are marked, and
 * all are taken back unless they lead on much further.
 */
#pragma once

#include "tables/runtimes/java/blobs.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/x86_64/frames.h"
#else
#include "tables/aarch64/frames.h"
#endif

#define JAVA_PROVING_FRAMES 3
#define JAVA_PROVING_SEARCHED_FRAMES 32
/* More than any stub saves of the registers. */
#define JAVA_SEARCHED_BYTES 4096
#define JAVA_WORDS_IN_A_STEP 16

/* Below an interpreted frame's pointer, on both architectures. */
#define JAVA_SENDER_DEPTH 8
#define JAVA_LAST_SP_DEPTH 16
#define JAVA_METHOD_DEPTH 24

/* How much of its frame a compiled method has at some instruction. */
enum java_shape {
    JAVA_NO_FRAME,
    JAVA_PERHAPS_NO_FRAME,
    JAVA_ONLY_RECORD, /* the return address and the caller's frame pointer */
    JAVA_ALL_BUT_RECORD,
    JAVA_WHOLE_FRAME,
};

ALWAYS_INLINE bool java_may_be_code(struct language_walk *walk, uint64_t address)
{
    return address - java_state(walk)->edge.runtime_pc + JAVA_MAX_CACHE_BYTES <
           2 * JAVA_MAX_CACHE_BYTES;
}

OUTLINED int java_offer(struct language_walk *walk, uint64_t runtime_pc, uint64_t sp, uint64_t fp,
                        uint64_t trust)
{
    if (!POINTERS_OK(walk) || sp + 16 - walk->regs.value[REG_SP] > JAVA_MAX_FRAME_BYTES ||
        !(java_may_be_code(walk, runtime_pc) || (trust & JAVA_MAY_BE_NATIVE)))
        return 0;
    uint64_t index = java_state(walk)->edge.callers++;
    java_scratch(walk)->callers[opaque(index) % JAVA_MAX_CALLERS] =
        (struct java_caller){runtime_pc, sp, fp, trust};
    return 0;
}

/* The caller whose frame pointer and return address are at @record. */
ALWAYS_INLINE void java_offer_record(struct language_walk *walk, uint64_t record, uint64_t trust)
{
    uint64_t fp = java_stack(walk, record);
    java_offer(walk, java_stack(walk, record + 8), record + 16, fp, trust);
}

/* The interpreted frame at the frame pointer. */
ALWAYS_INLINE void java_offer_interpreted(struct language_walk *walk, uint64_t trust)
{
    java_offer(walk, walk->regs.runtime_pc, walk->regs.value[REG_SP], java_register(walk, REG_FP),
               trust | JAVA_GIVEN);
}

/* An interpreted frame notes its stack pointer while it calls a method, and has 0 there otherwise.
 */
ALWAYS_INLINE bool java_is_calling(struct language_walk *walk, uint64_t fp)
{
    return java_stack(walk, fp - JAVA_LAST_SP_DEPTH);
}

/*
 * On arm64, the interpreter builds a frame in the room that an interpreted caller has reserved, so
 * that caller's stack pointer can be below it. Nothing depends on such a one.
 */
ALWAYS_INLINE uint64_t java_sender_sp(uint64_t fp, uint64_t sender_sp)
{
    return ARCH_LINK_REG >= 0 && fp + 16 - sender_sp < JAVA_MAX_FRAME_BYTES ? fp + 16 : sender_sp;
}

/* Is there room for an interpreted frame at @fp, and does it lead on upwards? */
ALWAYS_INLINE bool java_may_be_interpreted(struct language_walk *walk, uint64_t fp,
                                           uint64_t sender_sp)
{
    return fp - walk->regs.value[REG_SP] - java_layout(walk)->bcp_depth < JAVA_MAX_FRAME_BYTES &&
           java_sender_sp(fp, sender_sp) - fp < JAVA_MAX_FRAME_BYTES;
}

/* May the frame pointer be that of the stub that is open? If not, it is an outer frame's, or data.
 */
ALWAYS_INLINE bool java_stub_may_own_fp(struct language_walk *walk)
{
    uint64_t sp = walk->regs.value[REG_SP], fp = java_register(walk, REG_FP);
    return fp - sp < (java_frame_bytes(walk) ?: JAVA_SEARCHED_BYTES) &&
           !java_may_be_interpreted(walk, fp, java_stack(walk, fp - JAVA_SENDER_DEPTH));
}

ALWAYS_INLINE uint64_t java_sender_register(struct language_walk *walk)
{
    return java_register(walk, opaque(java_layout(walk)->sender_reg));
}

/* Sets the scratch space's code to the instructions at the leaf. */
ALWAYS_INLINE void java_read_code(struct language_walk *walk)
{
    uint64_t *code = java_scratch(walk)->code;
    if (!language_read(walk, code, sizeof(java_scratch(walk)->code), walk->regs.runtime_pc))
        code[0] = java_read(walk, walk->regs.runtime_pc, 4);
}

ALWAYS_INLINE void java_move(struct language_walk *walk, uint64_t runtime_pc, uint64_t sp,
                             uint64_t fp, uint64_t trust)
{
    uint32_t known = walk->regs.known;
    language_step_to(walk, runtime_pc, sp, fp, 0);
    if (trust & JAVA_IS_RUNNING)
        walk->regs.known = known;
    java_state(walk)->trust = (uint8_t)trust;
    java_state(walk)->stage = JAVA_RECALL_SITE;
}

/* This frame cannot be what it was taken for. */
ALWAYS_INLINE enum stop_reason java_reject(struct language_walk *walk, enum stop_reason stop)
{
    return java_state(walk)->edge.unproven_frames ? java_go(walk, JAVA_TRY_CALLER) : stop;
}

ALWAYS_INLINE enum stop_reason java_search_stack(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    for (int i = 0; i < JAVA_WORDS_IN_A_STEP; i++) {
        uint64_t slot = state->edge.slot;
        if (slot >= state->edge.end_slot)
            return STOP_LANGUAGE_BAD_FRAME;
        state->edge.slot += 8;
        uint64_t runtime_pc = java_stack(walk, slot);
        if (!java_may_be_code(walk, runtime_pc) && !(state->edge.search_trust & JAVA_MAY_BE_NATIVE))
            continue;
        uint64_t saved = java_stack(walk, slot - 8);
        java_move(walk, runtime_pc, slot + 8,
                  saved - slot < JAVA_MAX_FRAME_BYTES ? saved : state->edge.fp,
                  state->edge.search_trust);
        break;
    }
    return STOP_NONE;
}

OUTLINED enum stop_reason java_try_caller(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    struct java_state *state = java_state(walk);
    walk->count = state->edge.count;
    bool searches = state->edge.next >= state->edge.callers;
    state->edge.unproven_frames = searches ? JAVA_PROVING_SEARCHED_FRAMES : JAVA_PROVING_FRAMES;
    if (searches)
        return java_search_stack(walk);
    const struct java_caller *caller =
        &java_scratch(walk)->callers[opaque(state->edge.next++) % JAVA_MAX_CALLERS];
    java_move(walk, caller->runtime_pc, caller->sp, caller->fp, caller->trust);
    return STOP_NONE;
}
