#include "stacks/raw_stacks.h"

#include "binaries/binary.h"
#include "profile/intern.h"
#include "stacks/jit_symbols.h"
#include "stacks/kernel_symbols.h"
#include "stacks/own_frames.h"
#include "tables/frame.h"
#include "tables/table.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_RAW_KERNEL_FRAMES 512
#define RELEASE_STEP_BYTES ((uintptr_t)256 << 10)
#define SEEN_BITS_SHIFT 19
#define SEEN_BITS (1U << SEEN_BITS_SHIFT)
/* A stack's row and its slots while an index doubles. Its frames replace its larger raw words. */
#define BYTES_PER_STACK 72
/* A location's row and slots, its lines, and its part of the functions and their names. */
#define BYTES_PER_LOCATION 320

/* Stored only as far as it is used. */
struct raw_stack {
    uint32_t jit_pid; /* generated code means something only in its process */
    uint16_t kernel_depth;
    bool from_tracepoint, from_timer;
    uint64_t words[MAX_RAW_KERNEL_FRAMES + MAX_USER_FRAMES]; /* the kernel's, then the user's */
};

struct code_mapping {
    uint32_t binary_id;
    uint32_t mapping;
};

/* A kernel address (KERNEL_PID) or one in generated code. These are named in batches. */
struct loose_address {
    uint64_t pid;
    uint64_t address;
    uint32_t location;
};
#define LOOSE_KEY_BYTES offsetof(struct loose_address, location)
#define KERNEL_PID UINT64_MAX

struct raw_stacks {
    struct profile *profile;
    struct collector_sources sources;
    GArray *runs, *words, *mappings, *loose;
    struct intern_index run_index, mapping_index, loose_index;
    /* A bit for each frame's hash, from which the number of distinct frames follows. */
    uint32_t seen_count;
    uint64_t seen[SEEN_BITS / 64];
};

struct raw_stacks *raw_stacks_new(struct profile *profile, const struct collector_sources *sources)
{
    struct raw_stacks *stacks = g_new0(struct raw_stacks, 1);
    stacks->profile = profile;
    stacks->sources = *sources;
    stacks->runs = array_of(struct word_run);
    stacks->words = array_of(uint32_t);
    stacks->mappings = array_of(struct code_mapping);
    stacks->loose = array_of(struct loose_address);
    profile->release_binary = binary_unref;
    return stacks;
}

void raw_stacks_free(struct raw_stacks *stacks)
{
    g_array_unref(stacks->runs);
    g_array_unref(stacks->words);
    g_array_unref(stacks->mappings);
    g_array_unref(stacks->loose);
    intern_index_clear(&stacks->run_index);
    intern_index_clear(&stacks->mapping_index);
    intern_index_clear(&stacks->loose_index);
    g_free(stacks);
}

static uint32_t add_mapping(struct profile *profile, struct code_source code)
{
    struct profile_mapping mapping = {
        .path = profile_intern(profile, code.path),
        .kind = CODE_NATIVE,
        .elf_vaddr_end = (uint64_t)UINT32_MAX + 1,
    };
    if (code.binary) {
        size_t count;
        const struct table_segment *segments = table_segments(binary_table(code.binary), &count);
        mapping.binary = binary_ref(code.binary);
        mapping.build_id = profile_intern(profile, binary_build_id(code.binary));
        if (count) {
            mapping.elf_vaddr_start = segments[0].elf_vaddr;
            mapping.elf_vaddr_end = segments[count - 1].elf_vaddr + segments[count - 1].size;
            mapping.file_offset = segments[0].file_offset;
        }
    }
    return profile_add_mapping(profile, &mapping);
}

static uint32_t find_mapping(struct raw_stacks *stacks, uint32_t binary_id)
{
    uint32_t known = stacks->mappings->len;
    uint32_t row = intern_row(&stacks->mapping_index, stacks->mappings,
                              &(struct code_mapping){.binary_id = binary_id}, sizeof(binary_id));
    struct code_mapping *code = &g_array_index(stacks->mappings, struct code_mapping, row);
    if (row == known)
        code->mapping = add_mapping(stacks->profile,
                                    stacks->sources.find_code(binary_id, stacks->sources.context));
    return code->mapping;
}

