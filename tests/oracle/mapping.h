/* A line of /proc/TID/maps. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct mapping {
    uint64_t start, end, file_offset;
    bool executable, writable;
    bool copyable;           /* it can be read, and only its own process changes it */
    const struct file *file; /* of code only */
};

/* @mappings are in order of address. */
static inline const struct mapping *mapping_at(const GArray *mappings, uint64_t address)
{
    for (unsigned low = 0, high = mappings->len; low < high;) {
        unsigned middle = (low + high) / 2;
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, middle);
        if (address < mapping->start)
            high = middle;
        else if (address >= mapping->end)
            low = middle + 1;
        else
            return mapping;
    }
    return NULL;
}
