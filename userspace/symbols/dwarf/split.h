/*
 * Split DWARF. The program keeps a skeleton of each unit, with its addresses and its line table.
 * The entries are in a .dwo file that the skeleton names, or in a .dwp package of all such files.
 */
#pragma once

#include "symbols/dwarf/client.h"
#include "symbols/dwarf/unit.h"

/* Opens the unit that @skeleton stands for. It points into @view, which is filled in here. */
bool split_unit_open(struct unit *unit, struct dwarf_file *view, const struct unit *skeleton,
                     const struct dwarf_client *client, struct abbrev_cache *cache);
