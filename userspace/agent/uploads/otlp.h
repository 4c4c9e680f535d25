/* OpenTelemetry's protocol for profiles. */
#pragma once

#include "profile/profile.h"

/*
 * An export request with one resource for each run of samples that have equal labels. @labels go
 * on every resource, and traces become links. Adds a few strings to @profile.
 */
GBytes *otlp_encode(struct profile *profile, GTree *labels);

/* False if @body is no export response. If it says that profiles were rejected, sets @rejection. */
bool otlp_read_response(const void *body, size_t size, char **rejection);
