"""--probe counts calls, however often a first instruction runs and however many bear one name."""

import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import IN_GUEST, folded, program, refusal, running, tool, wait_until, weight
from probed import PIPES, has_breakpoints, probing

CALLS = 20 if IN_GUEST else 200
ROUNDS = 5  # as in calls/main.c


@pytest.fixture
def calls(tmp_path):
    """Copies, which no other test's process runs."""
    shutil.copy(program("libcalls.so"), tmp_path)
    return Path(shutil.copy(program("calls"), tmp_path))


@pytest.fixture
def library(calls):
    return calls.with_name("libcalls.so")


@pytest.fixture
def libc(calls):
    """A copy that `calls` finds first."""
    maps = Path("/proc/self/maps").read_text().split()
    return shutil.copy(next(word for word in maps if word.endswith("/libc.so.6")), calls.parent)


def probes(file, *functions):
    return [word for function in functions for word in ("--probe", f"{file}:{function}")]


def by_leaf(run):
    assert run.stats["lost"] == 0
    counts = Counter()
    for stack in run.stacks:
        counts[stack.frames[-1]] += stack.weight
    return counts


@pytest.mark.guest("6.1")
def test_a_jump_back_to_the_entry_is_no_call_but_recursion_is(record, calls, library):
    once = ("loops", "loops_twice", "loops_when_cold", "loops_by_table", "starts_oddly")
    expected = dict.fromkeys(once, CALLS) | dict.fromkeys(("recurses", "ping"), ROUNDS * CALLS)
    run = record(*probes(library, *expected), "--", calls, CALLS)
    assert by_leaf(run) == expected
    assert run.stats["complete"] == run.stats["samples"]


@pytest.mark.guest
def test_each_function_of_one_name_is_counted_once_for_a_call(record, calls, library):
    functions = ("chosen", "chosen_by_helper", "versioned", "twin", "cloned")
    assert by_leaf(record(*probes(library, *functions), "--", calls, CALLS)) == {
        "fancy": CALLS,
        "lonely": CALLS,
        "old_version": CALLS,
        "versioned": CALLS,
        "twin": 2 * CALLS,
        "cloned": CALLS,
    }


@pytest.mark.parametrize(
    ("function", "times"),
    [("loops_when_cold", 1), ("ping", ROUNDS), ("chosen", 1), ("versioned@OLD", 1)],
)
def test_a_stripped_library_is_counted_alike(function, times, record, calls, library):
    subprocess.run([tool("strip"), library], check=True)
    assert record(*probes(library, function), "--", calls, CALLS).stats["samples"] == times * CALLS


def test_a_function_that_is_named_again_is_counted_once(record, calls, library):
    link = library.with_name("link")
    link.hardlink_to(library)
    again = probes(library, "loops", "loops", "loops_alias") + probes(link, "loops")
    assert by_leaf(record(*again, "--", calls, CALLS)) == {"loops": CALLS}


@pytest.mark.guest
def test_libc_s_ifuncs_are_counted_in_whichever_implementation_runs(record, calls, libc):
    run = record(*probes(libc, "strlen", "memcpy", "memset"), "--", calls, CALLS)
    direct = [stack for stack in run.stacks if stack.frames[-2:-1] == ("call_all",)]
    assert [stack.weight for stack in direct] == [CALLS] * 3


@pytest.mark.guest
def test_go_s_stack_growth_is_no_second_call(record, tmp_path):
    copy = shutil.copy(program("gocalls"), tmp_path)
    assert weight(record(*probes(copy, "main.handle"), "--", copy, CALLS).stacks) == CALLS


@pytest.fixture
def marked(tmp_path):
    return Path(shutil.copy(program("marked"), tmp_path))


def test_usdt_probes_and_demangled_names_are_counted_in_children_from_their_first_call(
    record, marked
):
    usdt = [f"--probe=usdt:{marked}:shop:{name}" for name in ("order-placed", "guarded")]
    named = probes(marked, "shop::Cart::add", "shop::total(int)")
    run = record(*usdt, *named, "--", marked, CALLS, input="\n")
    assert by_leaf(run) == {  # in a parent and its child
        "place_order()": 2 * CALLS,
        "place_again()": 2 * CALLS,
        "behind_semaphore()": 2 * CALLS,
        "shop::Cart::add(int)": 2 * CALLS,
        "shop::Cart::add(char const*)": 2 * CALLS,
        "shop::total(int)": 2 * CALLS,
    }
    assert f"({12 * CALLS} hits)" in run.stderr


@pytest.mark.parametrize("is_late", [False, True])
def test_another_process_that_runs_the_file_is_left_without_probes(is_late, marked, tmp_path):
    def is_untouched(process):
        print("?", file=process.stdin, flush=True)
        return process.stdout.readline() == "0\n" and not has_breakpoints(process.pid, "marked")

    with ExitStack() as stack:

        def start():
            process = stack.enter_context(running(marked, CALLS, **PIPES))
            assert process.stdout.readline() == "ready\n"
            return process

        target, bystander = start(), None if is_late else start()
        probe = f"usdt:{marked}:shop:guarded"
        with probing(tmp_path, "--probe", probe, "-p", target.pid) as recorder:
            if is_late:
                bystander = start()
                wait_until(lambda: is_untouched(bystander), "the probes to leave it")
            assert is_untouched(bystander)
            for _ in range(3):
                assert not is_untouched(target)
        assert weight(folded(recorder.capture)) == 3
        assert is_untouched(target)


def test_calls_that_cannot_be_counted_are_refused(library, libc, tmp_path):
    def cause(file, function):
        return refusal("record", *probes(file, function), "--", "true", cwd=tmp_path)

    assert "by their own names" in cause(library, "chosen_from_table")
    assert "no function 'versioned@NEWER'" in cause(library, "versioned@NEWER")
    assert "vDSO" in cause(libc, "gettimeofday")
    assert "not an ELF file" in cause(__file__, "main")
    assert "no USDT probes" in cause(f"usdt:{library}", "shop:guarded")
    assert "no such USDT probe" in cause(f"usdt:{program('marked')}", "shop:other")
    assert "usdt:FILE:PROVIDER:NAME" in cause(f"usdt:{library}", "guarded")
