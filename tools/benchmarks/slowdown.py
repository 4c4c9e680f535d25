"""How much each profiler slows a service: its throughput, and its slowest requests.

A service (services/) handles requests back to back, and times each one itself, so interrupts,
pauses and cache misses all count. For each line of its input, it works for that many nanoseconds
and prints a line of latencies. In each round, every profiler attaches in turn to one new service.

The native service has frame pointers. Python and Java have no flags for perf, which therefore
sees none of their functions. py-spy and async-profiler run only on their own language.
"""

import argparse
import functools
import os
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from . import harness, sampling
from .harness import Command

SOURCES = Path(__file__).with_name("services")
BASELINE = "no profiler"
WARM_SECONDS = {"native": 0.2, "python": 0.2, "java": 3}


@dataclass
class Service:
    process: subprocess.Popen[str]
    cgroup: Path
    output: Path  # for a profiler

    def serve(self, seconds: float) -> list[int]:
        assert self.process.stdin and self.process.stdout
        print(int(seconds * 1e9), file=self.process.stdin, flush=True)
        # async-profiler greets on the service's output.
        line = next(line for line in self.process.stdout if not line[0].isalpha())
        return sorted(map(int, line.split()))


Profiler = Callable[[Service], AbstractContextManager[object]]


def build(language: str, folder: Path) -> Command:
    if language == "native":
        flags = ["-O2", "-fno-omit-frame-pointer", "-o", f"{folder}/service"]
        subprocess.run(["cc", *flags, SOURCES / "service.c"], check=True)
        return [folder / "service"]
    if language == "java":
        subprocess.run(["javac", "-d", folder, SOURCES / "Service.java"], check=True)
        heap = ["-Xms256m", "-Xmx256m", "-XX:+AlwaysPreTouch"]
        return ["java", *heap, "-cp", folder, "Service"]
    return [sys.executable, SOURCES / "service.py"]


@contextmanager
def attached(template: str, hz: int, service: Service, *, uses_perf: bool = True) -> Iterator[None]:
    """Runs a profiler until the end of the block, and exits if it fails or saves nothing."""
    places = {"pid": service.process.pid, "cgroup": service.cgroup, "output": service.output}
    command = shlex.split(template.format(hz=hz, **places))
    with tempfile.TemporaryFile("w+") as messages:
        process = subprocess.Popen(command, stdout=DEVNULL, stderr=messages, text=True)
        try:
            while uses_perf and process.poll() is None and not sampling.has_perf_event(process.pid):
                time.sleep(0.05)
            yield
            has_lasted = process.poll() is None
        finally:
            sampling.interrupt(process)
        has_saved = "{output}" not in template or service.output.exists()
        if not has_lasted or not has_saved or process.returncode not in (0, -signal.SIGINT):
            messages.seek(0)
            sys.exit(f"failed: {shlex.join(command)}\n{messages.read()}")


@contextmanager
def loaded(library: Path, hz: int, service: Service) -> Iterator[None]:
    """async-profiler is a library, which the JVM loads on request."""
    load: Command = ["jcmd", str(service.process.pid), "JVMTI.agent_load", library.resolve()]
    subprocess.run([*load, f'"start,event=cpu,interval={10**9 // hz}"'], stdout=DEVNULL, check=True)
    yield
    subprocess.run([*load, f'"stop,collapsed,file={service.output}"'], stdout=DEVNULL, check=True)
    if not service.output.exists() or "Service.handle" not in service.output.read_text():
        sys.exit(f"{library} took no samples")


