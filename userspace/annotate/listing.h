/* What the listings of source lines and of instructions share: their columns of figures. */
#pragma once

#include "annotate/subject.h"

struct listing {
    const struct subject *subject;
    FILE *stream;
    bool color;
};

struct row_cost {
    int64_t self, total;
    uint32_t counted; /* 1 + the last sample in the total, which recursion must not count again */
};

/* Visits must come in their order. */
static inline void row_cost_add(struct row_cost *cost, const struct visit *visit, bool is_self)
{
    cost->self += is_self ? visit->weight : 0;
    cost->total += cost->counted == visit->sample + 1 ? 0 : visit->weight;
    cost->counted = visit->sample + 1;
}

void listing_write_title(const struct listing *listing);
/* A blank line, @place, and the columns' names. */
void listing_write_heading(const struct listing *listing, const char *place, const char *rest);
/* One row, with shares of the function's total. @cost may be NULL. The text must be printable. */
void listing_write_row(const struct listing *listing, const struct row_cost *cost,
                       const char *format, ...) G_GNUC_PRINTF(3, 4);
