/* The screen that ends a recording: how good the profile is, what is hottest, and what to fix. */
#pragma once

#include "profile/profile.h"

enum profile_origin {
    ORIGIN_RECORDED,
    ORIGIN_IMPORTED,
};

/*
 * Leaves @profile with only its mixed frames, so save it first. @probes is NULL, or lines on what
 * probes cost.
 */
void summary_print(struct profile *profile, enum profile_origin origin, const char *capture_path,
                   const char *probes, FILE *stream);
