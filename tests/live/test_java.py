"""Java's methods, on Debian's JDK."""

import os
import platform
import shutil
from pathlib import Path

import pytest
from harness import folded, share, tool
from javas import QUICK, RATE, TIERS, EveryJava, Java, having, is_in_order, java_frames

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64's JVM is read")


@pytest.fixture
def java(tmp_path):
    return Java(Path(tool("java")), 17, tmp_path / "truths")


class TestDebians(EveryJava):
    seconds = 0.4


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


def test_a_future_version_is_named_and_not_read(record, java, tmp_path):
    home = java.path.resolve().parent.parent
    future = Java(tmp_path / "jdk/bin/java", 97, java.truths)
    shutil.copytree(home, tmp_path / "jdk", copy_function=os.symlink, ignore_dangling_symlinks=True)
    for name in ("bin/java", "lib/libjli.so", "lib/server/libjvm.so"):
        (tmp_path / "jdk" / name).unlink()
        changed = (home / name).read_bytes().replace(b" JRE (17.", b" JRE (97.")
        (tmp_path / "jdk" / name).write_bytes(changed)
    future.path.chmod(0o755)
    run = record(*QUICK, "--", *future.stacks(0.5, "calls"))
    assert "Java 97.0" in run.stderr
    assert not having(run.stacks, "Stacks.hold")
