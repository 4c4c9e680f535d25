"""Random call chains whose every edge can be checked, in calm and under stress."""

import os
import re
from itertools import pairwise

import pytest
from harness import IN_GUEST, program, share, weight

MAZES = (61, 67, 71, 73, 79, 83)
# The long run: UNSPOOL_STRESS_SECONDS=600.
STRESS_SECONDS = float(os.environ.get("UNSPOOL_STRESS_SECONDS", "1.5"))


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


@pytest.mark.guest
def test_every_edge_of_a_random_deep_chain_is_a_real_call(record):
    run = record("--", program("maze-251"), 0.4, 200)
    inside = [stack for stack in run.stacks if links(stack)]
    assert weight(inside) > 100
    assert [stack for stack in inside if not is_right(stack, "main", 251, 200)] == []
    assert share(inside, lambda stack: stack.frames[0] == "_start") == 1


@pytest.mark.guest
@pytest.mark.parametrize("libc_fits", [False, True])
def test_a_fork_storm_with_mapping_churn_and_a_tiny_budget_gives_no_wrong_frame(record, libc_fits):
    """Without libc's table every walk ends in userspace; with it, the mazes evict each other."""
    budget = 6 << 10
    if libc_fits:
        budget += record("--", program("churn"), 0).stats["table_bytes"]
    mazes = [program(f"libmaze-{size}.so") for size in MAZES]
    options = ["-F", 499 if IN_GUEST else 10_000, "--table-memory", budget]
    run = record(*options, "--", program("churn"), STRESS_SECONDS, *mazes, timeout=None)
    stats = run.stats
    print(stats)

    inside = [stack for stack in run.stacks if links(stack) and not stack.stop]
    assert weight(inside) > 20
    for stack in inside:
        assert stack.has("main", "run_maze"), stack
        entry = stack.user[stack.user.index("run_maze") + 1]
        assert is_right(stack, entry, int(entry.removeprefix("maze_")), 6), stack
    assert stats["samples"] == stats["complete"] + stats["kernel_only"] + sum(
        stats["stops"].values()
    )
    assert stats["samples"] == weight(run.stacks)
    assert stats["lost"] == 0
    assert stats["deferred"] > 0
    assert 0 < stats["table_bytes"] <= budget
    assert run.complete_share > 0.95
