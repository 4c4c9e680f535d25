/* A function's source lines with their time, and under each the inlined lines that ran for it. */
#pragma once

#include "annotate/listing.h"
#include "report/source_folder.h"

/* False if the capture has no line of the function. */
bool lines_write(const struct listing *listing, struct source_folder *folder, GError **error);
