/* Where one CPython binary keeps what we read. tools/layouts/python.py names each field's source.
 */
#pragma once

#include "tables/runtimes/descriptor.h"

/* Byte offsets, unless said otherwise. What a version lacks is 0. */
struct OVERLAY python_offsets {
    uint16_t minor; /* 11 for 3.11 */
    uint16_t free_threaded;

    uint16_t runtime_interpreters;
    /* From there. */
    uint16_t interpreters_main, interpreters_main_thread;
    uint16_t interpreter_next, interpreter_threads;

    uint16_t thread_previous, thread_next, thread_interpreter, thread_id;
    /* The innermost frame is in the thread's state, or else in its innermost cframe. */
    uint16_t thread_frame, thread_cframe;
    uint16_t thread_base_frame; /* points to a dummy that ends the chain */
    uint16_t thread_executor;   /* set while the innermost frame runs the JIT's code */
    /* Frames between these two have returned. */
    uint16_t thread_stack_top, thread_stack_limit;
    /* A cframe is a local variable of the interpreter's loop. */
    uint16_t cframe_frame, cframe_previous;

    uint16_t frame_previous, frame_code, frame_instruction, frame_state;
    uint16_t frame_copy_index;                 /* which thread's copy of the bytecode it runs */
    uint16_t frame_function, function_version; /* only in 3.11 */
    /* Values of frame_state. An entry frame is a dummy, and a local variable of the loop. */
    uint16_t state_suspended, state_generator, state_entry;

    uint16_t object_type, object_length, type_instance_bytes;
    uint16_t code_name, code_file, code_lines, code_first_line, code_version;
    uint16_t code_first_traceable, code_copies, copies_entries;
    uint16_t instance_bytes_of_code; /* from 3.11, the bytecode follows */

    uint16_t bytes_data;
    uint16_t text_state, text_kind_bit, text_ascii_data, text_other_data;

    /* How much of each structure holds all of the above. */
    uint16_t thread_bytes, frame_bytes, code_bytes;
};

struct python_version {
    struct python_offsets offsets;
    /* Where in _PyRuntime the binary itself gives each offset, if it does. */
    struct python_offsets published;
};

/*
 * A program that embeds libpython may have its own copy of one of the library's variables, which
 * the library then uses too. Only the library's GOT says where that is.
 */
struct python_global {
    uint32_t elf_vaddr;
    uint32_t is_got_slot;
};

struct OVERLAY python_layout {
    struct python_global runtime, code_type;
    uint64_t loop_vaddr; /* _PyEval_EvalFrameDefault */
    struct python_offsets offsets;
    /* It has a JIT, but does not say when that is running. */
    uint16_t hides_jit;
};

/* In a struct language_code. A text's number is the size of each of its characters. */
enum {
    PYTHON_PART_NAME,
    PYTHON_PART_FILE,
    PYTHON_PART_LINES
};
enum {
    PYTHON_NUMBER_NAME = PYTHON_PART_NAME,
    PYTHON_NUMBER_FILE = PYTHON_PART_FILE,
    PYTHON_NUMBER_FIRST_LINE,
    PYTHON_NUMBER_LINE_FORMAT, /* the minor version, or PYTHON_LINES_ABSENT */
};
#define PYTHON_LINES_ABSENT 0

/* Any other position is a byte offset in the bytecode. */
#define PYTHON_NO_POSITION UINT32_MAX
