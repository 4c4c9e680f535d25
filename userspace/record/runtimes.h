/* Language runtimes that name their code only when they are started with a flag. */
#pragma once

#include "profile/profile.h"

struct runtime_advice {
    const char *runtime, *remedy; /* static */
    double share;                 /* of all samples: those that lack the runtime's functions */
};

/* A struct runtime_advice for each runtime whose processes show that its flag is missing. */
GArray *runtimes_advise(const struct profile *profile);
