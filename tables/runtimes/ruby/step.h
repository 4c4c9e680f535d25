/*
 * Walks Ruby's control frames, which are one array for each thread or fiber. YJIT keeps them too.
 *
 * Each call of rb_vm_exec() runs the frames up to one that is marked as its last, so runs are
 * paired with those calls by counting. A method that is written in C is in the run of its Ruby
 * caller.
 */
#pragma once

#include "tables/runtimes/ruby/code.h"
#include "tables/runtimes/ruby/keys.h"
#include "tables/runtimes/thread_local_read.h"

/* False while fibers are switched, and for a finished thread's context, which may be freed. */
ALWAYS_INLINE bool ruby_runs_here(struct language_walk *walk, uint64_t context)
{
    uint64_t *words = ruby_scratch(walk)->object;
    return language_read(walk, words, 24,
                         context + ruby_layout(walk)->offsets.context_native_stack) &&
           words[0] - walk->regs.value[REG_SP] <= words[2];
}

OUTLINED enum stop_reason ruby_find_context(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct ruby_state *state = ruby_state(walk);
    struct ruby_scratch *scratch = ruby_scratch(walk);
    struct ruby_context *context = &scratch->context;
    /* The dynamic linker has not made the first thread's variables yet. */
    if (!walk->thread_pointer)
        return STOP_COMPLETE;
    if (!thread_local_read(walk, &ruby_layout(walk)->context, &scratch->word))
        return STOP_LANGUAGE_UNREADABLE;
    if (!scratch->word)
        return STOP_COMPLETE;
    if (!language_read(walk, context, sizeof(*context), scratch->word))
        return STOP_LANGUAGE_UNREADABLE;
    if (!context->stack || !context->innermost_frame)
        return STOP_COMPLETE;
    state->frame = context->innermost_frame;
    /* The outermost frame is only a marker. */
    state->frames_end =
        context->stack + 8 * context->stack_words - ruby_layout(walk)->offsets.frame_bytes;
    if (state->frame == state->frames_end)
        return STOP_COMPLETE;
    if (state->frame < context->stack || state->frame > state->frames_end ||
        !ruby_runs_here(walk, scratch->word))
        return STOP_LANGUAGE_BAD_FRAME;
    window_reset(&scratch->frames);
    window_reset(&scratch->environments);
    window_reset(&scratch->method_entries);
    window_reset(&scratch->definitions);
    state->phase = RUBY_READ_FRAME;
    return STOP_NONE;
}

/*
 * A fiber or thread may start in C methods, which no rb_vm_exec() is running. As a run of their own
 * they would upset the count, so they are read again as a part of the run before.
 */
ALWAYS_INLINE enum stop_reason ruby_end_frames(struct language_walk *walk)
{
    struct ruby_state *state = ruby_state(walk);
    if (state->past_last_run || !state->run_end_frame || walk->count == state->run_end_count + 1)
        return STOP_COMPLETE;
    state->past_last_run = true;
    state->frame = state->run_end_frame;
    walk->count = state->run_end_count;
    return STOP_NONE;
}

/* Compiled code stores the pc only before a call, so that of the innermost frame is left over. */
ALWAYS_INLINE uint32_t ruby_position(struct language_walk *walk, const struct window *frame)
{
    uint32_t position = (uint32_t)RUBY_FIELD(frame, ruby_frame, pc) | RUBY_POSITION_KNOWN;
    if (ruby_state(walk)->past_innermost)
        return position;
    bool is_compiled = window_word(frame, ruby_layout(walk)->offsets.frame_jit_return) ||
                       walk->may_have_generated_code;
    return is_compiled ? 0 : position | RUBY_POSITION_INNERMOST;
}

/* Generated code may have pushed the innermost frame, and not yet replaced an old one's contents.
 */
ALWAYS_INLINE bool ruby_may_be_unfilled(struct language_walk *walk)
{
    return !ruby_state(walk)->past_innermost && ruby_layout(walk)->offsets.jit_fills_frames_late &&
           walk->may_have_generated_code && !ruby_is_in_binary(walk, walk->regs.runtime_pc);
}

