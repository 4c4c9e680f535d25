"""Python's functions, on Debian's CPython, which is stripped and static."""

import os
import shutil
from pathlib import Path

import pytest
from agents import Agent
from harness import IN_GUEST, folded, in_cgroup, running, weight
from pythons import CALLS, CHURN, RATE, EveryPython, Python, is_in_order

DEBIANS = Path("/usr/bin/python3")


@pytest.fixture
def python(tmp_path):
    return Python(DEBIANS, tmp_path / "truths")


class TestDebians(EveryPython):
    pass


@pytest.mark.guest("6.1", "arm64")
def test_functions_and_lines_are_right_on_each_kernel(record, python):
    scenarios = ("calls", "generators", "churn", "threads") if IN_GUEST else CALLS + CHURN
    python.check(record(*RATE, "--", *python.stacks(1, *scenarios)).capture)


def test_a_storm_of_short_processes_is_whole(record, python):
    loop = "import subprocess, sys\nfor _ in range(12): subprocess.run(sys.argv[1:])"
    storm = [python.path, "-c", loop]
    python.check(record(*RATE, "--", *storm, *python.stacks(0.03, "calls")).capture)


def test_a_probe_has_the_functions_that_led_to_it(record, python, tmp_path):
    maps = Path("/proc/self/maps").read_text().split()
    libc = shutil.copy(next(word for word in maps if word.endswith("/libc.so.6")), tmp_path)
    arguments = ["--probe", f"{libc}:getloadavg", "--", *python.stacks(0, *["probed"] * 50)]
    run = record(*arguments, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert python.judge(run.capture).whole_and_right == 50


def test_the_agent_names_functions_in_every_interval(python, tmp_path, cgroup, shared_cache):
    agent = Agent(tmp_path, cgroup, shared_cache)
    with running(*in_cgroup(cgroup, *python.stacks(600, "calls"))), agent.run("--interval", 1):
        agent.wait_for_intervals(3)
        agent.stop()
    for interval in agent.intervals()[1:3]:
        assert weight(folded(interval), lambda stack: is_in_order(stack, "main", "calls", "hold"))


def test_a_thread_whose_frames_were_freed_is_not_called_complete(record, python):
    stacks = folded(record("--mode", "off-cpu", "--", *python.stacks(0, "daemon")).capture)
    bare = [
        s for s in stacks if "_PyEval_EvalFrameDefault" in s.frames and "start_thread" in s.frames
    ]
    assert {stack.stop for stack in bare if "clock_nanosleep" in stack.frames} == {
        "language-bad-frame"
    }


def test_a_forger_spoils_only_its_own_stacks(record, python):
    if int(python.evaluate("sys.hexversion")) >> 16 != 0x030B:
        pytest.skip("the forger knows only Python 3.11's structures")
    run = record(*RATE, "--", *python.stacks(0.6, "forged"))
    python.check(run.capture)
    forgers = [stack for stack in folded(run.capture) if stack.process == "forger"]
    assert any(is_in_order(stack, "forgery") for stack in forgers)
    assert {"too-deep", "language-unreadable", "language-bad-frame"} <= {s.stop for s in forgers}


def test_a_future_version_is_named_and_not_read(record, python, tmp_path):
    known = int(python.evaluate("sys.hexversion")).to_bytes(8, "little")
    future = Python(tmp_path / "python", python.truths)
    future.path.write_bytes(DEBIANS.read_bytes().replace(known, known[:2] + b"\x63" + known[3:]))
    future.path.chmod(0o755)
    run = record("--", *future.stacks(0.3, "calls"))
    assert "Python 3.99" in run.stderr
    assert not weight(run.stacks, lambda stack: is_in_order(stack, "calls"))
    assert weight(run.stacks, lambda stack: stack.stop == "runtime-unknown")
