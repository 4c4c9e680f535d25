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

/* The run that has a set of labels, from 0, among those of both sides. */
uint32_t spread_run_of(const struct view *view, enum side side, uint32_t labels);
/* A row's variance is this times the sum of its runs' squared distances from their sides' means. */
double spread_per_square(const struct view *view);

void spread_add(struct spread *spread, size_t row, uint32_t path);
/* Also empties the row. */
void spread_take(struct spread *spread, size_t row, struct tally *tally);
