"""Totals, against programs that measure their own time, on an idle machine and on a busy one."""

import os
import platform
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from agents import Agent
from harness import (
    UNSPOOL,
    folded,
    in_cgroup,
    program,
    running,
    tool,
    unspool,
    wait_until,
    weight,
)

pytestmark = pytest.mark.alone

PERIOD_US = 1e6 / 997


@pytest.fixture(params=["idle", "busy"])
def load(request):
    """Busy is a spinning process for each CPU, outside the target."""
    with ExitStack() as spinners:
        for _ in os.sched_getaffinity(0) if request.param == "busy" else ():
            spinners.enter_context(running(program("chain"), 600))
        yield


def truths(output):
    return {name: int(time) for name, time in map(str.split, output.splitlines())}


def time_in(stacks, *chain):
    return weight(stacks, lambda stack: stack.has(*chain))


def assert_as_measured(stacks, output, each=1.0):
    truth = truths(output)
    assert truth
    recorded = {name: time_in(stacks, name) * each for name in truth}
    print(truth, recorded)
    assert recorded == pytest.approx(truth, rel=0.1)


# Ten percent is four standard deviations of a count of 1,600.
CPU_SCENARIOS = [
    ("timeouts", 1.6),
    ("displacing", 1.6),
    ("handed_on", 1.6),
    ("lockstep", 1.6),
    ("map", 0.5),
]


@pytest.mark.usefixtures("load")
@pytest.mark.parametrize("scenario", CPU_SCENARIOS, ids=lambda scenario: scenario[0])
def test_cpu_time_is_what_the_program_measured(record, scenario):
    run = record("--names-only", "--", program("accounted"), *scenario)
    assert_as_measured(run.stacks, run.stdout, PERIOD_US)
    assert run.stats["throttled"] == 0
    assert not weight(run.stacks, lambda stack: "hrtimer_run_softirq" in stack.kernel) > 20


@pytest.mark.guest("6.1")
def test_the_stand_in_clock_gives_whole_stacks_without_its_own_frames(record):
    run = record("-F", 199, "--names-only", "--", program("accounted"), "timeouts", 0.5)
    handled = [stack for stack in run.stacks if stack.has("on_timeout")]
    assert weight(handled) > 0.3 * truths(run.stdout)["on_timeout"] * 199 / 1e6
    assert weight(handled, lambda stack: stack.stop) == 0
    assert weight(handled, lambda stack: "bpf_timer_cb" in stack.kernel) < 0.1 * weight(handled)


@pytest.mark.usefixtures("load")
def test_the_agent_stores_the_time_that_was_used_after_a_change_of_rate(
    tmp_path, cgroup, shared_cache
):
    agent = Agent(tmp_path, cgroup, shared_cache)
    agent.configure("frequency = 19\ninterval = 1s\n")
    with agent.run():
        agent.reload("frequency = 997\ninterval = 1s\n")
        output = "".join(
            subprocess.check_output(in_cgroup(cgroup, program("accounted"), *scenario), text=True)
            for scenario in [("steady", "0.5"), ("timeouts", "1.6"), ("lockstep", "1.6")]
        )
        agent.stop()
    stacks = agent.query()
    assert_as_measured(stacks, output, PERIOD_US)
    stored = re.search(r"([\d.]+)s of cpu time", unspool("report", tmp_path / "query.pb.gz").stdout)
    assert float(stored[1]) == pytest.approx(sum(truths(output).values()) / 1e6, rel=0.1)


def test_a_cgroup_that_is_made_again_is_sampled_from_its_first_moment(
    tmp_path, cgroup, shared_cache
):
    agent, output = Agent(tmp_path, cgroup, shared_cache), []
    with agent.run("-F", 997):
        for _ in range(3):
            cgroup.rmdir()
            cgroup.mkdir()
            command = in_cgroup(cgroup, program("accounted"), "steady", "0.15")
            output.append(truths(subprocess.check_output(command, text=True))["spin"])
        agent.stop()
    assert time_in(agent.query(), "spin") * PERIOD_US == pytest.approx(sum(output), rel=0.2)


