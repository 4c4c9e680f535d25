"""A generated program that gives a cache nothing to hold on to. It has no benchmark of its own."""

import random
import subprocess
from pathlib import Path

FUNCTIONS = 4000
DEPTH = 40
HEAD = """#include <stdint.h>
#define NEXT(state) ((state) * 6364136223846793005ULL + 1442695040888963407ULL)
typedef uint64_t function(uint64_t, int);
extern function *const functions[];
uint64_t working_set[1 << 20];
"""
FUNCTION = """uint64_t f{n}(uint64_t state, int depth)
{{
    volatile uint64_t locals[{words}];
    for (int i = 0; i < (depth ? 2 : 200); i++)
        working_set[(state = NEXT(state)) >> 44] += {n};
    locals[0] = state;
    return depth ? functions[(state >> 33) % {count}](state, depth - 1) + locals[0] : state;
}}
"""
MAIN = "int main(void) {{ for (uint64_t round = 1;; round++) f0(NEXT(round), {depth}); }}\n"


def source(seed: int) -> str:
    """Each function writes at random over 8 MiB, and calls another through a table."""
    sizes = random.Random(seed)
    bodies = (
        FUNCTION.format(n=n, words=sizes.randint(1, 16), count=FUNCTIONS) for n in range(FUNCTIONS)
    )
    table = ",".join(f"f{n}" for n in range(FUNCTIONS))
    return (
        HEAD
        + "".join(bodies)
        + f"function *const functions[] = {{{table}}};\n"
        + MAIN.format(depth=DEPTH - 1)
    )


def build(path: Path, *flags: str, seed: int = 0) -> Path:
    command = ["gcc", "-O1", *flags, "-xc", "-o", str(path), "-"]
    subprocess.run(command, input=source(seed), text=True, check=True)
    return path
