/* The errors of this folder, which knows nothing of the program around it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define TABLE_ERROR g_quark_from_static_string("unspool-table-error")

/* Sets the error and is false. */
#define table_fail(error, ...) (g_set_error(error, TABLE_ERROR, 0, __VA_ARGS__), false)
