/*
 * A line of progress on the terminal's bottom row.
 *
 * The rows above scroll on their own, so a command's output is not disturbed. The line gives way
 * to a program that takes the terminal over, and is never written to a pipe or a file.
 */
#pragma once

#include <glib.h>

void status_line_show(const char *format, ...) G_GNUC_PRINTF(1, 2);
void status_line_hide(void);
