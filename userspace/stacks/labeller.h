/*
 * Turns what is known of a sample into a set of labels, quickly when that has been seen before.
 *
 * Its cache is keyed by the given texts and numbers, end to end, so a repeat costs one lookup. It
 * has an entry for each set that it has added to the profile, and lasts as long as the labeller.
 */
#pragma once

#include "profile/labels.h"

/* A text, or else a number. With neither, the label is absent. */
struct given_label {
    enum label_key key;
    const char *text;
    int64_t number;
};

struct labeller;

struct labeller *labeller_new(struct profile *profile);
void labeller_free(struct labeller *labeller);

/*
 * The set that holds @given, none of which may be of a trace. A cgroup brings the labels that
 * follow from its path.
 */
uint32_t labeller_intern(struct labeller *labeller, const struct given_label *given,
                         uint32_t count);
