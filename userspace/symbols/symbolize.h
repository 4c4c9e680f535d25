/*
 * The symbolizer: gives a profile's native locations their functions, files, lines and inlined
 * frames. All parsing and demangling happens in workers.
 */
#pragma once

#include "profile/profile.h"
#include "symbols/options.h"

/*
 * Never loses a name that @profile has. Afterwards every native location has a line, if only
 * `file+0xSTART`. A binary that fails costs its own names, and a notice. workers_init() comes
 * first.
 */
void symbolize_profile(struct profile *profile, const struct symbolize_options *options);
