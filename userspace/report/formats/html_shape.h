/*
 * A shape is what one choice of --frames makes of a view's entries: its functions and their paths.
 * page/shape.js and page/paths.js read it in the order written.
 */
#pragma once

#include "report/formats/html_source.h"
#include "report/view.h"

/*
 * Writes the blocks `functions-NAME`, `paths-NAME` and, unless the view compares, `lines-NAME`.
 * Tells @excerpts, which may be NULL, of the lines that it has.
 */
void html_write_shape(FILE *page, const struct view *view, const char *name,
                      struct excerpts *excerpts);
