"""--probe and -e, on a program that does each thing a known number of times."""

import signal
import subprocess
from pathlib import Path

import pytest
from harness import IN_GUEST, UNSPOOL, folded, program, refusal, running, wait_until, weight


def count(run, *chain):
    return weight(run.stacks, lambda stack: stack.has(*chain))


@pytest.fixture
def counted(tmp_path):
    """A copy, because a probe slows every process that runs its file."""
    copy = tmp_path / "counted"
    copy.write_bytes(program("counted").read_bytes())
    copy.chmod(0o755)
    return copy


@pytest.mark.guest("arm64")
def test_probe_hits_are_exact_while_another_record_samples_the_same_cpus(
    record, counted, cgroup, shared_cache, tmp_path
):
    calls = 500 if IN_GUEST else 25_000
    second = [UNSPOOL, "record", "--cache-dir", shared_cache, "-o", tmp_path / "second.pb.gz"]
    with (
        running(
            *second, "-F", 997 if IN_GUEST else 4999, "--cgroup", cgroup, stderr=subprocess.DEVNULL
        ) as other,
        running("sh", "-c", f"echo $$ > {cgroup}/cgroup.procs; exec sleep 300"),
    ):
        wait_until(lambda: has_perf_event(other.pid), "the second record to start")
        probes = ["--probe", f"{counted}:target", "--probe", f"{counted}:other"]
        run = record(
            *probes, "--", "sh", "-c", f"echo $$ > {cgroup}/cgroup.procs; exec {counted} {calls}"
        )
        other.send_signal(signal.SIGINT)
        assert other.wait() == 0
    assert count(run, "main", "often", "target") == 3 * calls
    assert count(run, "main", "seldom", "target") == calls
    assert count(run, "main", "seldom", "other") == 1
    assert run.stats["samples"] == run.stats["complete"] == 4 * calls + 1
    assert any(stack.has("main", "often") for stack in folded(tmp_path / "second.pb.gz"))


def has_perf_event(pid):
    listing = subprocess.run(["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, check=False)
    return b"perf_event" in listing.stdout


@pytest.mark.guest
def test_page_faults_are_counted_where_they_happen(record):
    run = record("-e", "page-faults", "-F", 10_000, "--", program("counted"), 1)
    assert count(run, "main", "touch_pages") == 1000


@pytest.mark.guest("6.1")
def test_a_tracepoint_is_counted_under_its_caller(record):
    run = record("-e", "syscalls:sys_enter_getppid", "--", program("counted"), 1)
    assert count(run, "main", "ask_parent", "getppid") == run.stats["samples"] == 500


def test_hardware_events_work_or_say_that_there_is_no_pmu(record, tmp_path):
    devices = Path("/sys/bus/event_source/devices").iterdir()
    if any(device.name.startswith(("cpu", "armv")) for device in devices):
        run = record("-e", "instructions", "--", program("chain"))
        assert count(run, "main", "outer", "middle", "inner") > 0.9 * weight(run.stacks)
    else:
        assert "no hardware counter" in refusal(
            "record", "-e", "cycles", "--", "true", cwd=tmp_path
        )


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("-e", "cycels", "unknown event 'cycels'"),
        ("-e", "sched:nothing", "no tracepoint 'sched:nothing'"),
        ("--probe", "main", "FILE:FUNCTION"),
        ("--probe", "/no/such/file:main", "no such regular file"),
        ("--probe", "{}:missing", "no function 'missing'"),
    ],
)
def test_a_bad_event_or_probe_names_the_cause(option, value, cause, counted, tmp_path):
    assert cause in refusal("record", option, value.format(counted), "--", "true", cwd=tmp_path)
