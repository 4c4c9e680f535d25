/* From selected samples to finished files: one report, or one for each group. */
#pragma once

#include "report/format_table.h"

struct publication {
    const struct format *format;
    /* A file, "-", or with @by a folder, which gets a file for each group. */
    const char *path;
    const char *by; /* a label's key, GROUP_BY_BINARY or NULL */
    struct view_options view;
    struct report report; /* its title, order and limits */
};

bool path_is_folder(const char *path);
bool stream_takes_color(FILE *stream);

bool publish(const struct publication *publication, const struct selection sides[SIDE_COUNT],
             GError **error);
