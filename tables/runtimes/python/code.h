/*
 * The key of a code object, and the copy of its names and line table.
 *
 * A function that is made just after another was freed gets the same addresses for its code, name
 * and line table. From 3.12 co_version tells the two apart. Before, their contents do, at two more
 * reads. But 3.11 gives a version to each function that is called often, which takes only one.
 */
#pragma once

#include "tables/runtimes/python/state.h"

enum {
    /* As much as is read with its header. */
    PYTHON_USUAL_TEXT_BYTES = 80,
    /* Past this, contents count only by their length. */
    PYTHON_HASHED_BYTES = 256,
    PYTHON_MAX_TEXT_BYTES = 2048,
    PYTHON_LINE_PIECES = 3,
};

/* Fills in the scratch's contents. */
ALWAYS_INLINE bool python_open_object(struct language_walk *walk, struct window *window,
                                      uint64_t object, bool is_text)
{
    const struct python_offsets *offsets = python_offsets(walk);
    struct python_contents *contents = &python_scratch(walk)->contents;
    uint64_t header_bytes = is_text ? offsets->text_ascii_data : offsets->bytes_data;
    /* The object may be the last thing in its mapping. */
    uint64_t to_page_end = -(object + header_bytes) % WINDOW_PAGE_BYTES;
    uint64_t likely = is_text ? PYTHON_USUAL_TEXT_BYTES : PYTHON_HASHED_BYTES;
    if (!window_move(walk, window, object,
                     header_bytes + (to_page_end < likely ? to_page_end : likely)))
        return false;
    contents->address = object + header_bytes;
    contents->size = window_word(window, offsets->object_length);
    if (!is_text)
        return true;

    enum {
        KIND = 7,
        COMPACT = 8,
        ASCII = 16
    };
    uint32_t bits = window_half(window, offsets->text_state) >> (offsets->text_kind_bit & 31);
    contents->unit_bytes = bits & KIND;
    contents->size *= bits & KIND;
    if ((bits & (COMPACT | ASCII)) != (COMPACT | ASCII))
        contents->address = object + offsets->text_other_data;
    /* An instance of a subclass of str points to its characters. */
    return (bits & COMPACT) || python_read_word(walk, &contents->address, contents->address);
}

/* 0 if the contents are unreadable. */
OUTLINED uint64_t python_hash_object(struct language_walk *walk, struct window *window,
                                     uint64_t object, uint64_t is_text)
{
    if (!POINTERS_OK(walk && window) || !python_open_object(walk, window, object, is_text))
        return 0;
    const struct python_contents *contents = &python_scratch(walk)->contents;
    uint64_t size = at_most(contents->size, PYTHON_HASHED_BYTES),
             start = contents->address - object;
    if (start > window->size || window->at + start + size > window->size) {
        start = 0;
        window_reset(window);
        if (size && !window_fill(walk, window, contents->address, size))
            return 0;
    }
    uint64_t whole = at_most(size / 8, PYTHON_HASHED_BYTES / 8);
    uint64_t last = window_word(window, start + size) & ((1ULL << 8 * (size & 7)) - 1);
    uint64_t hash = key_mix(contents->size, last);
    for (uint64_t i = 0; i < whole; i++)
        hash = key_mix(hash, window_word(window, start + 8 * i));
    return hash | 1;
}

/* For the code object that was fetched, as are those below. */
ALWAYS_INLINE uint64_t python_code_word(struct language_walk *walk, uint64_t offset)
{
    return python_word(walk, PYTHON_COPY_CODE, offset);
}

ALWAYS_INLINE uint64_t python_code_key(struct language_walk *walk, uint64_t code)
{
    const struct python_offsets *offsets = python_offsets(walk);
    struct python_state *state = python_state(walk);
    uint64_t name = python_code_word(walk, offsets->code_name);
    uint64_t file = python_code_word(walk, offsets->code_file);
    uint64_t lines = python_code_word(walk, offsets->code_lines);
    uint64_t key = key_mix(key_mix(key_mix(key_mix(walk->key_seed, code), name), file), lines);
    key = key_mix(key, python_int(walk, PYTHON_COPY_CODE, offsets->code_first_line));

    /* Each interpreter counts versions for itself, and gives 0 once it has run out. */
    uint32_t version = python_int(walk, PYTHON_COPY_CODE, offsets->code_version);
    if (offsets->code_version && version && !state->next_interpreter)
        return key_mix(key, version);

    struct window *other = python_window(walk, PYTHON_COPY_OBJECT);
    struct python_file *recent =
        &state->files[opaque(key_mix(0, file) >> 32) % PYTHON_RECENT_FILES];
    if (file != recent->address)
        *recent = (struct python_file){file, python_hash_object(walk, other, file, true)};
    key = key_mix(key, recent->hash);
    key = key_mix(key, python_hash_object(walk, python_window(walk, PYTHON_COPY_NAME), name, true));
    return key_mix(key, python_hash_object(walk, other, lines, false));
}

