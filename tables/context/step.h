/*
 * Reading a stopped thread's context into a struct context_section. Pure.
 *
 * It borrows a language walk that has ended, for its hooks and its space. A step can be taken back
 * by restoring struct context_progress. The target's memory is hostile.
 */
#pragma once

#include "tables/context/places.h"
#include "tables/context/section.h"
#include "tables/go/goroutine.h"
#include "tables/runtimes/thread_local_read.h"

/* The start of the mapping named OTEL_CTX (OTEP 4719). */
struct process_header {
    uint64_t signature;
    uint32_t version, payload_bytes;
    uint64_t published_ns; /* 0 during an update, and different after each */
    uint64_t payload;
};
#define PROCESS_SIGNATURE 0x5854435f4c45544fULL /* "OTEL_CTX" */
#define PROCESS_VERSION 2

struct thread_record {
    struct span_ids ids;
    uint8_t valid, trace_flags;
    uint16_t attribute_bytes;
};
_Static_assert(sizeof(struct thread_record) == 28, "as OTEP 4947 has it");

struct go_text {
    uint64_t address, size;
};

enum context_phase {
    CONTEXT_AT_PROCESS,
    CONTEXT_AT_THREAD,
    CONTEXT_AT_GOROUTINE,
    CONTEXT_AT_GO_LABEL,
    CONTEXT_AT_END,
};
#define CONTEXT_MAX_STEPS (CONTEXT_AT_END + MAX_GO_LABELS)

struct context_progress {
    uint32_t phase; /* enum context_phase */
    uint16_t attribute_bytes, gap_count;
    uint64_t next_label, labels_left;
};

struct OVERLAY context_read {
    /* Given. A source is absent if its places are zero. */
    uint64_t header; /* the address of the process's, or 0 */
    uint64_t g_register;
    uint64_t load_biases[CONTEXT_SOURCES];
    struct context_places places[CONTEXT_SOURCES];

    struct context_progress progress;
    bool header_is_bad;
    union {
        struct process_header process;
        struct thread_record record;
        struct go_text label[2];
    };
    uint64_t word;
    struct context_section section;
    uint8_t verifier_slack[MAX_GO_TEXT_BYTES];
};
_Static_assert(sizeof(struct context_read) <= LANGUAGE_SCRATCH_BYTES, "it has to fit");

ALWAYS_INLINE struct context_read *context_read_of(struct language_walk *walk)
{
    return (struct context_read *)walk->scratch;
}

ALWAYS_INLINE void context_reset(struct context_read *read)
{
    read->progress = (struct context_progress){0};
    read->header_is_bad = false;
    __builtin_memset(&read->section, 0, offsetof(struct context_section, attributes.bytes));
}

/* 0 if it cannot be read. */
ALWAYS_INLINE uint64_t context_word(struct language_walk *walk, uint64_t base, uint64_t offset)
{
    uint64_t *word = &context_read_of(walk)->word;
    return base && language_read(walk, word, sizeof(*word), base + offset) ? *word : 0;
}

/* Another thread may be updating it, which changes its time. */
ALWAYS_INLINE bool context_send_payload(struct language_walk *walk, uint64_t key)
{
    const struct context_read *read = context_read_of(walk);
    const struct process_header *header = &read->process;
    language_begin_code(walk);
    for (uint64_t at = 0; at < MAX_CODE_BYTES && at < header->payload_bytes;
         at += MAX_CODE_PIECE_BYTES)
        if (!language_copy_code(walk, 0, header->payload + at, header->payload_bytes - at))
            return false;
    return context_word(walk, read->header, offsetof(struct process_header, published_ns)) ==
               header->published_ns &&
           language_send_code(walk, key);
}

ALWAYS_INLINE void context_read_process(struct language_walk *walk)
{
    struct context_read *read = context_read_of(walk);
    struct process_header *header = &read->process;
    if (!read->header)
        return;
    read->header_is_bad = !language_read(walk, header, sizeof(*header), read->header) ||
                          header->signature != PROCESS_SIGNATURE ||
                          header->version != PROCESS_VERSION;
    if (read->header_is_bad || !header->published_ns || header->payload_bytes > MAX_CODE_BYTES)
        return;
    uint64_t key = key_mix(key_mix(walk->key_seed, read->header), header->published_ns);
    if (language_knows(walk, key) || context_send_payload(walk, key))
        read->section.process_key = key;
}

/* False if the thread has no valid record. */
ALWAYS_INLINE bool context_read_thread(struct language_walk *walk)
{
    struct context_read *read = context_read_of(walk);
    const struct thread_local_place *place = &read->places[CONTEXT_THREAD_RECORD].thread_record;
    walk->load_bias = read->load_biases[CONTEXT_THREAD_RECORD];
    if (!place->form || !thread_local_read(walk, place, &read->word) || !read->word ||
        !language_read(walk, &read->record, sizeof(read->record), read->word) ||
        read->record.valid != 1)
        return false;
    read->section.ids = read->record.ids;
    /* A later entry replaces an earlier one, so a part of them could be out of date. */
    uint64_t size = read->record.attribute_bytes;
    if (size && size <= MAX_ATTRIBUTE_BYTES &&
        language_read(walk, read->section.attributes.bytes, at_most(size, MAX_ATTRIBUTE_BYTES),
                      read->word + sizeof(read->record)))
        read->progress.attribute_bytes = (uint16_t)size;
    return true;
}