def test_an_idle_cpu_is_not_reported_as_throttled(record):
    run = record("--names-only", "--", "sleep", 1.2)
    assert run.stats["throttled"] == 0
    assert "paused" not in run.stderr


@pytest.mark.guest_only
def test_throttling_is_reported_when_it_hits_the_target(record):
    limit = Path("/proc/sys/kernel/perf_event_max_sample_rate")
    before = limit.read_text()
    limit.write_text("250")
    try:
        with running(program("chain"), 60), hung(0) as sleeper:
            asleep = record("-F", 2000, "--names-only", "-p", sleeper.pid, "-d", 0.5)
        busy = record("-F", 2000, "--names-only", "--", program("chain"), 0.5)
    finally:
        limit.write_text(before)
    assert asleep.stats["throttled"] == 0 < busy.stats["throttled"]
    assert "paused" in busy.stderr


@pytest.mark.usefixtures("load")
def test_rare_slow_calls_among_fast_ones_get_their_wall_time(record):
    run = record("--mode", "wall", "--names-only", "--", program("accounted"), "queries", 1.5)
    assert_as_measured(run.stacks, run.stdout)
    assert run.complete_share > 0.995


@pytest.mark.usefixtures("load")
@pytest.mark.parametrize("mode", ["off-cpu", "wall"])
def test_the_wait_for_a_first_cpu_is_counted(record, mode):
    run = record("--mode", mode, "--names-only", "--", program("accounted"), "newcomers", 25)
    stacks = folded(run.capture, "--no-inline", "--no-kernel", "--by", "state")
    # The thread reads the scheduler's figure at the end of work_once().
    queued = weight(
        stacks,
        lambda stack: (
            "runnable" in stack.process
            and (stack.has("work_once") or ("clone" in stack.frames[-1] and not stack.has("main")))
        ),
    )
    print(truths(run.stdout), queued)
    assert queued == pytest.approx(truths(run.stdout)["queued"], rel=0.03)


def wait_for_blocked(pid, count):
    def blocked():
        stats = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat")]
        return sum(stat.rpartition(") ")[2][0] == "S" for stat in stats) == count

    wait_until(blocked, f"{count} blocked threads")


