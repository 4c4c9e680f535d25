#include "stacks/stack_table.h"

#include "profile/intern.h"
#include "stacks/namers.h"
#include "stacks/own_frames.h"

#include <string.h>

#define MAX_KERNEL_DEPTH 512
/* With one for the stack's head. */
#define MAX_RUN_WORDS (1 + MAX_KERNEL_DEPTH + MAX_MERGED_FRAMES)
#define NO_FRAME UINT64_MAX

/* A stack's row in the profile, and its slots while an index doubles. */
#define BYTES_PER_STACK 72
/* A location's row and slots, its lines, and its part of the functions and their names. */
#define BYTES_PER_LOCATION 320

struct seen_frame {
    uint64_t word;
    uint32_t pid; /* 0 unless its kind is per_process */
    uint32_t location;
};

/* The first word of a stack's run. The numbers of its frames follow, leaf first. */
union stack_head {
    struct {
        uint16_t kernel_depth;
        uint8_t own_frames;
        bool has_guess;
    };
    uint32_t word;
};

struct stack_table {
    struct naming naming;
    GArray *frames; /* struct seen_frame */
    GArray *runs, *words;
    struct intern_index frame_index, run_index;

    /*
     * The last frame that was at each distance from the root, and its number. Stacks that come
     * together are mostly alike, so this saves most lookups. It is cleared with a change of process
     * if it holds frames that are per_process.
     */
    uint64_t recent_words[MAX_RUN_WORDS];
    uint32_t recent_numbers[MAX_RUN_WORDS];
    uint32_t recent_pid;
    size_t first_recent_of_process;
};

struct stack_table *stack_table_new(struct profile *profile, const struct name_sources *sources)
{
    struct stack_table *table = g_new0(struct stack_table, 1);
    naming_init(&table->naming, profile, sources);
    table->frames = array_of(struct seen_frame);
    table->runs = array_of(struct word_run);
    table->words = array_of(uint32_t);
    memset(table->recent_words, 0xff, sizeof(table->recent_words));
    table->first_recent_of_process = MAX_RUN_WORDS;
    return table;
}

void stack_table_free(struct stack_table *table)
{
    naming_clear(&table->naming);
    g_array_unref(table->frames);
    g_array_unref(table->runs);
    g_array_unref(table->words);
    intern_index_clear(&table->frame_index);
    intern_index_clear(&table->run_index);
    g_free(table);
}

static void look_up_frame(struct stack_table *table, size_t at, uint64_t word)
{
    const struct namer *namer = &namers[frame_kind(word)];
    struct seen_frame frame = {word, namer->per_process ? table->recent_pid : 0, 0};
    uint32_t known = table->frames->len;
    table->recent_words[at] = word;
    table->recent_numbers[at] = intern_row(&table->frame_index, table->frames, &frame,
                                           offsetof(struct seen_frame, location));
    if (table->frames->len > known && namer->first_seen)
        namer->first_seen(&table->naming, word);
    if (namer->per_process)
        table->first_recent_of_process = MIN(table->first_recent_of_process, at);
}

static inline void number_frame(struct stack_table *table, size_t at, uint64_t word)
{
    if (table->recent_words[at] != word)
        look_up_frame(table, at, word);
}

static void enter_process(struct stack_table *table, uint32_t pid)
{
    while (pid != table->recent_pid && table->first_recent_of_process < MAX_RUN_WORDS)
        table->recent_words[table->first_recent_of_process++] = NO_FRAME;
    table->recent_pid = pid;
}

static uint32_t intern_merged(struct stack_table *table, const struct walked_stack *stack)
{
    uint32_t kernel_depth = MIN(stack->kernel_depth, MAX_KERNEL_DEPTH);
    uint32_t user_depth = stack->user_depth;
    size_t user_at = MAX_RUN_WORDS - user_depth, head_at = user_at - kernel_depth - 1;
    enter_process(table, stack->pid);
    for (uint32_t i = 0; i < kernel_depth; i++)
        number_frame(table, head_at + 1 + i,
                     frame_make(FRAME_KERNEL, stack->kernel_pcs[i] - (i > 0)));
    uint64_t all_bits = 0;
    for (uint32_t i = 0; i < user_depth; i++) {
        number_frame(table, user_at + i, stack->user_frames[i]);
        all_bits |= stack->user_frames[i];
    }

    uint64_t kinds = 0;
    for (uint32_t i = 0; frame_kind(all_bits) != FRAME_NATIVE && i < user_depth; i++)
        kinds |= 1ULL << frame_kind(stack->user_frames[i]);
    for (size_t kind = 0; kinds >> kind; kind++)
        if (kinds >> kind & 1 && namers[kind].sampled)
            namers[kind].sampled(&table->naming, stack);

    union stack_head head = {{(uint16_t)kernel_depth, stack->own_frames, all_bits & FRAME_GUESSED}};
    table->recent_words[head_at] = NO_FRAME;
    table->recent_numbers[head_at] = head.word;
    return intern_run(&table->run_index, table->runs, table->words, &table->recent_numbers[head_at],
                      (uint32_t)(MAX_RUN_WORDS - head_at));
}

