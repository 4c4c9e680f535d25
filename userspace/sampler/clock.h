/*
 * The kernel side's clock: CLOCK_MONOTONIC of the initial time namespace. Ours differs from it in
 * another, as in a container that was restored from a checkpoint.
 */
#pragma once

#include <stdint.h>

int64_t kernel_clock_ns(void);
