/* Writing and reading the answers that protocol.h describes. */
#pragma once

#include "symbols/protocol.h"

/* In the resolver. Sends as it goes, so that the parent has most answers if it stops waiting. */
struct answer_writer;

struct answer_writer *answer_writer_new(struct channel *parent);
void answer_writer_free(struct answer_writer *writer);
AUTOPTR_DEFINE(answer_writer, answer_writer_free)

void answer_writer_add(struct answer_writer *writer, size_t index, const struct dwarf_frame *frames,
                       size_t count, bool demangled);
/* Call it when a file is unmapped: another's names may come to lie where its own did. */
void answer_writer_forget_addresses(struct answer_writer *writer);
/* Ends the batch. */
bool answer_writer_finish(struct answer_writer *writer, GError **error);

/* In the parent. Strings are "" where unknown, and untrusted. */
struct symbol_frame {
    const char *name;
    const char *system_name;
    const char *file;
    uint32_t line, start_line;
};

/* @frames are innermost first. Their strings belong to the reader. */
typedef void (*answer_visitor)(size_t index, const struct symbol_frame *frames, size_t count,
                               void *context);

struct answer_reader;

struct answer_reader *answer_reader_new(size_t query_count);
void answer_reader_free(struct answer_reader *reader);
AUTOPTR_DEFINE(answer_reader, answer_reader_free)

uint32_t answer_reader_percent(const struct answer_reader *reader);
/* Visits each query at most once over all the messages. @bytes follow the message's kind. */
bool answer_reader_read(struct answer_reader *reader, struct cursor bytes, answer_visitor visit,
                        void *context, GError **error);
