/* Locations that are named as they are collected: kernel and JIT code. */
#pragma once

#include "profile/profile.h"

/* An address for a function whose own must stay secret. It is the same in every profile. */
uint64_t named_location_pseudo_address(const char *function_name);

uint32_t named_location_add(struct profile *profile, uint32_t mapping, uint64_t address,
                            const char *function_name);

/* The mapping's one location for code with no name, shown as @placeholder. */
uint32_t named_location_add_unknown(struct profile *profile, uint32_t mapping,
                                    const char *placeholder);
