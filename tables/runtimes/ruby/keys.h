/*
 * A frame's key. A method has a serial number, which is cheap to reach and is never used again.
 * Other code has none, and all its addresses may come round again, so its names are hashed.
 */
#pragma once

#include "tables/runtimes/ruby/objects.h"

/* As ruby_read_object(), but gives only the kind, and leaves it in the method entries' window. */
ALWAYS_INLINE uint32_t ruby_move_to_entry(struct language_walk *walk, uint64_t value)
{
    struct window *entry = &ruby_scratch(walk)->method_entries;
    return ruby_is_object(value) && window_move(walk, entry, value, 8ULL * OBJECT_WORDS)
               ? window_half(entry, 8ULL * OBJECT_FLAGS) & OBJECT_KIND_MASK
               : 0;
}

/* Sets the state's key, owner and name, and moves to the method's definition. */
ALWAYS_INLINE bool ruby_key_method(struct language_walk *walk)
{
    struct ruby_state *state = ruby_state(walk);
    struct ruby_scratch *scratch = ruby_scratch(walk);
    struct window *entry = &scratch->method_entries, *definition = &scratch->definitions;
    uint32_t kind = ruby_move_to_entry(
        walk, RUBY_FIELD(&scratch->environments, ruby_environment, method_entry));
    /* A method's first match of a regular expression takes the entry's place. */
    if (kind == OBJECT_MATCH_HOLDER)
        kind = ruby_move_to_entry(walk, window_word(entry, 8ULL * MATCH_HOLDER_METHOD));
    if (kind != OBJECT_METHOD_ENTRY ||
        !window_move(walk, definition, window_word(entry, 8ULL * METHOD_ENTRY_DEFINITION),
                     sizeof(struct ruby_definition)))
        return false;
    state->owner = window_word(entry, 8ULL * METHOD_ENTRY_OWNER);
    state->name_id = RUBY_FIELD(definition, ruby_definition, name_id);
    uint64_t key = key_mix(walk->key_seed, RUBY_FIELD(definition, ruby_definition, serial));
    state->key = key_mix(key_mix(key_mix(key, state->name_id), state->owner), state->iseq);
    return true;
}

/* Mixes the open string's length and last bytes into scratch->word. */
OUTLINED bool ruby_hash_text(struct language_walk *walk, uint64_t seed)
{
    if (!POINTERS_OK(walk))
        return false;
    struct ruby_scratch *scratch = ruby_scratch(walk);
    __builtin_memset(scratch->hashed, 0, sizeof(scratch->hashed));
    uint64_t size = at_most(scratch->text_bytes, sizeof(scratch->hashed));
    if (ruby_text_is_literal(walk))
        scratch->hashed[0] = scratch->text_address;
    else if (size && !language_read(walk, scratch->hashed, size,
                                    scratch->text_address + scratch->text_bytes - size))
        return false;
    uint64_t hash = key_mix(seed, scratch->text_bytes);
    for (int i = 0; i < RUBY_HASHED_WORDS; i++)
        hash = key_mix(hash, scratch->hashed[i]);
    scratch->word = hash;
    return true;
}

/* Sets the state's key, for a block or the body of a file, class, `eval` or `rescue`. */
OUTLINED bool ruby_key_code(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return false;
    struct ruby_state *state = ruby_state(walk);
    const struct ruby_scratch *scratch = ruby_scratch(walk);
    const struct ruby_body *body = &scratch->body;
    if (!ruby_read_body(walk, state->iseq))
        return false;
    if (state->path != body->path) {
        if (!ruby_open_path(walk, body->path) || !ruby_hash_text(walk, body->path))
            return false;
        state->path = body->path;
        state->path_hash = scratch->word;
    }
    if (!ruby_open_string(walk, body->label) ||
        !ruby_hash_text(walk, key_mix(walk->key_seed, state->path_hash)))
        return false;
    uint64_t key = key_mix(key_mix(scratch->word, state->iseq), body->code);
    key = key_mix(key, (uint64_t)body->code_words << 32 | body->first_line);
    for (int i = 0; i < 6; i += 2)
        key = key_mix(key, (uint64_t)body->extent[i] << 32 | body->extent[i + 1]);
    state->key = key;
    return true;
}
