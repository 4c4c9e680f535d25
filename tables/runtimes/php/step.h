/*
 * PHP's frames: a list from the globals' current frame, through each one's caller.
 *
 * A frame with PHP_CALL_TOP was entered from C, by a call of execute_ex() that runs it and all that
 * it calls. So it ends a run. Internal functions have frames too, but no execute_ex() of their own.
 */
#pragma once

#include "tables/runtimes/php/function.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/runtimes/php/x86_64.h"
#else
#include "tables/runtimes/php/aarch64.h"
#endif

#define PHP_LARGEST_FIBER_BYTES (64ULL << 20)

enum php_phase {
    PHP_STARTING,
    PHP_IN_FRAMES,
    /*
     * Generators that wait in `yield from` have one placeholder in the list. It leads to the
     * outermost, and each to the next, so they are gathered first and then given in reverse.
     */
    PHP_GATHERING_DELEGATORS,
    PHP_IN_DELEGATORS,
};

struct OVERLAY php_state {
    uint8_t phase;
    bool is_past_leaf;
    bool is_past_fiber; /* the rest ran on other C stacks than the sampled one */
    bool in_doubt;
    uint32_t delegator_count;
    uint64_t frame; /* the next in the list */
    uint64_t generator;
    /* The frame in hand. */
    uint64_t op, caller, self;
    uint32_t flags;
    struct php_function function;
    struct php_recent recent;
};

/*
 * One thread runs PHP, and the globals point to a jmp_buf on its stack. The main thread's stack is
 * above all others, and another thread's ends at its thread pointer, unless it is in a fiber.
 */
ALWAYS_INLINE bool php_is_this_thread(const struct language_walk *walk, uint64_t bailout)
{
    uint64_t sp = walk->regs.value[REG_SP];
    if (!bailout || walk->is_main_thread)
        return walk->is_main_thread && (!bailout || bailout >= sp);
    uint64_t above = walk->thread_pointer - sp;
    return bailout - sp < (above < PHP_LARGEST_FIBER_BYTES ? above : PHP_LARGEST_FIBER_BYTES);
}

ALWAYS_INLINE enum stop_reason php_start(struct language_walk *walk, struct php_state *state)
{
    const struct php_layout *layout = php_layout(walk);
    struct php_scratch *scratch = php_scratch(walk);
    struct window *copy = &scratch->others;
    window_reset(&scratch->frames);
    window_reset(&scratch->functions);
    window_reset(&scratch->strings);
    window_reset(copy);
    uint64_t globals = walk->load_bias + layout->globals_vaddr;
    if (layout->globals_pointer_vaddr)
        globals = php_read_word(walk, walk->load_bias + layout->globals_pointer_vaddr);
    uint64_t distance = (uint16_t)(layout->offsets.globals_frame - layout->offsets.globals_bailout);
    if (!window_move(walk, copy, globals + layout->offsets.globals_bailout, distance + 8))
        return STOP_LANGUAGE_UNREADABLE;
    state->frame = window_word(copy, distance);
    state->phase = PHP_IN_FRAMES;
    return state->frame && php_is_this_thread(walk, window_word(copy, 0)) ? STOP_NONE
                                                                          : STOP_COMPLETE;
}

ALWAYS_INLINE bool php_is_in(const struct language_walk *walk, struct php_code code)
{
    return walk->regs.runtime_pc - walk->load_bias - code.elf_vaddr < code.size;
}

ALWAYS_INLINE bool php_has_op(const struct php_function *function, uint64_t op)
{
    return op - function->ops < function->ops_bytes && (op - function->ops) % PHP_OP_BYTES == 0;
}

/*
 * The op that the innermost frame is at, or 0. The interpreter stores it in the frame only before
 * what may call or throw, and compiled code keeps not even the register up to date.
 */
ALWAYS_INLINE uint64_t php_leaf_op(struct language_walk *walk, const struct php_state *state)
{
    const uint32_t both = REG_BIT(PHP_REG_FRAME) | REG_BIT(PHP_REG_OP);
    uint64_t frame = walk->regs.value[PHP_REG_FRAME], op = walk->regs.value[PHP_REG_OP];
    if (!php_layout(walk)->has_registers || (walk->regs.known & both) != both ||
        (walk->may_have_generated_code && !php_is_in(walk, php_layout(walk)->loop)))
        return 0;
    /* A callee is being entered or left. */
    if (frame != state->frame && php_read_word(walk, frame + PHP_FRAME_CALLER) == state->frame)
        return state->op;
    return php_has_op(&state->function, op) ? op : 0;
}

/* A generator becomes the current frame, then gets its caller, and then is marked as running. */
ALWAYS_INLINE bool php_caller_may_be_stale(struct language_walk *walk,
                                           const struct php_state *state)
{
    const struct php_layout *layout = php_layout(walk);
    if (!(state->flags & PHP_CALL_GENERATOR) || !php_is_in(walk, layout->resume))
        return false;
    uint64_t generator = php_read_word(walk, state->frame + PHP_FRAME_GENERATOR);
    return !(php_read_word(walk, generator + layout->offsets.generator_flags) & PHP_IS_RUNNING);
}

