/*
 * The noise in a comparison of repeated runs: how far the runs of one side differ from each other.
 *
 * A spread adds up paths for each run apart, in rows of the caller's choosing, and then gives a
 * row's tally its means and its variance. Sampling noise is part of that spread.
 */
#pragma once

#include "report/view.h"

struct spread;

/* NULL, which the other calls take too, unless the view has repeated runs. */
struct spread *spread_new(const struct view *view, size_t rows);
AUTOPTR_DEFINE(spread, g_free)

void spread_add(struct spread *spread, size_t row, uint32_t path);
/* Also empties the row. */
void spread_take(struct spread *spread, size_t row, struct tally *tally);
