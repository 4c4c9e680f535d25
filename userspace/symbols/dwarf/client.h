/* What a lookup tells its caller, and asks of it. */
#pragma once

#include "symbols/dwarf/sections.h"

#define DWARF_MAX_FRAMES 256

struct dwarf_frame {
    const char *function; /* mangled; "" if unknown, as is file */
    const char *file;
    uint32_t line;
    uint32_t start_line;  /* where the function is defined; 0 if unknown */
    const void *identity; /* equal for an address's frames of one function; NULL if unknown */
};

struct dwarf_client {
    /* @frames are innermost first, and last for the call. Not called for unknown addresses. */
    void (*found)(size_t index, const struct dwarf_frame *frames, size_t count, void *context);
    /*
     * The .dwp file if @dwo_path is NULL, else that .dwo file; NULL if there is none. The former
     * must last for the batch, and the latter until the next .dwo file is asked for.
     */
    const struct dwarf_file *(*open_split)(const char *dwo_path, void *context);
    void *context;
    /* If not NULL, hears that the last .dwo file lacks the unit that named it. */
    void (*stale_dwo)(void *context);
};
