"""Prints the source of `maze [SECONDS [DEPTH]]`: random call chains through thousands of functions.

It works on 8 MiB, which keeps the caches cold. link_N calls only link_(3N+1) and link_(5N+2),
modulo their number, so a stack shows whether it is right.

Usage: maze.py FUNCTIONS
"""

import sys

HEAD = """#include "spin.h"
#include <stdint.h>
#define NEXT(state) ((state) * 6364136223846793005ULL + 1442695040888963407ULL)
static uint64_t working_set[1 << 20];
FRAME static uint64_t churn(uint64_t state)
{
    volatile uint64_t keeps_a_frame[32];
    for (int i = 0; i < 2000; i++) {
        keeps_a_frame[0] = state = NEXT(state);
        working_set[state >> 44] += state;
    }
    return keeps_a_frame[0];
}"""

LINK = """FRAME __attribute__((aligned(256))) uint64_t link_{n}(uint64_t path, int depth)
{{
    volatile uint64_t locals[{words}];
    locals[0] = path = NEXT(path);
    if (depth <= 1)
        return churn(path) + locals[0];
    return (path >> 63 ? link_{left} : link_{right})(path, depth - 1) + locals[0];
}}"""

MAIN = """FRAME int main(int argc, char **argv)
{
    int depth = argc > 2 ? atoi(argv[2]) : 40;
    uint64_t path = 1;
    for (double end = seconds_argument(argc, argv); thread_cpu_seconds() < end;)
        for (int i = 0; i < 100; i++)
            path = link_0(path, depth) + i;
    return 0;
}"""

count = int(sys.argv[1])
print(HEAD)
for n in range(count):
    print(f"uint64_t link_{n}(uint64_t, int);")
for n in range(count):
    print(LINK.format(n=n, words=1 + n % 23, left=(3 * n + 1) % count, right=(5 * n + 2) % count))
print(MAIN)
