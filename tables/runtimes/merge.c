#include "tables/runtimes/merge.h"

/* Across a switch of stacks, the distance between two frames is no frame's size. */
#define LARGEST_FRAME_BYTES (1 << 24)
#define NO_HOST UINT32_MAX

struct run {
    uint32_t first_entry, end_entry;
    uint64_t anchor;
    uint32_t host; /* a native frame */
    bool in_doubt;
};

struct merge {
    const struct merge_input *input;
    struct run runs[MAX_LANGUAGE_ENTRIES];
    uint32_t run_count;
    uint64_t *merged;
    uint32_t depth;
};

static bool is_in(const struct merge_input *input, const struct file_range *ranges, uint32_t index)
{
    uint64_t frame = input->native_frames[index];
    if (frame_kind(frame) != FRAME_NATIVE || frame_binary_id(frame) != input->binary_id)
        return false;
    for (int i = 0; i < RUNTIME_RANGES; i++)
        if (file_range_has(ranges[i], frame_file_offset(frame)))
            return true;
    return false;
}

static bool is_generated(const struct merge_input *input, uint32_t index)
{
    return frame_kind(input->native_frames[index]) == FRAME_JIT;
}

static bool is_loop(const struct merge_input *input, uint32_t index)
{
    return is_in(input, input->runtime->loops, index) ||
           ((input->runtime->flags & RUNTIME_GENERATED_IS_LOOP) && is_generated(input, index));
}

static bool is_helper(const struct merge_input *input, uint32_t index)
{
    uint32_t generated_is_not = RUNTIME_GENERATED_IS_LOOP | RUNTIME_ON_STACK;
    return is_in(input, input->runtime->helpers, index) ||
           (!(input->runtime->flags & generated_is_not) && is_generated(input, index));
}

bool merge_expects_frames(const struct merge_input *input)
{
    if (input->runtime->flags & RUNTIME_ON_STACK)
        return false;
    for (uint32_t i = 1; i < input->native_depth; i++)
        if (is_in(input, input->runtime->loops, i))
            return true;
    return false;
}

/* Frames after the last run's end, as a walk that stopped leaves them, are a run too. */
static void find_runs(struct merge *merge)
{
    const struct merge_input *input = merge->input;
    for (uint32_t first = 0, i = 0; i < input->entry_count; i++) {
        bool is_end = input->entries[i].flags & LANGUAGE_RUN_END;
        if (!is_end && i + 1 < input->entry_count)
            continue;
        uint32_t host = is_end ? input->entries[i].position - 1 : NO_HOST;
        merge->runs[merge->run_count++] = (struct run){
            .first_entry = first,
            .end_entry = i + !is_end,
            .anchor = is_end ? input->entries[i].anchor : 0,
            .host = host < input->native_depth ? host : NO_HOST,
        };
        first = i + 1;
    }
}

static uint32_t frame_holding(const struct merge_input *input, uint32_t from, uint64_t anchor)
{
    for (uint32_t i = from; i + 1 < input->native_depth; i++) {
        uint32_t size = input->native_sps[i + 1] - input->native_sps[i];
        if (size < LARGEST_FRAME_BYTES && (uint32_t)anchor - input->native_sps[i] < size)
            return i;
    }
    return NO_HOST;
}

/* How many more loops there are than runs. 0 if the runs have anchors, and need no counting. */
static int surplus_loops(const struct merge *merge)
{
    int surplus = -(int)merge->run_count;
    for (uint32_t i = 0; i < merge->run_count; i++)
        if (merge->runs[i].anchor)
            return 0;
    for (uint32_t i = 0; i < merge->input->native_depth; i++)
        surplus += is_loop(merge->input, i);
    return surplus;
}

static uint32_t next_loop(const struct merge_input *input, uint32_t from)
{
    while (from < input->native_depth && !is_loop(input, from))
        from++;
    return from < input->native_depth ? from : NO_HOST;
}

static void find_hosts(struct merge *merge)
{
    const struct merge_input *input = merge->input;
    int surplus = input->both_whole ? surplus_loops(merge) : 0;
    uint32_t from = 0;
    for (int i = 0; i < surplus; i++)
        from = next_loop(input, from) + 1;
    for (uint32_t i = 0; i < merge->run_count; i++) {
        struct run *run = &merge->runs[i];
        run->in_doubt = surplus > 1 || surplus < -1;
        if ((int)i < -surplus)
            continue;
        run->host = run->anchor ? frame_holding(input, from, run->anchor) : next_loop(input, from);
        from = run->host == NO_HOST ? from : run->host + 1;
    }
}

static void add_run(struct merge *merge, const struct run *run)
{
    for (uint32_t i = run->first_entry; i < run->end_entry; i++) {
        bool guessed = run->in_doubt || (merge->input->entries[i].flags & LANGUAGE_GUESSED);
        merge->merged[merge->depth++] =
            merge->input->language_frames[i] | (guessed ? FRAME_GUESSED : 0);
    }
}

/* Generated code that calls the loop is the interpreter's, even while that loop has no run. */
static bool is_trampoline(const struct merge_input *input, uint32_t index)
{
    return index && is_generated(input, index) && is_helper(input, index) &&
           is_loop(input, index - 1);
}

static void add_native(struct merge *merge, uint32_t *next, uint32_t end, uint64_t flags)
{
    for (; *next < end; ++*next)
        merge->merged[merge->depth++] =
            merge->input->native_frames[*next] | flags |
            (is_trampoline(merge->input, *next) ? FRAME_INTERPRETER : 0);
}

/* The next host outwards from run @index, or the end of the native frames. */
static uint32_t host_after(const struct merge *merge, uint32_t index)
{
    while (++index < merge->run_count)
        if (merge->runs[index].host != NO_HOST)
            return merge->runs[index].host;
    return merge->input->native_depth;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is written through struct merge */
uint32_t merge_frames(const struct merge_input *input, uint64_t merged[MAX_MERGED_FRAMES])
{
    struct merge merge;
    merge.input = input;
    merge.merged = merged;
    merge.run_count = merge.depth = 0;
    find_runs(&merge);
    if (!(input->runtime->flags & RUNTIME_ON_STACK))
        find_hosts(&merge);

    uint32_t next_native = 0, next_run = 0;
    for (uint32_t i = 0; i < merge.run_count; i++) {
        const struct run *run = &merge.runs[i];
        /* A loop that has no frames yet is not running any function. */
        if (run->host == NO_HOST || run->first_entry == run->end_entry)
            continue;
        uint32_t first = run->host, end = run->host + 1, most = host_after(&merge, i);
        while (first > next_native && is_helper(input, first - 1))
            first--;
        while (end < most && is_helper(input, end))
            end++;
        add_native(&merge, &next_native, first, 0);
        while (next_run <= i)
            add_run(&merge, &merge.runs[next_run++]);
        add_native(&merge, &next_native, end, FRAME_INTERPRETER);
    }
    add_native(&merge, &next_native, input->native_depth, 0);
    while (next_run < merge.run_count)
        add_run(&merge, &merge.runs[next_run++]);
    return merge.depth;
}
