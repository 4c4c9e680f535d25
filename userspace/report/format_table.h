/* The formats that a view can be written in. Each is one file of report/formats and a row here. */
#pragma once

#include "report/format.h"

enum format_trait {
    FORMAT_COMPARES = 1,        /* takes a view of two profiles */
    FORMAT_INVERTS = 2,         /* takes an inverted view */
    FORMAT_ROOTED = 4,          /* has the process as its first frame, unless --by names another */
    FORMAT_SECTIONS = 8,        /* writes groups one after another, not as first frames */
    FORMAT_NEEDS_TIMELINE = 16, /* and each frame's location */
    FORMAT_BINARY = 32,
    FORMAT_LANES = 64,      /* lays groups out along time, so a timeline is split by thread */
    FORMAT_CAPTURE = 128,   /* keeps every value, not only the weight, and by default every frame */
    FORMAT_LIST = 256,      /* its sections are the items of a JSON array */
    FORMAT_OF_BINARY = 512, /* needs --binary */
    FORMAT_SWITCHES = 1024, /* lets its reader choose the frames and the sample type */
};

struct format {
    const char *name;
    const char *extensions[3]; /* the first is for the files that we name */
    unsigned traits;
    void (*write)(const struct report *report);
};

/*
 * The format called @name; if that is NULL, the one that the extension of @path implies; if there
 * is neither, `top`. It must have the traits in @needed.
 */
const struct format *format_choose(const char *name, const char *path, unsigned needed,
                                   GError **error);

/* The format that the extension of @path implies, or NULL. */
const struct format *format_of_path(const char *path);
