"""The tests that every CPython must pass. A subclass gives the `python` fixture."""

import ast
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import IN_GUEST, ROOT, Stack, folded, running, share, tool
from languages import Frame, Verdict, judge, language_frames

PROGRAMS = ROOT / "tests/programs/python"
RATE = ("-F", 199 if IN_GUEST else 1999)
# On a loaded machine a run has only a hundred samples, and a few may be in a half-made call.
LEAST_SHARE = 0.95
CALLS = ("calls", "generators", "coroutines", "threads", "long_function")
CHURN = (*["churn"] * 12, *["hot_churn"] * 12, "collections", "forks")


@dataclass
class Python:
    """A command, and the file to which its runs of stacks.py append their true stacks."""

    path: Path
    truths: Path

    def stacks(self, seconds: float, *scenarios: str, flags: tuple[str, ...] = ()) -> list[object]:
        script = PROGRAMS / "stacks.py"
        return [self.path, "-SB", *flags, script, self.truths, seconds, *scenarios]

    def evaluate(self, expression: str) -> str:
        command = [self.path, "-c", f"import sys, sysconfig; print({expression})"]
        return subprocess.check_output(command, text=True).strip()

    def judge(self, capture: Path) -> Verdict:
        lines = (line.split(" ", 1) for line in self.truths.read_text().splitlines())
        truths = {name: [Frame(*pair) for pair in ast.literal_eval(text)] for name, text in lines}
        return judge(capture, truths, is_holding)

    def check(self, capture: Path) -> None:
        verdict = self.judge(capture)
        assert not verdict.wrong, verdict.wrong.most_common(1)
        assert verdict.share >= LEAST_SHARE


def is_holding(frame: Frame) -> bool:
    """Under -X perf, a sample that is in a trampoline has its name from the perf map."""
    return frame.function.rpartition("<locals>.")[2].startswith(("hold", "py::"))


def places(stack: Stack, *names: str) -> list[int]:
    """Where each function first is in a stack, or -1. Names are without their qualifiers."""
    short = [frame.split(" ")[0].rpartition(".")[2] for frame in stack.frames]
    return [short.index(name) if name in short else -1 for name in names]


def is_in_order(stack: Stack, *names: str) -> bool:
    found = places(stack, *names)
    return found[0] >= 0 and found == sorted(found)


class EveryPython:
    may_lack_library = False

    def test_500_frames_are_right(self, record, python):
        verdict = python.judge(record(*RATE, "--", *python.stacks(0.2, "deep")).capture)
        assert verdict.total
        assert not verdict.wrong
        # Before 3.11 each has several native frames too, which is more than a stack holds.
        assert (
            verdict.share >= LEAST_SHARE or python.evaluate("sys.version_info < (3, 11)") == "True"
        )

    def test_callbacks_are_inside_the_native_code_that_called_them(self, record, python):
        run = record(*RATE, "--", *python.stacks(0.3, "callbacks"))
        python.check(run.capture)
        held = [stack for stack in run.stacks if places(stack, "hold_spin") != [-1]]
        order = ("Py_RunMain", "callbacks", "ffi_call", "compare", "<lambda>", "hold_spin")
        assert share(held, lambda stack: is_in_order(stack, *order)) >= LEAST_SHARE

    def test_a_subinterpreter_is_inside_its_caller(self, record, python):
        run = record(*RATE, "--", *python.stacks(0.2, "subinterpreters"))
        inside = [stack for stack in run.stacks if places(stack, "inside") != [-1]]
        expected = ["<module>", "main", "subinterpreters", "<module>", "inside"]

        def is_right(stack):
            return [frame.function.split()[0] for frame in language_frames(stack)] == expected

        assert share(inside, is_right) >= LEAST_SHARE

    def test_threads_that_were_already_blocked_have_their_frames(self, record, python):
        with running(*python.stacks(0, "blocked"), stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            run = record("--mode", "off-cpu", "-p", process.pid, "-d", 0.3)
        python.check(run.capture)
        assert len({stack.process for stack in folded(run.capture, "--by", "thread")}) >= 41

    def test_a_program_with_copies_of_the_librarys_variables_is_read(self, record, python):
        folder = python.evaluate("sysconfig.get_config_var('LIBDIR')")
        version = python.evaluate("sysconfig.get_config_var('LDVERSION')")
        library = Path(folder, f"libpython{version}.so.1.0")
        if not library.exists() and self.may_lack_library:
            pytest.skip("this build has no libpython")
        embedder = Python(python.truths.with_name("embed"), python.truths)
        build = [tool("gcc"), "-fno-pic", "-no-pie", PROGRAMS / "embed.c", "-o", embedder.path]
        subprocess.run([*build, f"-Wl,-rpath,{folder}", library], check=True)
        environment = os.environ | {"PYTHONHOME": python.evaluate("sys.base_prefix")}
        embedder.check(record(*RATE, "--", *embedder.stacks(0.3, "calls"), env=environment).capture)
