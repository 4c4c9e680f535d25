/*
 * The walk of HotSpot's frames, which are on the native stack.
 *
 * Each address in the code cache is a site. A compiled frame has its blob's size, and its site
 * gives its methods. An interpreted frame has a frame pointer, and holds its own method. A run ends
 * in the call stub. What is worked out for a site is remembered, and later proved by one read of
 * the blob's header.
 *
 * The caller of a Java method is always at a place that its compiler has described, or has a
 * position inside its own bytecode. A wrong step seldom passes that check.
 */
#pragma once

#include "tables/runtimes/java/continuations.h"
#include "tables/runtimes/java/edges.h"
#include "tables/runtimes/java/methods.h"
#include "tables/runtimes/java/scopes.h"
#include "tables/runtimes/java/threads.h"

ALWAYS_INLINE enum stop_reason java_recall_site(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    struct java_site *site = &state->site;
    state->has_missed = false;
    state->memo_key = key_mix(walk->key_seed, walk->regs.runtime_pc);
    if (!language_recall(walk, state->memo_key, (struct language_memo *)site))
        return java_go(walk, JAVA_FIND_BLOB);
    uint64_t blob = walk->regs.runtime_pc - site->blob_distance;
    /* The first two are never freed. */
    if ((site->kind > JAVA_CALL_STUB || walk->regs.interrupted) &&
        site->blob_identity !=
            (blob == state->blob ? state->blob_identity : java_open_blob(walk, blob)))
        return java_go(walk, JAVA_FIND_BLOB);
    state->memo_key = 0;
    return java_go(walk, JAVA_JUDGE_SITE);
}

ALWAYS_INLINE void java_remember_site(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    if (!state->has_missed)
        language_remember(walk, state->memo_key, (struct language_memo *)&state->site);
    state->memo_key = 0;
}

ALWAYS_INLINE bool java_is_in_jvm(const struct language_walk *walk, uint64_t runtime_pc)
{
    const struct runtime_segment *segments = walk->runtime.segments;
    for (int i = 0; i < RUNTIME_SEGMENTS; i++)
        if (runtime_pc - walk->load_bias - segments[i].elf_vaddr < segments[i].range.size)
            return true;
    return false;
}

/* Other code may be generated too, and the JVM calls some stubs itself. */
ALWAYS_INLINE enum stop_reason java_leave_code_cache(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    if (state->trust & JAVA_GIVEN)
        return STOP_COMPLETE;
    /* The stub of a foreign function's callback is called from anywhere. */
    bool has_frames = walk->count != state->first_count;
    if (!(state->trust & JAVA_MAY_BE_NATIVE) ||
        !(has_frames || java_is_in_jvm(walk, walk->regs.runtime_pc)))
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
    walk->regs.doubts = has_frames ? DOUBT_GENERATED : DOUBT_GUESSED;
    return STOP_COMPLETE;
}

/* A frame that is to be deoptimized returns to a handler, and keeps its true address in itself. */
ALWAYS_INLINE enum stop_reason java_enter_method(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    uint64_t runtime_pc = walk->regs.runtime_pc;
    /* Its class has been unloaded, so only a stale address leads here. */
    if (!java_blob_field(walk, layout->nmethod_method))
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
    if (runtime_pc != java_part(walk, &layout->deopt_handlers[0]) &&
        runtime_pc != java_part(walk, &layout->deopt_handlers[1]))
        return java_go(walk, JAVA_FIND_PLACE);
    int32_t offset = (int32_t)java_blob_field(walk, layout->nmethod_original_pc);
    uint64_t original_pc = java_stack(walk, walk->regs.value[REG_SP] + offset);
    if (original_pc == runtime_pc || !java_blob_has(walk, original_pc))
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
    java_move(walk, original_pc, walk->regs.value[REG_SP], java_register(walk, REG_FP),
              java_state(walk)->trust & ~JAVA_GIVEN);
    return STOP_NONE;
}

