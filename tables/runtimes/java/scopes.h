/*
 * What a compiled method is doing at an address. Its places (PcDescs) are sorted by address, and
 * each leads to a chain of scopes: a method and a position in it, from the innermost outwards.
 *
 * Every Java call and safepoint has a place. Between them, the next one is the best guess. The JVM
 * can be asked for many more, but those are guesses too: C2 gives some the wrong call sites.
 */
#pragma once

#include "tables/runtimes/java/blobs.h"
#include "tables/runtimes/java/callers.h"

#define JAVA_PLACE_BYTES 16
#define JAVA_MAX_BISECTIONS 20

/* Sets state->scope, for the blob that is open. 0 stands for the method itself. */
OUTLINED enum stop_reason java_find_place(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    const struct java_layout *layout = java_layout(walk);
    struct java_state *state = java_state(walk);
    uint64_t first = java_part(walk, &layout->places);
    uint64_t count = (java_part(walk, &layout->places_end) - first) / JAVA_PLACE_BYTES;
    int64_t offset = (int32_t)(walk->regs.runtime_pc - java_part(walk, &layout->code));
    state->scope = 0;
    state->is_first_scope = true;
    /* The wrapper of a native method has no places, and one frame at all its calls. */
    if (!count) {
        state->site.flags |=
            JAVA_IN_WRAPPER | (state->site.flags & JAVA_AFTER_CALL ? JAVA_EXACT : 0);
        return java_go(walk, JAVA_FIND_SCOPE);
    }

    /* The first and last are sentinels. No branch depends on the data, for the verifier's sake. */
    for (int i = 0; i < JAVA_MAX_BISECTIONS && count > 1; i++) {
        uint64_t half = count / 2;
        int64_t found = (int32_t)java_read(walk, first + half * JAVA_PLACE_BYTES, 4);
        first += half * JAVA_PLACE_BYTES & (uint64_t)((int64_t)opaque(found - offset) >> 63);
        count = opaque(count - half);
    }
    uint64_t next = java_read(walk, first + JAVA_PLACE_BYTES, 8);
    if (state->has_missed)
        return java_reject(walk, STOP_LANGUAGE_UNREADABLE);
    if ((int32_t)next >= offset)
        state->scope = next >> 32;
    if ((int32_t)next == offset && state->scope)
        state->site.flags |= JAVA_EXACT;
    return java_go(walk, JAVA_FIND_SCOPE);
}

/* The compressed number at @at in the scratch space, with the offset of the next in the top half.
 */
OUTLINED uint64_t java_number(struct language_walk *walk, uint64_t at)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint32_t number = 0, byte = JAVA_LAST_BYTES;
    for (int i = 0; i < JAVA_NUMBER_BYTES && byte >= JAVA_LAST_BYTES; i++) {
        byte = java_scratch(walk)->numbers[opaque(at++) & 15];
        number += (byte - java_layout(walk)->number_bias) << 6 * i;
    }
    return at << 32 | number;
}

/* A scope starts with three numbers: the outer scope, its method's index + 1, its position + 1. */
ALWAYS_INLINE bool java_decode_scope(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    struct java_state *state = java_state(walk);
    if (!language_read(walk, java_scratch(walk)->numbers, sizeof(java_scratch(walk)->numbers),
                       java_part(walk, &layout->scopes) + state->scope))
        return false;
    uint64_t outer = java_number(walk, 0);
    state->site.outer_scope = (uint32_t)outer;
    uint64_t method = java_number(walk, outer >> 32);
    uint32_t position = (uint32_t)java_number(walk, method >> 32);
    state->site.position = (uint16_t)(position ? position - 1 : 0);
    state->method =
        java_read(walk, java_part(walk, &layout->metadata) + 8ULL * (uint32_t)method - 8, 8);
    /* An outer scope is written first, so a chain cannot loop. */
    return state->site.outer_scope < state->scope;
}

/* Fills in the site's method, position and outer scope, from state->scope. */
OUTLINED enum stop_reason java_find_scope(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    struct java_state *state = java_state(walk);
    if (!state->is_first_scope) {
        const struct java_site *memo = (const struct java_site *)&java_scratch(walk)->memo;
        state->memo_key = key_mix(key_mix(walk->key_seed, state->blob),
                                  (uint64_t)state->blob_identity << 32 | state->scope);
        if (language_recall(walk, state->memo_key, &java_scratch(walk)->memo)) {
            state->site.method_key = memo->method_key;
            state->site.outer_scope = memo->outer_scope;
            state->site.position = memo->position;
            state->memo_key = 0;
            return java_go(walk, JAVA_ADD_FRAME);
        }
    }
    if (!state->scope) {
        state->site.outer_scope = 0;
        state->site.position = JAVA_NO_POSITION;
        state->method = java_blob_field(walk, java_layout(walk)->nmethod_method);
    } else if (!java_decode_scope(walk)) {
        return java_reject(walk, STOP_LANGUAGE_BAD_FRAME);
    }
    return java_go(walk, JAVA_FIND_METHOD);
}
