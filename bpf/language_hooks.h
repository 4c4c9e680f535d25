/*
 * The language walk's hooks in the kernel: the target's memory, and the code that has been sent.
 */
#pragma once

#include "bpf/walker.h"

#define RECENT_KEYS 256

struct language_source {
    /* Keys that were found in sent_keys, which is so large that each look misses the TLB. */
    uint64_t recent_keys[RECENT_KEYS];
    uint32_t workspace;
    uint32_t binary_id; /* whose descriptor the walk holds */
    uint32_t stop;      /* enum stop_reason */
    bool from_copies;
    bool was_refused; /* room for code, so the rest of this walk copies none */
    uint64_t hint_owner;
    struct code_record record; /* last, because the walk's code goes on from it */
};

#include "tables/runtimes/steppers.h"

_Static_assert(__builtin_offsetof(struct language_walk, code) ==
                   __builtin_offsetof(struct language_walk, source.record) +
                       sizeof(struct code_record),
               "they are sent as one");

/* With the same index as the walk's workspace. */
PER_CPU_ARRAY(language_walks, struct language_walk);

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_RUNTIME_BINARIES);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(uint32_t)); /* a binary ID */
    __uint(value_size, sizeof(struct runtime_descriptor));
} runtimes SEC(".maps");

/*
 * The keys whose code has been sent, newest first. One that falls out is only sent again. Userspace
 * makes them all unknown by changing shared.key_secret.
 */
#define SENT_SETS 4096
#define SENT_WAYS 4
static uint64_t sent_keys[SENT_SETS][SENT_WAYS] __attribute__((aligned(64)));

/* So that one process cannot crowd out the others' names. Address spaces share these by hash. */
#define CODE_BUDGETS 256
#define CODE_WINDOW_SHIFT 27
static struct code_budget {
    uint64_t window, used_bytes;
} code_budgets[CODE_BUDGETS];

ALWAYS_INLINE struct language_walk *language_walk_of(uint32_t workspace)
{
    return bpf_map_lookup_elem(&language_walks, &workspace);
}

ALWAYS_INLINE bool language_read(struct language_walk *walk, void *into, uint64_t size,
                                 uint64_t address)
{
    if (settings.sweeps && walk->source.from_copies)
        return !bpf_probe_read_kernel(into, (uint32_t)size,
                                      (void *)copied_pages_locate(address, size));
    return !bpf_probe_read_user(into, (uint32_t)size, (void *)address);
}

ALWAYS_INLINE bool language_stack_word(struct language_walk *walk, uint64_t address, uint64_t *word)
{
    struct walk *native = bpf_map_lookup_elem(&workspaces, &(uint32_t){walk->source.workspace});
    return native && stack_read(&native->source.stack, address, word);
}

ALWAYS_INLINE void language_store(struct language_walk *walk, const struct language_entry *entry)
{
    struct language_stack *stack = language_stack_of(walk->source.workspace);
    if (stack)
        stack->entries[opaque(walk->count) % MAX_LANGUAGE_ENTRIES] = *entry;
}

ALWAYS_INLINE uint64_t *sent_set(uint64_t key)
{
    return sent_keys[opaque(key >> 32) % SENT_SETS];
}

ALWAYS_INLINE bool language_knows(struct language_walk *walk, uint64_t key)
{
    uint64_t *recent = &walk->source.recent_keys[opaque(key >> 32) % RECENT_KEYS];
    if (*recent == key)
        return true;
    const uint64_t *set = sent_set(key);
    if (set[0] != key && set[1] != key && set[2] != key && set[3] != key)
        return walk->source.was_refused;
    *recent = key;
    return true;
}

/* Code shares the samples' ring, so that it arrives before any sample that has its key. */
ALWAYS_INLINE bool code_has_room(uint64_t space, uint64_t size)
{
    struct code_budget *budget = &code_budgets[space % CODE_BUDGETS];
    uint64_t window = bpf_ktime_get_ns() >> CODE_WINDOW_SHIFT;
    if (budget->window != window)
        *budget = (struct code_budget){window, 0};
    if (budget->used_bytes > settings.samples_wake_bytes ||
        bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > 2 * settings.samples_wake_bytes)
        return false;
    budget->used_bytes += size;
    return true;
}

OUTLINED bool language_send_code(struct language_walk *walk, uint64_t key)
{
    if (!walk || (settings.sweeps && walk->source.from_copies && copied_pages_missed()))
        return false;
    struct code_record *record = &walk->source.record;
    uint64_t size = sizeof(*record) + __builtin_offsetof(struct language_code, bytes) +
                    at_most(code_used_bytes(&walk->code), MAX_CODE_BYTES);
    record->kind = RECORD_CODE;
    record->key = key;
    walk->source.was_refused = !code_has_room(record->space, size) ||
                               bpf_ringbuf_output(&samples, record, size, samples_wakeup());
    if (walk->source.was_refused)
        return false;
    uint64_t *set = sent_set(key);
    for (int way = SENT_WAYS - 1; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = key;
    return true;
}

/*
 * Memos, newest first. All CPUs share them without a lock: a memo's seal is a hash of its key and
 * its words, so one that is half written is not found.
 */
#define MEMO_SETS 8192
static struct sealed_memo {
    uint64_t seal;
    struct language_memo memo;
} memos[MEMO_SETS][2] __attribute__((aligned(64)));

ALWAYS_INLINE uint64_t memo_seal(uint64_t key, const struct language_memo *memo)
{
    return key_mix(key_mix(key_mix(key, memo->words[0]), memo->words[1]), memo->words[2]);
}

OUTLINED bool language_recall(struct language_walk *walk, uint64_t key, struct language_memo *memo)
{
    const struct sealed_memo *set = memos[opaque(key >> 32) % MEMO_SETS];
    for (int way = 0; walk && memo && way < 2; way++) {
        *memo = set[way].memo;
        if (set[way].seal == memo_seal(key, memo))
            return true;
    }
    return false;
}

OUTLINED int language_remember(struct language_walk *walk, uint64_t key,
                               const struct language_memo *memo)
{
    /* A memo may hold a key, and stand for its code having been sent. */
    if (!walk || !memo || walk->source.was_refused ||
        (settings.sweeps && walk->source.from_copies && copied_pages_missed()))
        return 0;
    struct sealed_memo *set = memos[opaque(key >> 32) % MEMO_SETS];
    if (set[0].seal != memo_seal(key, &set[0].memo))
        set[1] = set[0];
    set[0] = (struct sealed_memo){memo_seal(key, memo), *memo};
    return 0;
}
