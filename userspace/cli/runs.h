/* One side of a comparison of repeated runs. */
#pragma once

#include "profile/profile.h"

#define MAX_RUNS 200

/*
 * Reads each capture in the folder @path, or the one capture there, and merges what the report's
 * options select of them. The duration is their mean. If they select nothing of some run,
 * @unmatched says why.
 */
struct profile *runs_read(const char *path, GError **unmatched, GError **error);
