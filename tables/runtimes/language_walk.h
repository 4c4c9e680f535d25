/*
 * A walk of a language runtime's frames.
 *
 * A runtime's stepper is pure, and runs in BPF and on the host:
 *
 *     OUTLINED enum stop_reason name_next(struct language_walk *walk);
 *
 * It is called until it gives a reason other than STOP_NONE, at most LANGUAGE_MAX_STEPS times. Each
 * call does a small piece of work, such as one frame, and reads from at most a dozen pages. It
 * keeps all that it needs in walk->state, which starts as zeros. A call may be taken back, by
 * restoring walk->state, walk->count, walk->regs, walk->hint and the sizes in walk->code, and made
 * again. It may nest three more calls; those of the functions here count as one each, or two if
 * they are OUTLINED. The target's memory is hostile, and may be in the middle of any change.
 *
 * An interpreter with a stack of its own is walked once, after the native frames. A thread that
 * runs no language code is STOP_COMPLETE with no frames.
 *
 * With RUNTIME_ON_STACK the stepper is entered during the native walk, at each frame in generated
 * code or in the descriptor's loops, with that frame in walk->regs. walk->state lasts from one
 * entry to the next. The stepper moves walk->regs outwards, ends no run itself, and gives
 * STOP_COMPLETE at a native frame. If it has not moved them, the native walker steps the frame. Any
 * other reason ends the stack. After a native walk that failed, it is entered with a runtime_pc of
 * 0, and may find the next run above that stack pointer by other means.
 *
 * Before including this, define `struct language_source`; after, the hooks declared below.
 */
#pragma once

#include "tables/regs.h"
#include "tables/runtimes/descriptor.h"
#include "tables/runtimes/records.h"
#include "tables/stop.h"

#define LANGUAGE_MAX_STEPS 8192
#define LANGUAGE_STATE_BYTES 384
#define LANGUAGE_SCRATCH_BYTES 7296

struct language_walk {
    uint64_t load_bias; /* an ELF address of the runtime's binary, plus this, is the process's */
    /* On arm64, a thread that set it and has not left its CPU since still shows the old value. */
    uint64_t thread_pointer;
    uint64_t entry_sp; /* the process's first stack pointer */
    uint64_t key_seed; /* every key starts as this */
    /* What the last walk of this thread left here, or 0. It may be stale, so check it. */
    uint64_t hint;
    uint64_t neighbours_hint; /* that of the thread walked just before, if in this process */
    uint32_t count;           /* of entries */
    uint32_t thread_id;
    bool is_main_thread;
    bool may_have_generated_code; /* among the native frames */
    bool just_entered;            /* with RUNTIME_ON_STACK, this is a run's first call */
    bool shows_first_frame;       /* the stepper's say: a leaf in the loops keeps its symbol */
    uint32_t first_file_offset;   /* of a run's first frame in the loops; 0 in generated code */
    uint64_t state[LANGUAGE_STATE_BYTES / 8];
    struct runtime_descriptor runtime;
    struct frame_regs regs; /* where the thread was in user code; or see RUNTIME_ON_STACK above */
    /* For copies of the target's structures. A call that is taken back may have changed it. */
    uint64_t scratch[LANGUAGE_SCRATCH_BYTES / 8];
    struct language_source source;
    struct language_code code;
};

/* walk->state, as the runtime's own OVERLAY struct. */
#define LANGUAGE_STATE(walk, type)                                             \
    ({                                                                         \
        _Static_assert(sizeof(type) <= LANGUAGE_STATE_BYTES, "it has to fit"); \
        (type *)(walk)->state;                                                 \
    })

/* Something that a stepper has worked out, and that later walks are likely to want. */
struct language_memo {
    uint64_t words[3];
};

/* Copies @size bytes, from 1 to 4,096, from the target. The verifier must see a bound on @size. */
ALWAYS_INLINE bool language_read(struct language_walk *walk, void *into, uint64_t size,
                                 uint64_t address);