/* Sets the state's key, or leaves it 0. False if the frame is not one to show. */
ALWAYS_INLINE bool ruby_identify(struct language_walk *walk, const struct window *frame,
                                 uint32_t type)
{
    struct ruby_state *state = ruby_state(walk);
    const struct window *definition = &ruby_scratch(walk)->definitions;
    uint64_t iseq = RUBY_FIELD(frame, ruby_frame, iseq);
    state->key = state->owner = 0;
    state->iseq = type == RUBY_FRAME_C_METHOD ? 0 : iseq;
    if (type == RUBY_FRAME_METHOD || type == RUBY_FRAME_C_METHOD) {
        /* They differ in a frame that has been pushed but not filled in. */
        if (ruby_key_method(walk) &&
            iseq != (type == RUBY_FRAME_METHOD ? RUBY_FIELD(definition, ruby_definition, iseq) : 0))
            state->key = 0;
        return true;
    }
    /* A file's frame with no code is that of a C extension that is being loaded. */
    if (type == RUBY_FRAME_DUMMY || type == RUBY_FRAME_C_BLOCK ||
        (type == RUBY_FRAME_TOP && !RUBY_FIELD(frame, ruby_frame, pc)))
        return false;
    ruby_key_code(walk);
    return true;
}

/* From RUBY_FRAME_METHOD to RUBY_FRAME_EVAL, a type is one digit four times. */
ALWAYS_INLINE bool ruby_is_frame_type(uint32_t type)
{
    uint32_t digit = type >> 28;
    return (digit && type == digit * (RUBY_FRAME_METHOD - 1) + 1) || type == RUBY_FRAME_RESCUE ||
           type == RUBY_FRAME_DUMMY;
}

ALWAYS_INLINE enum stop_reason ruby_read_frame(struct language_walk *walk)
{
    struct ruby_state *state = ruby_state(walk);
    struct ruby_scratch *scratch = ruby_scratch(walk);
    struct window *frame = &scratch->frames, *environment = &scratch->environments;
    uint64_t frame_bytes = ruby_layout(walk)->offsets.frame_bytes;
    if (state->frame + frame_bytes > state->frames_end)
        return STOP_LANGUAGE_BAD_FRAME;
    if (!window_move(walk, frame, state->frame, frame_bytes) ||
        !window_move(walk, environment,
                     RUBY_FIELD(frame, ruby_frame, environment) -
                         offsetof(struct ruby_environment, flags),
                     sizeof(struct ruby_environment)))
        return STOP_LANGUAGE_UNREADABLE;
    uint32_t flags = (uint32_t)RUBY_FIELD(environment, ruby_environment, flags);
    uint32_t type = flags & RUBY_FRAME_TYPE_MASK;
    if (!ruby_is_frame_type(type))
        return STOP_LANGUAGE_BAD_FRAME;

    uint32_t position = ruby_position(walk, frame);
    uint32_t doubt = ruby_may_be_unfilled(walk) ? LANGUAGE_GUESSED : 0;
    state->frame += frame_bytes;
    state->past_innermost = true;
    if (!ruby_identify(walk, frame, type))
        return STOP_NONE;
    if (state->key && !language_knows(walk, state->key))
        state->phase = RUBY_COPY_OWNER;
    enum stop_reason stop = language_push(walk, state->key, state->iseq ? position : 0, doubt);
    if (stop != STOP_NONE || !(flags & RUBY_FRAME_FINISH) || type == RUBY_FRAME_C_METHOD)
        return stop;
    state->run_end_frame = state->frame;
    state->run_end_count = walk->count;
    return language_end_run(walk, 0);
}

OUTLINED enum stop_reason ruby_next(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct ruby_state *state = ruby_state(walk);
    switch (state->phase) {
    case RUBY_READ_FRAME:
        return state->frame == state->frames_end ? ruby_end_frames(walk) : ruby_read_frame(walk);
    case RUBY_COPY_OWNER:
        state->phase = ruby_copy_owner(walk);
        return STOP_NONE;
    case RUBY_COPY_C_NAME:
        state->phase = ruby_copy_c_name(walk);
        return STOP_NONE;
    case RUBY_COPY_NAMES:
        state->phase = ruby_copy_names(walk);
        return STOP_NONE;
    case RUBY_COPY_LINES:
        state->phase = ruby_copy_lines(walk);
        return STOP_NONE;
    default:
        return ruby_find_context(walk);
    }
}
