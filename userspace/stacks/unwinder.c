#include "stacks/unwinder.h"

#include "binaries/binary_reader.h"
#include "tables/table.h"

#include <string.h>
#include <sys/auxv.h>

struct stack_reader {
    struct stack_copy copy;
    bool passed_end; /* the last read that failed was outside the copy */
};

/* Of the word at @address, among the copy's bytes. SIZE_MAX if no far chunk has it. */
static size_t far_offset(const struct stack_copy *copy, uint64_t address)
{
    for (size_t i = 0; i < copy->far_count; i++)
        if (address - copy->far_starts[i] <= STACK_COPY_CHUNK_BYTES - sizeof(uint64_t))
            return copy->size + i * STACK_COPY_CHUNK_BYTES + (address - copy->far_starts[i]);
    return SIZE_MAX;
}

ALWAYS_INLINE bool stack_read(struct stack_reader *stack, uint64_t address, uint64_t *word)
{
    const struct stack_copy *copy = &stack->copy;
    uint64_t offset = address - copy->runtime_start;
    if (offset >= copy->size || copy->size - offset < sizeof(*word))
        offset = far_offset(copy, address);
    bool outside = offset == SIZE_MAX;
    uint64_t chunk = offset / STACK_COPY_CHUNK_BYTES;
    if (outside || (copy->unreadable_chunks && copy->unreadable_chunks[chunk])) {
        stack->passed_end = outside;
        return false;
    }
    memcpy(word, copy->bytes + offset, sizeof(*word));
    return true;
}

#define CODE_WORD_BITS 11
#define MAX_OPEN_FILES 16
#define MAX_UNREAD_OFFSETS 128
#define UNREAD_SEARCH_BYTES (32 << 10)

/*
 * Eight bytes of a binary, which saves a system call. The key is a frame word; an entry lasts
 * until another takes its place, or unwinder_forget().
 */
struct code_word {
    uint64_t frame;
    uint64_t bytes;
    bool readable;
};

/* A guarded open costs a hundred reads. The file that was opened longest ago makes room. */
struct open_files {
    uint32_t binary_ids[MAX_OPEN_FILES];
    struct binary_reader *readers[MAX_OPEN_FILES];
    size_t opened;
};

struct walk_source {
    struct stack_reader stack;
    const struct unwind_input *input;
    const struct table *table; /* of the walk's range */
    struct quick_cache *quick_cache;
    uint64_t *frames;
    bool leaf_caller_unchecked;
    bool met_unread; /* in the last search of a table */
    uint32_t searched_offset;
    struct code_word code_words[1 << CODE_WORD_BITS];
    struct open_files files;
};

#include "tables/walk.h"

struct unwinder {
    struct walk walk;
    struct quick_cache quick_cache;
};

ALWAYS_INLINE enum stop_reason walk_find_range(struct walk *walk, uint64_t runtime_pc)
{
    const struct unwind_input *input = walk->source.input;
    return input->find_code(runtime_pc, &walk->range, &walk->source.table, input->context);
}

OUTLINED bool walk_find_rule(struct walk *walk, uint32_t file_offset)
{
    walk->step.rule = table_rule(walk->source.table, file_offset);
    walk->source.searched_offset = file_offset;
    walk->source.met_unread = rule_take_unread(&walk->step.rule) && walk->source.input->met_unread;
    return !walk->source.met_unread;
}

static struct binary_reader *reader_of_range(struct walk *walk, uint64_t runtime_pc)
{
    const struct unwind_input *input = walk->source.input;
    struct open_files *files = &walk->source.files;
    for (size_t i = 0; i < MIN(files->opened, MAX_OPEN_FILES); i++)
        if (files->binary_ids[i] == walk->range.binary_id)
            return files->readers[i];

    size_t slot = files->opened++ % MAX_OPEN_FILES;
    if (files->opened > MAX_OPEN_FILES)
        binary_reader_close(files->readers[slot]);
    files->binary_ids[slot] = walk->range.binary_id;
    return files->readers[slot] =
               binary_reader_open(input->find_binary(runtime_pc, input->context));
}

static bool read_binary(struct walk *walk, uint64_t runtime_pc)
{
    uint32_t file_offset = (uint32_t)(runtime_pc - walk->range.runtime_base);
    uint64_t frame = frame_native(walk->range.binary_id, file_offset);
    struct code_word *word =
        &walk->source.code_words[frame * 0x9e3779b97f4a7c15ULL >> (64 - CODE_WORD_BITS)];
    if (word->frame != frame) {
        *word = (struct code_word){.frame = frame};
        word->readable =
            binary_reader_word(reader_of_range(walk, runtime_pc), file_offset, &word->bytes);
    }
    walk->code = word->bytes;
    return word->readable;
}

