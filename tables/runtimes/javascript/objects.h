/* Reading V8's heap: objects, strings, and the numbers in its tables. */
#pragma once

#include "tables/runtimes/javascript/state.h"

#define V8_NO_TYPE 0xffff
#define V8_OBJECT_BYTES 128

/* Each copy has its own part of walk->scratch, and lasts for one step. */
enum v8_copy {
    V8_COPY_OBJECT = 0,
    V8_COPY_WORD = 256,
    V8_COPY_TABLE = 512,
    V8_COPY_BYTECODE = 1024,
    V8_COPY_CODE = 2048,
};

ALWAYS_INLINE uint8_t *v8_copy(struct language_walk *walk, enum v8_copy copy)
{
    return (uint8_t *)walk->scratch + copy;
}

/* BPF copies a value that may be unaligned a byte at a time. Both architectures can load one. */
ALWAYS_INLINE uint64_t v8_load(const uint8_t *bytes)
{
#ifdef __bpf__
    return *(const uint64_t *)__builtin_assume_aligned(bytes, 8);
#else
    uint64_t word;
    __builtin_memcpy(&word, bytes, sizeof(word));
    return word;
#endif
}

/* Of the object that was opened last. */
ALWAYS_INLINE uint64_t v8_field(struct language_walk *walk, uint64_t offset)
{
    return v8_load(v8_copy(walk, V8_COPY_OBJECT) + (opaque(offset) & (V8_OBJECT_BYTES - 1)));
}

ALWAYS_INLINE int32_t v8_integer(uint64_t field)
{
    return (int32_t)(field >> 32);
}

ALWAYS_INLINE bool v8_is_object(uint64_t field)
{
    return (field & 0xff00000000000007) == 1 && field >> 16;
}

/* 0 if it is unreadable. */
OUTLINED uint64_t v8_peek(struct language_walk *walk, uint64_t address)
{
    if (!POINTERS_OK(walk) || !language_read(walk, v8_copy(walk, V8_COPY_WORD), 8, address))
        return 0;
    return v8_load(v8_copy(walk, V8_COPY_WORD));
}

ALWAYS_INLINE uint64_t v8_peek_field(struct language_walk *walk, uint64_t object, uint64_t offset)
{
    return v8_peek(walk, object - 1 + offset);
}

ALWAYS_INLINE uint64_t v8_element(struct language_walk *walk, uint64_t array, uint64_t index)
{
    return v8_peek_field(walk, array, V8_ARRAY_DATA + 8 * index);
}

/* A word of the stack, or 0. */
OUTLINED uint64_t v8_slot(struct language_walk *walk, uint64_t address)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint64_t *word = &walk->scratch[V8_COPY_WORD / 8];
    return language_stack_word(walk, address, word) ? *word : 0;
}

ALWAYS_INLINE uint64_t v8_frame_slot(struct language_walk *walk, uint64_t depth)
{
    return v8_slot(walk, walk->regs.value[REG_FP] - depth);
}

/*
 * Copies the first @size bytes of @object, or what there is of a smaller one, and gives its type.
 * An object that the collector has just moved keeps its fields, but its map is its new address.
 */
OUTLINED uint32_t v8_open(struct language_walk *walk, uint64_t object, uint64_t size)
{
    if (!POINTERS_OK(walk) || !v8_is_object(object))
        return V8_NO_TYPE;
    struct v8_state *state = v8_state(walk);
    uint8_t *copy = v8_copy(walk, V8_COPY_OBJECT), *word = v8_copy(walk, V8_COPY_WORD);
    uint64_t in_page = 4096 - (object - 1) % 4096;
    if (!language_read(walk, copy, at_most(size, V8_OBJECT_BYTES), object - 1) &&
        (in_page >= size ||
         !language_read(walk, copy, at_most(in_page, V8_OBJECT_BYTES), object - 1)))
        return V8_NO_TYPE;
    uint64_t map = v8_load(copy);
    if (map % 8 == 0 && language_read(walk, word, 8, map))
        map = v8_load(word);
    if (!v8_is_object(map))
        return V8_NO_TYPE;
    if (map == state->shared_map)
        return v8_published(walk)->type_shared;
    if (map == state->script_map)
        return v8_published(walk)->type_script;

    if (!language_read(walk, word, 8, map - 1 + V8_MAP_TYPE))
        return V8_NO_TYPE;
    uint16_t type = (uint16_t)v8_load(word);
    if (type == v8_published(walk)->type_shared)
        state->shared_map = map;
    if (type == v8_published(walk)->type_script)
        state->script_map = map;
    return type;
}

