#include "sampler/deferred.h"

#include "binaries/growing_table.h"

#include <string.h>

_Static_assert(STACK_CHUNK_BYTES == STACK_COPY_CHUNK_BYTES, "one bitmap serves both");

struct attempt {
    const struct deferred_record *record;
    struct files *files;
    struct file *awaited;
    bool met_runtime;
};

static const uint8_t *stack_of(const struct deferred_record *record)
{
    return (const uint8_t *)record + deferred_chunk_offset(0);
}

static const struct mapping *mappings_of(const struct deferred_record *record)
{
    return (const void *)((const uint8_t *)record + deferred_mappings_offset(record));
}

const struct sample_record *deferred_sample(const struct deferred_record *record)
{
    return (const void *)((const uint8_t *)record + deferred_sample_offset(record));
}

static const struct mapping *find_mapping(const struct deferred_record *record, uint64_t runtime_pc)
{
    const struct mapping *mappings = mappings_of(record);
    for (size_t i = 0; i < record->mapping_count; i++)
        if (runtime_pc >= mappings[i].runtime_start && runtime_pc < mappings[i].runtime_end)
            return &mappings[i];
    return NULL;
}

static void await_file(struct attempt *attempt, struct file *file, const struct mapping *mapping)
{
    attempt->awaited = file;
    file->other_pid = deferred_sample(attempt->record)->header.pid;
    file->other_start = mapping->runtime_start;
    file->other_end = mapping->runtime_end;
}

static enum stop_reason find_code(uint64_t runtime_pc, struct code_range *range,
                                  const struct table **table, void *context)
{
    struct attempt *attempt = context;
    const struct mapping *mapping = find_mapping(attempt->record, runtime_pc);
    if (!mapping)
        return attempt->record->mappings_cut ? STOP_NO_TABLE : STOP_NOT_CODE;
    if (attempt->record->leaf_only && mapping->kind == MAPPING_VDSO)
        return STOP_COMPAT_32;
    if (mapping->kind == MAPPING_ANONYMOUS) {
        mapping_to_range(mapping, &(struct file_entry){.state = CODE_GENERATED}, range);
        return STOP_NONE;
    }

    struct file *file = files_find(attempt->files, &mapping->key);
    if (!file)
        return STOP_NO_TABLE;
    if (file->entry.state == CODE_PENDING)
        await_file(attempt, file, mapping);
    if (file->entry.state == CODE_HAS_TABLE)
        *table = table_of_bytes(file->code->table);
    attempt->met_runtime |= file->entry.is_runtime;
    files_need(attempt->files, file);
    mapping_to_range(mapping, &file->entry, range);
    return code_range_has(range, runtime_pc) ? STOP_NONE : STOP_NOT_CODE;
}

static struct binary *find_binary(uint64_t runtime_pc, void *context)
{
    const struct attempt *attempt = context;
    const struct mapping *mapping = find_mapping(attempt->record, runtime_pc);
    return files_find(attempt->files, &mapping->key)->code->binary;
}

static void await_rules(uint64_t runtime_pc, const uint32_t *file_offsets, size_t count,
                        void *context)
{
    struct attempt *attempt = context;
    attempt->awaited = files_find(attempt->files, &find_mapping(attempt->record, runtime_pc)->key);
    files_want_rules(attempt->files, attempt->awaited, file_offsets, count);
}

/* The walk will end in the main program, whose file may be deleted while a library loads. */
static void need_program(const struct deferred_record *record, struct files *files)
{
    struct file *file = record->mapping_count > LISTED_PROGRAM
                            ? files_find(files, &mappings_of(record)[LISTED_PROGRAM].key)
                            : NULL;
    if (file)
        files_need(files, file);
}

/* Those of the frames from @first on. */
static void add_stack_pointers(struct sample_record *sample, const uint32_t *sps, uint32_t first)
{
    uint32_t depth = sample->header.section_words[SECTION_USER_FRAMES];
    memcpy((char *)SAMPLE_SECTION(sample, SECTION_STACK_POINTERS) + first * sizeof(*sps),
           sps + first, (depth - first) * sizeof(*sps));
    sample->header.section_words[SECTION_STACK_POINTERS] = (uint16_t)((depth + 1) / 2);
}

struct file *deferred_walk(const struct deferred_record *record, struct unwinder *unwinder,
                           struct files *files, bool awaits_rules, struct sample_record *finished)
{
    struct attempt attempt = {record, files, NULL, false};
    uint32_t sps[MAX_USER_FRAMES];
    struct unwind_input input = {
        .regs = record->regs,
        .stack = {record->chunk_starts[0], stack_of(record),
                  (size_t)record->own_chunk_count * STACK_CHUNK_BYTES, record->unreadable_chunks,
                  record->stack_cut, record->chunk_starts + record->own_chunk_count,
                  record->chunk_count - record->own_chunk_count},
        .entry_sp = record->entry_sp,
        .trampoline_pc = record->trampoline_pc,
        .diverted_returns = record->diverted_returns,
        .diverted_count = record->diverted_count,
        .leaf_only = record->leaf_only,
        .runtime = record->runtime,
        .sps = sps,
        .find_code = find_code,
        .find_binary = find_binary,
        .met_unread = awaits_rules ? await_rules : NULL,
        .context = &attempt,
    };
    const struct sample_record *begun = deferred_sample(record);
    uint32_t depth = begun->header.section_words[SECTION_USER_FRAMES];
    finished->header = begun->header;
    uint64_t *frames = SAMPLE_SECTION(finished, SECTION_USER_FRAMES);
    memcpy(frames, SAMPLE_SECTION(begun, SECTION_USER_FRAMES), depth * sizeof(uint64_t));
    finished->header.stop = unwinder_walk(unwinder, &input, frames, &depth);
    finished->header.section_words[SECTION_USER_FRAMES] = (uint16_t)depth;
    for (enum sample_section later = SECTION_USER_FRAMES + 1; later < SECTION_COUNT; later++)
        memcpy(SAMPLE_SECTION(finished, later), SAMPLE_SECTION(begun, later),
               begun->header.section_words[later] * sizeof(uint64_t));
    if (begun->header.section_words[SECTION_LANGUAGE])
        add_stack_pointers(finished, sps, begun->header.section_words[SECTION_USER_FRAMES]);
    else if (attempt.met_runtime && finished->header.stop == STOP_COMPLETE)
        finished->header.stop = STOP_RUNTIME_PENDING;
    if (attempt.awaited)
        need_program(record, files);
    return attempt.awaited;
}
