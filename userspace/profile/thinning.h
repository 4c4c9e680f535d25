/*
 * Keeps a sum of profiles small when labels have a new value for each request, as trace IDs do.
 *
 * Such a label stops equal stacks from merging, so the sum would grow with every sample. Once a key
 * of a trace or of an application has too many values, it is dropped from the whole sum.
 */
#pragma once

#include "profile/profile.h"

#define THINNING_MAX_VALUES 100000

/* Start with it zeroed. */
struct thinning {
    GHashTable *dropped; /* a set of keys' names; NULL while there are none */
    uint32_t sets_checked;
};

void thinning_clear(struct thinning *thinning);
/* Makes @into drop the keys that @from drops, too. */
void thinning_join(struct thinning *into, const struct thinning *from);

/* These may replace *@sum with a smaller copy. The first is quick unless it has grown much. */
void thinning_check(struct thinning *thinning, struct profile **sum);
void thinning_finish(struct thinning *thinning, struct profile **sum);
