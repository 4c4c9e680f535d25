"""Random call chains whose every edge can be checked, in calm and under stress."""

import gzip
import json
import os
import subprocess
from contextlib import nullcontext

import pytest
from agents import Agent
from harness import (
    IN_GUEST,
    UNSPOOL,
    Recording,
    in_cgroup,
    program,
    running,
    share,
    wait_until,
    weight,
)
from leaks import MEMORY_PER_CAPTURE_BYTE, is_sampling, watch_until_end
from mazes import MAZES, assert_right_mazes, is_right, links

# The long run: UNSPOOL_STRESS_SECONDS=600.
STRESS_SECONDS = float(os.environ.get("UNSPOOL_STRESS_SECONDS", "1.5"))
STRESS_HZ = 499 if IN_GUEST else 5_000
# Deferring a sample takes up to 50 us. If the two profilers' interrupts fill a CPU, the kernel
# holds back its timers, and most ticks never come.
AGENT_HZ = 997


@pytest.mark.guest("arm64")
def test_every_edge_of_a_random_deep_chain_is_a_real_call(record):
    run = record("--", program("maze-251"), 0.4, 200)
    inside = [stack for stack in run.stacks if links(stack)]
    assert weight(inside) > 100
    assert [stack for stack in inside if not is_right(stack, "main", 251, 200)] == []
    assert share(inside, lambda stack: stack.frames[0] == "_start") == 1


def record_storm(agent, options, watched):
    """Records the storm in the agent's cgroup. Gives the recording, and a watch on each process."""
    capture, stats = agent.folder / "capture.pb.gz", agent.folder / "stats.json"
    places = ["-o", capture, "--stats", stats, "--cache-dir", agent.cache]
    mazes = [program(f"libmaze-{size}.so") for size in MAZES]
    storm = in_cgroup(agent.cgroup, program("churn"), STRESS_SECONDS, *mazes)
    with (
        running("sh", "-c", 'read go; exec "$@"', "-", *storm, stdin=subprocess.PIPE) as target,
        running(UNSPOOL, "record", "-q", *places, *options, "-p", target.pid) as profiler,
    ):
        wait_until(lambda: is_sampling(profiler.pid), "sampling to start")
        target.stdin.close()
        watches = watch_until_end(target, STRESS_SECONDS, profiler.pid, *watched)
        assert (target.returncode, profiler.wait()) == (0, 0)
    return Recording(capture, json.loads(stats.read_text()), "", ""), watches


@pytest.mark.guest
@pytest.mark.parametrize("libc_fits", [False, True])
def test_a_fork_storm_with_mapping_churn_and_a_tiny_budget_gives_no_wrong_frame_or_leak(
    record, libc_fits, tmp_path, cgroup, shared_cache
):
    """Without libc's table every walk ends in userspace; with it, the mazes evict each other.

    A recording grows with its capture, which could hide a small leak. An agent's memory must not
    grow at all, so one samples the same storm.
    """
    budget = 6 << 10
    if libc_fits:
        budget += record("--", program("churn"), 0).stats["table_bytes"]
    options = ["--table-memory", f"{budget}B"]
    agent = Agent(tmp_path, cgroup, shared_cache)
    interval = min(STRESS_SECONDS / 10, 2)
    with nullcontext() if IN_GUEST else agent.run(*options, "-F", AGENT_HZ, "--interval", interval):
        watched = [] if IN_GUEST else [agent.process.pid]
        run, watches = record_storm(agent, [*options, "-F", STRESS_HZ], watched)
        # An emulator is too slow for two profilers, and for enough looks at one.
        if not IN_GUEST:
            agent.stop()
            assert_right_mazes(agent.query())
            capture_bytes = len(gzip.decompress(run.capture.read_bytes()))
            watches[0].assert_flat(more_bytes=MEMORY_PER_CAPTURE_BYTE * capture_bytes)
            watches[1].assert_flat()
    for watch in watches:
        watch.assert_nothing_is_left()

    stats = run.stats
    print(stats)
    assert_right_mazes(run.stacks)
    run.assert_totals_match_stacks()
    run.assert_kept_up()
    assert stats["deferred"] > 0
    assert 0 < stats["table_bytes"] <= budget
    assert run.complete_share > 0.95