@contextmanager
def hung(threads, *how):
    with running(program("hung"), threads, *how, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_for_blocked(process.pid, threads + 1)
        yield process


@contextmanager
def recording(capture, cache, *options):
    """Samples for the length of the block."""
    command = [UNSPOOL, "record", "-q", "--names-only", "--cache-dir", cache, "-o", capture]
    with running(*command, *options) as recorder:
        # It maps the last of its events just before it starts.
        maps = Path(f"/proc/{recorder.pid}/maps")
        wait_until(
            lambda: (
                recorder.poll() is not None
                or maps.read_text().count("perf_event") == os.cpu_count()
            ),
            "the start",
        )
        assert recorder.poll() is None
        time.sleep(0.05)
        yield
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait() == 0


@pytest.mark.guest("6.1")
def test_a_sleeper_counts_only_while_it_is_in_the_cgroup(tmp_path, cgroup, shared_cache):
    capture, least, most = tmp_path / "capture", 0, 0
    with (
        hung(3) as sleeper,
        recording(capture, shared_cache, "--mode=wall", "--cgroup", cgroup, "-d", 600),
    ):
        for _ in range(2):
            time.sleep(0.2)
            most -= time.monotonic()
            (cgroup / "cgroup.procs").write_text(str(sleeper.pid))
            least -= time.monotonic()
            time.sleep(0.2)
            least += time.monotonic()
            (cgroup.parent / "cgroup.procs").write_text(str(sleeper.pid))
            most += time.monotonic()
        time.sleep(0.2)
    stacks = folded(capture, "--no-inline")
    assert least <= time_in(stacks, "main", "pause") / 1e6 <= most
    assert least <= time_in(stacks, "worker", "stuck") / 3e6 <= most


@pytest.mark.parametrize(
    ("threads", "how"),
    [
        (1100, "plain"),
        pytest.param(2, "large", marks=pytest.mark.guest),
        pytest.param(2, "signal", marks=pytest.mark.guest),
        (2, "libraries"),
    ],
)
def test_a_hung_thread_has_the_stack_of_one_whose_wait_began_and_ended_in_the_recording(
    tmp_path, threads, how
):
    libraries = [tmp_path / f"lib{i}.so" for i in range(300 if how == "libraries" else 0)]
    for path in libraries:
        shutil.copy(program("librelay.so"), path)
    capture, cold = tmp_path / "capture", tmp_path / "cache"

    def stuck_stacks():
        stacks = folded(capture, "--no-inline")
        return {stack.frames for stack in stacks if stack.has("stuck") and stack.weight > 50_000}

    with hung(threads, how, *libraries) as process:
        with recording(capture, cold, "--mode=off-cpu", "-p", process.pid):
            time.sleep(0.1)
        (blocked,) = stuck_stacks()
    with hung(0, how, *libraries) as process:
        with recording(capture, cold, "--mode=off-cpu", "-p", process.pid):
            process.send_signal(signal.SIGUSR1)
            wait_for_blocked(process.pid, 2)
            time.sleep(0.1)
            process.kill()
            process.wait()
        assert stuck_stacks() == {blocked}
    assert blocked[1] == "start_thread"
    assert blocked.count("relay") == len(libraries)
    assert blocked[-2:] == ("schedule_[k]", "__schedule_[k]")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for x86-64")
def test_a_sweep_reads_no_file_that_a_stack_only_points_to(record):
    data = Path("/var/tmp") / f"unspool-test-{os.getpid()}"
    with running(program("pointing_x86_64"), data, stdout=subprocess.PIPE) as blocked:
        blocked.stdout.readline()
        wait_for_blocked(blocked.pid, 1)
        run = record("--mode", "off-cpu", "--names-only", "-p", blocked.pid, "-d", 0.1)
        mapping = Path(f"/proc/{blocked.pid}/smaps").read_text().partition(data.name)[2]
    assert run.stats["samples"] == 1
    assert re.search(r"Rss: +(\d+)", mapping)[1] == "0"


def test_a_thread_blocked_in_cgo_has_its_go_frames(record):
    with running(program("gostacks"), 1, "block", stdout=subprocess.PIPE) as blocked:
        blocked.stdout.readline()
        run = record("--mode", "off-cpu", "--names-only", "-p", blocked.pid, "-d", 0.2)
    in_c = [stack for stack in run.stacks if stack.has("c_block", "pause")]
    assert weight(in_c) >= 150_000
    assert all(stack.has("main.block") and not stack.stop for stack in in_c)


def test_threads_outside_our_pid_namespace_are_counted_and_the_cause_is_named(
    tmp_path, cgroup, shared_cache
):
    capture = tmp_path / "capture"
    inside = [tool("unshare"), "--pid", "--fork", "--mount-proc", UNSPOOL, "record", "-o", capture]
    options = ["--mode=wall", "--cache-dir", shared_cache, "--cgroup", cgroup, "-d", "0.3"]
    with hung(9) as sleeper:
        (cgroup / "cgroup.procs").write_text(str(sleeper.pid))
        summary = subprocess.run([*inside, *options], capture_output=True, text=True, check=True)
    stacks = folded(capture)
    in_main = weight(stacks, lambda stack: any("pause" in frame for frame in stack.kernel))
    assert in_main >= 300_000
    assert weight(stacks) == pytest.approx(10 * in_main, rel=0.01)
    assert {stack.stop for stack in stacks} == {"other-pid-namespace"}
    assert "100.0% of stacks end as [other-pid-namespace]" in summary.stderr
