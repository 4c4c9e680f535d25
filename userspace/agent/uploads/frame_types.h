/* What kind of code a frame is, in the words of OpenTelemetry's `profile.frame.type`. */
#pragma once

#include "profile/profile.h"

/* A new array with a static text for each location, or NULL where that is unknown. */
const char **frame_types_find(const struct profile *profile);
