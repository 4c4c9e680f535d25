#include "import/user_stack.h"

#include "binaries/growing_table.h"
#include "tables/table.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "import/x86_64/perf_regs.h"
#else
#include "import/aarch64/perf_regs.h"
#endif

#define WORD sizeof(uint64_t)
#define CACHE_LINE_BYTES 64
#define LARGE_CODE_BYTES (4 << 20)

struct lookup {
    struct mapped_files *files;
    const struct process *process;
    struct user_stack *stack;
};

bool user_stack_knows_arch(const char *arch)
{
    return g_str_equal(arch, PERF_ARCH);
}

/*
 * perf's list of the files that had samples may be absent or partial. A process's large libraries
 * take the longest to load and are seldom idle, so they need not wait for each other.
 */
static void expect_large_files(const struct lookup *lookup)
{
    const GArray *mappings = lookup->process->mappings;
    for (unsigned i = 0; i < mappings->len; i++) {
        const struct task_mapping *mapping = &g_array_index(mappings, struct task_mapping, i);
        if (mapping->file && mapping->runtime_end - mapping->runtime_start >= LARGE_CODE_BYTES)
            mapped_files_expect(lookup->files, mapping->file);
    }
}

/* A compiler's frame pointer is a better guide to generated code than what we infer from it. */
static bool has_cfi(const struct table *table, const struct code_range *range, uint64_t runtime_pc)
{
    struct unwind_rule rule = table_rule(table, (uint32_t)(runtime_pc - range->runtime_base));
    return rule.kind != RULE_NONE && !(rule.flags & RULE_GUESSED);
}

static enum stop_reason find_code(uint64_t runtime_pc, struct code_range *range,
                                  const struct table **table, void *context)
{
    const struct lookup *lookup = context;
    const struct task_mapping *mapping = process_find_mapping(lookup->process, runtime_pc);
    if (!mapping)
        return STOP_NOT_CODE;
    *range = (struct code_range){.runtime_start = mapping->runtime_start,
                                 .size = mapping->runtime_end - mapping->runtime_start,
                                 .runtime_base = mapping->runtime_base,
                                 .state = CODE_GENERATED};
    *table = NULL;
    if (mapping->file) {
        if (mapping->file->state == CODE_PENDING)
            expect_large_files(lookup);
        mapped_files_load(lookup->files, mapping->file);
        const struct binary_entry *code = mapping->file->code;
        range->binary_id = code && mapping->file->state != CODE_GENERATED ? code->id : 0;
        range->state = mapping->file->state;
        *table = code && range->state == CODE_HAS_TABLE ? table_of_bytes(code->table) : NULL;
        if (*table && mapping->file->is_injected && !has_cfi(*table, range, runtime_pc))
            range->state = CODE_GENERATED;
    }
    return STOP_NONE;
}

static struct binary *find_binary(uint64_t runtime_pc, void *context)
{
    const struct lookup *lookup = context;
    return process_find_mapping(lookup->process, runtime_pc)->file->code->binary;
}

static void want_rules(uint64_t runtime_pc, const uint32_t *file_offsets, size_t count,
                       void *context)
{
    const struct lookup *lookup = context;
    unread_code_want(lookup->stack->unread,
                     process_find_mapping(lookup->process, runtime_pc)->file->code, file_offsets,
                     count);
    lookup->stack->met_unread = true;
}

static bool read_reg(const struct perf_record *record, unsigned number, uint64_t *value)
{
    uint64_t mask = record->sample.event->attr.sample_regs_user;
    uint64_t before = (uint64_t)__builtin_popcountll(mask & ((1ULL << number) - 1));
    *value = span_uint(record->parts[PART_REGS], before * WORD, WORD);
    return mask >> number & 1;
}