OUTLINED enum stop_reason java_find_blob(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    struct java_state *state = java_state(walk);
    uint64_t runtime_pc = walk->regs.runtime_pc;
    int heap = java_find_heap(walk, runtime_pc);
    if (state->has_missed) {
        state->heap_count = 0;
        return STOP_LANGUAGE_UNREADABLE;
    }
    if (heap < 0)
        return java_leave_code_cache(walk);
    uint64_t blob = java_blob_in_heap(walk, (uint64_t)heap, runtime_pc);
    if (!blob || !java_open_blob(walk, blob) || !java_blob_has(walk, runtime_pc))
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);

    state->site = (struct java_site){.blob_distance = (uint32_t)(runtime_pc - blob),
                                     .blob_identity = state->blob_identity};
    uint64_t before = java_read(walk, runtime_pc - 8, 8);
    if (arch_ends_in_direct_call(before) || arch_ends_in_indirect_call(before))
        state->site.flags = JAVA_AFTER_CALL | (java_pops_after_call(walk) ? JAVA_HAS_PUSHED : 0);
    state->site.kind = java_site_kind(walk, runtime_pc);
    /* The interpreter would pass for a stub. As a JVM starts, its globals are not yet in memory. */
    if (state->has_missed &&
        (uint32_t)java_blob_field(walk, java_layout(walk)->blob_size) > JAVA_EARLY_STUB_BYTES)
        return java_reject(walk, STOP_LANGUAGE_UNREADABLE);
    if (state->site.kind == JAVA_COMPILED)
        return java_enter_method(walk);
    java_remember_site(walk);
    return java_go(walk, JAVA_JUDGE_SITE);
}

/* A regular step, by the frame pointer and return address at @record. */
ALWAYS_INLINE enum stop_reason java_step(struct language_walk *walk, uint64_t record, uint64_t sp)
{
    struct java_state *state = java_state(walk);
    if (state->chunks.end && java_ends_chunk(walk, sp))
        return java_go(walk, JAVA_FIND_CHUNK);
    uint64_t fp, runtime_pc;
    if (!language_stack_word(walk, record, &fp) ||
        !language_stack_word(walk, record + 8, &runtime_pc))
        return java_reject(walk, STOP_STACK_UNREADABLE);
    state->edge.unproven_frames -= state->edge.unproven_frames > 0;
    java_move(walk, runtime_pc, sp, state->chunks.end ? record + 8 * fp : fp,
              state->trust & JAVA_SEARCHED ? JAVA_GUESS : 0);
    return STOP_NONE;
}

ALWAYS_INLINE enum stop_reason java_end_run(struct language_walk *walk)
{
    uint64_t fp = java_register(walk, REG_FP);
    if (fp - walk->regs.value[REG_SP] > JAVA_MAX_FRAME_BYTES)
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
    java_state(walk)->wrapper = java_stack(walk, fp - JAVA_WRAPPER_DEPTH);
    uint64_t caller_fp = java_stack(walk, fp), runtime_pc = java_stack(walk, fp + 8);
    if (!java_is_in_jvm(walk, runtime_pc))
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
    language_step_to(walk, runtime_pc, fp + 16, caller_fp, 0);
    return STOP_COMPLETE;
}

ALWAYS_INLINE enum stop_reason java_judge_interpreted(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    uint64_t fp = java_register(walk, REG_FP);
    if (walk->regs.interrupted)
        return java_go(walk, JAVA_LIST_CALLERS);
    if (!language_stack_word(walk, fp - java_layout(walk)->bcp_depth, &state->bcp) ||
        !language_stack_word(walk, fp - JAVA_METHOD_DEPTH, &state->method) ||
        !language_stack_word(walk, fp - JAVA_SENDER_DEPTH, &state->sender_sp))
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
    if (state->chunks.end)
        state->sender_sp = fp + 8 * state->sender_sp;
    else if (!java_may_be_interpreted(walk, fp, state->sender_sp))
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
    else
        state->sender_sp = java_sender_sp(fp, state->sender_sp);
    /* As it passes an exception on, the interpreter has no frame. This may be any outer one. */
    if (state->trust == JAVA_GIVEN && java_is_calling(walk, fp))
        state->trust |= JAVA_GUESS;
    return java_go(walk, JAVA_FIND_METHOD);
}