def profilers(language: str, hz: int, options: argparse.Namespace) -> dict[str, Profiler | None]:
    """None stands for a peer that is absent."""

    def command(program: str | Path, arguments: str, *, uses_perf: bool = True) -> Profiler | None:
        found = harness.peer(program)
        template = f"{shlex.quote(str(found[0]))} {arguments}" if found else ""
        return functools.partial(attached, template, hz, uses_perf=uses_perf) if found else None

    common = "-F {hz} -p {pid} -o {output}"
    perf = f"record -q -N -B -e cpu-clock {common} --call-graph"
    found: dict[str, Profiler | None] = {
        BASELINE: nullcontext,
        "no profiler, again": nullcontext,
        "unspool": command(harness.UNSPOOL, f"record --names-only {common}"),
        "perf, frame pointers": command("perf", f"{perf} fp"),
        "perf, DWARF": command("perf", f"{perf} dwarf"),
        "OpenTelemetry": options.peer and functools.partial(attached, options.peer, hz),
    }
    if language == "python":
        spy = "record -r {hz} -p {pid} -f raw -o {output}"
        for name, flag in (("py-spy", ""), ("py-spy --nonblocking", "--nonblocking")):
            found[name] = command(options.py_spy, f"{spy} {flag}", uses_perf=False)
    if language == "java":
        library = options.async_profiler
        is_there = library and library.exists()
        found["async-profiler"] = functools.partial(loaded, library, hz) if is_there else None
    return found


def figures(latencies_ns: list[int]) -> list[float]:
    """The mean, p99 and p99.9 of sorted latencies."""
    tails = (latencies_ns[int(len(latencies_ns) * share)] for share in (0.99, 0.999))
    return [statistics.fmean(latencies_ns), *tails]


def row(rounds: list[list[float]], baselines: list[list[float]]) -> list[str]:
    """Each ratio is to the baseline of the same round."""
    mean, *tails = (statistics.median(column) for column in zip(*rounds, strict=True))
    pairs = list(zip(rounds, baselines, strict=True))
    slower, *ratios = ([ours[i] / base[i] for ours, base in pairs] for i in range(3))
    return [
        f"{1e9 / mean:,.0f}",
        f"{statistics.median(slower) - 1:+.1%}",
        f"{min(slower) - 1:+.1%} to {max(slower) - 1:+.1%}",
        *(
            f"{tail / 1000:,.0f} us ({statistics.median(ratio):.2f}x)"
            for tail, ratio in zip(tails, ratios, strict=True)
        ),
    ]


def compare(language: str, hz: int, folder: Path, options: argparse.Namespace) -> None:
    command, contenders = build(language, folder), profilers(language, hz, options)
    present = [(name, profiler) for name, profiler in contenders.items() if profiler]
    taken: dict[str, list[list[float]]] = defaultdict(list)
    for turn in range(options.rounds):
        with (
            sampling.new_cgroup() as cgroup,
            subprocess.Popen(
                sampling.in_cgroup(cgroup, command), stdin=PIPE, stdout=PIPE, text=True
            ) as process,
        ):
            service = Service(process, cgroup, folder / "output")
            service.serve(WARM_SECONDS[language])
            first = turn % len(present)
            for name, profiler in present[first:] + present[:first]:
                service.output.unlink(missing_ok=True)
                with profiler(service):
                    service.serve(options.settle)
                    taken[name].append(figures(service.serve(options.seconds)))
    harness.print_table(
        f"{language}, {hz} Hz, {os.cpu_count()} CPUs (median of {options.rounds})",
        ["", "Requests a second", "Slowdown", "Its range", "p99", "p99.9"],
        [
            [name, *(row(taken[name], taken[BASELINE]) if profiler else ["peer absent"])]
            for name, profiler in contenders.items()
        ],
    )


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("tools/bench slowdown", description=__doc__)
    parser.add_argument("services", nargs="*", help=", ".join(WARM_SECONDS))
    parser.add_argument("--hz", type=int, action="append", help="default: 997 and 99")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--settle", type=float, default=1, help="seconds before the stretch")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peer", help="a command that samples only {cgroup}, at {hz}")
    parser.add_argument("--py-spy", metavar="PATH", default="py-spy")
    parser.add_argument("--async-profiler", metavar="PATH", type=Path, help="libasyncProfiler.so")
    options = parser.parse_args(arguments)
    if unknown := set(options.services) - set(WARM_SECONDS):
        parser.error(f"no service {unknown.pop()}")

    harness.make("unspool")
    with tempfile.TemporaryDirectory() as folder:
        for language in options.services or WARM_SECONDS:
            for hz in options.hz or (997, 99):
                compare(language, hz, Path(folder), options)
