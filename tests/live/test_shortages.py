"""Too few tasks or descriptors: the result is whole, or else one error names the limit."""

import os
import resource
import shutil
import signal
import subprocess

import pytest
from agents import CHAIN, Agent
from harness import (
    TIMEOUT_SECONDS,
    UNSPOOL,
    folded,
    in_cgroup,
    program,
    refusal,
    running,
    share,
    tool,
    unspool,
    wait_until,
)
from limited import task_limit

WRONGLY_BLAMED = ("file-gone", "bad-binary", "no-table")


def assert_whole(capture):
    stacks = folded(capture, "--no-inline")
    assert not [stack for stack in stacks if stack.stop in WRONGLY_BLAMED]
    assert share(stacks, lambda stack: stack.has(*CHAIN)) > 0.5
    assert "chain.c:" in unspool("report", capture, "--format", "folded", "--lines").stdout


def is_whole_or_refused(result, capture, cause):
    """True if it was whole."""
    if result.returncode == 0:
        assert result.stderr == ""
        assert_whole(capture)
    else:
        assert result.returncode == 1, result.stderr
        assert result.stderr.count("\n") == 1
        assert any(words in result.stderr for words in cause), result.stderr
    return result.returncode == 0


@pytest.mark.parametrize(
    ("tasks", "mode", "works"),
    [(1, "cpu", False), (5, "cpu", False), (8, "cpu", False), (9, "cpu", True), (10, "wall", True)],
)
def test_record_with_few_tasks(tmp_path, tasks, mode, works):
    capture = tmp_path / "capture"
    options = ["-q", "-o", capture, "--cache-dir", tmp_path / "cache", "--mode", mode]
    with task_limit(tasks) as group:
        result = unspool(
            "record", *options, "--", program("chain"), 0.2, status=None, preexec_fn=group.join
        )
    assert is_whole_or_refused(result, capture, ["pids.max"]) == works


@pytest.mark.parametrize(("tasks", "works"), [(1, False), (4, False), (6, True)])
def test_import_and_symbolize_with_few_tasks(tmp_path, tasks, works):
    data, plain, named = tmp_path / "perf.data", tmp_path / "plain", tmp_path / "named"
    perf = [tool("perf"), "record", "-qN", "-e", "cpu-clock", "-F199", "--call-graph", "dwarf"]
    subprocess.run([*perf, "-o", data, program("chain"), "0.2"], check=True)
    unspool("import", data, "-q", "-o", plain, "--names-only", "--cache-dir", tmp_path / "first")
    for verb in (["import", data, "-q"], ["symbolize", plain, "--debug-file", program("chain")]):
        with task_limit(tasks) as group:
            options = ["-o", named, "--cache-dir", tmp_path / verb[0]]
            result = unspool(*verb, *options, status=None, preexec_fn=group.join)
        result.stderr = result.stderr if result.returncode else ""
        assert is_whole_or_refused(result, named, ["pids.max"]) == works


def test_the_agent_with_few_tasks(tmp_path, cgroup):
    agent = Agent(tmp_path, cgroup, tmp_path / "cache")
    with task_limit(6) as group:
        assert "pids.max" in refusal(*agent.arguments(), preexec_fn=group.join)

    command = [UNSPOOL, *agent.arguments(), "-F", 499]
    with (
        task_limit(8) as group,
        agent.log.open("w") as log,
        running(*command, stderr=log, preexec_fn=group.join) as agent.process,
    ):
        agent.wait_for_log("sampling ")
        subprocess.run(list(map(str, in_cgroup(cgroup, program("chain"), 0.3))), check=True)
        agent.stop()
    assert_whole(agent.intervals()[0])


def test_a_file_met_while_no_task_can_start_is_loaded_afterwards(tmp_path, cgroup):
    capture, late = tmp_path / "capture", shutil.copy(program("chain"), tmp_path)
    command = [UNSPOOL, "record", "-q", "-o", capture, "--cache-dir", tmp_path / "cache"]
    command += ["--cgroup", cgroup, "-d", TIMEOUT_SECONDS]
    with task_limit(100) as group, running(*command, preexec_fn=group.join) as recorder:
        wait_until(lambda: is_sampling(recorder.pid), "sampling to start")
        group.set(0, "pids.max")
        subprocess.run(list(map(str, in_cgroup(cgroup, late, 0.5))), check=True)
        group.set(100, "pids.max")
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(TIMEOUT_SECONDS) == 0
    assert_whole(capture)


def is_sampling(pid):
    folder = f"/proc/{pid}/fd"
    links = [os.path.realpath(f"{folder}/{name}") for name in os.listdir(folder)]
    return any("perf_event" in link for link in links)


def test_record_with_few_descriptors(tmp_path):
    """Bisects to the fewest that it accepts, since that is where a loader is left with none."""
    refused, whole = 16, 80 + 4 * os.cpu_count()
    while whole - refused > 1:
        count = (refused + whole) // 2
        capture = tmp_path / f"capture-{count}"
        result = unspool(
            *("record", "-q", "-o", capture, "--cache-dir", tmp_path / f"cache-{count}"),
            *("--", program("chain"), 0.1),
            status=None,
            preexec_fn=lambda n=count: resource.setrlimit(resource.RLIMIT_NOFILE, (n, n)),
        )
        if is_whole_or_refused(result, capture, ["ulimit -n", "Too many open files"]):
            whole = count
        else:
            refused = count
    assert (tmp_path / f"capture-{whole}").exists()
