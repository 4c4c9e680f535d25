/* What a walk of HotSpot's frames keeps between steps, and how it reads the target's structures. */
#pragma once

#include "tables/runtimes/java/layout.h"
#include "tables/runtimes/language_walk.h"

#define JAVA_MAX_HEAPS 4
#define JAVA_MAX_CALLERS 8
/* Of a frame, and so between any two addresses that belong to one. */
#define JAVA_MAX_FRAME_BYTES (1 << 20)
/* A method has at most 255 words of arguments. */
#define JAVA_MAX_ARGUMENT_BYTES (258 * 8)
#define JAVA_MAX_CACHE_BYTES (1ULL << 31)

enum java_stage {
    JAVA_RECALL_SITE,
    JAVA_FIND_BLOB,
    JAVA_FIND_PLACE,
    JAVA_JUDGE_SITE,
    JAVA_FIND_SCOPE,
    JAVA_FIND_METHOD,
    JAVA_SEND_METHOD,
    JAVA_ADD_FRAME,
    JAVA_LIST_CALLERS,
    JAVA_TRY_CALLER,
    JAVA_FIND_THREAD,
    JAVA_FIND_CHUNK,
};

enum java_site_kind {
    JAVA_INTERPRETED,
    JAVA_CALL_STUB, /* where Java code returns to the native code that called it */
    JAVA_COMPILED,
    JAVA_STUB,
};

enum java_site_flag {
    JAVA_AFTER_CALL = 1,
    JAVA_EXACT = 2,      /* the compiler has described this very address */
    JAVA_IN_WRAPPER = 4, /* of a native method */
    JAVA_HAS_PUSHED = 8, /* two words, around a call of native code */
};

/* What an address in the code cache is, and its innermost method. Or an outer scope's method. */
struct OVERLAY java_site {
    uint64_t method_key;
    uint32_t blob_distance; /* back from the address */
    uint32_t blob_identity;
    uint32_t outer_scope; /* 0 unless the method was inlined */
    uint16_t position;
    uint8_t kind;  /* enum java_site_kind */
    uint8_t flags; /* enum java_site_flag */
};
_Static_assert(sizeof(struct java_site) == sizeof(struct language_memo), "it is kept as one");

/* What a frame may be, given how it was reached. With none, it is a Java call's caller. */
enum java_trust {
    JAVA_GIVEN = 1,         /* anything: the native walk or the JVM has said so */
    JAVA_ANY_CALL = 2,      /* a call to a stub, which the compilers do not describe */
    JAVA_MAY_BE_NATIVE = 4, /* outside the code cache */
    JAVA_IS_RUNNING = 8,    /* the interpreter's leaf, whose position is in a register */
    JAVA_GUESS = 16,        /* its frames are to be marked */
    JAVA_SEARCHED = 32,     /* and so are its caller's */
};

struct java_caller {
    uint64_t runtime_pc, sp, fp, trust;
};

struct java_heap {
    uint64_t address, low, high;
};

struct OVERLAY java_state {
    uint8_t stage; /* enum java_stage */
    uint8_t trust; /* enum java_trust, of this frame */
    uint8_t heap_count;
    bool is_first_scope; /* whose method is a part of the site */
    uint8_t shape;       /* enum java_shape, of this frame */
    bool is_first_site;  /* of this run */
    bool has_had_run;
    bool is_stray; /* this run was found by an anchor */
    bool knows_epoch;
    bool has_missed;      /* a read has failed, so what was worked out is not to be trusted */
    uint32_t first_count; /* of entries, before this run */
    uint32_t scope;
    uint32_t blob_identity;
    uint64_t blob; /* whose header is in the scratch space */
    struct java_site site;
    uint64_t memo_key; /* for the site, once its method has a key */
    uint64_t method;   /* a Method, and then its ConstMethod */
    uint64_t method_memo_key;
    uint64_t epoch;
    uint64_t bcp; /* the address of an interpreted frame's bytecode */
    uint64_t sender_sp;
    uint64_t wrapper; /* the JavaCallWrapper of the last run, or 0 */

    /* The last frame whose caller was not certain. See callers.h. */
    struct {
        uint64_t runtime_pc, fp;
        uint64_t slot, end_slot; /* of the search */
        uint32_t count;          /* of entries, up to that frame's own */
        uint8_t next, callers;
        uint8_t unproven_frames;
        uint8_t search_trust;
    } edge;

    struct {
        uint64_t next; /* the address of a pointer to one */
        uint32_t left;
    } threads;

    /* See continuations.h. */
    struct {
        uint64_t entry_fp, chunk;
        uint64_t end; /* of the chunk's frames; 0 while the walk is on the stack */
        uint8_t form;
        bool is_first;
        bool may_be_changing;
    } chunks;
};

/* A step that is taken back writes the same here when it is made again. */
struct OVERLAY java_scratch {
    uint64_t word;
    struct language_memo memo;
    struct java_heap heaps[JAVA_MAX_HEAPS];
    struct java_caller callers[JAVA_MAX_CALLERS];
    uint64_t code[4];
    uint8_t numbers[16];
    uint64_t method[JAVA_METHOD_COPY_BYTES / 8 + 1];
    uint64_t blob[JAVA_BLOB_COPY_BYTES / 8 + 1];
};
_Static_assert(sizeof(struct java_scratch) <= LANGUAGE_SCRATCH_BYTES, "it has to fit");

ALWAYS_INLINE struct java_state *java_state(struct language_walk *walk)
{
    return LANGUAGE_STATE(walk, struct java_state);
}

ALWAYS_INLINE struct java_scratch *java_scratch(struct language_walk *walk)
{
    return (struct java_scratch *)walk->scratch;
}

ALWAYS_INLINE const struct java_layout *java_layout(const struct language_walk *walk)
{
    return RUNTIME_LAYOUT(&walk->runtime, const struct java_layout);
}

ALWAYS_INLINE enum stop_reason java_go(struct language_walk *walk, enum java_stage stage)
{
    java_state(walk)->stage = stage;
    return STOP_NONE;
}

/*
 * The unsigned number of 1 to 8 bytes at @address, or 0 if it is unreadable. Any page can be, for a
 * while: the kernel swaps pages out, and unmaps them to learn which NUMA node uses them.
 */
OUTLINED uint64_t java_read(struct language_walk *walk, uint64_t address, uint64_t size)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint64_t *word = &java_scratch(walk)->word;
    *word = 0;
    if (language_read(walk, word, (opaque(size - 1) & 7) + 1, address))
        return *word;
    java_state(walk)->has_missed = true;
    return 0;
}

ALWAYS_INLINE uint64_t java_global(struct language_walk *walk, uint32_t elf_vaddr)
{
    return java_read(walk, walk->load_bias + elf_vaddr, 8);
}

/* 0 if it is unreadable. Going downwards costs a read. */
OUTLINED uint64_t java_stack(struct language_walk *walk, uint64_t address)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint64_t *word = &java_scratch(walk)->word;
    return language_stack_word(walk, address, word) ? *word : 0;
}

/* A field of a copy that has @bytes, a power of two. No field lies across two words. */
ALWAYS_INLINE uint64_t java_field(const uint64_t *copy, uint64_t bytes, uint64_t offset)
{
    return copy[opaque(offset / 8) & (bytes / 8 - 1)] >> 8 * (offset & 7);
}

/* 0 if the walk has lost it. */
ALWAYS_INLINE uint64_t java_register(const struct language_walk *walk, uint64_t reg)
{
    reg &= REG_COUNT - 1;
    return walk->regs.value[reg] & -(uint64_t)(walk->regs.known >> reg & 1);
}
