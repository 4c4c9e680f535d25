"""Four profilers at once on every runtime at once. The long run: UNSPOOL_STRESS_SECONDS=600."""

import gzip
import json
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import crowd
import pytest
from agents import Agent
from harness import UNSPOOL, Recording, folded, running, unspool, wait_until, weight
from leaks import MEMORY_PER_CAPTURE_BYTE, bpf_ids, watch_until_end
from mazes import assert_right_mazes

SECONDS = float(os.environ.get("UNSPOOL_STRESS_SECONDS", "15"))
HZ, AGENT_HZ = 10_000, 997
RECORDINGS = {
    "cpu": ("-F", HZ),
    "heap": ("--mode", "heap", "--heap-interval", "64K"),
    "wakers": ("--wakers",),
}
# Until then, the profilers are still meeting new binaries and code.
LEAST_SECONDS_FOR_LEAKS = 120
# Each runtime's first process is `runtime-pending` until this crowded machine has read its binary.
COLD_SECONDS = 2.5
LEAST_SHARE = 0.97 - COLD_SECONDS / SECONDS


def cpu_seconds(cgroup):
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6


def is_waiting(pid):
    """Whether it has loaded its programs, and now waits for the end."""
    return bpf_ids(pid) and "poll" in Path(f"/proc/{pid}/wchan").read_text()


def start(stack, name, agent):
    places = ["-o", agent.folder / f"{name}.pb.gz", "--stats", agent.folder / f"{name}.json"]
    places += ["--cache-dir", agent.cache, "--cgroup", agent.cgroup]
    log = agent.folder / f"{name}.log"
    command = [UNSPOOL, "record", *places, "-d", 10 * SECONDS + 600, *RECORDINGS[name]]
    process = stack.enter_context(running(*command, stderr=stack.enter_context(log.open("w"))))
    wait_until(lambda: process.poll() is not None or is_waiting(process.pid), "the start")
    assert process.poll() is None, log.read_text()
    return process


def run_crowd(agent):
    """Gives a watch on each profiler, once all have ended well."""
    with ExitStack() as stack:
        stack.enter_context(agent.run("-F", AGENT_HZ, "--interval", 5))
        profilers = {name: start(stack, name, agent) for name in RECORDINGS}
        profilers["agent"] = agent.process
        with running(sys.executable, crowd.__file__, agent.cgroup, agent.folder, SECONDS) as target:
            watches = watch_until_end(target, SECONDS, *(each.pid for each in profilers.values()))
            assert target.returncode == 0
        for process in profilers.values():
            assert process.poll() is None
            process.send_signal(signal.SIGINT)
        assert {process.wait() for process in profilers.values()} == {0}
    return dict(zip(profilers, watches, strict=True))


def faults_of_member(capture, name, runtime, cgroup, lost):
    part, kind = capture.with_name("part.pb.gz"), capture.name.partition(".")[0]
    sample_type = ["--sample-type", "alloc_objects"] * (kind == "heap")
    options = ["--unit", f"{name}.service", *sample_type, "-f", "pprof", "-o", part]
    if (cut := unspool("report", capture, *options, status=None)).returncode:
        # The native processes end before they allocate much.
        if (kind, name) != ("heap", "native"):
            yield f"{kind}, {name}: {cut.stderr}"
        return
    stacks = folded(part, "--no-inline")
    said = f"{kind}, {name}: weight {weight(stacks):,}"
    if hz := {"cpu": HZ, "agent": AGENT_HZ}.get(kind):
        due = cpu_seconds(cgroup / f"{name}.service") * hz
        said += f", {weight(stacks) / due:.1%} of its CPU time"
        noise = 0.05 * due + 4 * due**0.5
        if not due - noise - lost <= weight(stacks) <= due + noise:
            yield said
    if runtime:
        verdict = runtime.judge(part)
        said += f"; of {verdict.total:,} judged, {verdict.whole_and_right:,} whole and right"
        said += f" and {verdict.wrong.total():,} wrong"
        if verdict.wrong or (hz and verdict.share < LEAST_SHARE):
            yield f"{said}: {verdict.wrong.most_common(2)}"
    elif hz:
        assert_right_mazes(stacks)
    print(said)


def test_no_name_is_wrong_no_sample_is_missing_and_nothing_leaks(tmp_path, cgroup):
    agent = Agent(tmp_path, cgroup, tmp_path / "cache")
    watches = run_crowd(agent)
    unspool("query", "--state-dir", agent.state, "-o", tmp_path / "agent.pb.gz")

    totals = {name: json.loads((tmp_path / f"{name}.json").read_text()) for name in RECORDINGS}
    faults = []
    for kind in watches:
        # At this rate, a walk of the deepest stacks outlasts the gap between two ticks.
        lost = totals["cpu"]["lost"] if kind == "cpu" else 0
        for name, runtime in {**crowd.runtimes(tmp_path), "native": None}.items():
            faults += faults_of_member(tmp_path / f"{kind}.pb.gz", name, runtime, cgroup, lost)
    for name, stats in totals.items():
        print(name, stats)
        run = Recording(tmp_path / f"{name}.pb.gz", stats, "", "")
        assert stats["samples"] > 0
        if name == "cpu":
            run.assert_totals_match_stacks()
            due = cpu_seconds(cgroup) * HZ
            if stats["samples"] + stats["lost"] != pytest.approx(due, rel=0.03):
                faults.append(f"{due:,.0f} samples were due: {stats}")

    for kind, watch in watches.items():
        watch.assert_nothing_is_left()
        if SECONDS >= LEAST_SECONDS_FOR_LEAKS:
            capture = gzip.decompress((tmp_path / f"{kind}.pb.gz").read_bytes())
            watch.assert_flat(MEMORY_PER_CAPTURE_BYTE * len(capture) * (kind != "agent"))
        else:
            print(f"{kind}: growth is not judged in less than {LEAST_SECONDS_FOR_LEAKS} s")
    assert not faults, "\n".join(faults)
