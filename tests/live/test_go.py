"""Stacks of a stripped Go program with cgo, across each of the runtime's stack switches."""

import re

import pytest
from harness import BUILD, IN_GUEST, record_into, share, unheard

GOSTACKS = BUILD / "tests/programs/gostacks"
WORKLOADS = ("callbacks", "thread", "calls", "allocate", "clock", "yield", "preempt")
# Little of a fault's time is in its handler, and there one instruction has half-changed registers.
WORKLOADS += ("fault",) * 4

MAIN = r"runtime\.goexit;runtime\.main;main\.main;"
CALL_C = r"main\._Cfunc_\w+;runtime\.cgocall;(runtime\.asmcgocall;)+"
CALL_BACK = (
    r"c_outer;goCallback;crosscall2;runtime\.cgocallback;(runtime\.cgocallbackg1?;)+"
    r"_cgoexp_\w+_goCallback;main\.goCallback;"
)
ON_GOROUTINE = rf"runtime\.goexit;main\.callbacks\.\w+;main\.nest;{CALL_C}{CALL_BACK}"
ON_C_THREAD = rf"[^;]+;[^;]+;c_thread;{CALL_BACK}"
ROOTS = (
    r"runtime\.(goexit|mcall|morestack|mstart|rt0_go|clone)$|.*clone|thread_start|_start$|ld-linux"
)


@pytest.fixture(scope="module")
def recording(tmp_path_factory, shared_cache):
    if not GOSTACKS.exists():
        pytest.skip("Go is not installed")
    rate, milliseconds = (499, 400) if IN_GUEST else (4999, 250)
    options = ("--cache-dir", shared_cache, "-F", rate)
    return record_into(
        tmp_path_factory.mktemp("go"), *options, "--", GOSTACKS, milliseconds, *WORKLOADS
    )


def paths_with(recording, *frames):
    """The complete stacks that have these frames. Nearly all that have them must be complete."""
    stacks = [stack for stack in recording.stacks if set(frames) <= set(stack.frames)]
    assert share(stacks, lambda stack: not stack.stop) > 0.9
    return [";".join(stack.user) + ";" for stack in stacks if not stack.stop]


def assert_all_begin(paths, *beginnings):
    """Each path has one of the beginnings, and each beginning is seen."""
    assert [path for path in paths if not re.match("|".join(beginnings), path)] == []
    assert all(any(re.match(beginning, path) for path in paths) for beginning in beginnings)


@pytest.mark.guest("arm64")
def test_stacks_go_from_go_to_c_and_back_after_the_goroutine_has_moved(recording):
    assert_all_begin(paths_with(recording, "main.goCallback"), ON_GOROUTINE, ON_C_THREAD)
    assert_all_begin(
        paths_with(recording, "c_inner"),
        rf"({ON_GOROUTINE}|{ON_C_THREAD}|{MAIN}main\.shortCalls;){CALL_C}c_inner;",
    )


def test_every_instruction_of_a_short_c_call_has_the_true_callers(recording):
    paths = paths_with(recording, "runtime.asmcgocall", "main.shortCalls")
    assert_all_begin(paths, rf"{MAIN}main\.shortCalls;{CALL_C}")


def test_the_system_stack_leads_back_to_the_goroutine_that_asked(recording):
    paths = paths_with(recording, "runtime.systemstack", "runtime.mallocgc", "main.allocate")
    assert_all_begin(paths, rf"{MAIN}main\.allocate;runtime\.makeslice;runtime\.mallocgc;")


def test_growing_a_stack_is_charged_to_the_function_that_overflowed(recording):
    paths = paths_with(recording, "runtime.copystack", "main.deepen")
    growing = r"(main\.deepen;)+runtime\.morestack;(runtime\.newstack;)+runtime\.copystack;"
    assert_all_begin(paths, rf"({ON_GOROUTINE}|{ON_C_THREAD}){growing}")


def test_the_vdso_is_called_on_the_system_stack(recording):
    paths = paths_with(recording, "time.Now")
    assert_all_begin(paths, rf"{MAIN}main\.readClock;time\.Now;")
    assert any("clock_gettime" in path for path in paths)


def test_a_signal_leads_back_to_the_code_that_it_interrupted(recording):
    assert_all_begin(
        paths_with(recording, "runtime.sigpanic"), rf"{MAIN}main\.fault;runtime\.sigpanic;"
    )
    assert_all_begin(
        paths_with(recording, "runtime.sigtramp", "main.fault"), rf"{MAIN}main\.fault;"
    )


def test_nearly_every_stack_ends_at_a_real_outermost_frame(recording):
    assert recording.complete_share >= 0.995
    roots = {stack.user[0] for stack in recording.stacks if stack.user and not stack.stop}
    assert [root for root in roots if not re.match(ROOTS, root)] == []


def test_deferred_samples_cross_switches_of_stacks(record):
    if not GOSTACKS.exists():
        pytest.skip("Go is not installed")
    recording = record("-F", 199, *unheard(GOSTACKS, 100, "callbacks", "thread", "clock"))
    assert recording.stats["deferred"] > 0.7 * recording.stats["samples"]
    assert_all_begin(paths_with(recording, "main.goCallback"), ON_GOROUTINE, ON_C_THREAD)
    assert_all_begin(paths_with(recording, "time.Now"), rf"{MAIN}main\.readClock;time\.Now;")
