/*
 * What a uprobe does when it is hit: its cookie.
 *
 * A function's first instruction also runs when the function jumps back to it, which is no call.
 * So such a jump leaves a mark, and the probe at the entry takes the mark instead of counting.
 * Where the jump may go elsewhere, a probe there takes the mark too.
 */
#pragma once

#include "tables/types.h"

/* A probe has a set of these, done in this order. */
enum probe_role {
    PROBE_TAKES_MARK = 1,
    PROBE_COUNTS = 2, /* unless it took a mark */
    PROBE_LEAVES_MARK = 4,
};

/* An allocator's function, by its arguments and result. */
enum heap_call {
    HEAP_NO_CALL,
    HEAP_FREE,           /* (block) */
    HEAP_MUNMAP,         /* (address, size) */
    HEAP_RETURN,         /* a return probe: one of those below has returned */
    HEAP_NEW_RETURN,     /* at or just before a return instruction of `operator new` */
    HEAP_NEW,            /* (size); it may throw, so it must have no return probe */
    HEAP_MALLOC,         /* (size) */
    HEAP_CALLOC,         /* (count, size) */
    HEAP_MEMALIGN,       /* (alignment, size) */
    HEAP_POSIX_MEMALIGN, /* (&block, alignment, size) */
    HEAP_REALLOC,        /* (block, size) */
    HEAP_REALLOCARRAY,   /* (block, count, size) */
    HEAP_MMAP,           /* (address, size, protection, flags) */
    HEAP_MREMAP,         /* (address, old size, size) */
};

/* How the kernel deals with a hit, which decides what that costs. */
enum trap_kind {
    TRAP_EMULATED, /* it does the displaced instruction's work itself */
    TRAP_STEPPED,  /* it runs a copy of that instruction, and traps again */
    TRAP_RETURN,   /* it has replaced the return address */
    TRAP_KIND_COUNT,
};

/* When a probe counts. A file's probes may start in every process: see sampler/targets.h. */
enum probe_phase {
    PHASE_ALWAYS,
    PHASE_FILE_WIDE,
    PHASE_NARROWED,
};

union probe_cookie {
    struct {
        /* Of the site. */
        uint64_t roles : 3;
        uint64_t pushed_bytes : 4; /* by the instruction, on its way to the entry */
        uint64_t heap_call : 4;
        uint64_t trap : 2;
        uint64_t past_entry_bytes : 7;
        uint64_t value_reg : 5;    /* which holds the first argument here, or the result */
        uint64_t popped_bytes : 8; /* between here and the return instruction */
        uint64_t condition : 5;    /* 0, or the hit counts only if this holds: 16 plus x86's code */
        /* Of one attachment. */
        uint64_t phase : 2;
        uint64_t pid : 23; /* 0 for every process */
    };
    uint64_t word;
};
_Static_assert(sizeof(union probe_cookie) == 8, "a uprobe's cookie");

#define MAX_PAST_ENTRY_BYTES 127
