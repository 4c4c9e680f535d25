/* The screen that ends a recording: how good the profile is, what is hottest, and what to fix. */
#pragma once

#include "profile/profile.h"

/* Leaves @profile with only its mixed frames, so save it first. */
void summary_print(struct profile *profile, const char *capture_path, FILE *stream);
