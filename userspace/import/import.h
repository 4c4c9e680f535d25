/*
 * perf.data in, profile out, in one pass and in memory that does not grow with the file.
 *
 *   perf_file    the container            perf_record  one record, decoded
 *   sorter       records in time order    tasks        who had what mapped
 *   late_chains  chains sent afterwards   user_stack   a sample's frames
 *   collector    the profile
 */
#pragma once

#include "binaries/binary.h"
#include "profile/profile.h"
#include "symbols/options.h"

struct import_options {
    /* A profile measures one thing. NULL picks the first event that was recorded. */
    const char *event;
    bool timeline;
    /* NULL reads nothing but the recording, so no stack gets past its first frame. */
    struct binary_store *store;
    /* Where to look for binaries that are not at their paths. Needed with a store. */
    const struct symbolize_options *symbols;
};

/* Ready for symbolize_profile(). A damaged file gives what came before, with a notice. */
struct profile *import_perf_data(int fd, const struct import_options *options, GError **error);
