/*
 * The innermost kernel frames of some samples are those that led to our BPF program, and no part of
 * what the thread was doing. These count them, among @depth named @locations.
 */
#pragma once

#include "profile/profile.h"

uint32_t tracing_frames(const struct profile *profile, const uint32_t *locations, uint32_t depth);
/* Up to the entry of the interrupt. If none is found, all. */
uint32_t timer_frames(const struct profile *profile, const uint32_t *locations, uint32_t depth);
