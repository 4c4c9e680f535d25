/* Reading V8's heap: objects, strings, and the numbers in its tables. */
#pragma once

#include "tables/runtimes/javascript/state.h"
#include "tables/runtimes/window.h"

#define V8_NO_TYPE 0xffff
#define V8_OBJECT_BYTES 128

/* Each copy has its own part of walk->scratch, and lasts for one step. */
enum v8_copy {
    V8_COPY_OBJECT = 0,
    V8_COPY_WORD = 256,
    V8_COPY_TABLE = 512,
    V8_COPY_BYTECODE = 1024,
    V8_COPY_CODE = 2048,
    V8_COPIES_BYTES = 4096,
};

ALWAYS_INLINE uint8_t *v8_copy(struct language_walk *walk, enum v8_copy copy)
{
    return (uint8_t *)walk->scratch + copy;
}

/* What each frame needs. The windows last for the whole walk, and follow the copies. */
struct OVERLAY v8_windows {
    struct window closure, shared, code;
};

ALWAYS_INLINE struct v8_windows *v8_windows(struct language_walk *walk)
{
    _Static_assert(V8_COPIES_BYTES + sizeof(struct v8_windows) <= LANGUAGE_SCRATCH_BYTES, "fits");
    return (struct v8_windows *)&walk->scratch[V8_COPIES_BYTES / 8];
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

/* If it is unreadable, gives 0 and sets state->has_missed. */
OUTLINED uint64_t v8_peek(struct language_walk *walk, uint64_t address)
{
    if (!POINTERS_OK(walk))
        return 0;
    if (language_read(walk, v8_copy(walk, V8_COPY_WORD), 8, address))
        return v8_load(v8_copy(walk, V8_COPY_WORD));
    v8_state(walk)->has_missed = true;
    return 0;
}

ALWAYS_INLINE uint64_t v8_peek_field(struct language_walk *walk, uint64_t object, uint64_t offset)
{
    return v8_peek(walk, object - 1 + offset);
}

ALWAYS_INLINE uint64_t v8_element(struct language_walk *walk, uint64_t array, uint64_t index)
{
    return v8_peek_field(walk, array, V8_ARRAY_DATA + 8 * index);
}

/* While the collector updates pointers, one of the two may still lead to where the object was. */
ALWAYS_INLINE bool v8_is_same(struct language_walk *walk, uint64_t object, uint64_t other)
{
    return v8_is_object(object) && v8_is_object(other) &&
           (object == other || v8_peek_field(walk, object, 0) == other - 1 ||
            v8_peek_field(walk, other, 0) == object - 1);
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

/* An object that the collector has just moved keeps its fields, but its map is its new address. */
ALWAYS_INLINE uint32_t v8_type(struct language_walk *walk, uint64_t map)
{
    struct v8_state *state = v8_state(walk);
    uint8_t *word = v8_copy(walk, V8_COPY_WORD);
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

/*
 * Copies the first @size bytes of @object, and gives its type. If that is unreadable, sets
 * state->has_missed. Only a short string may end with its page, before @size.
 */
OUTLINED uint32_t v8_open(struct language_walk *walk, uint64_t object, uint64_t size)
{
    if (!POINTERS_OK(walk) || !v8_is_object(object))
        return V8_NO_TYPE;
    uint8_t *copy = v8_copy(walk, V8_COPY_OBJECT);
    bool is_whole = language_read(walk, copy, at_most(size, V8_OBJECT_BYTES), object - 1);
    uint32_t type = is_whole || language_read(walk, copy, V8_STRING_FIRST, object - 1)
                        ? v8_type(walk, v8_field(walk, 0))
                        : V8_NO_TYPE;
    if (!is_whole && (type >= V8_STRING_TYPES || (type & V8_SHAPE) != V8_SEQUENTIAL ||
                      !v8_is_object(v8_field(walk, 0))))
        type = V8_NO_TYPE;
    v8_state(walk)->has_missed |= type == V8_NO_TYPE;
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

/*
 * The collector does not copy a string that only stands for another, in its first field. It gives
 * it that one's address as its own new one, so the type that was found there is not this object's.
 */
ALWAYS_INLINE bool v8_is_bypassed(struct language_walk *walk)
{
    uint64_t moved_to = v8_field(walk, 0);
    return moved_to % 8 == 0 && v8_is_same(walk, moved_to + 1, v8_field(walk, V8_STRING_FIRST));
}

/* If @is_flattened, as a compiled source is, all of a joined string is in its first part. */
ALWAYS_INLINE enum v8_string v8_open_string(struct language_walk *walk, uint64_t string,
                                            bool is_flattened)
{
    enum {
        ONE_BYTE = 8,
        UNCACHED = 16,
        MOST_HOPS = 3
    };
    struct v8_state *state = v8_state(walk);
    state->text = 0; /* until the end, these two count characters */
    for (int hop = 0; hop < MOST_HOPS; hop++) {
        uint32_t type = v8_open(walk, string, V8_STRING_SECOND + 8);
        if (type >= V8_STRING_TYPES)
            return V8_NO_STRING;
        uint32_t shape = v8_is_bypassed(walk) ? V8_THIN : type & V8_SHAPE;
        if (shape == V8_EXTERNAL && (type & UNCACHED))
            return V8_NO_STRING;
        if (shape == V8_JOINED && !is_flattened)
            return hop ? V8_NO_STRING : V8_JOINED_STRING;
        if (!hop)
            state->text_bytes = (uint32_t)v8_field(walk, V8_STRING_LENGTH);
        if (shape == V8_SEQUENTIAL || shape == V8_EXTERNAL) {
            state->unit_bytes = type & ONE_BYTE ? 1 : 2;
            state->text_bytes *= state->unit_bytes;
            state->text = state->text * state->unit_bytes + (shape == V8_EXTERNAL
                                                                 ? v8_field(walk, V8_STRING_SECOND)
                                                                 : string - 1 + V8_STRING_FIRST);
            return V8_FLAT_STRING;
        }
        if (shape == V8_SLICED)
            state->text += (uint32_t)v8_integer(v8_field(walk, V8_STRING_SECOND));
        string = v8_field(walk, V8_STRING_FIRST);
    }
    return V8_NO_STRING;
}

/* The number that @bytes start with, seven bits a byte, lowest first. Adds its size to @at. */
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
