/*
 * Ruby's objects, read into the scratch. Each one's type is checked, because the collector may be
 * moving it.
 */
#pragma once

#include "tables/runtimes/ruby/state.h"

ALWAYS_INLINE bool ruby_read_word(struct language_walk *walk, uint64_t address)
{
    return language_read(walk, &ruby_scratch(walk)->word, 8, address);
}

ALWAYS_INLINE bool ruby_is_object(uint64_t value)
{
    return value >= 4096 && value % 8 == 0;
}

/* The object's flags, or 0, which is no type, if @value is not a readable object. */
ALWAYS_INLINE uint32_t ruby_read_object(struct language_walk *walk, uint64_t value)
{
    if (!ruby_is_object(value))
        return 0;
    uint64_t *object = ruby_scratch(walk)->object;
    return language_read(walk, object, 8ULL * OBJECT_WORDS, value) ? (uint32_t)object[OBJECT_FLAGS]
                                                                   : 0;
}

/* Sets text_address and text_bytes. Every name is frozen, which most of a program's data is not. */
OUTLINED bool ruby_open_string(struct language_walk *walk, uint64_t value)
{
    if (!POINTERS_OK(walk))
        return false;
    struct ruby_scratch *scratch = ruby_scratch(walk);
    uint32_t flags = ruby_read_object(walk, value);
    if ((flags & (OBJECT_TYPE_MASK | OBJECT_FROZEN)) != (OBJECT_STRING | OBJECT_FROZEN))
        return false;
    scratch->text_bytes = scratch->object[OBJECT_LENGTH];
    if (flags & STRING_ON_HEAP) {
        scratch->text_address = scratch->object[STRING_BYTES];
    } else if (ruby_layout(walk)->offsets.short_strings) {
        scratch->text_address = value + 8ULL * SHORT_STRING_BYTES;
        scratch->text_bytes = flags >> STRING_SHORT_LENGTH_SHIFT & STRING_SHORT_LENGTH_MASK;
    } else {
        scratch->text_address = value + 8ULL * STRING_BYTES;
    }
    return true;
}

/* Is @address among the interpreter's code and constants, which lie before its variables? */
ALWAYS_INLINE bool ruby_is_in_binary(struct language_walk *walk, uint64_t address)
{
    return address - walk->load_bias < ruby_layout(walk)->symbols_vaddr;
}

/* Is the open string a constant, such as "<main>"? A forked child has not mapped their pages. */
ALWAYS_INLINE bool ruby_text_is_literal(struct language_walk *walk)
{
    return ruby_is_in_binary(walk, ruby_scratch(walk)->text_address);
}

/* Replaces scratch->word, which is an array, with one of its items. */
OUTLINED bool ruby_follow_item(struct language_walk *walk, uint64_t index)
{
    if (!POINTERS_OK(walk))
        return false;
    const struct ruby_scratch *scratch = ruby_scratch(walk);
    uint32_t flags = ruby_read_object(walk, scratch->word);
    uint64_t items = scratch->object[ARRAY_ITEMS], length = scratch->object[OBJECT_LENGTH];
    if (flags & ARRAY_EMBEDDED) {
        items = scratch->word + 8ULL * ARRAY_EMBEDDED_ITEMS;
        length = flags >> ARRAY_EMBEDDED_LENGTH_SHIFT &
                 ruby_layout(walk)->offsets.array_embedded_length_mask;
    }
    return (flags & OBJECT_TYPE_MASK) == OBJECT_ARRAY && index < length &&
           ruby_read_word(walk, items + 8 * index);
}

ALWAYS_INLINE bool ruby_open_path(struct language_walk *walk, uint64_t path)
{
    struct ruby_scratch *scratch = ruby_scratch(walk);
    scratch->word = path;
    ruby_follow_item(walk, 0);
    return ruby_open_string(walk, scratch->word);
}

ALWAYS_INLINE bool ruby_read_body(struct language_walk *walk, uint64_t iseq)
{
    struct ruby_scratch *scratch = ruby_scratch(walk);
    return (ruby_read_object(walk, iseq) & OBJECT_KIND_MASK) == OBJECT_ISEQ &&
           language_read(walk, &scratch->body, sizeof(scratch->body), scratch->object[ISEQ_BODY]);
}
