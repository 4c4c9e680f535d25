"""Heap profiles, held to the books that tests/programs/heap/ledger.c keeps of its own bytes."""

import math
import re
import shutil
import subprocess
from collections import Counter

import pytest
from harness import IN_GUEST, folded, program, refusal, running, tool, unspool, wait_until, weight
from probed import PIPES, has_breakpoints, probing

# Every block is sampled but for one in e^24, so the books must match to the byte.
EXACTLY = ("--mode", "heap", "--heap-interval", "16B")
ROUNDS = 8 if IN_GUEST else 40
SIGMAS = 6


def books(text):
    return {name: (int(made), int(live)) for name, made, live in map(str.split, text.splitlines())}


def measured(capture, names):
    """Each stack counts for the innermost of the names. musl has no CFI, so some are guessed."""
    sums = {kind: Counter() for kind in ("alloc_space", "inuse_space")}
    for kind, by_name in sums.items():
        for stack in folded(capture, "--no-inline", "--sample-type", kind):
            frames = (frame.removesuffix("_[?]") for frame in reversed(stack.frames))
            by_name[next((frame for frame in frames if frame in names), None)] += stack.weight
    return {name: (sums["alloc_space"][name], sums["inuse_space"][name]) for name in names}


def assert_exact(capture, text):
    expected = books(text)
    assert expected
    assert measured(capture, expected) == expected


@pytest.mark.guest("6.1", "arm64")
def test_every_function_of_glibc_s_family_is_counted_once(record):
    run = record(*EXACTLY, "--", program("ledger"), ROUNDS, "throw")
    assert_exact(run.capture, run.stdout)
    assert run.stats["complete"] == run.stats["samples"]
    assert run.stats["lost"] == 0
    leaves = {stack.frames[-2]: stack.frames[-1] for stack in run.stacks}
    assert (leaves["by_malloc"], leaves["by_calloc"]) == ("malloc", "calloc")


@pytest.mark.parametrize(
    ("allocator", "way"),
    # Debian's mimalloc is built as C, so its `operator new` aborts where the others throw.
    [("jemalloc-inside", "throw"), ("tcmalloc", "throw"), ("mimalloc", ""), ("musl", "")],
)
def test_other_allocators_are_counted_alike(allocator, way, record):
    run = record(*EXACTLY, "--", program(f"ledger-{allocator}"), ROUNDS, way)
    assert_exact(run.capture, run.stdout)


def test_sparse_samples_add_up_to_the_program_s_own_count(record):
    interval = 16384
    run = record("--mode", "heap", "--heap-interval", "16K", "--", program("ledger"), 400)
    expected = books(run.stdout)
    for name, found in measured(run.capture, expected).items():
        for estimate, truth in zip(found, expected[name], strict=True):
            # A block adds at most its size times the interval to the variance.
            margin = SIGMAS * math.sqrt(truth * interval)
            # With only a few samples, the upper tail is longer than a normal one.
            assert truth - margin <= estimate <= truth + 1.5 * margin, name
    assert re.search(r"^Still live: .*\n.*\nProbes cost the target", run.stderr, re.MULTILINE)
    assert re.search(r"Caller\n.* by_large_new\n.* by_large_malloc\n", run.stderr)
    assert re.search(r"Function\n.* by_large_new\n", unspool("report", run.capture).stdout)

    listing = subprocess.check_output([tool("go"), "tool", "pprof", "-raw", run.capture], text=True)
    assert "PeriodType: space bytes\nPeriod: 16384" in listing
    assert (
        "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]"
        in listing
    )


def test_past_the_limit_on_live_blocks_it_samples_sparsely_and_without_bias(record):
    rounds = 60_000
    run = record(*EXACTLY, "--", program("ledger"), rounds, "hoard")
    assert 65536 < run.stats["samples"] < 1.8 * rounds
    assert run.stats["lost"] == 0
    for name, (_, live) in measured(run.capture, books(run.stdout)).items():
        # The interval stays below 1 KiB, for which this is over seven standard deviations.
        assert live == pytest.approx(rounds * 24, rel=0.15), name


def test_a_running_process_and_its_child_have_heaps_of_their_own(tmp_path):
    with running(program("ledger"), ROUNDS, "fork", **PIPES) as target:
        with probing(tmp_path, *EXACTLY, "-p", target.pid, interrupts=False) as recorder:
            with recorder.awaiting_probes():
                print(file=target.stdin, flush=True)
            print(file=target.stdin, flush=True)
            text = target.stdout.read()
        assert_exact(recorder.capture, text)


def test_a_process_that_enters_the_cgroup_is_probed(cgroup, tmp_path):
    with running(program("ledger"), 1, "loop", **PIPES) as target:
        assert target.stdout.readline() == "looping\n"
        with probing(tmp_path, "--mode", "heap", "--cgroup", cgroup, "-d", "1h"):
            assert not has_breakpoints(target.pid, "libc.so.6")
            (cgroup / "cgroup.procs").write_text(str(target.pid))
            wait_until(lambda: has_breakpoints(target.pid, "libc.so.6"), "its probes")


def test_only_the_target_has_breakpoints_and_a_kill_leaves_none(tmp_path):
    command = (program("ledger"), 10, "loop")
    with running(*command, **PIPES) as target, running(*command, **PIPES) as bystander:
        assert target.stdout.readline() == bystander.stdout.readline() == "looping\n"
        with probing(tmp_path, "--mode", "heap", "-p", target.pid) as recorder:
            assert has_breakpoints(target.pid, "libc.so.6")
            assert not has_breakpoints(bystander.pid, "libc.so.6")
            assert "of the target's CPU time" in recorder.process.stderr.readline()
            recorder.process.kill()
        wait_until(lambda: not has_breakpoints(target.pid, "libc.so.6"), "the probes to go")
        target.stdin.close()
        assert target.wait() == 0


@pytest.mark.alone
def test_a_script_s_functions_are_the_callers(record):
    script = (
        "def hoard():\n for _ in range(50): kept.append(bytearray(1 << 20))\nkept = []\nhoard()"
    )
    script += "\nimport os; os._exit(0)"
    run = record("--mode", "heap", "--", "/usr/bin/python3", "-S", "-c", script)
    hoarded = weight(run.stacks, lambda stack: stack.has("hoard <string>:1_[j]"))
    assert hoarded == pytest.approx(50 << 20, rel=0.05)
    assert re.search(r"Caller\n.* hoard <string>:1\n", run.stderr)


def test_a_process_whose_allocator_cannot_be_probed_is_named(record, tmp_path):
    bare = shutil.copy(program("ledger-musl"), tmp_path / "bare")
    subprocess.run([tool("strip"), bare], check=True)
    said = record("--mode", "heap", "--", bare, 1).stderr
    assert re.search(r"allocator of bare \(PID \d+\): .* symbol for malloc", said)
    said = record("--mode", "heap", "--", program("gocalls"), 1).stderr
    assert re.search(r"allocator of gocalls \(PID \d+\): Go ", said)


def test_options_that_do_not_fit_a_heap_profile_are_refused(tmp_path):
    def cause(*arguments):
        return refusal(*arguments, status=2, cwd=tmp_path)

    assert "not -a" in cause("record", "--mode", "heap", "-a")
    assert "not -F" in cause("record", "--mode", "heap", "-F", "9", "--", "true")
    assert "1B to 1G" in cause("record", "--mode", "heap", "--heap-interval", "2G", "--", "true")
    assert "needs --mode heap" in cause("record", "--heap-interval", "1M", "--", "true")