/* Opens the object that the code's field at @offset points to. */
ALWAYS_INLINE bool python_open_field(struct language_walk *walk, uint64_t offset, bool is_text)
{
    return python_open_object(walk, python_window(walk, PYTHON_COPY_OBJECT),
                              python_code_word(walk, offset), is_text);
}

ALWAYS_INLINE bool python_copy_text(struct language_walk *walk, uint64_t part, uint64_t offset)
{
    const struct python_contents *contents = &python_scratch(walk)->contents;
    if (!python_open_field(walk, offset, true))
        return false;
    walk->code.numbers[part] = (uint32_t)contents->unit_bytes;
    return language_copy_code(walk, part, contents->address,
                              at_most(contents->size, PYTHON_MAX_TEXT_BYTES));
}

ALWAYS_INLINE bool python_copy_lines(struct language_walk *walk)
{
    const struct python_contents *contents = &python_scratch(walk)->contents;
    if (!python_open_field(walk, python_offsets(walk)->code_lines, false))
        return false;
    for (uint64_t piece = 0; piece < PYTHON_LINE_PIECES; piece++) {
        uint64_t done = piece * MAX_CODE_PIECE_BYTES;
        if (done < contents->size &&
            !language_copy_code(walk, PYTHON_PART_LINES, contents->address + done,
                                contents->size - done))
            return false;
    }
    return true;
}

/* Returns the key under which the code is known now, or 0. */
OUTLINED uint64_t python_send_code(struct language_walk *walk, uint64_t key)
{
    if (!POINTERS_OK(walk))
        return 0;
    const struct python_offsets *offsets = python_offsets(walk);
    language_begin_code(walk);
    walk->code.numbers[PYTHON_NUMBER_FIRST_LINE] =
        python_int(walk, PYTHON_COPY_CODE, offsets->code_first_line);
    if (!python_copy_text(walk, PYTHON_PART_NAME, offsets->code_name) ||
        !python_copy_text(walk, PYTHON_PART_FILE, offsets->code_file))
        return 0;
    /* The interpreter seldom reads a line table, so its page is the likeliest to be absent. */
    if (python_copy_lines(walk)) {
        walk->code.numbers[PYTHON_NUMBER_LINE_FORMAT] = offsets->minor;
    } else {
        key = key_mix(key, PYTHON_PART_LINES);
        if (language_knows(walk, key))
            return key;
    }
    language_send_code(walk, key);
    return key;
}

/* For the frame that was fetched. 0 unless its function has a version. */
ALWAYS_INLINE uint64_t python_function_key(struct language_walk *walk, uint64_t code)
{
    const struct python_offsets *offsets = python_offsets(walk);
    uint64_t function = python_word(walk, PYTHON_COPY_FRAME, offsets->frame_function);
    if (!python_fetch(walk, PYTHON_COPY_FUNCTION, function + offsets->function_version, 4))
        return 0;
    uint32_t version = python_int(walk, PYTHON_COPY_FUNCTION, 0);
    return version ? key_mix(key_mix(walk->key_seed, code), version) : 0;
}

/* For the code object that was fetched. @function_key may be 0. */
ALWAYS_INLINE uint64_t python_identify_code(struct language_walk *walk, uint64_t code,
                                            uint64_t function_key)
{
    struct python_state *state = python_state(walk);
    if (function_key || code != state->last_code) {
        uint64_t key = function_key ?: python_code_key(walk, code);
        state->last_code = code;
        state->last_key = language_knows(walk, key) ? key : python_send_code(walk, key);
    }
    return state->last_key;
}
