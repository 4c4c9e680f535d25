"""Java's methods, on Debian's JDK."""

import os
import re
import shutil
from pathlib import Path

import pytest
from agents import Agent
from harness import IN_GUEST, folded, in_cgroup, running, share, tool
from javas import LEAST_SHARE, QUICK, RATE, TIERS, EveryJava, Java, having, is_in_order, java_frames


@pytest.fixture
def java(tmp_path):
    return Java(Path(tool("java")), 17, tmp_path / "truths")


class TestDebians(EveryJava):
    seconds = 0.4


@pytest.mark.guest
def test_methods_and_lines_are_right_on_each_kernel(record, java):
    command = java.stacks(4 if IN_GUEST else 0.3, "edges", "callbacks", flags=TIERS["c1"])
    java.check(record(*RATE, *QUICK, "--", *command).capture)


def test_the_collector_and_the_compilers_have_their_own_time(record, java):
    run = record(*RATE, *QUICK, "--", *java.stacks(0.5, "collections", flags=("-XX:+UseG1GC",)))
    compiling = having(run.stacks, "CompileBroker::compiler_thread_loop")
    collecting = [s for s in run.stacks if any(f.startswith("G1ParScan") for f in s.frames)]
    for stacks in (compiling, collecting):
        assert share(stacks, lambda stack: not stack.stop) > 0.9
        assert {frame.function for s in stacks for frame in java_frames(s)} <= {"JVM stub"}


def test_a_forger_spoils_only_its_own_stacks(record, java):
    # Nothing else may look at the stack while it is damaged.
    flags = (*TIERS["interpreter"], "-XX:+UseSerialGC", "-XX:GuaranteedSafepointInterval=0")
    run = record(*RATE, *QUICK, "--", *java.stacks(0.6, "forged", "calls", flags=flags))
    java.check(run.capture)
    forgers = having(folded(run.capture), "spin_with_damage")
    assert any(is_in_order(stack, "Stacks.main", "Stacks.forgery") for stack in forgers)
    assert any(stack.stop for stack in forgers)


def test_the_agent_names_methods_in_every_interval(java, tmp_path, cgroup, shared_cache):
    agent = Agent(tmp_path, cgroup, shared_cache)
    command = in_cgroup(cgroup, *java.stacks(600, "churn"))
    with running(*command), agent.run("--interval", "500ms", "--frequency", 999):
        agent.wait(lambda: java.truths.exists() and java.truths.stat().st_size, "the JVM to start")
        agent.wait_for_intervals(4)
        agent.stop()
    for interval in agent.intervals()[-3:-1]:
        stacks = having(folded(interval), "Stacks.churn")
        assert share(stacks, lambda s: not s.stop and is_in_order(s, "Stacks.main")) >= LEAST_SHARE


def test_a_future_version_is_named_and_falls_back_to_its_perf_map(record, java, tmp_path):
    home = java.path.resolve().parent.parent
    future = Java(tmp_path / "jdk/bin/java", 97, java.truths)
    shutil.copytree(home, tmp_path / "jdk", copy_function=os.symlink, ignore_dangling_symlinks=True)
    for name in ("bin/java", "lib/libjli.so", "lib/server/libjvm.so"):
        (tmp_path / "jdk" / name).unlink()
        changed = re.sub(rb" JRE \(\d\d\.", b" JRE (97.", (home / name).read_bytes())
        (tmp_path / "jdk" / name).write_bytes(changed)
    future.path.chmod(0o755)
    run = record(*QUICK, "--", *future.stacks(0.3, "calls"))
    assert "Java 97.0" in run.stderr
    assert "-XX:+DumpPerfMapAtExit" in run.stderr
    assert not any("Stacks" in frame for stack in run.stacks for frame in stack.frames)

    flags = ("-XX:+PreserveFramePointer", "-XX:+DumpPerfMapAtExit", *TIERS["c1"])
    command = future.stacks(0.5, "calls", flags=flags)
    run = record(*RATE, *QUICK, "--", "sh", "-c", 'echo $$; exec "$@"', "sh", *command)
    Path(f"/tmp/perf-{run.stdout.split()[0]}.map").unlink()
    assert "-XX:+DumpPerfMapAtExit" not in run.stderr
    working = having(run.stacks, "int Stacks.hold")
    order = ("JavaMain", "Interpreter", "int Stacks.b", "int Stacks.hold")
    assert share(working, lambda stack: is_in_order(stack, *order)) > 0.9
    assert all(frame.guessed for stack in working for frame in java_frames(stack)[-1:])
