/*
 * From an offset in a script to its line and column.
 *
 * V8 lists a script's line ends only once it has needed them, so we count the newlines here, and
 * no source text leaves the kernel. The count at the start of each block goes into a memo, so a
 * script is read through once.
 */
#pragma once

#include "tables/runtimes/javascript/objects.h"

enum {
    V8_BLOCK_BYTES = 4096,
    V8_COUNTED_BYTES = 128,  /* in one call */
    V8_BLOCKS_IN_WALK = 256, /* a longer script takes several samples */
    V8_SEEKS_IN_STEP = 16,
};

ALWAYS_INLINE uint64_t v8_line_key(const struct v8_state *state)
{
    return key_mix(state->function.script_key, state->source_offset);
}

ALWAYS_INLINE uint64_t v8_block_key(const struct v8_state *state)
{
    return key_mix(state->function.script_key, ~((uint64_t)state->block << 2 | state->unit_bytes));
}

/* Sets state->line, or makes it 0, and then goes to @then. */
ALWAYS_INLINE enum stop_reason v8_find_line(struct language_walk *walk, uint32_t source_offset,
                                            enum v8_stage then)
{
    v8_state(walk)->source_offset = source_offset;
    v8_state(walk)->after_line = then;
    return v8_go_to(walk, V8_OPENING_SOURCE);
}

ALWAYS_INLINE enum stop_reason v8_give_line(struct language_walk *walk, uint32_t line)
{
    v8_state(walk)->line = (int32_t)line > 0 ? line : 0;
    return v8_go_to(walk, v8_state(walk)->after_line);
}

OUTLINED enum stop_reason v8_open_source(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    if (language_recall(walk, v8_line_key(state), &state->memo)) {
        state->column = (uint32_t)state->memo.words[1];
        return v8_give_line(walk, (uint32_t)state->memo.words[0]);
    }
    if (v8_open(walk, state->function.script, V8_SCRIPT_COLUMN_OFFSET + 8) !=
        v8_published(walk)->type_script)
        return v8_give_line(walk, 0);
    state->line = 1 + (uint32_t)v8_integer(v8_field(walk, V8_SCRIPT_LINE_OFFSET));
    state->column = 1 + (uint32_t)v8_integer(v8_field(walk, V8_SCRIPT_COLUMN_OFFSET));
    enum v8_string form = v8_open_string(walk, v8_field(walk, V8_SCRIPT_SOURCE), true);
    uint64_t before_bytes = (uint64_t)state->source_offset * state->unit_bytes;
    if (form != V8_FLAT_STRING || before_bytes > state->text_bytes)
        return v8_give_line(walk, 0);
    state->text_bytes = before_bytes;
    state->block = (uint32_t)(before_bytes / V8_BLOCK_BYTES);
    return v8_go_to(walk, V8_SEEKING_BLOCK);
}

/* Goes back to a block whose first line is known. */
OUTLINED enum stop_reason v8_seek_block(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    if (state->counted_blocks >= V8_BLOCKS_IN_WALK)
        return v8_go_to(walk, V8_COUNTING_LINES);
    for (int i = 0; i < V8_SEEKS_IN_STEP; i++, state->block--) {
        if (!state->block)
            return v8_go_to(walk, V8_COUNTING_LINES);
        if (language_recall(walk, v8_block_key(state), &state->memo)) {
            state->line = (uint32_t)state->memo.words[0];
            state->column = (uint32_t)state->memo.words[1];
            return v8_go_to(walk, V8_COUNTING_LINES);
        }
    }
    return STOP_NONE;
}

/* In V8_COUNTED_BYTES of the scratch. Each character of a word is a lane of the arithmetic. */
OUTLINED int v8_count_newlines(struct language_walk *walk, uint64_t at)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint64_t top_bit = opaque(8 * v8_state(walk)->unit_bytes - 1) & 15;
    uint64_t ones = opaque(0x0001000100010001 * (1 + (~top_bit & 8) * 32));
    uint64_t low = opaque(~(ones << top_bit)), newlines = opaque('\n' * ones), lanes = 0;
    const uint64_t *words = &walk->scratch[at_most(at, V8_BLOCK_BYTES - V8_COUNTED_BYTES) / 8];
    for (int i = 0; i < V8_COUNTED_BYTES / 8; i++) {
        uint64_t other = words[i] ^ newlines;
        lanes = opaque(lanes + (~(((other & low) + low) | other | low) >> top_bit));
    }
    v8_state(walk)->line += (uint32_t)(lanes * 0x0101010101010101 >> 56);
    if (lanes)
        v8_state(walk)->last_with_newline = (uint32_t)at + 1;
    return 0;
}

/* The offset in the scratch that follows the last newline among those bytes, which have one. */
OUTLINED uint64_t v8_after_newline(struct language_walk *walk, uint64_t at)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint64_t unit_bytes = v8_state(walk)->unit_bytes, is_wide = opaque(unit_bytes >> 1) & 1;
    const uint8_t *bytes =
        (const uint8_t *)walk->scratch + at_most(at, V8_BLOCK_BYTES - V8_COUNTED_BYTES);
    /* One test for each byte, for the verifier: a wide newline is at an even place, before a 0. */
    for (uint64_t i = V8_COUNTED_BYTES; i-- > 0;)
        if (!opaque((bytes[i] ^ '\n') | (bytes[i | 1] & -is_wide)))
            return at + i + unit_bytes;
    return at;
}

/* Moves state->line and state->column past the first @size bytes of the scratch. */
ALWAYS_INLINE void v8_pass_text(struct language_walk *walk, uint64_t size)
{
    struct v8_state *state = v8_state(walk);
    state->last_with_newline = 0;
    for (uint64_t at = 0; at < V8_BLOCK_BYTES && at < size; at += V8_COUNTED_BYTES)
        v8_count_newlines(walk, at);
    uint64_t is_wide = state->unit_bytes >> 1 & 1;
    if (state->last_with_newline)
        state->column =
            1 +
            (uint32_t)((size - v8_after_newline(walk, state->last_with_newline - 1)) >> is_wide);
    else
        state->column += (uint32_t)(size >> is_wide);
}

OUTLINED enum stop_reason v8_count_block(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    if (state->counted_blocks >= V8_BLOCKS_IN_WALK) {
        state->is_passing = true;
        return v8_give_line(walk, 0);
    }
    state->counted_blocks++;
    uint64_t start = (uint64_t)state->block * V8_BLOCK_BYTES;
    uint64_t size = at_most(state->text_bytes - start, V8_BLOCK_BYTES);
    uint64_t last = at_most(size / V8_COUNTED_BYTES, V8_BLOCK_BYTES / V8_COUNTED_BYTES - 1);
    __builtin_memset(&walk->scratch[last * V8_COUNTED_BYTES / 8], 0, V8_COUNTED_BYTES);
    if (size && !language_read(walk, walk->scratch, size, state->text + start))
        return v8_give_line(walk, 0);
    v8_pass_text(walk, size);

    state->block++;
    state->memo = (struct language_memo){{state->line, state->column}};
    bool is_last = size < V8_BLOCK_BYTES;
    language_remember(walk, is_last ? v8_line_key(state) : v8_block_key(state), &state->memo);
    return is_last ? v8_give_line(walk, state->line) : STOP_NONE;
}
