/* The labels that a profile has, so that a user can see what there is to split or select by. */
#pragma once

#include "profile/profile.h"

/* A line for each key: how many values it has, and what it means if that is known. */
bool label_list_write(const struct profile *profile, const char *path, GError **error);
