"""--probe counts calls, however often a first instruction runs and however many bear one name."""

import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import IN_GUEST, program, refusal, tool, weight

CALLS = 20 if IN_GUEST else 200
ROUNDS = 5  # as in calls/main.c


@pytest.fixture
def calls(tmp_path):
    """Copies, because a probe slows every process that runs its file."""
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


@pytest.mark.guest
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


def test_calls_that_cannot_be_counted_are_refused(library, libc, tmp_path):
    def cause(file, function):
        return refusal("record", *probes(file, function), "--", "true", cwd=tmp_path)

    assert "by their own names" in cause(library, "chosen_from_table")
    assert "no function 'versioned@NEWER'" in cause(library, "versioned@NEWER")
    assert "vDSO" in cause(libc, "gettimeofday")
    assert "not an ELF file" in cause(__file__, "main")
