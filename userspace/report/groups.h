/* Groups: the samples that share a label, such as a process or a thread. */
#pragma once

#include "profile/profile.h"

#define GROUPINGS(X) X(process) X(title) X(pid) X(thread) X(cgroup) X(unit) X(container) X(state)

enum grouping {
    BY_NOTHING,
#define X(name) BY_##name,
    GROUPINGS(X)
#undef X
    GROUPING_COUNT,
};

const char *grouping_name(enum grouping by);
bool grouping_parse(const char *text, enum grouping *by, GError **error);

/*
 * The untrusted name of the group of the labels at @position, or NULL where the label is absent.
 * PIDs and thread IDs are part of it only @with_ids, because they mean nothing in another run.
 */
char *group_name(const struct profile *profile, uint32_t position, enum grouping by, bool with_ids);
#define GROUP_WITH_NO_NAME "(none)"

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
GArray *groups_split(const struct selection sides[SIDE_COUNT], enum grouping by);
