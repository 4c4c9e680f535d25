/* The functions, and the inlined calls within them, that hold a unit's addresses. */
#pragma once

#include "symbols/dwarf/client.h"
#include "symbols/dwarf/unit.h"

#define NO_SCOPE UINT32_MAX

struct scope {
    const uint8_t *entry;
    const char *name;        /* NULL until scope_name() is asked, as are the next two */
    const uint8_t *named_at; /* the last entry that was read for it: one for each function */
    uint32_t start_line;
    uint32_t caller; /* the scope that this was inlined into, always an earlier one, or NO_SCOPE */
    uint32_t call_file;
    uint32_t call_line;
};

/* Returns struct scope, and fills @innermost with an index or NO_SCOPE for each address. */
GArray *scopes_find(const struct unit *unit, const uint64_t *elf_vaddrs, size_t count,
                    uint32_t *innermost);

/* The mangled name if there is one, else the plain name, else "". */
const char *scope_name(struct scope *scope, const struct unit *unit, struct abbrev_cache *cache);
