/*
 * The walker of tables/walk.h on the host, for stacks that were copied: deferred samples,
 * perf.data and tests. One thread uses an unwinder at a time.
 */
#pragma once

#include "base/scope.h"
#include "tables/code_range.h"
#include "tables/frame.h"
#include "tables/regs.h"
#include "tables/runtimes/descriptor.h"
#include "tables/stop.h"

struct binary;
struct table;

#define STACK_COPY_CHUNK_BYTES 4096

struct stack_copy {
    uint64_t runtime_start;
    const uint8_t *bytes;
    size_t size;
    const uint8_t *unreadable_chunks; /* a flag for each, or NULL if all were read */
    bool cut;                         /* the copy is not all of the stack */
    /* Chunks from elsewhere, which follow those @size bytes, and are counted after their chunks. */
    const uint64_t *far_starts;
    size_t far_count;
};

struct unwind_input {
    struct frame_regs regs;
    struct stack_copy stack;
    uint64_t entry_sp; /* the process's first stack pointer, or 0 if that is unknown */
    /* Where a return address is @trampoline_pc, one of these has the real one. */
    uint64_t trampoline_pc;
    const struct diverted_return *diverted_returns;
    size_t diverted_count;
    bool leaf_only; /* a 32-bit process */
    bool all_regs;  /* take no short cut; the frames are the same */
    struct walk_runtime runtime;
    uint32_t *sps; /* with a runtime: gets the low half of each frame's stack pointer */
    /*
     * Finds the executable mapping that holds @runtime_pc, and with CODE_HAS_TABLE its table, or
     * gives a stop reason. Until unwinder_forget(), a binary ID must always mean the same table, or
     * an extension of it.
     */
    enum stop_reason (*find_code)(uint64_t runtime_pc, struct code_range *range,
                                  const struct table **table, void *context);
    /*
     * Guesses and the leaf's caller are checked against the code's bytes, from one of these. Where
     * a file cannot be read, no guess holds, and the leaf's caller is marked as guessed.
     * @find_binary is asked about an address that has a table. @read_code is for a live process.
     */
    struct binary *(*find_binary)(uint64_t runtime_pc, void *context);
    bool (*read_code)(uint64_t runtime_pc, uint64_t *word, void *context);
    /*
     * If set, a walk that meets RULE_UNREAD stops as STOP_NO_TABLE, and this gets the offsets to
     * infer in the binary at @runtime_pc. If not, such code is walked like generated code.
     */
    void (*met_unread)(uint64_t runtime_pc, const uint32_t *file_offsets, size_t count,
                       void *context);
    void *context;
};

struct unwinder;

struct unwinder *unwinder_new(void);
void unwinder_free(struct unwinder *unwinder);
AUTOPTR_DEFINE(unwinder, unwinder_free)

/* Drops all that it has cached by binary ID. */
void unwinder_forget(struct unwinder *unwinder);

/* Appends to the *@depth words already in @frames, which has room for MAX_USER_FRAMES. */
enum stop_reason unwinder_walk(struct unwinder *unwinder, const struct unwind_input *input,
                               uint64_t *frames, uint32_t *depth);

/* Walks leave a few binaries' files open, which may keep their file systems in use. */
void unwinder_close_files(struct unwinder *unwinder);

/* Covers every address that a process on this kernel has by default. */
uint64_t user_address_mask(void);
