/* USDT probes: places that a program marks with <sys/sdt.h>, and lists in .note.stapsdt. */
#pragma once

#include "probes/site.h"

/* Adds every site of @name, which is PROVIDER:NAME, to @sites. */
bool usdt_place(struct code *code, const char *name, GArray *sites, GError **error);
