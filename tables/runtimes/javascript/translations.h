/*
 * What optimized code keeps so that it can be given up: safepoints and translations.
 *
 * A safepoint leads from a return address to a deoptimization point, and to the exit that replaces
 * that address once the code is given up. A point's translation lists the interpreter's frames that
 * the one frame stands for there. Maglev has no other reliable record of what it has inlined.
 */
#pragma once

#include "tables/runtimes/javascript/positions.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/runtimes/javascript/x86_64.h"
#else
#include "tables/runtimes/javascript/aarch64.h"
#endif

/* In the deoptimization data. */
enum {
    V8_DEOPT_TRANSLATIONS = 0,
    V8_DEOPT_INLINED_COUNT = 1,
    /* These follow the inlinings. */
    V8_DEOPT_FIRST_EXIT = 1,
    V8_DEOPT_POINTS = 4,
    V8_DEOPT_POINT_WORDS = 3,
    V8_MAX_CALLERS = 255,
};

ALWAYS_INLINE bool v8_is_maglev(struct language_walk *walk)
{
    return v8_recipe(walk)->operation_count &&
           v8_state(walk)->code_kind == v8_published(walk)->kind_baseline + 1;
}

ALWAYS_INLINE uint32_t v8_safepoint_pc_bytes(const struct v8_state *state)
{
    return state->safepoint_form >> 4 & 7;
}

ALWAYS_INLINE uint32_t v8_safepoint_point_bytes(const struct v8_state *state)
{
    return state->safepoint_form >> 7 & 7;
}

/* They follow the instructions. */
ALWAYS_INLINE enum stop_reason v8_find_safepoint(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    const struct v8_recipe *recipe = v8_recipe(walk);
    bool is_maglev = v8_is_maglev(walk);
    state->cursor = state->code_start + state->code_bytes + recipe->safepoints_length;
    uint64_t header = v8_peek(walk, state->cursor);
    state->safepoint_form = (uint32_t)(header >> 32);
    /* An address, a point, an exit, from Maglev a count of registers, and a set of them. */
    state->safepoint_bytes = 2 * v8_safepoint_pc_bytes(state) + v8_safepoint_point_bytes(state) +
                             is_maglev + (state->safepoint_form >> 1 & 7);
    state->cursor += 8 + (is_maglev ? recipe->maglev_extra_bytes : 0);
    uint64_t count = state->safepoint_form & 1 ? (uint32_t)header : 0; /* or none has a point */
    state->end = state->cursor + count * state->safepoint_bytes;
    state->reached = (int32_t)state->first_exit;
    state->deopt_point = 0;
    return v8_go_to(walk, V8_IN_SAFEPOINTS);
}

ALWAYS_INLINE uint32_t v8_table_number(struct language_walk *walk, uint64_t at, uint64_t size)
{
    return (uint32_t)(v8_table_word(walk, at) & ((1ULL << 8 * size) - 1));
}

/* Looks for the one whose exit is being returned to, or else for the next that has a point. */
OUTLINED uint32_t v8_read_safepoint(struct language_walk *walk, uint64_t at)
{
    if (!POINTERS_OK(walk))
        return V8_SEARCH_OVER;
    struct v8_state *state = v8_state(walk);
    uint64_t pc_bytes = v8_safepoint_pc_bytes(state), point_bytes = v8_safepoint_point_bytes(state);
    uint32_t pc = v8_table_number(walk, at, pc_bytes), return_pc = (uint32_t)state->target + 1;
    uint32_t point = v8_table_number(walk, at + pc_bytes, point_bytes);
    if (v8_table_number(walk, at + pc_bytes + point_bytes, pc_bytes) - 1 == return_pc)
        state->target = (int32_t)(pc - 1);
    else if (pc < return_pc || !point)
        return (uint32_t)at + state->safepoint_bytes;
    state->reached = (int32_t)pc;
    state->deopt_point = point;
    return V8_SEARCH_OVER;
}

/*
 * 1 + the number of the deoptimization point that the next check after state->target would jump to,
 * if that is near and before state->reached; otherwise 0. Each point has an exit of four bytes.
 */
OUTLINED uint32_t v8_next_checked_point(struct language_walk *walk)
{
    enum {
        SEARCHED_BYTES = 96,
        EXIT_BYTES = 4
    };
    if (!POINTERS_OK(walk))
        return 0;
    const struct v8_state *state = v8_state(walk);
    uint8_t *copy = v8_copy(walk, V8_COPY_TABLE);
    uint32_t start = (uint32_t)state->target, exits_bytes = state->code_bytes - state->first_exit;
    start -= start % ARCH_INSTRUCTION_ALIGNMENT;
    if (!language_read(walk, copy, SEARCHED_BYTES + 8, state->code_start + start))
        return 0;
    for (uint32_t at = 0; at < SEARCHED_BYTES; at += ARCH_INSTRUCTION_ALIGNMENT) {
        int32_t distance = v8_check_distance(v8_load(copy + at));
        uint32_t exit = start + at + (uint32_t)distance - state->first_exit;
        if (distance && exit < exits_bytes && exit % EXIT_BYTES == 0)
            return start + at < (uint32_t)state->reached ? 1 + exit / EXIT_BYTES : 0;
    }
    return 0;
}

