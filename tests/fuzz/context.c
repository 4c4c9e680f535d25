/*
 * The input is a process's memory, which starts with its context's header and two thread-locals. It
 * is also tried as a payload, and as an ELF file.
 */
#include "tests/unit/language_world.h"

#include "stacks/context_labels.h"
#include "stacks/process_context.h"
#include "tables/context/step.h"

#include <libelf.h>
#include <stdlib.h>

static struct language_walk walk;

static const struct context_section *read_context(const uint8_t *data, size_t size)
{
    g_autoptr(GHashTable) codes =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    walk.source.memory = data;
    walk.source.memory_bytes = size;
    walk.source.codes = codes;
    walk.thread_pointer = MEMORY_START + sizeof(struct process_header);
    struct context_read *read = context_read_of(&walk);
    context_reset(read);
    read->header = MEMORY_START;
    read->places[CONTEXT_THREAD_RECORD].thread_record.form = THREAD_LOCAL_FIXED;
    read->places[CONTEXT_GO_LABELS] =
        (struct context_places){.go_g = {.form = THREAD_LOCAL_FIXED, .offset = 8},
                                .go_curg_offset = 8,
                                .go_labels_offset = 8,
                                .go_strings_size = 4096};
    for (int steps = 1; context_next(&walk); steps++)
        g_assert(steps < CONTEXT_MAX_STEPS);
    g_assert(read->section.attributes.size <= MAX_ATTRIBUTE_BYTES);
    return &read->section;
}

static void check_labels(const struct profile *profile, uint32_t set)
{
    struct label_span labels = labels_in(profile, set);
    g_assert(labels.count <= MAX_RESOURCE_LABELS + MAX_THREAD_LABELS);
    for (const struct label *at = labels.at; at && at < labels.at + labels.count; at++) {
        g_assert(at->key >= LABEL_KEY_COUNT || label_info(at->key)->traits & LABEL_OF_SERVICE);
        g_assert(at == labels.at || at[-1].key != at->key);
        g_assert(g_utf8_validate(profile_string(profile, at->key), -1, NULL));
        g_assert(g_utf8_validate(profile_string(profile, at->text), -1, NULL));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autoptr(profile) profile = profile_new();
    g_autoptr(GVariant) decoded = process_context_parse(data, size);
    struct process_labels process = process_labels_make(profile, decoded);
    const struct context_section *section = read_context(data, size);
    const struct thread_context contexts[] = {
        {section->ids, &process, section->attributes.source, section->attributes.bytes,
         section->attributes.size},
        {section->ids, &process, CONTEXT_THREAD_RECORD, data, size},
        {section->ids, NULL, CONTEXT_GO_LABELS, data, size},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(contexts); i++) {
        struct profile_sample sample = {0};
        context_labels_add(profile, &contexts[i], &sample);
        check_labels(profile, sample.labels);
    }
    process_labels_clear(&process);

    elf_version(EV_CURRENT);
    g_autofree char *copy = g_memdup2(data, size);
    Elf *elf = elf_memory(copy, size);
    context_places_find(elf, &(struct context_places){0});
    elf_end(elf);
    return 0;
}
