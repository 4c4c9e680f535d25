/*
 * What a walk of V8's frames keeps between steps.
 *
 * A *site* is a place in a function's code. The first time that a site is met, its functions and
 * lines take many steps to find, and go into memos. After that its frame takes one step.
 */
#pragma once

#include "tables/runtimes/javascript/layout.h"
#include "tables/runtimes/language_walk.h"

enum v8_stage {
    V8_AT_FRAME,     /* walk->regs is a frame that has not been looked at */
    V8_AT_CALLER,    /* the function just pushed was inlined */
    V8_STRAY,        /* walk->regs is a native frame, past the end of the native walk */
    V8_PROBING,      /* for the return address into this frame's code */
    V8_FINDING_CODE, /* that holds state->pc */
    V8_IN_CODE,
    V8_IN_SAFEPOINTS,
    V8_AT_DEOPT_POINT,
    V8_IN_TRANSLATION,
    V8_AT_TRANSLATED_FRAME,
    V8_IN_BASELINE_TABLE,
    V8_IN_BYTECODE, /* of state->function, at state->target */
    V8_IN_POSITIONS,
    V8_AT_POSITION, /* which says what function it is in */
    V8_AT_FUNCTION,
    V8_OPENING_SOURCE, /* these three find the line of state->source_offset */
    V8_SEEKING_BLOCK,
    V8_COUNTING_LINES,
    V8_AT_FIRST_LINE,
    V8_COPYING_TEXT,
    V8_AT_LINE,
    V8_AT_WASM_FRAME,
    V8_IN_WASM_TREE,
    V8_IN_WASM_LIST,
    V8_AT_WASM_CODE,
    V8_AT_UNKNOWN_WASM,
    V8_IN_WASM_SECTIONS,
    V8_IN_WASM_NAMES,
    V8_AT_WASM_NAME,
    /* The step that comes to one of these does it too. */
    V8_PUSHING, /* what state->memo says */
    V8_LEAVING_FRAME,
    V8_LEAVING_ENTRY,
};

#define V8_PENDING_STRINGS 8

struct v8_function {
    uint64_t shared; /* its SharedFunctionInfo */
    uint64_t key;
    uint64_t script, script_key; /* 0 for a built-in function */
};

struct OVERLAY v8_state {
    uint8_t stage;      /* enum v8_stage */
    uint8_t after_line; /* the stage that asked for a line */
    uint8_t part;       /* enum v8_part, of the text being copied */
    uint8_t pending_count;
    uint8_t code_kind;
    uint8_t unit_bytes; /* of the text */
    uint8_t probes;     /* how many places have been tried for the return address */
    bool is_first;      /* of the run's frames */
    bool has_function;  /* state->outer is this frame's */
    bool is_frameless;  /* the leaf has not made its frame yet, or has left it */
    bool is_guess;      /* state->pc may not be this frame's */
    bool is_rough;      /* the tables do not say just where state->pc is */
    bool is_passing;    /* a later walk may find more, so no memo is made */
    bool has_missed;    /* a read for this entry failed, so what came of it may be wrong */
    bool ends_run;      /* the frame's caller may be native code */
    bool is_regexp;
    bool has_inlined;
    bool is_in_code_table;
    uint16_t slow_steps, counted_blocks;

    /* These hold for the whole walk. */
    bool has_windows;
    uint64_t builtins_start; /* of the copy that was last met */
    uint64_t interpreter_pc; /* where bytecode handlers return to */
    uint64_t shared_map, script_map;
    uint64_t last_closure, last_script, last_script_key;

    struct v8_function outer;    /* the frame's own */
    struct v8_function function; /* the one to be pushed next, which may be inlined */
    uint64_t pc;                 /* inside the current instruction */
    uint64_t code_start, code_seal, deopt_data, code_positions;
    uint32_t code_bytes;
    /*
     * 0 unless state->function is inlined. From TurboFan, 1 + the number of the inlined call. From
     * Maglev, 256 x (1 + the number of a deoptimization point) + how many callers it has there.
     */
    uint32_t inlining;
    uint64_t site_key;
    struct language_memo memo;

    uint64_t position; /* V8's own form, of an offset in the source and an inlining */

    union {
        /* A search of a table, for the entry that covers `target`. */
        struct {
            uint64_t cursor, end;
            int32_t target, reached;
            uint64_t bytecode;
            int32_t bytecode_offset;
            uint32_t piece_offset;
            uint32_t safepoint_form, safepoint_bytes;
            uint32_t first_exit, deopt_point; /* the second is plus 1 */
            uint64_t basis_cursor;
            uint32_t basis_at, matches, frames_to_skip, literal;
            uint64_t wasm_module, wasm_code;
        };
        /* Naming a function, and finding a line. */
        struct {
            uint32_t source_offset, block, line, column;
            uint32_t last_with_newline; /* 1 + the start of that part of the block, or 0 */
            uint64_t text, text_bytes;
            uint64_t pending[V8_PENDING_STRINGS];
        };
    };
};

ALWAYS_INLINE struct v8_state *v8_state(struct language_walk *walk)
{
    return LANGUAGE_STATE(walk, struct v8_state);
}

ALWAYS_INLINE const struct v8_layout *v8_layout(const struct language_walk *walk)
{
    return RUNTIME_LAYOUT(&walk->runtime, const struct v8_layout);
}

ALWAYS_INLINE const struct v8_published *v8_published(const struct language_walk *walk)
{
    return &v8_layout(walk)->published;
}

ALWAYS_INLINE const struct v8_recipe *v8_recipe(const struct language_walk *walk)
{
    return &v8_layout(walk)->recipe;
}

/* Each worker has an isolate, which may get the memory of one that has ended. */
ALWAYS_INLINE uint64_t v8_isolate_key(const struct language_walk *walk, uint64_t object)
{
    return key_mix(key_mix(walk->key_seed, walk->thread_id), object);
}

ALWAYS_INLINE enum stop_reason v8_go_to(struct language_walk *walk, enum v8_stage stage)
{
    v8_state(walk)->stage = stage;
    return STOP_NONE;
}
