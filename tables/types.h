/*
 * What code that is compiled both for BPF and for the host may assume: fixed-width integers and
 * forced inlining. No libc.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/*
 * The verifier checks a global BPF function once, not once for each path that reaches it. In
 * return the function gives a scalar, and must test its pointers for NULL: POINTERS_OK does.
 * Calls nest at most 8 deep, and share 512 bytes of stack.
 */
#ifdef __bpf__
#define OUTLINED __attribute__((noinline))
#define POINTERS_OK(test) (test)
#else
#define OUTLINED static __attribute__((unused))
#define POINTERS_OK(test) true
#endif

/*
 * Hides what the compiler knows about @value. Without it clang drops the masks by which the
 * verifier (6.1 and later) bounds an index, and turns a search's arithmetic back into branches,
 * which mispredict and multiply the verifier's paths.
 */
ALWAYS_INLINE uint64_t opaque(uint64_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

/* Bounds a size right where it is used: 6.1's verifier forgets a bound that was tested on a copy.
 */
ALWAYS_INLINE uint64_t at_most(uint64_t value, uint64_t most)
{
#ifdef __bpf__
    __asm__ volatile("if %[value] <= %[most] goto +1; %[value] = %[most]"
                     : [value] "+r"(value)
                     : [most] "i"(most));
    return value;
#else
    return value < most ? value : most;
#endif
}

/* The Makefile names the architecture for BPF, whose compiler does not know it. */
#if defined(__x86_64__) && !defined(UNSPOOL_ARCH_x86_64)
#define UNSPOOL_ARCH_x86_64
#elif defined(__aarch64__) && !defined(UNSPOOL_ARCH_aarch64)
#define UNSPOOL_ARCH_aarch64
#endif
