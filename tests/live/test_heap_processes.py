"""Heap profiles as processes start, end, and move: tests/programs/heap/family.c."""

import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import IN_GUEST, in_cgroup, program, running, wait_until
from heap_books import EXACTLY, assert_exact, books, measured
from probed import PIPES, has_breakpoints, probing

ROUNDS = 3 if IN_GUEST else 20


def order(process, letter):
    print(letter, file=process.stdin, flush=True)
    return "".join(iter(process.stdout.readline, "done\n"))


@contextmanager
def obeying(cgroup=None, **options):
    command = (program("family"), ROUNDS, "obey")
    with running(*(in_cgroup(cgroup, *command) if cgroup else command), **PIPES, **options) as it:
        assert it.stdout.readline() == "done\n"
        yield it


def is_probed(process):
    return has_breakpoints(process.pid, "libc.so.6")


@pytest.fixture(autouse=True)
def one_cpu():
    """Before 6.12, unspool must hear of a child before that forks. Here it always does."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    yield
    os.sched_setaffinity(0, before)


@pytest.mark.guest("6.1")
def test_a_command_s_descendants_are_counted_from_their_first_allocation(record):
    run = record(*EXACTLY, "--", "sh", "-c", f"{program('family')} {ROUNDS}; true")
    assert_exact(run.capture, run.stdout)
    assert "before being probed" not in run.stderr
    assert "too soon" not in run.stderr


@pytest.mark.guest
def test_so_are_those_of_a_thread_that_was_already_running(tmp_path):
    with obeying() as target:
        with probing(tmp_path, *EXACTLY, "-p", target.pid) as recorder:
            text = order(target, "c")
        assert_exact(recorder.capture, text)
        assert not is_probed(target)


@pytest.mark.guest
def test_forks_that_outrun_unspool_are_counted_exactly_or_else_reported(tmp_path):
    with obeying() as target:
        with probing(tmp_path, *EXACTLY, "-p", target.pid) as recorder:
            recorder.process.send_signal(signal.SIGSTOP)
            os.waitpid(recorder.process.pid, os.WUNTRACED)
            text = order(target, "c")
            recorder.process.send_signal(signal.SIGCONT)
        # In each round, two children have a child.
        if f"\n{2 * ROUNDS} forks came too soon" not in recorder.said:
            assert_exact(recorder.capture, text)


def test_a_process_that_enters_the_cgroup_is_probed(cgroup, tmp_path):
    with obeying() as target, probing(tmp_path, *EXACTLY, "--cgroup", cgroup, "-d", "1h"):
        assert not is_probed(target)
        (cgroup / "cgroup.procs").write_text(str(target.pid))
        wait_until(lambda: is_probed(target), "its probes")


@pytest.mark.guest
def test_a_child_that_leaves_the_cgroup_loses_its_probes_and_its_live_bytes(cgroup, tmp_path):
    """Its parent stays, and goes on handing its probes to new children."""
    family = f"{program('family')} {ROUNDS}"
    script = f"echo; read go; exec 3<&0; {family} obey <&3 & echo $! >&2; wait; {family}"
    with running(*in_cgroup(cgroup, "sh", "-c", script), **PIPES) as parent:
        parent.stdout.readline()
        with probing(tmp_path, *EXACTLY, "--cgroup", cgroup, "-d", "1h") as recorder:
            order(parent, "go")
            child = int(parent.stderr.readline())
            held, _ = books(order(parent, "h"))["in_holder"]
            (cgroup.parent / "cgroup.procs").write_text(str(child))
            wait_until(lambda: not has_breakpoints(child, "libc.so.6"), "its probes to go")
            order(parent, "f")
            text = parent.communicate()[0]
        assert measured(recorder.capture, ["in_holder"]) == {"in_holder": (held, 0)}
        assert_exact(recorder.capture, text)


def test_a_process_that_is_refused_midway_has_no_live_bytes(tmp_path):
    maps = Path("/proc/self/maps").read_text().split()
    libc = shutil.copy(next(word for word in maps if word.endswith("/libc.so.6")), tmp_path)
    with obeying(env={"LD_LIBRARY_PATH": tmp_path}) as target:
        with probing(tmp_path, *EXACTLY, "-p", target.pid) as recorder:
            held, _ = books(order(target, "h"))["in_holder"]
            os.utime(libc, (0, 0))
            assert "overwritten" in recorder.process.stderr.readline()
            wait_until(lambda: not is_probed(target), "its probes to go")
            order(target, "f")
        assert measured(recorder.capture, ["in_holder"]) == {"in_holder": (held, 0)}
