"""`record --wakers`, on programs whose waits have known ends."""

import subprocess
import time
from collections import Counter

import pytest
from harness import UNSPOOL, Stack, folded, program, running, share, weight

NO_THREAD = {"interrupt", "unknown", None}


def split(stack):
    """The wait's own frames, its waker's name, and the waker's frames."""
    for at, frame in enumerate(stack.frames):
        if frame.startswith("[woken by "):
            return stack.frames[:at], frame[len("[woken by ") : -1], stack.frames[at + 1 :]
    return stack.frames, None, ()


def wakers_of(capture, *waiting, state="asleep"):
    """For the waits with these frames, stacks of the waker's name and frames."""
    found = [(split(s), s.weight) for s in folded(capture, "--wakers", "--state", state)]
    return [Stack(*parts[1:], time) for parts, time in found if set(waiting) <= set(parts[0])]


def locks_of(capture, *waiting):
    stacks = folded(capture, "--by", "lock", "--state", "asleep")
    return {stack.process for stack in stacks if set(waiting) <= set(stack.frames)}


def is_in(function, process):
    return lambda waker: (
        waker.process == process and waker.stop is None and function in waker.frames
    )


def releases_b(waker):
    # A barrier's wake-up can come so late that it finds the thread in its next wait.
    return "slow_under_b" in waker.frames and "pthread_barrier_wait" not in waker.frames


def test_a_queue_for_a_lock_is_blamed_on_the_thread_that_held_it(record):
    capture = record("--wakers", "--", program("woken"), "locks", 20).capture
    requests = wakers_of(capture, "request", "pthread_mutex_lock")
    assert share(requests, lambda waker: waker.has("repeat", "slow_under_a", "holding_a")) > 0.8
    assert not any("@plt" in frame for waker in requests for frame in waker.frames)
    assert not any(map(releases_b, requests))
    sleeps = wakers_of(capture, "usleep")
    assert {waker.process for waker in sleeps} <= NO_THREAD
    assert share(sleeps, lambda waker: waker.process == "interrupt") > 0.8

    (a,) = locks_of(capture, "request", "pthread_mutex_lock")
    (b,) = locks_of(capture, "other_request", "pthread_mutex_lock")
    assert a != b
    assert 0 < int(a) < 100, "no address"

    plain, joined = Counter(), Counter()
    for stack in folded(capture):
        plain[stack.frames] += stack.weight
    for stack in folded(capture, "--wakers"):
        joined[split(stack)[0]] += stack.weight
    assert joined == pytest.approx(plain, abs=10), "each line is rounded"


def test_the_holder_is_still_found_when_few_waits_are_walked(record):
    run = record("--wakers", "--", program("woken"), "busy", 500)
    requests = wakers_of(run.capture, "request", "pthread_mutex_lock")
    assert not any(map(releases_b, requests))
    # Its direct waker is the holder for only one request in three.
    assert share(requests, is_in("slow_under_a", "woken")) > 0.6


@pytest.mark.guest("6.1")
def test_wakers_are_followed_into_other_processes_of_the_target(record):
    capture = record("--mode=wall", "--wakers", "--", program("woken"), "family", 8).capture
    assert share(wakers_of(capture, "from_pipe"), is_in("to_pipe", "child")) > 0.7
    # A busy kernel may leave a packet to its own thread, which counts as an interrupt.
    by_socket = wakers_of(capture, "from_socket")
    assert any(map(is_in("to_socket", "child"), by_socket))
    assert {waker.process for waker in wakers_of(capture, "usleep")} <= NO_THREAD
    assert any(map(is_in("post", "child"), wakers_of(capture, "await")))
    assert len(locks_of(capture, "await")) == 1


def test_a_waker_outside_the_target_has_only_its_name(tmp_path, shared_cache):
    capture, pipes = tmp_path / "capture.pb.gz", dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    options = ("-q", "--wakers", "--cache-dir", shared_cache, "-o", capture)
    with running(UNSPOOL, "record", *options, program("woken"), "input", 0, **pipes) as recorder:
        for _ in range(5):
            recorder.stdout.readline()
            time.sleep(0.03)
            print(end="x", file=recorder.stdin, flush=True)
        recorder.stdin.close()
        assert recorder.wait() == 0
    with open("/proc/self/comm") as name:
        expected = (name.read().strip(), ())
    wakers = wakers_of(capture, "from_input")
    assert weight(wakers, lambda waker: (waker.process, waker.frames) == expected) > 0
    assert not any(waker.frames for waker in wakers)
