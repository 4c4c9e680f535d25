/*
 * Libraries that are loaded when first needed, in a worker.
 *
 * libcurl and the HTTP server bring some thirty more, with two TLS stacks. Linked in, they would
 * slow the start of every command, and run their constructors as root. A bundle carries those
 * that ON_DEMAND names, in tools/packaging/bundle.py.
 *
 *   #define FUNCTIONS(X) X(first) X(second)
 *   static struct { FUNCTIONS(LIBRARY_POINTER) } lib;
 *   library_load("libx.so.1", (const char *[]){FUNCTIONS(LIBRARY_NAME) NULL}, &lib, error);
 */
#pragma once

#include "base/error.h"

#define LIBRARY_POINTER(function) __typeof__(function) *(function);
#define LIBRARY_NAME(function) #function,

/* Fills @pointers, a struct of one function pointer for each of @names. Never unloads. */
bool library_load(const char *soname, const char *const *names, void *pointers, GError **error);
