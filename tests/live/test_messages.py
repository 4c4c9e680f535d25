"""What `record` says, and what it lets `report` and `diff` say, is true of the recording."""

import gzip
import os
import re
import resource
import time
from pathlib import Path

import pytest
from harness import program, unspool


def no_core():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize(("name", "options"), [("SEGV", []), ("SEGV", ["-q"]), ("TERM", [])])
def test_a_command_s_death_by_a_signal_is_told(name, options, record):
    script = f"kill -{name} $$"
    run = record(*options, "--names-only", "sh", "-c", script, status=None, preexec_fn=no_core)
    assert run.stderr.splitlines()[-1].startswith(f"unspool: sh was killed by SIG{name} (")


def test_normalizing_is_suggested_for_timed_recordings_but_not_for_whole_commands(record):
    def advice(*runs):
        return "--normalize" in unspool("diff", *(run.capture for run in runs)).stderr

    def far_apart(run):
        """On a loaded machine the short run can take any time, so the long one follows it."""
        start = time.monotonic()
        return run(0.01), run(2 * (time.monotonic() - start))

    timed = far_apart(lambda seconds: record("--names-only", "-d", seconds, "sleep", 600))
    assert advice(*timed)
    assert "killed" not in timed[0].stderr
    assert not advice(*far_apart(lambda seconds: record("--names-only", "sleep", seconds)))


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_the_summary_is_the_start_of_the_report(mode, record):
    script = f"sleep 0.1; exec {program('inlined')}"
    run = record("--mode", mode, "sh", "-c", script)
    table = run.stderr.partition("Function\n")[2].partition("\n\n")[0]
    summary = [line.split(None, 3)[3] for line in table.splitlines()]
    table = unspool("report", run.capture).stdout.partition("Function\n")[2]
    reported = [line.split(None, 5)[5] for line in table.splitlines()]
    assert summary
    for ours, theirs in zip(summary, reported, strict=False):
        assert ours == theirs or len(theirs) > 60  # the summary cuts long names to fit


def test_a_capture_says_where_it_was_made(record):
    content = gzip.decompress(record("--", "true").capture.read_bytes())
    system, version = os.uname(), unspool("--version").stdout.split()[1]
    assert f"#unspool-kernel {system.release} {system.machine}".encode() in content
    assert f"#unspool-version {version}".encode() in content
    model = re.search(
        r"^(model name|CPU implementer)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M
    )
    cpu = f"#unspool-cpu {os.cpu_count()} × (implementer )?{re.escape(model[2])}"
    assert re.search(cpu.encode(), content)
