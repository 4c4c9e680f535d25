/*
 * Copies a frame's names and line table, at first sight. Each function is one phase, and gives the
 * next. One that fails goes back to the frames: the key stays unknown, and is tried again later.
 */
#pragma once

#include "tables/runtimes/ruby/objects.h"

#define RUBY_MAX_NAME_BYTES 1024

ALWAYS_INLINE bool ruby_copy_text(struct language_walk *walk, enum ruby_part part)
{
    const struct ruby_scratch *scratch = ruby_scratch(walk);
    return language_copy_code(walk, part, scratch->text_address,
                              at_most(scratch->text_bytes, RUBY_MAX_NAME_BYTES));
}

ALWAYS_INLINE bool ruby_is_module(uint32_t flags)
{
    return (flags & OBJECT_TYPE_MASK) - OBJECT_CLASS <= OBJECT_MODULE - OBJECT_CLASS;
}

OUTLINED enum ruby_phase ruby_copy_owner(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return RUBY_READ_FRAME;
    const struct ruby_offsets *offsets = &ruby_layout(walk)->offsets;
    const struct ruby_scratch *scratch = ruby_scratch(walk);
    enum ruby_phase next = ruby_state(walk)->iseq ? RUBY_COPY_NAMES : RUBY_COPY_C_NAME;
    uint64_t owner = ruby_state(walk)->owner;
    language_begin_code(walk);
    if (!owner || !offsets->class_path)
        return next;
    uint32_t flags = ruby_read_object(walk, owner);
    if (!ruby_is_module(flags))
        return RUBY_READ_FRAME;
    if ((flags & OBJECT_TYPE_MASK) == OBJECT_CLASS && (flags & offsets->class_is_singleton)) {
        if (!ruby_read_word(walk, owner + offsets->class_attached))
            return RUBY_READ_FRAME;
        owner = scratch->word;
        if (!ruby_is_module(ruby_read_object(walk, owner)))
            return next;
        walk->code.numbers[RUBY_NUMBER_NAMING] = RUBY_NAMING_SINGLETON;
    }
    if (!ruby_read_word(walk, owner + offsets->class_path))
        return RUBY_READ_FRAME;
    if (ruby_open_string(walk, scratch->word) && !ruby_copy_text(walk, RUBY_PART_OWNER))
        return RUBY_READ_FRAME;
    return next;
}

/* The symbol table is an array of chunks, in which each symbol's name comes first. */
OUTLINED enum ruby_phase ruby_copy_c_name(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return RUBY_READ_FRAME;
    const struct ruby_layout *layout = ruby_layout(walk);
    uint64_t id = ruby_state(walk)->name_id;
    uint64_t serial = id > layout->offsets.last_operator_id ? id >> RUBY_ID_SCOPE_BITS : id;
    if (ruby_read_word(walk, walk->load_bias + layout->symbols_vaddr + 8ULL * SYMBOLS_CHUNKS) &&
        ruby_follow_item(walk, serial / RUBY_SYMBOLS_PER_CHUNK) &&
        ruby_follow_item(walk, serial % RUBY_SYMBOLS_PER_CHUNK * RUBY_WORDS_PER_SYMBOL) &&
        ruby_open_string(walk, ruby_scratch(walk)->word) && ruby_copy_text(walk, RUBY_PART_LABEL))
        language_send_code(walk, ruby_state(walk)->key);
    return RUBY_READ_FRAME;
}

ALWAYS_INLINE bool ruby_copy_label(struct language_walk *walk)
{
    if (ruby_copy_text(walk, RUBY_PART_LABEL))
        return true;
    walk->code.numbers[RUBY_NUMBER_NAMING] |= (uint32_t)ruby_scratch(walk)->text_bytes
                                              << RUBY_NAMING_LITERAL_SHIFT;
    return ruby_text_is_literal(walk);
}

OUTLINED enum ruby_phase ruby_copy_names(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return RUBY_READ_FRAME;
    const struct ruby_offsets *offsets = &ruby_layout(walk)->offsets;
    struct ruby_state *state = ruby_state(walk);
    const struct ruby_scratch *scratch = ruby_scratch(walk);
    const struct ruby_body *body = &scratch->body;
    if (!ruby_read_body(walk, state->iseq) ||
        !language_read(walk, &state->lines, sizeof(state->lines),
                       scratch->object[ISEQ_BODY] + offsets->body_line_table) ||
        !ruby_open_string(walk, body->label) || !ruby_copy_label(walk) ||
        !ruby_open_path(walk, body->path) || !ruby_copy_text(walk, RUBY_PART_PATH))
        return RUBY_READ_FRAME;
    uint32_t *numbers = walk->code.numbers;
    numbers[RUBY_NUMBER_FIRST_LINE] = (int32_t)body->first_line >> (offsets->tagged_first_line & 1);
    numbers[RUBY_NUMBER_CODE] = (uint32_t)body->code;
    numbers[RUBY_NUMBER_CODE_WORDS] = body->code_words;
    return RUBY_COPY_LINES;
}

ALWAYS_INLINE uint64_t ruby_index_bytes(uint64_t code_words)
{
    if (code_words <= RUBY_INDEX_DIRECT_POSITIONS)
        return (code_words + 8) / 9 * 8;
    uint64_t rest = code_words - RUBY_INDEX_DIRECT_POSITIONS + RUBY_INDEX_BLOCK_POSITIONS - 1;
    return RUBY_INDEX_DIRECT_BYTES + rest / RUBY_INDEX_BLOCK_POSITIONS * RUBY_INDEX_BLOCK_BYTES;
}

OUTLINED enum ruby_phase ruby_copy_lines(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return RUBY_READ_FRAME;
    const struct ruby_line_table *lines = &ruby_state(walk)->lines;
    /* A table of one entry has no index. */
    if (lines->entry_count > 1 &&
        !language_copy_code(walk, RUBY_PART_LINE_INDEX, lines->index,
                            ruby_index_bytes(walk->code.numbers[RUBY_NUMBER_CODE_WORDS])))
        return RUBY_READ_FRAME;
    uint64_t size = lines->entry_count * sizeof(struct ruby_line_entry);
    for (uint64_t at = 0; at < MAX_CODE_BYTES && at < size; at += MAX_CODE_PIECE_BYTES)
        if (!language_copy_code(walk, RUBY_PART_LINE_ENTRIES, lines->entries + at, size - at))
            return RUBY_READ_FRAME;
    language_send_code(walk, ruby_state(walk)->key);
    return RUBY_READ_FRAME;
}
