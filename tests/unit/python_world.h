/* A CPython process with two frames, in any version's layout. For unit tests and fuzzers. */
#pragma once

#include "tables/runtimes/python/versions.h"
#include "tests/unit/language_world.h"

/* Each structure has a slot of this size. */
#define SLOT_BYTES 512
enum slot {
    RUNTIME,
    INTERPRETER,
    THREAD,
    CFRAME,
    ROOT_CFRAME,
    INNER_FRAME,
    OUTER_FRAME,
    ENTRY_FRAME,
    CODE,
    CODE_TYPE,
    TEXT,
    LINES,
    FIRST_FREE,
    SLOTS = 64,
};
#define AT(slot) (MEMORY_START + (uint64_t)(slot)*SLOT_BYTES)
#define THREAD_ID AT(SLOTS)

static uint8_t memory[SLOTS * SLOT_BYTES];

/* Fields overlap at offset 0 when a version lacks them, so this only adds bits. */
static void put(enum slot slot, size_t offset, uint64_t value)
{
    for (size_t i = 0; i < 8; i++)
        memory[(size_t)slot * SLOT_BYTES + offset + i] |= (uint8_t)(value >> 8 * i);
}

static void put_thread(const struct python_offsets *offsets)
{
    put(RUNTIME, offsets->runtime_interpreters, AT(INTERPRETER));
    put(RUNTIME, offsets->runtime_interpreters + offsets->interpreters_main, AT(INTERPRETER));
    put(INTERPRETER, offsets->interpreter_threads, AT(THREAD));
    put(THREAD, offsets->thread_interpreter, AT(INTERPRETER));
    put(THREAD, offsets->thread_id, THREAD_ID);
    if (offsets->thread_frame) {
        put(THREAD, offsets->thread_frame, AT(INNER_FRAME));
        return;
    }
    put(THREAD, offsets->thread_cframe, AT(CFRAME));
    put(CFRAME, offsets->cframe_frame, AT(INNER_FRAME));
    put(CFRAME, offsets->cframe_previous, AT(ROOT_CFRAME));
}

static void put_frames(const struct python_offsets *offsets)
{
    for (enum slot frame = INNER_FRAME; frame < ENTRY_FRAME; frame++) {
        if (frame == INNER_FRAME || offsets->state_entry)
            put(frame, offsets->frame_previous, AT(frame + 1));
        put(frame, offsets->frame_code, AT(CODE));
        if (offsets->minor >= 11)
            put(frame, offsets->frame_instruction, AT(CODE) + offsets->instance_bytes_of_code);
        else
            put(frame, offsets->frame_state, !offsets->state_suspended);
    }
    put(ENTRY_FRAME, offsets->frame_state, offsets->state_entry);
    put(CODE, offsets->object_type, AT(CODE_TYPE));
    put(CODE, offsets->object_length, 100);
    put(CODE, offsets->code_name, AT(TEXT));
    put(CODE, offsets->code_file, AT(TEXT));
    put(CODE, offsets->code_lines, AT(LINES));
    put(TEXT, offsets->object_length, 4);
    put(TEXT, offsets->text_state, 0x19U << offsets->text_kind_bit);
    put(TEXT, offsets->text_ascii_data, 0x656d616e);
    put(LINES, offsets->object_length, 8);
    put(LINES, offsets->bytes_data, 0x0102e80102d80080);
}

/* Makes the process anew, and has @walk be of its thread. */
static struct python_layout *python_world_make(struct language_walk *walk, size_t version)
{
    struct python_layout *layout = RUNTIME_LAYOUT(&walk->runtime, struct python_layout);
    *layout = (struct python_layout){
        .runtime.elf_vaddr = AT(RUNTIME),
        .code_type.elf_vaddr = AT(CODE_TYPE),
        .loop_vaddr = UINT32_MAX,
        .offsets = python_versions[version].offsets,
    };
    walk->thread_pointer = THREAD_ID;
    walk->regs.value[REG_SP] = AT(CFRAME);
    memset(memory, 0, sizeof(memory));
    put_thread(&layout->offsets);
    put_frames(&layout->offsets);
    return layout;
}
