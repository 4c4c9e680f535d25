/*
 * Where a profile came from, as lines of text for people. A capture keeps each as a comment.
 *
 * They are untrusted, like every string of a profile, and any may be absent.
 */
#pragma once

#include "profile/profile.h"

/* "kernel": the fact's heading, and the end of its comment's name. */
const char *origin_name(enum origin_fact fact);

/* Notes that this unspool made the profile, on this machine. */
void origin_set_here(struct profile *profile);
/* Where the two differ, as across an upgrade, @into then gives both values. */
void origin_merge(struct profile *into, const struct profile *from);

/* A new string: the comment that holds @fact. */
char *origin_to_comment(const struct profile *profile, enum origin_fact fact);
/* Does nothing if @comment holds no such fact. */
void origin_read_comment(struct profile *profile, const char *comment);
