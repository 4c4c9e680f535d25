/*
 * Where HotSpot keeps what we read. Nearly all of it comes from the tables that libjvm has for
 * debuggers (vm_structs.h), so it is right for each build.
 */
#pragma once

#include "tables/runtimes/descriptor.h"

#define JAVA_NO_FIELD 0xffff
/* The most that is copied of a blob, with the heap block's header before it; and of a method. */
#define JAVA_BLOB_COPY_BYTES 512
#define JAVA_METHOD_COPY_BYTES 64

/* A part of a blob is at a pointer, or the blob's own address, plus perhaps a 32-bit offset. */
struct java_part {
    uint16_t pointer_field, offset_field;
};

struct OVERLAY java_layout {
    /* The ELF addresses of globals. */
    uint32_t code_heaps; /* in 8, the one heap; later, an array of them */
    uint32_t interpreter;
    uint32_t call_stub_return;
    uint32_t collected_heap;
    /* Each, if there is one, is set by a collector that unloads classes without counting that. */
    uint32_t uncounted_collectors[2];
    uint32_t heap_base, heap_shift; /* of compressed references */
    uint32_t threads;               /* up to 11, the first of a chain; later, a list */

    uint16_t major;
    uint16_t bcp_depth;   /* bytes from an interpreted frame's pointer down to its position */
    uint16_t number_bias; /* added to each byte of a compressed number */
    uint16_t sender_reg;  /* at the interpreter's entry, has the caller's stack pointer */

    uint16_t array_length, array_data;
    uint16_t heap_memory, heap_segment_map, heap_segment_shift, space_low, space_high;
    uint16_t block_bytes, block_used;
    uint16_t queue_buffer;
    uint16_t collections;

    uint16_t blob_size, blob_header_size, blob_frame_words, blob_frame_complete, blob_bytes;
    uint16_t nmethod_method, nmethod_id, nmethod_original_pc, nmethod_bytes;
    struct java_part code, places, places_end, scopes, metadata, deopt_handlers[2];

    uint16_t method_constant;
    uint16_t constant_pool, constant_words, constant_flags, constant_code_size, constant_name;
    uint16_t constant_bytes; /* the bytecode follows, and then the line table */
    uint16_t pool_holder, pool_bytes, class_pool;
    uint16_t class_name, source_index; /* the second is in the class up to 11, later in the pool */
    uint16_t symbol_length, symbol_body;

    uint16_t thread_next, list_length, list_threads;
    uint16_t thread_stack_base, thread_stack_size, thread_anchor, wrapper_anchor;
};

/* What is sent of a method. Code with no parts stands for a stub that no Java method called. */
enum java_code_part {
    JAVA_PART_NAME,
    JAVA_PART_CLASS,
    JAVA_PART_SOURCE,
    JAVA_PART_LINES,
};

enum java_code_number {
    JAVA_NUMBER_BIAS,
};

/* A position is a bytecode's index, or this. */
#define JAVA_NO_POSITION 0xffff
/* Added to one that is only the nearest that is known. */
#define JAVA_NEAR_POSITION 0x10000

/* A compressed number has up to five bytes. Each adds six bits, and one below 192 is the last. */
#define JAVA_NUMBER_BYTES 5
#define JAVA_LAST_BYTES 192