/* Sets state->cursor and state->end to the contents of an array of bytes, or makes them equal. */
ALWAYS_INLINE void v8_open_bytes(struct language_walk *walk, uint64_t array)
{
    struct v8_state *state = v8_state(walk);
    uint32_t type = v8_open(walk, array, V8_ARRAY_DATA);
    state->cursor = state->end = array - 1 + V8_ARRAY_DATA;
    if (type == v8_published(walk)->type_bytes || type == v8_published(walk)->type_trusted_bytes)
        state->end += (uint32_t)v8_integer(v8_field(walk, V8_ARRAY_LENGTH));
}

enum v8_string {
    V8_NO_STRING,
    V8_FLAT_STRING,   /* state->text, state->text_bytes and state->unit_bytes say where it is */
    V8_JOINED_STRING, /* it has been opened, and its fields are its two parts */
};

/* If @is_flattened, as a compiled source is, all of a joined string is in its first part. */
ALWAYS_INLINE enum v8_string v8_open_string(struct language_walk *walk, uint64_t string,
                                            bool is_flattened)
{
    enum {
        SHAPE = 7,
        SEQUENTIAL = 0,
        JOINED = 1,
        EXTERNAL = 2,
        SLICED = 3,
        ONE_BYTE = 8,
        UNCACHED = 16,
        MOST_HOPS = 3
    };
    struct v8_state *state = v8_state(walk);
    state->text = 0; /* until the end, these two count characters */
    for (int hop = 0; hop < MOST_HOPS; hop++) {
        uint32_t type = v8_open(walk, string, V8_STRING_SECOND + 8), shape = type & SHAPE;
        if (type >= V8_STRING_TYPES || (shape == EXTERNAL && (type & UNCACHED)))
            return V8_NO_STRING;
        if (shape == JOINED && !is_flattened)
            return hop ? V8_NO_STRING : V8_JOINED_STRING;
        if (!hop)
            state->text_bytes = (uint32_t)v8_field(walk, V8_STRING_LENGTH);
        if (shape == SEQUENTIAL || shape == EXTERNAL) {
            state->unit_bytes = type & ONE_BYTE ? 1 : 2;
            state->text_bytes *= state->unit_bytes;
            state->text = state->text * state->unit_bytes + (shape == EXTERNAL
                                                                 ? v8_field(walk, V8_STRING_SECOND)
                                                                 : string - 1 + V8_STRING_FIRST);
            return V8_FLAT_STRING;
        }
        if (shape == SLICED)
            state->text += (uint32_t)v8_integer(v8_field(walk, V8_STRING_SECOND));
        string = v8_field(walk, V8_STRING_FIRST);
    }
    return V8_NO_STRING;
}

/* The number that @bytes start with: seven bits of each byte, lowest first. Adds its size to @at.
 */
ALWAYS_INLINE uint64_t v8_varint(uint64_t bytes, uint64_t *at)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t ends = ~bytes & 0x80 * ones, mask = ends ^ (ends - 1);
    *at += (mask & ones) * ones >> 56;
    bytes &= mask & 0x7f * ones;
    bytes = (bytes & 0x00ff00ff00ff00ff) | (bytes & 0xff00ff00ff00ff00) >> 1;
    bytes = (bytes & 0x0000ffff0000ffff) | (bytes & 0xffff0000ffff0000) >> 2;
    return (bytes & 0xffffffff) | (bytes & 0xffffffff00000000) >> 4;
}
