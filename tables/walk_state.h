/*
 * A walk's state, and the hooks by which it reaches memory and tables.
 *
 * Before including this, define `struct stack_reader` and stack_read() (see step.h), and `struct
 * walk_source`, which has a member `stack` and whatever else the hooks need. Then define the hooks.
 */
#pragma once

#include "tables/code_range.h"
#include "tables/frame_size_state.h"
#include "tables/quick.h"
#include "tables/runtimes/descriptor.h"

/* The steps to a lower stack pointer, of which a loop needs one. The landmark is a recent one. */
struct descents {
    uint64_t landmark_sp;
    uint32_t landmark_depth;
    uint32_t count;
};

struct walk {
    struct code_range range; /* holds the current frame */
    uint64_t entry_sp;       /* the process's first stack pointer, or 0 */
    uint64_t address_mask;   /* covers the user address space */
    uint64_t trampoline_pc;  /* what a tracer has put in place of return addresses, or 0 */
    uint64_t code;           /* what walk_read_code() read */
    uint64_t frame;          /* the current one's word, if it is native */
    uint32_t depth;
    uint32_t first_depth;
    uint32_t tail_hints;    /* enum tail_hint; here, the verifier need not follow its values */
    uint32_t stop;          /* enum stop_reason */
    uint8_t stepper;        /* enum stepper, for the current frame */
    uint8_t leaf_stop;      /* not 0: how the walk ended when it went by the leaf's CFI */
    bool leaf_may_have_run; /* its pc is on a breakpoint, whose instruction is perhaps one byte */
    bool all_regs;
    bool leaf_only; /* a 32-bit process */
    struct descents descents;
    struct sizing sizing;
    struct walk_runtime runtime;
    struct step step;
    struct frame_regs first_regs;
    struct walk_source source;
};

/* Sets walk->range to the executable mapping that holds @runtime_pc, or says why it cannot. */
ALWAYS_INLINE enum stop_reason walk_find_range(struct walk *walk, uint64_t runtime_pc);
/* Sets walk->step.rule from walk->range's table. False if the table is not at hand. */
OUTLINED bool walk_find_rule(struct walk *walk, uint32_t file_offset);
/* Sets walk->code to the 8 bytes at @runtime_pc, or gives the reason for a walk that needs them. */
OUTLINED enum stop_reason walk_read_code(struct walk *walk, uint64_t runtime_pc);
/* The current frame's address is walk->trampoline_pc. Gives the one that it replaced, or 0. */
OUTLINED uint64_t walk_find_real_return(struct walk *walk);
/* With a runtime, for each frame: keeps the stack pointer of frame number walk->depth. */
OUTLINED int walk_keep_sp(struct walk *walk);
ALWAYS_INLINE struct quick_cache *walk_quick_cache(struct walk *walk);
/* MAX_USER_FRAMES words. */
ALWAYS_INLINE uint64_t *walk_frames(struct walk *walk);

ALWAYS_INLINE void walk_push(struct walk *walk, uint64_t frame)
{
    walk_frames(walk)[opaque(walk->depth++) % MAX_USER_FRAMES] = frame;
}
