/* A function's instructions with their time. For an inlined one, those around its samples. */
#pragma once

#include "annotate/listing.h"
#include "binaries/binary.h"

/* The native mapping in which the function has most of its time, or NULL. */
const struct profile_mapping *instructions_mapping(const struct subject *subject);

/* Lists the function's code in the mappings that have @binary's build ID. */
bool instructions_write(const struct listing *listing, struct binary *binary, GError **error);