ALWAYS_INLINE enum stop_reason java_judge_compiled(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    uint8_t flags = state->site.flags;
    bool may_be_here =
        (flags & JAVA_EXACT) || ((state->trust & JAVA_ANY_CALL) && (flags & JAVA_AFTER_CALL));
    if (!(state->trust & JAVA_GIVEN) &&
        (!may_be_here || (walk->regs.value[REG_SP] % 16 && !state->chunks.end)))
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
    if (state->shape == JAVA_WHOLE_FRAME && !(walk->regs.interrupted && java_is_in_prologue(walk)))
        return java_go(walk, JAVA_ADD_FRAME);
    state->scope = 0;
    return java_go(walk, JAVA_FIND_SCOPE);
}

ALWAYS_INLINE enum stop_reason java_judge_stub(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    if ((state->trust & JAVA_GIVEN) ||
        ((state->site.flags & JAVA_AFTER_CALL) && !(state->trust & JAVA_GUESS)))
        return java_go(walk, JAVA_LIST_CALLERS);
    /* Only the oldest frame that a virtual thread has taken back returns to a stub's start. */
    if (!(state->trust & (JAVA_ANY_CALL | JAVA_SEARCHED)) && java_layout(walk)->heap_base &&
        !state->chunks.end)
        return java_enter_heap(walk);
    return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
}

ALWAYS_INLINE enum stop_reason java_judge_site(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    state->is_first_scope = false;
    state->shape = JAVA_WHOLE_FRAME;
    /* An anchor has the stack pointer from before the push. */
    if ((state->site.flags & JAVA_HAS_PUSHED) && !(state->is_stray && state->is_first_site))
        walk->regs.value[REG_SP] += 16;
    if (state->is_first_site)
        state->chunks.may_be_changing = java_may_be_parking(walk);
    state->is_first_site = false;
    if (walk->regs.interrupted) {
        java_read_code(walk);
        state->shape = java_shape(walk, java_frame_bytes(walk));
    }
    switch (state->site.kind) {
    case JAVA_INTERPRETED:
        return java_judge_interpreted(walk);
    case JAVA_CALL_STUB:
        return java_end_run(walk);
    case JAVA_COMPILED:
        return java_judge_compiled(walk);
    default:
        return java_judge_stub(walk);
    }
}

/* Sets an interpreted frame's position. False if it is not in the method that is open. */
ALWAYS_INLINE bool java_find_position(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    uint64_t size = java_code_size(walk);
    bool is_in_register = size && (state->trust & JAVA_IS_RUNNING);
    uint64_t bcp = is_in_register ? java_register(walk, JAVA_BCP_REG) : state->bcp;
    uint64_t position = bcp - state->method - java_layout(walk)->constant_bytes;
    /* A native method may have 0. During a collection, 8 has the position itself. */
    if (!is_in_register && bcp <= size && (bcp ? java_layout(walk)->major == 8 : !size))
        position = bcp;
    state->site.position = (uint16_t)position;
    return position <= size;
}

OUTLINED enum stop_reason java_find_method(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    struct java_state *state = java_state(walk);
    bool is_open = java_open_method(walk);
    state->site.method_key = 0;
    if (state->site.kind == JAVA_INTERPRETED && !(is_open && java_find_position(walk)))
        return java_reject(walk, is_open ? STOP_LANGUAGE_BAD_FRAME : STOP_LANGUAGE_UNREADABLE);
    return java_go(walk, !is_open || java_recall_method(walk) ? JAVA_ADD_FRAME : JAVA_SEND_METHOD);
}

/* Is the site's position, with any methods that are inlined there, only the nearest one known? */
ALWAYS_INLINE bool java_is_only_near(struct language_walk *walk)
{
    const struct java_state *state = java_state(walk);
    /* The interpreter saves its position before it calls a method, but not before every routine. */
    if (state->site.kind == JAVA_INTERPRETED)
        return !walk->count && !(state->trust & JAVA_IS_RUNNING);
    return walk->regs.interrupted || !(state->site.flags & JAVA_EXACT);
}

