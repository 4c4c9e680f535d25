/*
 * From a symbol to the name that a person would search for.
 *
 * C++ and Rust names are demangled, and the suffixes that compilers give to parts and copies of a
 * function (.cold, .isra.0) are dropped. A few hundred bytes of mangling can stand for an
 * exponential amount of work, so a name that takes too much text, time or stack stays as it is.
 * That needs a timer and signal handlers: only workers call this.
 */
#pragma once

#include <glib.h>

#define DEMANGLE_MAX_SYMBOL_BYTES (16 << 10)
#define DEMANGLE_MAX_NAME_BYTES (64 << 10)

/* Replaces @name's text. */
void demangle(const char *symbol, GString *name);
