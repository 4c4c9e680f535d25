/*
 * From a symbol to the name that a person would search for.
 *
 * C++, Rust, D and OCaml names are demangled, and the suffixes that compilers give to parts and
 * copies of a function (.cold, .isra.0) are dropped. A few hundred bytes of mangling can stand for
 * an exponential amount of work, so a name that takes too much text, time or stack stays as it is.
 * That needs a timer and signal handlers: only workers may pass mangled symbols.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define DEMANGLE_MAX_SYMBOL_BYTES (16 << 10)
#define DEMANGLE_MAX_NAME_BYTES (64 << 10)

/* OCaml's are not counted, since they take one plain pass. */
static inline bool symbol_is_mangled(const char *symbol)
{
    return symbol[0] == '_' &&
           (symbol[1] == 'Z' || symbol[1] == 'R' ||
            (symbol[1] == 'D' && (g_ascii_isdigit(symbol[2]) || g_str_equal(symbol, "_Dmain"))));
}

/* Replaces @name's text. */
void demangle(const char *symbol, GString *name);
