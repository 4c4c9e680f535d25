/* The screen that ends a recording: how good the profile is, what is hottest, and what to fix. */
#pragma once

#include "profile/profile.h"

void summary_print(const struct profile *profile, const char *capture_path, FILE *stream);