uint32_t stack_table_intern(struct stack_table *table, const struct walked_stack *stack)
{
    if (!stack->language)
        return intern_merged(table, stack);
    uint64_t frames[MAX_MERGED_FRAMES];
    struct walked_stack merged = *stack;
    merged.user_frames = frames;
    merged.user_depth = naming_merge_language(&table->naming, stack, frames);
    return intern_merged(table, &merged);
}

static const uint32_t *run_of(const struct stack_table *table, uint32_t stack_id)
{
    return &g_array_index(table->words, uint32_t,
                          g_array_index(table->runs, struct word_run, stack_id).first);
}

uint32_t stack_table_depth(const struct stack_table *table, uint32_t stack_id)
{
    return g_array_index(table->runs, struct word_run, stack_id).length - 1;
}

bool stack_table_has_guess(const struct stack_table *table, uint32_t stack_id)
{
    return (union stack_head){.word = *run_of(table, stack_id)}.has_guess;
}

uint64_t stack_table_finishing_bytes(const struct stack_table *table)
{
    return (uint64_t)table->runs->len * BYTES_PER_STACK + table->words->len * sizeof(uint32_t) +
           (uint64_t)table->frames->len * BYTES_PER_LOCATION;
}

/* The frames of one kind and process are named together. */
static uint64_t batch_of(const struct seen_frame *frame)
{
    return (uint64_t)frame_kind(frame->word) << 32 | frame->pid;
}

static int compare_batches(const void *a, const void *b)
{
    uint64_t left = batch_of(*(struct seen_frame *const *)a);
    uint64_t right = batch_of(*(struct seen_frame *const *)b);
    return (left > right) - (left < right);
}

static void locate_batch(struct stack_table *table, struct seen_frame **batch, size_t count)
{
    g_autofree uint64_t *words = g_new(uint64_t, count);
    g_autofree uint32_t *locations = g_new(uint32_t, count);
    for (size_t i = 0; i < count; i++)
        words[i] = batch[i]->word;
    namers[frame_kind(words[0])].locate(&table->naming, batch[0]->pid, words, count, locations);
    for (size_t i = 0; i < count; i++)
        batch[i]->location = locations[i];
}

static void locate_frames(struct stack_table *table)
{
    g_autoptr(GPtrArray) order = g_ptr_array_sized_new(table->frames->len);
    for (guint i = 0; i < table->frames->len; i++)
        g_ptr_array_add(order, &g_array_index(table->frames, struct seen_frame, i));
    g_ptr_array_sort(order, compare_batches);

    struct seen_frame **sorted = (struct seen_frame **)order->pdata;
    for (guint first = 0, end = 1; first < order->len; first = end++) {
        while (end < order->len && batch_of(sorted[end]) == batch_of(sorted[first]))
            end++;
        locate_batch(table, sorted + first, end - first);
    }
}

static uint32_t resolve_stack(struct stack_table *table, uint32_t stack_id)
{
    const uint32_t *run = run_of(table, stack_id);
    union stack_head head = {.word = run[0]};
    uint32_t locations[MAX_RUN_WORDS], depth = stack_table_depth(table, stack_id);
    for (uint32_t i = 0; i < depth; i++)
        locations[i] = g_array_index(table->frames, struct seen_frame, run[1 + i]).location;
    struct profile *profile = table->naming.profile;
    uint32_t own = own_frames_count(profile, head.own_frames, locations, head.kernel_depth);
    return profile_add_stack(profile, locations + own, depth - own);
}

uint32_t *stack_table_resolve(struct stack_table *table)
{
    locate_frames(table);
    uint32_t *resolved = g_new(uint32_t, table->runs->len + 1);
    for (guint i = 0; i < table->runs->len; i++)
        resolved[i] = resolve_stack(table, i);
    return resolved;
}
