"""Off-CPU and wall modes, against the clocks of the programs that wait."""

import json
import os
import subprocess
from pathlib import Path
from time import monotonic

import pytest
from harness import (
    IN_GUEST,
    UNSPOOL,
    folded,
    in_cgroup,
    program,
    running,
    tool,
    unspool,
    wait_until,
    weight,
)
from leaks import bpf_ids, children, is_sampling

POINTS = 0.10 if IN_GUEST else 0.03


def time_in(stacks, *chain):
    return weight(stacks, lambda stack: stack.has(*chain))


@pytest.mark.guest("arm64")
def test_wall_mode_gives_each_phase_its_share_of_the_elapsed_time(record, tmp_path):
    run = record("--mode", "wall", "--", program("waiter"), tmp_path / "file")
    truth = {name: int(time) for name, time in map(str.split, run.stdout.splitlines())}
    elapsed = sum(truth.values())
    assert len(truth) == 4
    if IN_GUEST:
        del truth["computing"], truth["on_disk"]  # an emulator that is starved drops clock ticks
    for name, time in truth.items():
        assert abs(time_in(run.stacks, "subject", "timed", name) - time) <= POINTS * elapsed, name
    assert run.stats["lost"] == 0


def test_off_cpu_mode_labels_waits_by_state_and_leaves_out_computing(record, tmp_path):
    run = record("--mode", "off-cpu", "--", program("waiter"), tmp_path / "file")
    unspool("report", run.capture, "--by", "state", "--format", "folded", "-o", f"{tmp_path}/by/")
    by_state = {path.name: path.read_text() for path in (tmp_path / "by").iterdir()}

    def states_of(function):
        return " ".join(name for name, text in by_state.items() if f";{function};" in text)

    assert "asleep" in states_of("on_lock")
    assert "uninterruptible" in states_of("on_disk")
    assert "asleep" not in states_of("computing")
    assert "running" not in " ".join(by_state)
    leaves = {stack.kernel[-1] for stack in run.stacks if stack.has("asleep") and stack.kernel}
    assert leaves <= {"__schedule", "schedule"}
    assert "schedule" not in run.stderr, "the closing screen shows who waited"


@pytest.mark.guest("6.1")
@pytest.mark.alone
def test_threads_blocked_from_start_to_end_are_counted_with_their_stacks(record):
    with running(program("hung"), 20, stdout=subprocess.PIPE) as hung:
        hung.stdout.readline()
        run = record("--mode", "off-cpu", "-p", hung.pid, "-d", 0.3)
    in_main = time_in(run.stacks, "main", "pause")
    assert in_main >= 300_000
    assert time_in(run.stacks, "worker", "stuck") == pytest.approx(20 * in_main, rel=0.05)
    assert run.complete_share == 1


@pytest.mark.skipif(not os.path.exists("/proc/self/ns/time"), reason="no time namespaces")
def test_in_a_time_namespace_waits_keep_their_lengths_and_times(tmp_path, shared_cache):
    capture = tmp_path / "capture.pb.gz"
    shifted = [tool("unshare"), "--fork", "--time", "--monotonic=-5", UNSPOOL]
    options = ["--mode=off-cpu", "--timeline", "--names-only", "--cache-dir", shared_cache]
    with running(program("hung"), 1, stdout=subprocess.PIPE) as hung:
        hung.stdout.readline()
        before = monotonic()
        target = ["-p", str(hung.pid), "-d", "0.2", "-o", capture]
        subprocess.run([*shifted, "record", "-q", *options, *target], check=True)
        elapsed = monotonic() - before
    assert 0.2 <= time_in(folded(capture), "main", "pause") / 1e6 <= elapsed
    assert 0 < time_in(folded(capture, "--to", 0.1), "main", "pause") / 1e6 < 0.2


def test_subsampled_waits_add_up_and_a_long_one_among_them_counts_once(record):
    run = record("--mode", "wall", "--", program("ping_pong"), 100_000, 2000, 400)
    elapsed, switches = map(int, run.stdout.split())
    stacks = folded(run.capture, "--no-inline")
    assert run.stats["samples"] < switches / 4
    assert time_in(stacks, "main", "ping") == pytest.approx(elapsed, rel=0.1)
    assert time_in(stacks, "pong", "usleep") == pytest.approx(400_000, rel=0.1)


def test_new_threads_are_not_taken_to_have_waited_since_the_start(record):
    run = record("--mode", "off-cpu", "--", program("newborn"))
    assert time_in(run.stacks, "main", "usleep") > 250_000
    # A child that has never run is still at the kernel's ret_from_fork.
    assert weight(run.stacks, lambda stack: stack.frames[-1].startswith("ret_from_fork")) < 300_000


@pytest.mark.guest_only("6.1")
def test_a_process_that_hangs_with_its_mappings_locked_does_not_hang_the_recording(
    record, tmp_path
):
    image, folder = tmp_path / "image", tmp_path / "mount"
    folder.mkdir()
    subprocess.run([tool("mkfs.ext4"), "-q", image, "8M"], check=True)
    subprocess.run(["mount", "-o", "loop", image, folder], check=True)
    with running(program("frozen"), folder / "file", stdout=subprocess.PIPE) as frozen:
        try:
            assert frozen.stdout.readline() == "ready\n"
            run = record("--mode", "off-cpu", "-p", frozen.pid, "-d", 0.3)
        finally:
            subprocess.run(["fsfreeze", "--unfreeze", folder], check=True)
    assert weight(run.stacks, lambda stack: "ext4_page_mkwrite" in stack.kernel) >= 300_000


def timed_threads(profiler):
    """The keys of its map of waits."""

    def ask(verb, number):
        command = [tool("bpftool"), "--json", "map", verb, "id", number]
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)

    return {
        int.from_bytes(bytes(int(byte, 16) for byte in entry["key"]), "little")
        for kind, number in bpf_ids(profiler)
        if kind == "map" and ask("show", number).get("name") == "waits"
        for entry in ask("dump", number)
    }


def test_threads_outside_our_pid_namespace_leave_nothing_behind(tmp_path, cgroup, shared_cache):
    """They end by returning, in a wait, and by taking the first thread's place with exec."""
    script = """if True:
        import os, threading, time
        def then_exec():
            time.sleep(0.05)
            os.execv("/bin/cat", ["cat"])
        input()
        for work in (lambda: time.sleep(0.01), lambda: time.sleep(3600), then_exec):
            threading.Thread(target=work).start()"""
    inside = [tool("unshare"), "--pid", "--kill-child", "--mount-proc", UNSPOOL, "record"]
    options = ["--mode=off-cpu", "--cache-dir", shared_cache, "--cgroup", cgroup, "-d", "1h"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        running(*in_cgroup(cgroup, "/usr/bin/python3", "-Sc", script), **pipes) as target,
        running(*inside, *options, cwd=tmp_path) as outer,
    ):
        wait_until(lambda: children(outer.pid), "the profiler")
        (profiler,) = children(outer.pid)
        wait_until(lambda: is_sampling(profiler), "the recording")
        wait_until(lambda: timed_threads(profiler) == {target.pid}, "the first wait")
        print(file=target.stdin, flush=True)
        wait_until(lambda: Path(f"/proc/{target.pid}/comm").read_text() == "cat\n", "the exec")
        wait_until(lambda: timed_threads(profiler) == {target.pid}, "the other waits to be freed")