/* Takes the frame at @address in hand. If it has no function, nor has the state. */
ALWAYS_INLINE enum stop_reason php_read_frame(struct language_walk *walk, uint64_t address)
{
    if (address % 8)
        return STOP_LANGUAGE_BAD_FRAME;
    struct window *copy = &php_scratch(walk)->frames;
    if (!window_move(walk, copy, address, PHP_FRAME_CALLER + 8))
        return STOP_LANGUAGE_UNREADABLE;
    struct php_state *state = LANGUAGE_STATE(walk, struct php_state);
    uint64_t function = window_word(copy, PHP_FRAME_FUNCTION);
    state->op = window_word(copy, PHP_FRAME_OP);
    state->caller = window_word(copy, PHP_FRAME_CALLER);
    state->self = window_word(copy, PHP_FRAME_THIS);
    state->flags = window_half(copy, PHP_FRAME_FLAGS);
    if (function == state->function.address)
        return STOP_NONE;
    state->function.address = 0;
    return function ? php_read_function(walk, function, &state->function) : STOP_NONE;
}

/* Gives the frame in hand, at @op. */
OUTLINED enum stop_reason php_push(struct language_walk *walk, uint64_t op)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct php_state *state = LANGUAGE_STATE(walk, struct php_state);
    struct php_function *function = &state->function;
    uint32_t line = php_has_op(function, op) ? (uint32_t)php_read_word(walk, op + PHP_OP_LINE) : 0;
    return language_push(walk, function->key, line, state->in_doubt ? LANGUAGE_GUESSED : 0);
}

ALWAYS_INLINE enum stop_reason php_gather(struct language_walk *walk, struct php_state *state)
{
    const struct php_offsets *offsets = &php_layout(walk)->offsets;
    struct window *copy = &php_scratch(walk)->others;
    if (!window_move(walk, copy, state->generator, offsets->generator_delegate + 8ULL))
        return STOP_LANGUAGE_UNREADABLE;
    state->generator = window_word(copy, offsets->generator_delegate);
    /* The one that has no delegate is running, and so is in the list. */
    if (!state->generator) {
        state->phase = state->delegator_count ? PHP_IN_DELEGATORS : PHP_IN_FRAMES;
        return STOP_NONE;
    }
    if (state->delegator_count >= PHP_MAX_DELEGATORS)
        return STOP_TOO_DEEP;
    uint64_t frame = window_word(copy, offsets->generator_frame);
    php_scratch(walk)->delegators[at_most(state->delegator_count++, PHP_MAX_DELEGATORS - 1)] =
        frame;
    return STOP_NONE;
}

ALWAYS_INLINE enum stop_reason php_leave_delegator(struct language_walk *walk,
                                                   struct php_state *state)
{
    if (!--state->delegator_count)
        state->phase = PHP_IN_FRAMES;
    /* It has stepped past its `yield from` already. */
    return php_push(walk, state->op - PHP_OP_BYTES);
}

ALWAYS_INLINE enum stop_reason php_leave_frame(struct language_walk *walk, struct php_state *state)
{
    const struct php_function *function = &state->function;
    enum stop_reason stop = STOP_NONE;
    uint64_t op = state->op;
    if (!state->is_past_leaf) {
        op = php_leaf_op(walk, state);
        state->in_doubt = php_caller_may_be_stale(walk, state);
    }
    if (!function->is_hidden)
        stop = php_push(walk, op);
    /* The anchor is an address on no C stack, which gives the run no host. */
    if (stop == STOP_NONE && !function->is_internal && (state->flags & PHP_CALL_TOP))
        stop = language_end_run(walk, state->is_past_fiber ? state->frame : 0);
    state->is_past_fiber |= function->starts_fiber;
    return stop;
}

OUTLINED enum stop_reason php_next(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct php_state *state = LANGUAGE_STATE(walk, struct php_state);
    if (state->phase == PHP_STARTING)
        return php_start(walk, state);
    if (state->phase == PHP_GATHERING_DELEGATORS)
        return php_gather(walk, state);

    uint64_t frame = state->frame;
    if (state->phase == PHP_IN_DELEGATORS)
        frame = php_scratch(walk)
                    ->delegators[at_most(state->delegator_count - 1, PHP_MAX_DELEGATORS - 1)];
    else if (!frame)
        return STOP_COMPLETE;
    enum stop_reason stop = php_read_frame(walk, frame);
    if (stop != STOP_NONE)
        return stop;
    if (state->function.address && !state->function.key && !state->function.is_hidden)
        php_name_function(walk, &state->function, &state->recent);
    if (state->phase == PHP_IN_DELEGATORS)
        return state->function.address ? php_leave_delegator(walk, state) : STOP_LANGUAGE_BAD_FRAME;

    if (state->function.address) {
        stop = php_leave_frame(walk, state);
    } else if (frame == state->self + php_layout(walk)->offsets.generator_placeholder) {
        state->generator = state->self;
        state->phase = PHP_GATHERING_DELEGATORS;
    }
    state->is_past_leaf = true;
    state->frame = state->caller;
    return stop;
}
