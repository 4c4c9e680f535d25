"""Each version of CPython that docs/python.md lists."""

from pathlib import Path

import pytest
from pythons import RATE, EveryPython, Python

RELEASES = [("python", f"3.{minor}") for minor in range(8, 16)]
RELEASES += [("python-freethreading", f"3.{minor}") for minor in (13, 14)]


@pytest.fixture(params=RELEASES, ids="-".join)
def python(request, release, tmp_path):
    return Python(release(*request.param) / "bin/python3", tmp_path / "truths")


class TestReleases(EveryPython):
    may_lack_library = True

    def test_perf_trampolines_change_nothing(self, record, python):
        if python.evaluate("sys.version_info < (3, 12)") == "True":
            pytest.skip("-X perf came with 3.12")
        command = python.stacks(0.5, "say_pid", "calls", "generators", flags=("-Xperf",))
        run = record(*RATE, "--", *command)
        Path(f"/tmp/perf-{run.stdout.split()[0]}.map").unlink()
        python.check(run.capture)
