/*
 * A script's function is named by where it is defined, as in `save app.py:7`. A patch moves those
 * below it, and a comparison would then list each as gone and as new.
 */
#pragma once

#include "profile/profile.h"

/*
 * Renames the functions of @before that are at another line of the same file in @after. One that
 * shares its name and file with another, or has no name of its own, could be a different function,
 * and stays as it is.
 */
void profile_follow_moved_functions(struct profile *before, const struct profile *after);
