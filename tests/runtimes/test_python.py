"""Each version of CPython that docs/python.md lists."""

import os
from pathlib import Path

import pytest
from harness import folded, share
from languages import language_frames
from promises import Promises
from pythons import CALLS, CHURN, PROGRAMS, RATE, EveryPython, Python, places

RELEASES = [("python", f"3.{minor}") for minor in range(8, 16)]
RELEASES += [("python-freethreading", f"3.{minor}") for minor in (13, 14)]
DEBIANS = ("debian", "3.11")


@pytest.fixture(params=[*RELEASES, DEBIANS], ids="-".join)
def python(request, release, tmp_path):
    prefix = Path("/usr") if request.param == DEBIANS else release(*request.param)
    return Python(prefix / "bin/python3", tmp_path / "truths")


class TestReleases(EveryPython, Promises):
    calls, churn = CALLS, CHURN
    may_lack_library = True

    @pytest.fixture
    def runtime(self, python):
        return python

    def test_a_line_in_compiled_code_is_right_or_marked(self, record, python):
        if "experimental-jit" not in python.evaluate("sysconfig.get_config_var('CONFIG_ARGS')"):
            pytest.skip("this build has no JIT")
        script = PROGRAMS / "loops.py"
        run = record(*RATE, "--", python.path, script, env=os.environ | {"PYTHON_JIT": "1"})
        lines = script.read_text().splitlines()

        def is_right(stack):
            leaf = language_frames(stack)[-1]
            return leaf.guessed or "*" in lines[leaf.line - 1]

        multiplying = [s for s in folded(run.capture, "--lines") if "k_mul" in s.frames[-1]]
        assert share(multiplying, is_right) == 1

    def test_perf_trampolines_change_nothing(self, record, python):
        if python.evaluate("sys.version_info < (3, 12)") == "True":
            pytest.skip("-X perf came with 3.12")
        command = python.stacks(0.5, "say_pid", "calls", "generators", flags=("-Xperf",))
        run = record(*RATE, "--", *command)
        Path(f"/tmp/perf-{run.stdout.split()[0]}.map").unlink()
        python.check(run.capture)


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_greenlets_stack_ends_where_it_began(record, release, version):
    python = release("greenlet", version) / "bin/python3"
    run = record(*RATE, "--", python, PROGRAMS / "greenlets.py")
    stacks = [stack for stack in run.stacks if places(stack, "work") != [-1]]
    assert share(stacks, lambda s: not s.stop and "inner_bootstrap" in s.frames[0]) >= 0.99
