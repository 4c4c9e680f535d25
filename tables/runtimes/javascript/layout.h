/*
 * Where V8 keeps what we read, and the form in which a function is sent.
 *
 * Offsets are from the start of an object, which is one less than a pointer to it. Only builds
 * with 8-byte fields are read. What has been the same in every version is a constant here.
 */
#pragma once

#include "tables/runtimes/descriptor.h"

#define V8_MAX_BYTECODES 256
#define V8_MAX_OPERATIONS 64
#define V8_WASM_HOPS 3

struct OVERLAY v8_layout {
    /* From the constants that the binary exports. */
    struct v8_published {
        uint16_t type_shared, type_script, type_scope, type_debug_info, type_bytecode;
        uint16_t type_bytes, type_trusted_bytes, type_code, type_stream, type_shared_wrapper;
        uint16_t stream_header_bytes; /* a stream is the object that holds instructions */
        uint16_t function_shared;
        uint16_t shared_name, shared_script, shared_flags;
        uint16_t bytecode_data;
        uint16_t scope_first_local;
        uint16_t kind_baseline;
        uint16_t frame_wasm, frame_wasm_entry, frame_regexp, frame_builtin_exit, frame_api_exit;
    } published;

    /* From the row of this version. */
    struct v8_recipe {
        uint8_t stream_code; /* 0 if a stream is its own Code */
        uint8_t code_deopt_data, code_positions, code_flags, code_size;
        uint8_t deopt_literals, deopt_shared, deopt_inlinings; /* indices */
        uint8_t bytecode_positions;
        uint8_t position_flag_bits;                    /* below each step of the code's offset */
        uint8_t scope_start;                           /* 0 if that follows the inferred name */
        uint8_t safepoints_length, maglev_extra_bytes; /* in the header of a table of safepoints */
        /* For each operation in Maglev's translations, a digit: how many operands it has. */
        uint8_t operation_count, first_begin;
        char operand_counts[V8_MAX_OPERATIONS];
        /* The fields from an instance to what manages its NativeModule; and fields of that. */
        uint16_t wasm_path[V8_WASM_HOPS], wasm_list, wasm_bytes;
        uint8_t wasm_code_size, wasm_code_number;
    } recipe;

    /* Each bytecode's size; and above that, in four bits, how many of its operands can widen. */
    uint8_t bytecode_sizes[V8_MAX_BYTECODES];
    /* TurboFan gives each branch and return the position of some unrelated operation. */
    uint16_t misplaces_branches;
};

enum {
    V8_FIRST_FIELD = 8,
    V8_MAP_TYPE = 12,
    V8_ARRAY_LENGTH = 8,
    V8_ARRAY_DATA = 16,
    V8_DEBUG_INFO_SCRIPT = 24,

    V8_SCRIPT_SOURCE = 8,
    V8_SCRIPT_NAME = 16,
    V8_SCRIPT_LINE_OFFSET = 24,
    V8_SCRIPT_COLUMN_OFFSET = 32,
    V8_SCRIPT_TYPE = 48,
    V8_SCRIPT_ID = 64,

    V8_STRING_TYPES = 128,
    V8_STRING_LENGTH = 12,
    V8_STRING_FIRST = 16,  /* the characters, a part, the parent, or the real string */
    V8_STRING_SECOND = 24, /* a part, the offset in the parent, or the external characters */

    /* Below the frame pointer. */
    V8_FRAME_MARKER = 8,
    V8_FRAME_FUNCTION = 16,
    V8_FRAME_BYTECODE = 32,
    V8_FRAME_BYTECODE_OFFSET = 40,
};

/* In the type of a string. */
enum v8_shape {
    V8_SEQUENTIAL = 0,
    V8_JOINED = 1,
    V8_EXTERNAL = 2,
    V8_SLICED = 3,
    V8_THIN = 5,
    V8_SHAPE = 7,
};

/* A part is a row of pieces: two bytes of size, with this bit if they are UTF-16, and the text. */
#define V8_PIECE_IS_WIDE 0x8000
#define V8_MAX_PIECE_BYTES 1024

enum v8_part {
    V8_PART_NAME,
    V8_PART_FILE,
};

enum v8_number {
    V8_NUMBER_KIND, /* enum v8_function_kind */
    V8_NUMBER_FIRST_LINE,
    V8_NUMBER_WASM_FUNCTION,
    V8_NUMBER_FIRST_COLUMN,
};

enum v8_function_kind {
    V8_IN_SCRIPT,
    V8_BUILT_IN,
    V8_REGEXP,
    V8_WASM,
    V8_WASM_FUNCTION, /* its name is UTF-8, and not in pieces */
};