OUTLINED enum stop_reason walk_read_code(struct walk *walk, uint64_t runtime_pc)
{
    const struct unwind_input *input = walk->source.input;
    if (input->read_code)
        return input->read_code(runtime_pc, &walk->code, input->context) ? STOP_NONE : STOP_NO_CFI;
    bool has_file = input->find_binary && walk->range.binary_id &&
                    (walk->range.state == CODE_HAS_TABLE || walk->range.state == CODE_GENERATED) &&
                    code_range_has(&walk->range, runtime_pc);
    if (has_file && read_binary(walk, runtime_pc))
        return STOP_NONE;
    if (has_file && walk->depth == 1 && !walk->step.regs.interrupted && !walk->step.regs.doubts)
        walk->source.leaf_caller_unchecked = true;
    return STOP_NO_CFI;
}

OUTLINED uint64_t walk_find_real_return(struct walk *walk)
{
    const struct unwind_input *input = walk->source.input;
    for (size_t i = 0; i < input->diverted_count; i++)
        if (input->diverted_returns[i].caller_sp == walk->step.regs.value[REG_SP])
            return input->diverted_returns[i].return_pc;
    return 0;
}

OUTLINED int walk_keep_sp(struct walk *walk)
{
    walk->source.input->sps[walk->depth] = (uint32_t)walk->step.regs.value[REG_SP];
    return 0;
}

ALWAYS_INLINE struct quick_cache *walk_quick_cache(struct walk *walk)
{
    return walk->source.quick_cache;
}

ALWAYS_INLINE uint64_t *walk_frames(struct walk *walk)
{
    return walk->source.frames;
}

uint64_t user_address_mask(void)
{
    /* The first stack is at the top of the address space, and the kernel puts this on it. */
    return ~0ULL >> __builtin_clzll(getauxval(AT_RANDOM));
}

struct unwinder *unwinder_new(void)
{
    struct unwinder *unwinder = g_aligned_alloc0(1, sizeof(*unwinder), _Alignof(struct unwinder));
    unwinder->walk.source.quick_cache = &unwinder->quick_cache;
    unwinder->walk.address_mask = user_address_mask();
    return unwinder;
}

void unwinder_close_files(struct unwinder *unwinder)
{
    struct open_files *files = &unwinder->walk.source.files;
    for (size_t i = 0; i < MIN(files->opened, MAX_OPEN_FILES); i++)
        binary_reader_close(files->readers[i]);
    files->opened = 0;
}

void unwinder_forget(struct unwinder *unwinder)
{
    unwinder_close_files(unwinder);
    memset(unwinder->walk.source.code_words, 0, sizeof(unwinder->walk.source.code_words));
    memset(&unwinder->quick_cache, 0, sizeof(unwinder->quick_cache));
}

void unwinder_free(struct unwinder *unwinder)
{
    unwinder_close_files(unwinder);
    g_aligned_free(unwinder);
}

/* The cache holds only addresses that need no check, so this one must leave it. */
static void mark_leaf_caller(struct unwinder *unwinder, uint64_t *frame)
{
    volatile uint64_t *set = quick_set(&unwinder->quick_cache, *frame);
    for (int way = 0; way < QUICK_WAYS; way++)
        set[way] = 0;
    *frame |= FRAME_GUESSED;
}

/* The callers would be met one at a time, so every word that could be one is asked for now. */
static void report_unread(struct walk *walk)
{
    struct walk_source *source = &walk->source;
    uint32_t offsets[MAX_UNREAD_OFFSETS] = {source->searched_offset};
    size_t count = 1;
    uint64_t sp = walk->step.regs.value[REG_SP], word;
    for (size_t above = 0; above < UNREAD_SEARCH_BYTES && count < MAX_UNREAD_OFFSETS &&
                           stack_read(&source->stack, sp + above, &word);
         above += sizeof(word)) {
        uint64_t runtime_pc = arch_strip_pc(word, walk->address_mask) - 1;
        offsets[count] = (uint32_t)(runtime_pc - walk->range.runtime_base);
        count += code_range_has(&walk->range, runtime_pc) &&
                 table_rule(source->table, offsets[count]).kind == RULE_UNREAD;
    }
    source->input->met_unread(walk->range.runtime_start, offsets, count, source->input->context);
}

enum stop_reason unwinder_walk(struct unwinder *unwinder, const struct unwind_input *input,
                               uint64_t *frames, uint32_t *depth)
{
    struct walk *walk = &unwinder->walk;
    walk->source.input = input;
    walk->source.stack = (struct stack_reader){.copy = input->stack};
    walk->source.frames = frames;
    walk->source.leaf_caller_unchecked = walk->source.met_unread = false;
    walk->first_regs = input->regs;
    walk->entry_sp = input->entry_sp;
    walk->trampoline_pc = input->trampoline_pc;
    walk->leaf_only = input->leaf_only;
    walk->runtime = input->runtime;
    walk_begin(walk, *depth);
    walk->all_regs = input->all_regs;
    while (walk_next(walk))
        ;

    *depth = walk->depth;
    if (walk->stop == STOP_NO_TABLE && walk->source.met_unread)
        report_unread(walk);
    if (walk->source.leaf_caller_unchecked && walk->depth > 1)
        mark_leaf_caller(unwinder, &frames[1]);
    if (walk->stop == STOP_STACK_UNREADABLE && walk->source.stack.passed_end && input->stack.cut)
        return STOP_STACK_CUT;
    return walk->stop;
}
