/*
 * INI files as people write them, and the kinds of value that the agent's settings have.
 *
 * Comments begin with '#' or ';', also after a value; a value may be in quotes; and a key that is
 * set twice is an error, not a silent choice. Neither GKeyFile nor inih can be told all that, and
 * inih cuts a section's name, and so a destination's, at 49 bytes.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* A regular file of at most 1 MiB of UTF-8, without its byte-order mark. */
char *ini_read_text(const char *path, GError **error);

/* @section is in lower case. Returning false ends the parse; the error gains the key's name. */
typedef bool (*ini_handler)(const char *section, const char *key, const char *value, void *context,
                            GError **error);
/* Keys before the first section belong to @first_section. */
bool ini_parse(const char *text, const char *first_section, ini_handler handle, void *context,
               GError **error);

/* Limits are inclusive, and written as a user would write them. */
bool ini_set_string(char **field, const char *value);
bool ini_set_bool(bool *field, const char *value, GError **error);
bool ini_set_size(uint64_t *bytes, const char *value, const char *least, const char *most,
                  GError **error);
bool ini_set_duration(int64_t *duration_ms, const char *value, const char *least, const char *most,
                      GError **error);