/* As in Go's own profiles, work on a system stack belongs to the goroutine that asked for it. */
ALWAYS_INLINE void context_find_go_labels(struct language_walk *walk)
{
    struct context_read *read = context_read_of(walk);
    const struct context_places *places = &read->places[CONTEXT_GO_LABELS];
    if (!places->go_labels_offset)
        return;
    walk->load_bias = read->load_biases[CONTEXT_GO_LABELS];
    bool has_storage = places->go_g.form && walk->thread_pointer &&
                       thread_local_read(walk, &places->go_g, &read->word) && read->word;
    uint64_t m = context_word(walk, has_storage ? read->word : read->g_register, GO_G_M);
    uint64_t goroutine = context_word(walk, m, places->go_curg_offset);
    uint64_t list = context_word(walk, goroutine, places->go_labels_offset);
    struct go_text *slice = &read->label[0];
    if (!list || context_word(walk, goroutine, GO_G_M) != m ||
        !language_read(walk, slice, sizeof(*slice), list))
        return;
    read->section.attributes.source = CONTEXT_GO_LABELS;
    read->progress.next_label = slice->address;
    read->progress.labels_left = at_most(slice->size, MAX_GO_LABELS);
}

/* Copies @text to the attributes, from byte @at on. */
ALWAYS_INLINE bool context_read_go_text(struct language_walk *walk, const struct go_text *text,
                                        uint64_t at)
{
    struct context_read *read = context_read_of(walk);
    struct context_attributes *attributes = &read->section.attributes;
    const struct context_places *places = &read->places[CONTEXT_GO_LABELS];
    if (language_read(walk, attributes->bytes + at_most(at, MAX_ATTRIBUTE_BYTES),
                      at_most(text->size, MAX_GO_TEXT_BYTES), text->address))
        return true;
    uint64_t offset = text->address - walk->load_bias - places->go_strings_vaddr;
    if (offset >= places->go_strings_size || read->progress.gap_count >= MAX_GAPS)
        return false;
    attributes->gaps[at_most(read->progress.gap_count++, MAX_GAPS - 1)] =
        (struct attribute_gap){places->go_strings_file_offset + (uint32_t)offset, (uint16_t)at,
                               (uint16_t)at_most(text->size, MAX_GO_TEXT_BYTES)};
    return true;
}

/* One that is unreadable, or does not fit, is left out. */
ALWAYS_INLINE void context_read_go_label(struct language_walk *walk)
{
    struct context_read *read = context_read_of(walk);
    struct context_progress *progress = &read->progress;
    uint64_t address = progress->next_label;
    progress->next_label += sizeof(read->label);
    progress->labels_left--;
    if (!language_read(walk, read->label, sizeof(read->label), address))
        return;
    uint64_t key_bytes = at_most(read->label[0].size, MAX_GO_TEXT_BYTES);
    uint64_t value_bytes = at_most(read->label[1].size, MAX_GO_TEXT_BYTES);
    uint64_t at = progress->attribute_bytes, end = at + 2 + key_bytes + value_bytes;
    if (!key_bytes || !value_bytes || end > MAX_ATTRIBUTE_BYTES)
        return;
    uint8_t *lengths = read->section.attributes.bytes + at_most(at, MAX_ATTRIBUTE_BYTES);
    lengths[0] = (uint8_t)key_bytes;
    lengths[1] = (uint8_t)value_bytes;
    uint16_t gap_count = progress->gap_count;
    if (context_read_go_text(walk, &read->label[0], at + 2) &&
        context_read_go_text(walk, &read->label[1], at + 2 + key_bytes))
        progress->attribute_bytes = (uint16_t)end;
    else
        progress->gap_count = gap_count;
}

/* False after the last step. */
ALWAYS_INLINE bool context_next(struct language_walk *walk)
{
    struct context_read *read = context_read_of(walk);
    struct context_progress *progress = &read->progress;
    if (progress->phase == CONTEXT_AT_PROCESS) {
        context_read_process(walk);
        progress->phase = CONTEXT_AT_THREAD;
    } else if (progress->phase == CONTEXT_AT_THREAD) {
        progress->phase = context_read_thread(walk) ? CONTEXT_AT_END : CONTEXT_AT_GOROUTINE;
    } else {
        if (progress->phase == CONTEXT_AT_GOROUTINE)
            context_find_go_labels(walk);
        else
            context_read_go_label(walk);
        progress->phase = progress->labels_left ? CONTEXT_AT_GO_LABEL : CONTEXT_AT_END;
    }
    read->section.attributes.size = progress->attribute_bytes;
    read->section.attributes.gap_count = (uint8_t)progress->gap_count;
    return progress->phase != CONTEXT_AT_END;
}
