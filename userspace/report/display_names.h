/* Names as reports show them. Each @name must be printable, and each `char *` is a new string. */
#pragma once

#include <glib.h>

/* text_printable(), less the two characters that XML forbids as well. */
char *name_printable(const char *untrusted);

/* What follows the last '/'. */
const char *name_of_file(const char *path);

/* Without its return type, template arguments and parameters: `map<…>::at(…)`. */
char *name_shortened(const char *name);
/*
 * At most @columns wide: whole if it fits, else shortened or less its script's folders, else less
 * outer scopes, else cut.
 */
char *name_fitted(const char *name, int columns);

/* Without the hashes and clone numbers that change from one build to the next. */
char *name_without_build_suffixes(const char *name);

/* In quotes. */
char *name_as_json(const char *name);
