"""A recording keeps within its memory: it ends early, says so, and saves what it has."""

import fcntl
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import termios
import threading
from contextlib import suppress

import pytest
from harness import (
    SANITIZED,
    TIMEOUT_SECONDS,
    UNSPOOL,
    program,
    refusal,
    running,
    share,
    unspool,
    wait_until,
)
from limited import memory_limit

pytestmark = pytest.mark.skipif(SANITIZED, reason="ASan's own memory would be most of the heap")

DEPTH = 200
# Each of its stacks is new, and takes 8 bytes a frame.
ENDLESS = (600, DEPTH)
FAST = ("-F", 9973)


@pytest.fixture
def maze(tmp_path):
    return shutil.copy(program("maze-251"), tmp_path / "maze")


def assert_whole_and_named(recording):
    assert "the recording ended early" in recording.stderr
    assert recording.stats["samples"] > 1000
    stacks = [stack for stack in recording.stacks if "churn" in stack.user and not stack.stop]
    assert stacks
    assert all(sum(name.startswith("link_") for name in stack.user) == DEPTH for stack in stacks)
    assert share(recording.stacks, lambda stack: stack.stop in ("file-gone", "bad-binary")) == 0


@pytest.mark.parametrize(
    "options",
    [(), ("--timeline",), ("--mode", "wall"), ("--probe", "{maze}:churn")],
    ids=["cpu", "timeline", "wall", "probe"],
)
def test_a_cgroups_limit_ends_the_recording_and_kills_nothing(record, maze, options):
    options = [word.format(maze=maze) for word in options]
    with running(maze, *ENDLESS) as target, memory_limit(64) as group:
        recording = record(*FAST, *options, "-p", target.pid, preexec_fn=group.join)
        assert group.oom_kills() == 0
    assert_whole_and_named(recording)


def test_the_bound_holds_without_a_limit_and_the_command_runs_on(tmp_path, maze, shared_cache):
    capture, go = tmp_path / "capture", tmp_path / "go"
    script = f"{maze} 600 {DEPTH} & until [ -e {go} ]; do sleep 0.1; done; kill $!; exit 7"
    command = [UNSPOOL, "record", "-q", "-o", capture, "--cache-dir", shared_cache, *FAST]
    command += ["--memory", "48M", "--", "sh", "-c", script]
    with running(*command, stderr=subprocess.PIPE) as recorder:
        try:
            assert "ended early: it filled its share of the 48 MiB" in recorder.stderr.readline()
            assert "the command runs on" in recorder.stderr.readline()
            assert "link_0" in unspool("report", capture).stdout
        finally:
            go.touch()
        assert recorder.wait(TIMEOUT_SECONDS) == 7


def test_a_signal_still_reaches_a_command_that_runs_on(tmp_path, maze, shared_cache):
    command = [UNSPOOL, "record", "-q", "-o", tmp_path / "capture", "--cache-dir", shared_cache]
    command += [*FAST, "--memory", "32M", "--", maze, 60, DEPTH]
    with running(*command, stderr=subprocess.PIPE) as recorder:
        assert "ended early" in recorder.stderr.readline()
        recorder.terminate()
        assert recorder.wait(TIMEOUT_SECONDS) == 128 + signal.SIGTERM


def test_memory_that_others_take_ends_the_recording_in_time(tmp_path, shared_cache):
    capture = tmp_path / "capture"
    command = [UNSPOOL, "record", "-q", "-o", capture, "--cache-dir", shared_cache, "--names-only"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command += ["--", "sh", "-c", f"{program('chain')} 0.5; echo done; read line"]
    with (
        memory_limit(256) as group,
        running(*command, preexec_fn=group.join, **options) as recorder,
    ):
        assert recorder.stdout.readline() == "done\n"
        group.leave_room(3)
        wait_until(capture.exists, "the capture")
        assert "only just enough memory left" in recorder.communicate("\n", TIMEOUT_SECONDS)[1]
        assert recorder.returncode == 0
    assert "spin" in unspool("report", capture).stdout


@pytest.mark.guest
def test_too_little_memory_is_refused_before_anything_is_loaded(tmp_path):
    arguments = ["record", "-o", tmp_path / "capture", "-p", os.getpid()]
    assert "--memory must be at least" in refusal(*arguments, "--memory", "8M", status=2)
    with memory_limit(16) as group:
        assert "memory limit leaves only" in refusal(*arguments, preexec_fn=group.join)


def test_top_shortens_its_window_to_fit(maze, shared_cache):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    shown = bytearray()

    def read_screen():
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown.extend(data)

    threading.Thread(target=read_screen, daemon=True).start()
    with running(maze, 600, 500) as target, memory_limit(40) as group:
        command = [UNSPOOL, "top", "--cache-dir", shared_cache, "--window", 600, "-F", 499]
        options = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        options |= {"preexec_fn": group.join, "env": {**os.environ, "TERM": "xterm"}}
        with running(*command, "-d", 6, "-p", target.pid, **options) as top:
            assert top.wait(TIMEOUT_SECONDS) == 0
        assert group.oom_kills() == 0
    os.close(terminal)
    wait_until(lambda: re.search(rb"link_\d|churn", shown), "a function on the screen")
    assert b"ended early" not in shown
