/*
 * What code that is compiled both for BPF and for the host may assume: fixed-width integers and
 * forced inlining. No libc.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* The Makefile names the architecture for BPF, whose compiler does not know it. */
#if defined(__x86_64__) && !defined(UNSPOOL_ARCH_x86_64)
#define UNSPOOL_ARCH_x86_64
#elif defined(__aarch64__) && !defined(UNSPOOL_ARCH_aarch64)
#define UNSPOOL_ARCH_aarch64
#endif
