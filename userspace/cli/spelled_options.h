/* The options that were given, as someone would type them again. */
#pragma once

#include <glib.h>

/*
 * A new, untrusted string, such as `--process web --focus 'a|b'`. It has the texts, flags and
 * positive integers of @entries, but for those named in @left_out, which ends with NULL.
 */
char *options_spell(const GOptionEntry *entries, const char *const *left_out);
