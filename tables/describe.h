/* A rule in words, for `unspool table --dump` and for the messages of tests. */
#pragma once

#include "tables/rule.h"

#include <glib.h>

/* Appends, for example, "cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16]". @rule has passed table_check(). */
void rule_describe(GString *text, const struct unwind_rule *rule, uint16_t machine);
