/* Language runtimes that were sampled, but whose functions could not be read. */
#pragma once

#include "profile/profile.h"
#include "tables/runtimes/descriptor.h"

enum unread_cause {
    UNREAD_RUNTIME,  /* we read no version of it */
    UNREAD_VERSION,  /* its stacks stop as runtime-unknown */
    UNREAD_IMPORTED, /* we read it, but only in a running process */
};

struct unread_runtime {
    char title[sizeof(((struct runtime_descriptor *)NULL)->title) + 1]; /* untrusted */
    enum unread_cause cause;
    double share;      /* of all samples: those with a frame of the runtime */
    bool has_perf_map; /* which names some of its functions all the same */
};

/* struct unread_runtime, largest share first. @profile must still hold its binaries. */
GArray *unread_runtimes_list(const struct profile *profile, bool is_imported);