/* A word of the thread's stack. Words that lie together cost one read. */
ALWAYS_INLINE bool language_stack_word(struct language_walk *walk, uint64_t address,
                                       uint64_t *word);
/* Stores entry number walk->count. */
ALWAYS_INLINE void language_store(struct language_walk *walk, const struct language_entry *entry);
/* Has the code with this key been sent, or is there no point in copying it now? */
ALWAYS_INLINE bool language_knows(struct language_walk *walk, uint64_t key);
/* Sends walk->code. False if there is no room now; the key then stays unknown. */
OUTLINED bool language_send_code(struct language_walk *walk, uint64_t key);
/* A memo may be lost at any time. Make its key as one for code, so that it is never stale. */
OUTLINED bool language_recall(struct language_walk *walk, uint64_t key, struct language_memo *memo);
OUTLINED int language_remember(struct language_walk *walk, uint64_t key,
                               const struct language_memo *memo);

/*
 * A key stands for one function's code in one address space. Mix in the code's address, and
 * something that changes whenever that address is used for other code.
 */
ALWAYS_INLINE uint64_t key_mix(uint64_t key, uint64_t value)
{
    key = (key ^ value) * 0x9e3779b97f4a7c15ULL;
    return key ^ key >> 29;
}

ALWAYS_INLINE void language_reset(struct language_walk *walk)
{
    walk->count = 0;
    __builtin_memset(walk->state, 0, sizeof(walk->state));
}

/* Moves walk->regs to a caller. The native walk checks its address if @doubts is not 0. */
ALWAYS_INLINE void language_step_to(struct language_walk *walk, uint64_t return_pc, uint64_t sp,
                                    uint64_t fp, uint8_t doubts)
{
    walk->regs.runtime_pc = return_pc;
    walk->regs.value[REG_SP] = sp;
    walk->regs.value[REG_FP] = fp;
    walk->regs.known = REG_BIT(REG_SP) | REG_BIT(REG_FP);
    walk->regs.interrupted = false;
    walk->regs.doubts = doubts;
    walk->regs.words_passed = WORDS_UNKNOWN;
}

/* STOP_NONE, or STOP_TOO_DEEP. */
ALWAYS_INLINE enum stop_reason language_push(struct language_walk *walk, uint64_t key,
                                             uint32_t position, uint32_t flags)
{
    if (walk->count >= MAX_LANGUAGE_ENTRIES)
        return STOP_TOO_DEEP;
    language_store(walk, &(struct language_entry){position, flags, {key}});
    walk->count++;
    return STOP_NONE;
}

/*
 * Ends a run: the frames, perhaps none, that one native frame is running. @anchor is an address in
 * that frame, or 0 if the frame is to be found by counting (see merge.h).
 */
ALWAYS_INLINE enum stop_reason language_end_run(struct language_walk *walk, uint64_t anchor)
{
    return language_push(walk, anchor, 0, LANGUAGE_RUN_END);
}

ALWAYS_INLINE void language_begin_code(struct language_walk *walk)
{
    __builtin_memset(&walk->code, 0, offsetof(struct language_code, bytes));
    walk->code.runtime = walk->runtime.kind;
}

/*
 * Appends the target's bytes to a part, after which no earlier part may grow. What is past
 * MAX_CODE_PIECE_BYTES, or past MAX_CODE_BYTES in all, is left out. False if they are unreadable.
 */
OUTLINED bool language_copy_code(struct language_walk *walk, uint64_t part, uint64_t address,
                                 uint64_t size)
{
    if (!POINTERS_OK(walk) || part >= CODE_PARTS)
        return false;
    uint64_t used = at_most(code_used_bytes(&walk->code), MAX_CODE_BYTES);
    size =
        at_most(size < MAX_CODE_BYTES - used ? size : MAX_CODE_BYTES - used, MAX_CODE_PIECE_BYTES);
    if (size && !language_read(walk, walk->code.bytes + used, size, address))
        return false;
    walk->code.part_bytes[part] += (uint16_t)size;
    return true;
}
