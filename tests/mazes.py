"""Checks the stacks of tests/programs/maze.py's programs, in which every call edge is known."""

import re
from itertools import pairwise

from harness import weight

MAZES = (61, 67, 71, 73, 79, 83)


def links(stack):
    return [int(frame[5:]) for frame in stack.user if re.fullmatch(r"link_\d+", frame)]


def is_path(numbers, size):
    return all(
        callee in ((3 * n + 1) % size, (5 * n + 2) % size) for n, callee in pairwise(numbers)
    )


def is_right(stack, entry, size, depth):
    """Whether a stack that starts at a maze's entry point is one that the maze can have."""
    path = links(stack)
    frames = [entry, *(f"link_{n}" for n in path)]
    if "churn" in stack.user[1:]:
        frames.append("churn")
        if len(path) != depth:
            return False
    return stack.has(*frames) and path[:1] in ([], [0]) and is_path(path, size)


def assert_right_mazes(stacks):
    inside = [stack for stack in stacks if links(stack) and not stack.stop]
    assert weight(inside) > 20
    for stack in inside:
        assert stack.has("main", "run_maze"), stack
        entry = stack.user[stack.user.index("run_maze") + 1]
        assert is_right(stack, entry, int(entry.removeprefix("maze_")), 6), stack
