/*
 * A sample on its way to userspace: a header, then sections of words, end to end. Only these
 * accessors know where a section is. Sections are filled in their order.
 */
#pragma once

#include "tables/context/section.h"
#include "tables/frame.h"
#include "tables/runtimes/records.h"

/* Every record of every ring starts with its kind, as a uint8_t. */
enum record_kind {
    RECORD_SAMPLE = 1,
    RECORD_DEFERRED,
    RECORD_FILE,
    RECORD_CODE,
    RECORD_HEAP,
    RECORD_NEED,
    RECORD_CPU_WANTED, /* nothing follows; see left_out_cpus.h */
};

#define MAX_KERNEL_FRAMES 127
#define TITLE_WORDS 12

/* SECTION_LANGUAGE starts with this, and goes on with struct language_entry. */
struct language_head {
    uint64_t space;     /* the address space, in which the entries' keys mean something */
    uint32_t binary_id; /* the runtime's */
    uint32_t stop;      /* enum stop_reason */
};
#define LANGUAGE_WORDS(entries) \
    ((sizeof(struct language_head) + (entries) * sizeof(struct language_entry)) / 8)

/* A struct language_code follows. */
struct code_record {
    uint8_t kind;
    uint64_t space;
    uint64_t key;
};

/* X(name, the most words) */
#define NATIVE_SECTIONS(X)                                                                       \
    X(USER_FRAMES, MAX_USER_FRAMES)  /* tables/frame.h words, leaf first */                      \
    X(KERNEL_PCS, MAX_KERNEL_FRAMES) /* addresses, leaf first */                                 \
    X(TITLE, TITLE_WORDS)            /* text, unterminated; the agent's is the program's name */ \
    X(CONTEXT, CONTEXT_WORDS(MAX_ATTRIBUTE_BYTES)) /* struct context_section */
#define SAMPLE_SECTIONS(X)                            \
    NATIVE_SECTIONS(X)                                \
    X(LANGUAGE, LANGUAGE_WORDS(MAX_LANGUAGE_ENTRIES)) \
    X(STACK_POINTERS, MAX_USER_FRAMES / 2) /* the low half of each user frame's */

enum sample_section {
#define X(name, most) SECTION_##name,
    SAMPLE_SECTIONS(X)
#undef X
    SECTION_COUNT,
};

enum thread_state {
    THREAD_RUNNING,
    THREAD_ASLEEP,
    THREAD_UNINTERRUPTIBLE,
    THREAD_RUNNABLE,
    THREAD_WAKING, /* the record is no sample, but the stack that ended some waits */
};

/* Wake-ups whose stacks were walked are numbered from FIRST_WAKER. */
enum waker_number {
    WAKER_NONE,
    WAKER_UNKNOWN,
    WAKER_INTERRUPT,
    FIRST_WAKER,
};

/* Where a sample's kernel frames were taken from. */
enum kernel_origin {
    NO_KERNEL_FRAMES,
    FROM_REGISTERS,
    FROM_TRACEPOINT,
    FROM_TIMER,
};

#define NAME_BYTES 16

struct sample_header {
    uint8_t kind;
    uint8_t stop;          /* enum stop_reason */
    uint8_t state;         /* enum thread_state */
    uint8_t kernel_origin; /* enum kernel_origin */
    uint16_t section_words[SECTION_COUNT];
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns; /* CLOCK_MONOTONIC, if asked for; of a wait, its start */
    uint64_t weight;  /* in events or nanoseconds */
    union {
        uint64_t runnable_ns; /* the part of a wait's weight that came after its thread was woken */
        uint64_t allocation;  /* in a heap profile, its ID: see bpf/probe_records.h */
    };
    uint64_t lock;        /* of a wait on a futex; it tells an address, so it is never saved */
    uint32_t waker;       /* the wake-up's number, or an enum waker_number */
    uint32_t is_outsider; /* THREAD_WAKING: it is not in the target */
    uint64_t cgroup_id;
    char process[NAME_BYTES];
    char thread[NAME_BYTES];
};
_Static_assert(sizeof(struct sample_header) == 104, "shared with BPF");

#define ADD_WORDS(name, most) +(most) /* NOLINT(bugprone-macro-parentheses) */
#define MAX_NATIVE_SAMPLE_BYTES (sizeof(struct sample_header) + 8 * (NATIVE_SECTIONS(ADD_WORDS)))

/* Sent only as far as it is used. In BPF, the other sections are in a struct language_stack. */
struct sample_record {
    struct sample_header header;
#ifdef __bpf__
    uint64_t words[NATIVE_SECTIONS(ADD_WORDS)];
#else
    uint64_t words[SAMPLE_SECTIONS(ADD_WORDS)];
#endif
};

ALWAYS_INLINE uint64_t words_before(const struct sample_header *header, enum sample_section section)
{
#define X(name, most) \
    +(SECTION_##name < section ? (uint64_t)header->section_words[SECTION_##name] : 0)
    return SAMPLE_SECTIONS(X);
#undef X
}

/* The same, with a bound for the verifier. */
ALWAYS_INLINE uint64_t section_start(const struct sample_header *header,
                                     enum sample_section section)
{
#define X(name, most) +(SECTION_##name < section ? (most) : 0)
    return section == 0 ? 0 : at_most(words_before(header, section), SAMPLE_SECTIONS(X));
#undef X
}

/* It has room for the section's most words, in a whole struct sample_record. */
#define SAMPLE_SECTION(record, section) \
    (&(record)->words[section_start(&(record)->header, section)])

ALWAYS_INLINE uint64_t sample_bytes(const struct sample_header *header)
{
    return sizeof(*header) + 8 * words_before(header, SECTION_COUNT);
}