static bool read_regs(const struct perf_record *record, struct frame_regs *regs)
{
    regs->interrupted = true;
    for (unsigned reg = 0; reg < REG_COUNT; reg++)
        regs->known |=
            read_reg(record, perf_reg_numbers[reg], &regs->value[reg]) ? REG_BIT(reg) : 0;
    return record->sample.regs_abi != PERF_SAMPLE_REGS_ABI_NONE &&
           read_reg(record, PERF_PC, &regs->runtime_pc) && regs->known & REG_BIT(REG_SP);
}

static enum stop_reason walk_copy(struct user_stack *stack, const struct unwind_input *input)
{
    /* The copy has left the cache while it was sorted, and a walk's reads depend on each other. */
    for (size_t offset = 0; offset < input->stack.size; offset += CACHE_LINE_BYTES)
        __builtin_prefetch(input->stack.bytes + offset);
    return unwinder_walk(stack->unwinder, input, stack->frames, &stack->depth);
}

/* The kernel follows the frame pointer even through code that keeps none; the tables tell. */
static enum stop_reason follow_chain(struct user_stack *stack, struct lookup *lookup,
                                     struct span chain)
{
    uint64_t flags = 0;
    for (struct cursor cursor = cursor_over(chain); cursor_left(&cursor) >= WORD;) {
        if (stack->depth == MAX_USER_FRAMES)
            return STOP_TOO_DEEP;
        uint64_t runtime_pc = (cursor_u64(&cursor) & user_address_mask()) - (stack->depth > 0);
        struct code_range range;
        const struct table *table;
        if (find_code(runtime_pc, &range, &table, lookup) != STOP_NONE ||
            range.state == CODE_PENDING)
            break;
        if (range.state == CODE_GENERATED) {
            stack->frames[stack->depth++] = generated_frame(&range, runtime_pc) | flags;
            continue;
        }

        uint32_t file_offset = (uint32_t)(runtime_pc - range.runtime_base);
        stack->frames[stack->depth++] = frame_native(range.binary_id, file_offset) | flags;
        struct unwind_rule rule = table ? table_rule(table, file_offset) : (struct unwind_rule){0};
        if (rule.kind == RULE_UNREAD)
            want_rules(runtime_pc, &file_offset, 1, lookup);
        if (rule.kind == RULE_OUTERMOST)
            return STOP_COMPLETE;
        flags = rule_keeps_frame_pointer(&rule) ? 0 : FRAME_GUESSED;
    }
    return STOP_CHAIN_ENDED;
}

enum stop_reason user_stack_find(struct user_stack *stack, const struct perf_record *record,
                                 const struct thread *thread, struct span chain)
{
    struct process *process = thread->process;
    struct lookup lookup = {stack->files, process, stack};
    struct span copy = record->parts[PART_STACK];
    struct unwind_input input = {
        .leaf_only = record->sample.regs_abi == PERF_SAMPLE_REGS_ABI_32,
        .find_code = find_code,
        .find_binary = find_binary,
        .met_unread = want_rules,
        .context = &lookup,
    };
    bool has_regs = read_regs(record, &input.regs);
    uint64_t leaf_pc = has_regs ? input.regs.runtime_pc : span_uint(chain, 0, WORD);
    bool in_user = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
    stack->depth = 0;
    stack->met_unread = false;

    /* Inside exec the old registers meet the new mappings, and after exit there are none. */
    bool between_programs = process->starting && !process_find_mapping(process, leaf_pc);
    if (!in_user && (leaf_pc == 0 || between_programs || (thread->exited && copy.size == 0)))
        return STOP_KERNEL_ONLY;
    process->starting = false;

    if (has_regs && record->sample.event->attr.sample_type & PERF_SAMPLE_STACK_USER) {
        input.stack = (struct stack_copy){input.regs.value[REG_SP], copy.bytes, copy.size,
                                          .cut = record->sample.stack_cut};
        return walk_copy(stack, &input);
    }
    struct span leaf = {(const uint8_t *)&record->sample.runtime_pc, in_user ? WORD : 0};
    return follow_chain(stack, &lookup, chain.size ? chain : leaf);
}
