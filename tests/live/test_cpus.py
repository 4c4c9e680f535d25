"""Which CPUs get a clock."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from agents import Agent
from harness import IN_GUEST, in_cgroup, program, running, unheard, wait_until, weight

CPUS = sorted(os.sched_getaffinity(0))
RATE = 97 if IN_GUEST else 1999
SECONDS = 0.3
CLOCKS_PER_CPU = 2
HAS_NOHZ_FULL = "nohz_full=1" in Path("/proc/cmdline").read_text().split()

needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
needs_nohz_full = pytest.mark.skipif(not HAS_NOHZ_FULL, reason="needs nohz_full=1")


def on(cpu, *command):
    return ["taskset", "-c", cpu, *command]


def confined():
    os.sched_setaffinity(0, CPUS[:1])


def spinning(stacks):
    return weight(stacks, lambda stack: stack.process == "chain")


@needs_two_cpus
def test_a_pinned_command_has_clocks_on_its_cpu_alone(record):
    run = record("--", "sh", "-c", "ls -l /proc/$PPID/fd", preexec_fn=confined)
    assert run.stdout.count("[perf_event]") == CLOCKS_PER_CPU


@needs_two_cpus
@pytest.mark.guest
@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_a_child_that_moves_to_another_cpu_is_sampled_there(record, mode):
    command = on(CPUS[1], program("chain"), SECONDS)
    run = record("-F", RATE, "--mode", mode, "--", *command, preexec_fn=confined)
    assert weight(run.stacks, lambda stack: stack.has("main", "outer")) > 0
    assert run.stats["samples"] > RATE * SECONDS / 2


@needs_two_cpus
@pytest.mark.guest
def test_time_on_a_cpu_whose_clock_has_not_started_counts_as_lost(record):
    command = unheard(*on(CPUS[1], program("chain"), SECONDS))
    run = record("-F", RATE, "--", *command, preexec_fn=confined)
    assert run.stats["lost"] + spinning(run.stacks) >= 0.9 * RATE * SECONDS
    assert run.stats["lost"] > 0


@needs_two_cpus
@pytest.mark.guest
def test_a_descendant_that_runs_elsewhere_is_sampled_from_the_start(record):
    script = f"taskset -c {CPUS[1]} sh -c 'echo $$; exec \"$0\" 600' {program('chain')}; true"
    with running("sh", "-c", script, preexec_fn=confined, stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        try:
            run = record("-F", RATE, "-p", parent.pid, "-d", SECONDS)
        finally:
            os.kill(child, signal.SIGKILL)
    assert spinning(run.stacks) > 0
    run.assert_kept_up()


def timer_interrupts(cpu):
    lines = Path("/proc/interrupts").read_text().splitlines()
    return next(int(line.split()[1 + cpu]) for line in lines if "LOC:" in line)


def interrupts_in_a_second(cpu):
    before = timer_interrupts(cpu)
    time.sleep(1)
    return timer_interrupts(cpu) - before


@pytest.mark.guest_only
def test_a_cgroup_is_followed_onto_a_cpu_that_its_cpuset_gains(record, cgroup):
    (cgroup.parent / "cgroup.subtree_control").write_text("+cpuset")
    (cgroup / "cpuset.cpus").write_text("0")
    script = f"""
        clocks() {{ ls -l /proc/$(pgrep -xo unspool)/fd 2>/dev/null | grep -c perf_event; }}
        until [ "$(clocks)" -gt 0 ]; do sleep 0.1; done; sleep 0.2; clocks
        echo 1 >{cgroup}/cpuset.cpus
        sh -c 'echo $$ >{cgroup}/cgroup.procs; exec {program("chain")} 1'
        kill -INT $(pgrep -xo unspool)
    """
    with running("sh", "-c", script, stdout=subprocess.PIPE) as driver:
        run = record("-F", RATE, "--cgroup", cgroup)
        assert int(driver.stdout.readline()) == CLOCKS_PER_CPU
    assert spinning(run.stacks) + run.stats["lost"] == pytest.approx(RATE, rel=0.25)
    assert spinning(run.stacks) > RATE / 2


@needs_nohz_full
@pytest.mark.guest_only("nohz")
def test_the_agent_leaves_nohz_full_cpus_alone_unless_asked(tmp_path, cgroup, shared_cache):
    agent = Agent(tmp_path, cgroup, shared_cache)
    with (
        agent.run("-F", RATE, "--names-only"),
        running(*in_cgroup(cgroup, *on(1, program("chain"), 600))) as spinner,
    ):
        wait_until(lambda: Path(f"/proc/{spinner.pid}/comm").read_text() == "chain\n", "its start")
        assert "leaving the CPUs under nohz_full alone (1)" in agent.log.read_text()
        assert interrupts_in_a_second(1) < RATE / 5
        agent.reload("nohz-full = yes")
        assert interrupts_in_a_second(1) > RATE / 5
        spinner.kill()
        agent.stop()
    assert spinning(agent.query()) > 0


@needs_nohz_full
@pytest.mark.guest_only("nohz")
def test_a_recording_leaves_an_isolated_cpu_alone_until_its_target_goes_there(record):
    count = "grep LOC: /proc/interrupts"
    run = record("-F", RATE, "--", "sh", "-c", f"{count}; sleep 1; {count}")
    before, after = (int(line.split()[2]) for line in run.stdout.splitlines())
    assert after - before < RATE / 5

    run = record("-F", RATE, "--", *on(1, program("chain"), 1))
    assert spinning(run.stacks) == pytest.approx(RATE, rel=0.25)
