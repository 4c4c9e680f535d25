/* OpenTelemetry's protocol for profiles. */
#pragma once

#include "profile/profile.h"

/*
 * An export request with one resource for each run of samples that have equal labels. @labels go
 * on every resource. Adds a few strings to @profile.
 */
GBytes *otlp_encode(struct profile *profile, GTree *labels);

/* If the body of a 200 says that some profiles were rejected, the reason; otherwise NULL. */
char *otlp_rejection(const void *body, size_t size);
