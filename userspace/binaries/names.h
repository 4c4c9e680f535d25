/*
 * A binary's saved names: its functions' symbols, in a form that outlives the file.
 *
 * All of this runs in workers.
 */
#pragma once

#include "base/error.h"

#include <libelf.h>
#include <xxhash.h>

/* Feeds @digest everything that names_build() reads. */
void names_digest(Elf *elf, XXH3_state_t *digest);
GBytes *names_build(Elf *elf, GError **error);