ALWAYS_INLINE enum stop_reason java_add_frame(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    const struct java_site *site = &state->site;
    if (state->memo_key && site->method_key)
        java_remember_site(walk);
    if (state->is_first_scope)
        return java_go(walk, JAVA_JUDGE_SITE);

    bool is_exact = site->flags & JAVA_EXACT, is_near = java_is_only_near(walk);
    bool is_guess = (state->trust & JAVA_GUESS) ||
                    (state->chunks.end && state->chunks.may_be_changing) ||
                    (site->outer_scope && is_near);
    /* One wrapper calls Java code: a virtual thread's entry, which is passed by once it resumes. */
    bool is_entry =
        (site->flags & JAVA_IN_WRAPPER) && !(state->trust & (JAVA_GIVEN | JAVA_ANY_CALL));
    if (!is_entry &&
        language_push(walk, site->method_key, site->position + is_near * JAVA_NEAR_POSITION,
                      is_guess ? LANGUAGE_GUESSED : 0) != STOP_NONE)
        return STOP_TOO_DEEP;
    if (site->kind == JAVA_INTERPRETED)
        return java_step(walk, walk->regs.value[REG_FP], state->sender_sp);
    state->scope = site->outer_scope;
    if (state->scope)
        return java_go(walk, JAVA_FIND_SCOPE);
    /* A method may push registers before it calls a stub. */
    if (walk->regs.interrupted || (!is_exact && !(state->trust & JAVA_GUESS)))
        return java_go(walk, JAVA_LIST_CALLERS);
    uint64_t bytes = java_frame_bytes(walk), sp = walk->regs.value[REG_SP] + bytes;
    return bytes ? java_step(walk, sp - 16, sp) : java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
}

/*
 * A frame whose site is remembered passes through all these in one step. They are inlined, because
 * the kernel's defences make a return cost as much as dozens of instructions.
 */
OUTLINED enum stop_reason java_run_usual_stages(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    const struct java_state *state = java_state(walk);
    enum stop_reason stop = state->stage == JAVA_RECALL_SITE ? java_recall_site(walk) : STOP_NONE;
    if (stop == STOP_NONE && state->stage == JAVA_JUDGE_SITE)
        stop = java_judge_site(walk);
    return stop == STOP_NONE && state->stage == JAVA_ADD_FRAME ? java_add_frame(walk) : stop;
}

ALWAYS_INLINE enum stop_reason java_run_stages(struct language_walk *walk)
{
    enum stop_reason stop = STOP_NONE;
    switch (java_state(walk)->stage) {
    case JAVA_FIND_BLOB:
        return java_find_blob(walk);
    case JAVA_FIND_PLACE:
        return java_find_place(walk);
    case JAVA_SEND_METHOD:
        return java_send_method(walk);
    case JAVA_LIST_CALLERS:
        return java_list_callers(walk);
    case JAVA_TRY_CALLER:
        return java_try_caller(walk);
    case JAVA_FIND_THREAD:
        return java_find_thread(walk);
    case JAVA_FIND_CHUNK:
        return java_find_chunk(walk);
    case JAVA_FIND_SCOPE:
        stop = java_find_scope(walk);
        break;
    case JAVA_FIND_METHOD:
        stop = java_find_method(walk);
        break;
    default:
        break;
    }
    return stop == STOP_NONE ? java_run_usual_stages(walk) : stop;
}

/* A run that is only a stub still needs a name. */
ALWAYS_INLINE enum stop_reason java_add_stub(struct language_walk *walk)
{
    uint64_t key = key_mix(walk->key_seed, JAVA_STUB);
    language_begin_code(walk);
    if (!language_knows(walk, key))
        language_send_code(walk, key);
    return language_push(walk, key, JAVA_NO_POSITION, 0);
}

OUTLINED enum stop_reason java_next(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    struct java_state *state = java_state(walk);
    if (walk->just_entered) {
        state->first_count = walk->count;
        state->is_first_site = true;
        state->edge.unproven_frames = 0;
        state->is_stray = !walk->regs.runtime_pc;
        if (state->is_stray)
            return java_find_anchor(walk);
        state->has_had_run = true;
        state->wrapper = 0;
        state->trust = JAVA_GIVEN | (walk->regs.doubts & DOUBT_GUESSED ? JAVA_GUESS : 0);
        state->stage = JAVA_RECALL_SITE;
    }
    enum stop_reason stop = java_run_stages(walk);
    bool is_others = state->stage == JAVA_FIND_BLOB && (state->trust & JAVA_GIVEN);
    if (stop != STOP_NONE && walk->count == state->first_count && !state->is_stray && !is_others)
        java_add_stub(walk);
    return stop;
}
