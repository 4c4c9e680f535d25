/* The columns of figures that `top` and `tree` share. Each function returns the width written. */
#pragma once

#include "report/format.h"

/* A weight and its share; when comparing, the change and then those two for each side. */
int write_tally(const struct report *report, const struct tally *tally);
int write_tally_heading(const struct report *report, const char *name);

/* Ends a line that is @used columns wide with @name, fitted to the terminal if there is one. */
void write_last_column(const struct report *report, int used, const char *name);
