/* Has a worker decode the language code that was copied from targets. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct code_question {
    GBytes *bytes; /* a struct language_code, or NULL */
    uint32_t *positions;
    uint32_t count;
    /* The answer. The name stays NULL if the code is malformed. */
    char *name, *file;
    uint32_t first_line, first_column;
    uint32_t *lines; /* the asker's, for each position */
};

/* May block. Code that stops a worker costs no other code its answer. */
void code_decoder_answer(struct code_question *questions, size_t count);
void code_question_clear(struct code_question *question);