static struct loose_address *find_loose(struct raw_stacks *stacks, uint64_t pid, uint64_t address)
{
    uint32_t row = intern_row(&stacks->loose_index, stacks->loose,
                              &(struct loose_address){pid, address, 0}, LOOSE_KEY_BYTES);
    return &g_array_index(stacks->loose, struct loose_address, row);
}

static void mark_seen(struct raw_stacks *stacks, uint64_t word)
{
    uint64_t bit = word * 0x9e3779b97f4a7c15ULL >> (64 - SEEN_BITS_SHIFT), mask = 1ULL << bit % 64;
    stacks->seen_count += !(stacks->seen[bit / 64] & mask);
    stacks->seen[bit / 64] |= mask;
}

uint64_t raw_stacks_finishing_bytes(const struct raw_stacks *stacks)
{
    /* Linear counting: n distinct frames leave a share exp(-n / bits) of the bits clear. */
    double distinct = -log1p(-(double)stacks->seen_count / (SEEN_BITS + 1.0)) * SEEN_BITS;
    return (uint64_t)stacks->runs->len * BYTES_PER_STACK +
           (uint64_t)MAX(distinct, stacks->loose->len) * BYTES_PER_LOCATION;
}

/* Notes what a new stack refers to. A binary may be forgotten long before the recording ends. */
static void note_frames(struct raw_stacks *stacks, const struct raw_stack *stack, uint32_t depth)
{
    uint32_t last_id = 0;
    for (uint32_t i = 0; i < depth; i++) {
        uint64_t word = stack->words[i];
        mark_seen(stacks, word);
        if (i < stack->kernel_depth) {
            guint known = stacks->loose->len;
            find_loose(stacks, KERNEL_PID, word);
            if (stacks->loose->len > known)
                kernel_symbols_note(stacks->sources.kernel, word);
        } else if (word & FRAME_JIT) {
            find_loose(stacks, stack->jit_pid, frame_jit_runtime_pc(word));
        } else if (frame_binary_id(word) != last_id) {
            last_id = frame_binary_id(word);
            find_mapping(stacks, last_id);
        }
    }
}

uint32_t raw_stacks_add(struct raw_stacks *stacks, const struct walked_sample *sample)
{
    struct raw_stack stack;
    stack.jit_pid = 0;
    stack.kernel_depth = MIN(sample->kernel_depth, MAX_RAW_KERNEL_FRAMES);
    stack.from_tracepoint = sample->from_tracepoint;
    stack.from_timer = sample->from_timer;
    uint32_t depth = 0;
    for (; depth < stack.kernel_depth; depth++)
        stack.words[depth] = sample->kernel_pcs[depth] - (depth > 0);
    uint64_t flags = 0;
    for (uint32_t i = 0; i < MIN(sample->user_depth, MAX_USER_FRAMES); i++)
        flags |= stack.words[depth++] = sample->user_frames[i];
    if (flags & FRAME_JIT) {
        stack.jit_pid = sample->pid;
        if (stacks->sources.jit)
            jit_symbols_watch(stacks->sources.jit, sample->pid, sample->user_frames,
                              sample->user_depth);
    }

    uint32_t known = stacks->runs->len;
    uint32_t number = intern_run(&stacks->run_index, stacks->runs, stacks->words,
                                 (const uint32_t *)&stack, 2 + 2 * depth);
    if (number == known)
        note_frames(stacks, &stack, depth);
    return number;
}

static int compare_pids(const void *a, const void *b)
{
    const struct loose_address *left = *(struct loose_address *const *)a;
    const struct loose_address *right = *(struct loose_address *const *)b;
    return (left->pid > right->pid) - (left->pid < right->pid);
}

