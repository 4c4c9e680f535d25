/*
 * What a page knows of a view's entries, whatever frames it shows: their labels, their values and
 * the times of their samples. page/entries.js and page/timeline.js read them in the order written.
 */
#pragma once

#include "report/formats/html_block.h"
#include "report/view.h"

/* Writes the blocks `entries` and, for a timeline, `times`. Adds the names they need to @names. */
void html_write_entries(FILE *page, const struct view *view, json_object *names);
