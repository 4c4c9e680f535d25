/*
 * A copy of a stopped process's memory in our own, at the same addresses.
 *
 * Its mappings are reserved here with no access, and a page is copied when it first faults. While
 * the mirror is open, it is the only true copy. Pages are kept from one opening to the next, until
 * the mappings change or there are too many; the writable ones are read again each time.
 */
#pragma once

#include "tests/oracle/mapping.h"

#include <sys/types.h>

/* False if some address is also one of ours. Other mappings must come in another array. */
bool mirror_open(pid_t tid, GArray *mappings);
/* Writes the copy back. */
void mirror_close(void);
bool mirror_is_open(void);

/* For a handler of SIGSEGV. False if the access can only be tried in the process itself. */
bool mirror_fill(uint64_t address);
/* How many of these bytes can be read in place. */
size_t mirror_extent(uint64_t address, size_t size);
