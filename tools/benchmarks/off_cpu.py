"""How much timing waits slows a workload of 100,000 context switches a second."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import harness, sampling
from .harness import BUILD, UNSPOOL, Command

SWITCHES_PER_SECOND = 100_000
ROUNDS = 2500
REPEATS = 12
# A perf event shows that a profiler has started, but 0.2.0 times waits without one.
START_SECONDS = 5
# Each run takes 50 ms, in which nothing else gets its CPU.
UNDISTURBED = ("chrt", "--fifo", "1")

Result = tuple[float, float]


def ping_pong(group: Path, work_ns: int) -> Result:
    """The program's own elapsed seconds, and its context switches a second: the best of a few."""
    program: Command = [*UNDISTURBED, BUILD / "tests/programs/ping_pong", str(ROUNDS), str(work_ns)]
    outputs = (subprocess.check_output(sampling.in_cgroup(group, program)) for _ in range(REPEATS))
    microseconds, switches = min(tuple(map(int, output.split())) for output in outputs)
    return microseconds / 1e6, switches / microseconds * 1e6


def beside(profiler: Command, workload: Callable[[], Result]) -> Result:
    with subprocess.Popen(profiler, stderr=subprocess.PIPE, text=True) as process:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline and not sampling.has_perf_event(process.pid):
            time.sleep(0.05)
        result = workload()
        sampling.interrupt(process)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, profiler)
    return result


def profilers(unspool: str | Path, group: Path, folder: str) -> dict[str, Command]:
    common: Command = ["--cgroup", group, "--names-only", "--cache-dir", f"{folder}/cache"]
    record: Command = [unspool, "record", *common, "-d", "1h", "-o", f"{folder}/capture"]
    agent: Command = [unspool, "agent", *common, "--config", "/dev/null", "--state-dir", folder]
    return {
        "off-cpu": [*record, "--mode", "off-cpu"],
        "wakers": [*record, "--mode", "off-cpu", "--wakers"],
        "wall": [*record, "--mode", "wall"],
        "agent": agent,
        "agent-off-cpu": [*agent, "--off-cpu"],
    }


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("tools/bench off_cpu", description=__doc__)
    parser.add_argument("rows", nargs="*", help="off-cpu, wakers, wall, agent or agent-off-cpu")
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--baseline", help="another build of unspool, to run beside this one")
    options = parser.parse_args(arguments)
    harness.make("unspool", "tests/programs/ping_pong")
    builds = {"": UNSPOOL} | ({", baseline": options.baseline} if options.baseline else {})
    with tempfile.TemporaryDirectory() as folder, sampling.new_cgroup() as group:
        work_ns = 8000
        for _ in range(3):
            work_ns += int(1e9 / SWITCHES_PER_SECOND - 1e9 / ping_pong(group, work_ns)[1])
        alone = partial(ping_pong, group, work_ns)
        results: dict[str, list[Result]] = {"alone": []}
        for _ in range(options.runs):
            for suffix, build in builds.items():
                for name, profiler in profilers(build, group, folder).items():
                    if name in (options.rows or [name]):
                        results["alone"].append(alone())
                        results.setdefault(name + suffix, []).append(beside(profiler, alone))

    def fast(name: str) -> Result:
        """Neighbours only ever slow a run down."""
        return sorted(results[name])[len(results[name]) // 4]

    harness.print_table(
        f"Two threads that pass a byte back and forth (lower quartile of {options.runs})",
        ["", "Switches a second", "Slowdown"],
        ([n, f"{fast(n)[1]:,.0f}", f"{fast(n)[0] / fast('alone')[0] - 1:+.1%}"] for n in results),
    )
