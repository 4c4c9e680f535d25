/*
 * Ruby's structures, as far as we read them. What is the same from 3.1 to 4.0 is declared here, and
 * tools/layouts/ruby.py checks it against each version's headers. The rest is in versions.h.
 */
#pragma once

#include "tables/runtimes/descriptor.h"
#include "tables/runtimes/thread_local.h"

/* In the first word of every object. */
enum {
    OBJECT_TYPE_MASK = 0x1f,
    OBJECT_CLASS = 2,
    OBJECT_MODULE = 3,
    OBJECT_STRING = 5,
    OBJECT_ARRAY = 7,
    OBJECT_FROZEN = 1 << 11,

    /* The VM's internal objects have one type, and a kind. */
    OBJECT_KIND_MASK = 0xf01f,
    OBJECT_MATCH_HOLDER = 0x201a, /* struct vm_svar */
    OBJECT_METHOD_ENTRY = 0x601a,
    OBJECT_ISEQ = 0x701a,

    STRING_ON_HEAP = 1 << 13,
    STRING_SHORT_LENGTH_SHIFT = 14, /* with ruby_offsets.short_strings */
    STRING_SHORT_LENGTH_MASK = 31,
    ARRAY_EMBEDDED = 1 << 13,
    ARRAY_EMBEDDED_LENGTH_SHIFT = 15,
};

/* Indexes of words. */
enum {
    OBJECT_FLAGS = 0,
    OBJECT_WORDS = 5, /* the smallest */
    OBJECT_LENGTH = 2,
    STRING_BYTES = 3, /* the bytes themselves, or with STRING_ON_HEAP their address */
    SHORT_STRING_BYTES = 2,
    ARRAY_EMBEDDED_ITEMS = 2,
    ARRAY_ITEMS = 4,
    MATCH_HOLDER_METHOD = 1,
    METHOD_ENTRY_DEFINITION = 2,
    METHOD_ENTRY_OWNER = 4,
    ISEQ_BODY = 2,
    SYMBOLS_CHUNKS = 2, /* ruby_global_symbols.ids */
};

/* The start of an rb_execution_context_t: a thread's or a fiber's. */
struct OVERLAY ruby_context {
    uint64_t stack;
    uint64_t stack_words;
    uint64_t innermost_frame; /* control frames grow down from the stack's end */
};

/* The start of an rb_control_frame_t. */
struct OVERLAY ruby_frame {
    uint64_t pc, sp, iseq, self;
    uint64_t environment; /* the address of a struct ruby_environment's flags */
};

struct OVERLAY ruby_environment {
    uint64_t method_entry, outer, flags;
};

enum {
    RUBY_FRAME_TYPE_MASK = 0x7fff0001,
    RUBY_FRAME_METHOD = 0x11110001,
    RUBY_FRAME_BLOCK = 0x22220001,
    RUBY_FRAME_CLASS = 0x33330001,
    RUBY_FRAME_TOP = 0x44440001,
    RUBY_FRAME_C_METHOD = 0x55550001,
    RUBY_FRAME_C_BLOCK = 0x66660001,
    RUBY_FRAME_EVAL = 0x77770001,
    RUBY_FRAME_RESCUE = 0x78880001,
    RUBY_FRAME_DUMMY = 0x79990001,
    /* rb_vm_exec() was called to run this frame, and returns when it does. */
    RUBY_FRAME_FINISH = 0x20,
};

/* rb_method_definition_t */
struct OVERLAY ruby_definition {
    uint64_t type_and_counts;
    uint64_t iseq; /* of a method that is written in Ruby */
    uint64_t unread[2];
    uint64_t name_id;
    uint64_t serial; /* never used twice in a process */
};

/* The start of an rb_iseq_constant_body. */
struct OVERLAY ruby_body {
    uint32_t type;
    uint32_t code_words;
    uint64_t code;
    uint64_t parameters[6];
    uint64_t path; /* a string, or an array that starts with it */
    uint64_t base_label, label;
    uint32_t first_line; /* with ruby_offsets.tagged_first_line, doubled and plus 1 */
    uint32_t extent[7];  /* within these is the code's extent in its file */
};

struct OVERLAY ruby_line_table {
    uint64_t entries, unread;
    uint32_t entry_count;
    uint64_t index; /* from a position in the code to its entry; see decode.c */
};

struct ruby_line_entry {
    int32_t line, node;
    uint32_t events;
};

enum {
    RUBY_EVENTS_RETURN = 0x214, /* from a class's body, a method or a block */
    RUBY_ID_SCOPE_BITS = 4,
    /* These are private to symbol.c and iseq.c, so only the tests check them. */
    RUBY_SYMBOLS_PER_CHUNK = 512,
    RUBY_WORDS_PER_SYMBOL = 2,
    RUBY_INDEX_DIRECT_POSITIONS = 54,
    RUBY_INDEX_DIRECT_BYTES = 48,
    RUBY_INDEX_BLOCK_POSITIONS = 512,
    RUBY_INDEX_BLOCK_BYTES = 80,
};

/* In bytes, unless it is a flag, a mask or an ID. */
struct ruby_offsets {
    uint16_t context_native_stack; /* its highest address; its size is two words later */
    uint16_t frame_bytes;
    uint16_t frame_jit_return;
    uint16_t body_line_table;
    uint16_t class_path; /* 0 where it is in a table of variables, and too dear to find */
    uint16_t class_attached;
    uint16_t class_is_singleton;
    uint16_t last_operator_id;
    uint16_t array_embedded_length_mask;
    uint16_t short_strings;
    uint16_t tagged_first_line;
    uint16_t jit_fills_frames_late;
};

struct ruby_version {
    uint8_t major, minor, last_patch;
    struct ruby_offsets offsets;
};

/* The descriptor's layout. */
struct OVERLAY ruby_layout {
    struct thread_local_place context; /* ruby_current_ec */
    uint64_t symbols_vaddr;            /* ruby_global_symbols */
    struct ruby_offsets offsets;
};

/* What struct language_code holds. A method that is written in C has only an owner and a label. */
enum ruby_part {
    RUBY_PART_OWNER,
    RUBY_PART_LABEL,
    RUBY_PART_PATH,
    RUBY_PART_LINE_INDEX,
    RUBY_PART_LINE_ENTRIES,
};

enum ruby_number {
    RUBY_NUMBER_FIRST_LINE,
    RUBY_NUMBER_CODE, /* the low half of its address */
    RUBY_NUMBER_CODE_WORDS,
    RUBY_NUMBER_NAMING,
};

enum {
    RUBY_NAMING_SINGLETON = 1,
    /* Above this is the length of a label that is one of Ruby's constants, and was unreadable. */
    RUBY_NAMING_LITERAL_SHIFT = 1,
};

/* A position is the low half of the frame's pc, which is a multiple of 8, and these. */
enum {
    RUBY_POSITION_KNOWN = 1,
    RUBY_POSITION_INNERMOST = 2, /* so it need not be just after a call */
};