OUTLINED enum stop_reason v8_search_safepoints(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    if (V8_SEARCH_TABLE(walk, v8_read_safepoint) == V8_GOES_ON)
        return STOP_NONE;
    bool is_exact = state->deopt_point && state->reached - 1LL == state->target;
    if (!v8_is_maglev(walk) || (!is_exact && (!state->has_inlined || state->is_frameless)))
        return v8_find_position(walk, state->code_positions, true);

    /* Between calls, the best evidence is the next check that would give the code up. */
    state->is_rough = !is_exact;
    uint32_t checked = is_exact ? 0 : v8_next_checked_point(walk);
    state->inlining = (checked ? checked : state->deopt_point) << 8;
    state->position = 0;
    return v8_go_to(walk, state->inlining ? V8_AT_DEOPT_POINT : V8_AT_FUNCTION);
}

/*
 * Begins to look for the frame that is state->inlining's caller, or with no callers in that, for
 * the innermost. A translation starts with how far back its basis is, and two counts of frames.
 */
OUTLINED enum stop_reason v8_find_translated_frame(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    uint64_t point = v8_recipe(walk)->deopt_inlinings + V8_DEOPT_POINTS +
                     V8_DEOPT_POINT_WORDS * ((state->inlining >> 8) - 1ULL);
    v8_open_bytes(walk, v8_element(walk, state->deopt_data, V8_DEOPT_TRANSLATIONS));
    state->cursor += (uint32_t)v8_integer(v8_element(walk, state->deopt_data, point + 1));
    uint64_t size = 0;
    state->basis_cursor = state->cursor - v8_varint(v8_peek(walk, state->cursor) >> 8, &size);
    state->frames_to_skip = (state->inlining & V8_MAX_CALLERS) - 1;
    state->inlining &= ~(uint32_t)V8_MAX_CALLERS;
    state->matches = state->literal = 0;
    return v8_go_to(walk, V8_IN_TRANSLATION);
}

/* Returns where the operation at @at ends. Notes it if it counts, and is an interpreter's frame. */
OUTLINED uint32_t v8_read_operation(struct language_walk *walk, uint64_t at, uint64_t counts)
{
    enum {
        LAST_INTERPRETED_FRAME = 1,
        MOST_OPERANDS = 6
    };
    if (!POINTERS_OK(walk))
        return V8_SEARCH_OVER;
    struct v8_state *state = v8_state(walk);
    uint8_t operation = (uint8_t)v8_table_word(walk, at++);
    if (counts && operation <= LAST_INTERPRETED_FRAME) {
        uint64_t next = at, offset = v8_varint(v8_table_word(walk, next), &next);
        state->target = offset & 1 ? -1 : (int32_t)(offset >> 1); /* the sign is lowest */
        state->inlining += state->literal != 0;
        state->literal = 1 + (uint32_t)(v8_varint(v8_table_word(walk, next), &next) >> 1);
        if (!state->frames_to_skip--)
            return V8_SEARCH_OVER;
    }
    uint64_t operands = v8_recipe(walk)->operand_counts[opaque(operation) % V8_MAX_OPERATIONS] & 7;
    for (uint64_t i = 0; i < MOST_OPERANDS && i < operands; i++)
        v8_varint(v8_table_word(walk, at), &at);
    return (uint32_t)at;
}

/*
 * A translation is written as changes to an earlier one, its basis, which is read in step with it.
 * The last operation, and each number past it, stands for so many of the basis's.
 */
OUTLINED uint32_t v8_read_translation(struct language_walk *walk, uint64_t at)
{
    if (!POINTERS_OK(walk))
        return V8_SEARCH_OVER;
    struct v8_state *state = v8_state(walk);
    const struct v8_recipe *recipe = v8_recipe(walk);
    uint8_t operation = (uint8_t)v8_table_word(walk, at);
    if (!state->matches && operation + 1 >= recipe->operation_count) {
        at++;
        state->matches = operation >= recipe->operation_count
                             ? (uint32_t)(operation - recipe->operation_count)
                             : (uint32_t)v8_varint(v8_table_word(walk, at), &at);
    }
    bool is_match = state->matches;
    state->matches -= is_match;
    if (!is_match && state->literal && (uint8_t)(operation - recipe->first_begin) < 2)
        return V8_SEARCH_OVER;
    state->basis_at = v8_read_operation(walk, state->basis_at, is_match);
    if (state->basis_at == V8_SEARCH_OVER)
        return V8_SEARCH_OVER;
    return is_match ? (uint32_t)at : v8_read_operation(walk, at, true);
}

OUTLINED enum stop_reason v8_search_translation(struct language_walk *walk)
{
    enum {
        OPERATIONS_IN_STEP = V8_TABLE_PIECE_BYTES / V8_LONGEST_ENTRY_BYTES - 1
    };
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    uint64_t basis_bytes = at_most(state->end - state->basis_cursor, V8_TABLE_PIECE_BYTES);
    uint32_t size = v8_fetch_table(walk), at = 0;
    if ((!size && state->cursor < state->end) ||
        (basis_bytes && !language_read(walk, v8_copy(walk, V8_COPY_TABLE) + V8_TABLE_PIECE_BYTES,
                                       basis_bytes, state->basis_cursor)))
        return STOP_LANGUAGE_UNREADABLE;
    state->basis_at = V8_TABLE_PIECE_BYTES;
    for (int i = 0; i < OPERATIONS_IN_STEP; i++) {
        at = at < size || state->matches ? v8_read_translation(walk, at) : V8_SEARCH_OVER;
        if (at == V8_SEARCH_OVER)
            return v8_go_to(walk, V8_AT_TRANSLATED_FRAME);
    }
    state->cursor += at;
    state->basis_cursor += state->basis_at - V8_TABLE_PIECE_BYTES;
    return STOP_NONE;
}
