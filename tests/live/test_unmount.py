"""The profiler does not make `umount` fail, and does not keep a disk in use after it."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from elves import run
from fuse_server import failing_mount
from harness import UNSPOOL, folded, program, running, tool, wait_until
from leaks import template_of
from twins import make_image

# The profiler's own namespace and the target's are cloned from in different ways.
NAMESPACES = pytest.mark.parametrize("shared", [True, False], ids=["shared", "foreign"])


@pytest.fixture
def recorder(tmp_path, shared_cache):
    """The start of a command line."""
    return [UNSPOOL, "record", "-q", "-o", tmp_path / "capture", "--cache-dir", shared_cache]


@pytest.fixture
def disk(tmp_path):
    """A shell command that mounts a new ext4 disk on `volume`."""
    if not os.path.exists("/dev/loop-control"):
        pytest.skip("this kernel has no loop devices")
    run("mkfs.ext4", "-q", tmp_path / "image", "64M")
    return "mount -o loop image volume"


def in_namespace(folder, recorder, script, *, shared=True):
    """Records a script that has mounts of its own. $RECORDER is the profiler."""
    unshare, shell = ["unshare", "--mount"], ["sh", "-ec", f"export RECORDER=$PPID; {script}"]
    command = [*unshare, *recorder, *shell] if shared else [*recorder, *unshare, *shell]
    (folder / "volume").mkdir()
    run(*command, cwd=folder, timeout=120)
    return folded(folder / "capture", "--no-inline")


@NAMESPACES
@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this kernel has no FUSE")
def test_a_binary_that_is_being_parsed_does_not_hold_its_mount(tmp_path, recorder, shared):
    with failing_mount(tmp_path / "fuse", program("twin_a"), "read") as (server, app):
        enter = ["nsenter", "--mount", "-t", server.pid]
        script = f"kill -STOP $PPID; {app} 0.05; kill -CONT $PPID; read over"
        command = [*enter * shared, *recorder, "sh", "-c", script]
        with running(*command, stdin=subprocess.PIPE):
            assert server.stdout.readline(), "no parser was left waiting"
            run(*enter, "umount", tmp_path / "fuse")
            server.kill()


def jailed_runtime(folder, mount):
    """A script: generated code runs with its /tmp on a new mount, which is then unmounted."""
    make_image(folder / "jail", "generated_code")
    (folder / "jail/tmp").mkdir()
    # The recorder holds the folder in /proc of a process that it follows.
    met = "ls -l /proc/$RECORDER/fd | grep -q /proc/$!$"
    return (
        f"{mount}; mount --bind volume jail/tmp; {tool('chroot')} jail /app name=hot spin=600 &"
        f" until {met}; do sleep 0.02; done; sleep 0.3; kill $!; wait $! || true;"
    )


def try_often(command):
    """A look at a file holds its mount for an instant. A hold after an exit lasts two seconds."""
    return f"{command} || {command} || {command}"


@NAMESPACES
def test_a_runtimes_tmp_is_unmounted_at_once_and_its_names_are_kept(tmp_path, recorder, shared):
    script = jailed_runtime(tmp_path, "mount -t tmpfs none volume") + "umount jail/tmp volume"
    stacks = in_namespace(tmp_path, recorder, script, shared=shared)
    assert any(stack.has("hot_[j]", "called_back") for stack in stacks)


@NAMESPACES
def test_a_runtimes_disk_is_not_held_in_any_way(tmp_path, recorder, disk, shared):
    script = jailed_runtime(tmp_path, disk) + try_often("umount jail/tmp")
    script += "; umount volume; test -z $(losetup -nO NAME -j image)"
    in_namespace(tmp_path, recorder, script, shared=shared)


@NAMESPACES
def test_a_runtime_with_its_tmp_on_a_disk_has_names(tmp_path, recorder, disk, shared):
    stacks = in_namespace(tmp_path, recorder, jailed_runtime(tmp_path, disk), shared=shared)
    # A foreign map goes with its process, so it cannot vouch for the last samples.
    names = ["hot_[j]"] + ["hot_[j]_[?]"] * (not shared)
    assert any(stack.has(name, "called_back") for stack in stacks for name in names)


@pytest.mark.parametrize("padding", [0, 20 << 20], ids=["small", "large"])
def test_a_disk_is_let_go_before_its_binary_is_parsed(tmp_path, recorder, disk, padding):
    """No parser can start while the process that forks them is stopped."""
    app = Path(shutil.copy(program("twin_a"), tmp_path / "app"))
    os.truncate(app, app.stat().st_size + padding)
    (tmp_path / "volume").mkdir()
    script = f"{disk}; cp app volume; echo; read go; volume/app 0.1; echo; read go"
    command = ["unshare", "--mount", *recorder, "sh", "-ec", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running(*command, cwd=tmp_path, **pipes) as profiler:

        def has_copy():
            sizes = run("sh", "-c", f"stat -Lc '%h %s' /proc/{profiler.pid}/fd/* || true")
            return f"0 {app.stat().st_size}" in sizes.splitlines()

        def unmounts():
            command = ["nsenter", "--mount", "-t", str(profiler.pid), "umount", tmp_path / "volume"]
            return subprocess.run(command, capture_output=True, check=False).returncode == 0

        profiler.stdout.readline()
        sandbox = template_of(profiler.pid)
        os.kill(sandbox, signal.SIGSTOP)
        try:
            print(file=profiler.stdin, flush=True)
            profiler.stdout.readline()
            wait_until(has_copy, "a copy of the binary")
            wait_until(unmounts, "umount")
            assert run("losetup", "-j", tmp_path / "image") == ""
        finally:
            os.kill(sandbox, signal.SIGCONT)
        print(file=profiler.stdin, flush=True)
        assert profiler.wait() == 0
    stacks = folded(tmp_path / "capture", "--no-inline")
    assert any(stack.has("main", "outer_a") and not stack.stop for stack in stacks)
