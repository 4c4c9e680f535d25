/* Building blocks for programs whose call chains and CPU times are known. */
#pragma once

#include <stdlib.h>
#include <time.h>

/* A function that keeps its name and its frame: never inlined, cloned, merged or left by a jump. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

static inline double clock_seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#define thread_cpu_seconds() clock_seconds(CLOCK_THREAD_CPUTIME_ID)
#define now_seconds() clock_seconds(CLOCK_MONOTONIC)

/* Uses @seconds of this thread's CPU time, nearly all of it in spin() itself. */
FRAME __attribute__((unused)) static void spin(double seconds)
{
    double end = thread_cpu_seconds() + seconds;
    do {
        for (int i = 0; i < 500000; i++)
            __asm__ volatile("");
    } while (thread_cpu_seconds() < end);
}

/* The first argument, as seconds. */
static inline double seconds_argument(int argc, char **argv)
{
    return argc > 1 ? strtod(argv[1], NULL) : 0.2;
}
