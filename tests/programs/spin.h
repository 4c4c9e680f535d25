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

static inline double thread_cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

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
