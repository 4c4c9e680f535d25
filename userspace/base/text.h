/* Text from outside (names, paths, labels), and quantities as people type them. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* A new string that is valid UTF-8, with each control character replaced by '?'. */
char *text_printable(const char *untrusted);

/* "64M", "1.5 GiB", "100B": powers of 1,024, in any letter case. Under 1 MiB, it needs a unit. */
bool text_parse_size(const char *text, uint64_t *bytes, GError **error);

/* Prints "unspool: MESSAGE" as one printable line on standard error. */
void notice(const char *format, ...) G_GNUC_PRINTF(1, 2);
