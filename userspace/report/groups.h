/* Groups: the samples that share the value of a label, or the binary that they ended in. */
#pragma once

#include "profile/labels.h"

#define GROUP_BY_BINARY "binary"
#define GROUP_BY_ACTIVITY "activity"
#define GROUP_WITH_NO_NAME "(none)"

/* How the samples of one profile fall into groups. */
struct grouping {
    const struct profile *profile;
    string_id key; /* 0 if the profile has no such label */
    bool by_binary;
    bool by_activity; /* the key is the title, which keeps its words about the moment */
    bool no_kernel;   /* the leaf is the innermost user frame, if there is one */
    bool with_ids;    /* PIDs and thread IDs are part of a name; they mean nothing in another run */
};

/* @by is a label's key, GROUP_BY_BINARY or GROUP_BY_ACTIVITY. */
struct grouping grouping_of(const struct profile *profile, const char *by, bool with_ids,
                            bool no_kernel);

/*
 * What a sample's group follows from: a set of labels, or a mapping + 1. Names are slow to make, so
 * callers make one for each source.
 */
uint32_t group_source(const struct grouping *grouping, const struct profile_sample *sample);
/* A new, untrusted string, or NULL where the label is absent. */
char *group_name(const struct grouping *grouping, uint32_t source);

/* A comparison has two sides, and anything else only the first. */
enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT
};

/* Some samples of a profile. */
struct selection {
    const struct profile *profile; /* NULL for a side that is absent */
    GArray *samples;               /* uint32_t: positions in the profile */
    double scale;                  /* for every weight */
};

struct group {
    char *name;
    int64_t weight;
    struct selection sides[SIDE_COUNT];
};

/* An array of struct group, heaviest first, that owns their names and samples. */
GArray *groups_split(const struct selection sides[SIDE_COUNT], const char *by, bool no_kernel);