/* Names @count addresses of one process, or of the kernel. */
static void name_batch(struct raw_stacks *stacks, struct loose_address **batch, size_t count)
{
    g_autofree uint64_t *addresses = g_new(uint64_t, count);
    g_autofree uint32_t *locations = g_new(uint32_t, count);
    for (size_t i = 0; i < count; i++)
        addresses[i] = batch[i]->address;
    if (batch[0]->pid == KERNEL_PID)
        kernel_symbols_name(stacks->sources.kernel, stacks->profile, addresses, count, locations);
    else
        jit_symbols_name(stacks->sources.jit, stacks->profile, (uint32_t)batch[0]->pid, addresses,
                         count, locations);
    for (size_t i = 0; i < count; i++)
        batch[i]->location = locations[i];
}

static void name_loose_addresses(struct raw_stacks *stacks)
{
    g_autoptr(GPtrArray) order = g_ptr_array_sized_new(stacks->loose->len);
    for (guint i = 0; i < stacks->loose->len; i++)
        g_ptr_array_add(order, &g_array_index(stacks->loose, struct loose_address, i));
    g_ptr_array_sort(order, compare_pids);

    struct loose_address **sorted = (struct loose_address **)order->pdata;
    for (guint first = 0, end = 0; first < order->len; first = end) {
        while (end < order->len && sorted[end]->pid == sorted[first]->pid)
            end++;
        name_batch(stacks, sorted + first, end - first);
    }
}

static uint32_t native_location(struct raw_stacks *stacks, uint64_t frame)
{
    uint32_t mapping = find_mapping(stacks, frame_binary_id(frame));
    const struct binary *binary = profile_mapping(stacks->profile, mapping)->binary;
    uint64_t address = frame_file_offset(frame);
    /* A mapping is whole pages, so it can hold bytes that no segment does. They have no name. */
    if (binary && !table_elf_vaddr(binary_table(binary), frame_file_offset(frame), &address))
        address = profile_mapping(stacks->profile, mapping)->elf_vaddr_end;
    return profile_add_location(stacks->profile, mapping, address, frame & FRAME_GUESSED);
}

static uint32_t resolve_stack(struct raw_stacks *stacks, struct word_run run)
{
    struct raw_stack stack;
    memcpy(&stack, &g_array_index(stacks->words, uint32_t, run.first),
           run.length * sizeof(uint32_t));
    uint32_t locations[G_N_ELEMENTS(stack.words)];
    uint32_t depth = 0;
    for (uint32_t i = 0; i < run.length / 2 - 1; i++) {
        uint64_t word = stack.words[i];
        if (i < stack.kernel_depth) {
            locations[depth++] = find_loose(stacks, KERNEL_PID, word)->location;
        } else if (word & FRAME_JIT) {
            locations[depth++] =
                find_loose(stacks, stack.jit_pid, frame_jit_runtime_pc(word))->location;
        } else {
            locations[depth++] = native_location(stacks, word);
        }
    }
    uint32_t ours = 0;
    if (stack.from_tracepoint)
        ours = tracing_frames(stacks->profile, locations, stack.kernel_depth);
    if (stack.from_timer)
        ours = timer_frames(stacks->profile, locations, stack.kernel_depth);
    return profile_add_stack(stacks->profile, locations + ours, depth - ours);
}

/* So that a stack is never in memory in both forms. @done is the address reached last time. */
static void release_words(GArray *words, size_t end, uintptr_t *done)
{
    uintptr_t from =
        MAX(*done, ((uintptr_t)words->data + RELEASE_STEP_BYTES - 1) & -RELEASE_STEP_BYTES);
    uintptr_t to = (uintptr_t)&g_array_index(words, uint32_t, end) & -RELEASE_STEP_BYTES;
    if (to > from)
        madvise((void *)from, to - from, MADV_DONTNEED);
    *done = to;
}

uint32_t *raw_stacks_resolve(struct raw_stacks *stacks)
{
    name_loose_addresses(stacks);
    uint32_t *resolved = g_new(uint32_t, stacks->runs->len + 1);
    uintptr_t released = 0;
    for (guint i = 0; i < stacks->runs->len; i++) {
        struct word_run run = g_array_index(stacks->runs, struct word_run, i);
        release_words(stacks->words, run.first, &released);
        resolved[i] = resolve_stack(stacks, run);
    }
    return resolved;
}
