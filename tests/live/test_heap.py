"""Heap profiles, held to the books that tests/programs/heap/ledger.c keeps of its own bytes."""

import math
import os
import platform
import re
import shutil
import subprocess

import pytest
from harness import IN_GUEST, program, refusal, running, tool, unspool, wait_until, weight
from heap_books import EXACTLY, assert_exact, books, measured
from probed import PIPES, definitions, has_breakpoints, probing

ROUNDS = 8 if IN_GUEST else 40
SIGMAS = 6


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
            print(file=target.stdin, flush=True)
            text = target.stdout.read()
        assert_exact(recorder.capture, text)


def test_only_the_target_has_breakpoints_and_a_kill_leaves_none(tmp_path):
    command = (program("ledger"), 10, "loop")
    with running(*command, **PIPES) as target, running(*command, **PIPES) as bystander:
        assert target.stdout.readline() == bystander.stdout.readline() == "looping\n"
        with probing(tmp_path, "--mode", "heap", "-p", target.pid) as recorder:
            assert has_breakpoints(target.pid, "libc.so.6")
            assert not has_breakpoints(bystander.pid, "libc.so.6")
            assert "of the target's CPU time" in recorder.process.stderr.readline()
            assert definitions(recorder.process.pid)
            recorder.process.kill()
        wait_until(lambda: not has_breakpoints(target.pid, "libc.so.6"), "the probes to go")
        wait_until(lambda: not definitions(recorder.process.pid), "their definitions to go")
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


def test_annotate_gives_the_bytes_to_the_line_that_called_the_allocator(record):
    run = record(*EXACTLY, "--", program("family"), 1)
    listing = unspool("annotate", "in_parent", run.capture).stdout
    size = f"{books(run.stdout)['in_parent'][1] / 1024:.2f}KiB"
    assert re.search(rf"Self {size} .*, total {size} ", listing)
    assert re.search(rf"^ *{size} +{size} ", listing, re.MULTILINE)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 had the fault")
def test_a_kernel_whose_return_probes_could_kill_is_refused(tmp_path):
    source = """#include <sys/utsname.h>
        int uname(struct utsname *name) {
            *name = (struct utsname){"Linux", "host", "6.12.13-amd64", "#1", "x86_64"};
            return 0;
        }"""
    shim, started = tmp_path / "shim.so", tmp_path / "started"
    subprocess.run(
        [tool("cc"), "-shared", "-xc", "-", "-o", shim], input=source.encode(), check=True
    )
    environment = os.environ | {"LD_PRELOAD": str(shim), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    said = refusal("record", *EXACTLY, "--", "touch", started, cwd=tmp_path, env=environment)
    assert "not safe on Linux 6.12.13-amd64" in said
    assert not started.exists()
