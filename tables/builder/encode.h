/* From the builder's rows to the bytes of a table (tables/format.h). */
#pragma once

#include "tables/builder/rows.h"

/* Every source must have ended. */
GBytes *encode_table(const struct row_set *rows);
/* Fails if @rows is past a limit. */
GBytes *encode_unless_excess(const struct row_set *rows, GError **error);
