"""How much off-CPU mode slows a workload of 100,000 context switches a second."""

import argparse
import statistics
import subprocess
import tempfile

from . import harness
from .harness import BUILD, UNSPOOL, Command

SWITCHES_PER_SECOND = 100_000
ROUNDS = 50_000
RUNS = 9


def ping_pong(prefix: Command, work: int) -> tuple[float, float]:
    """The program's own elapsed seconds, and its context switches a second."""
    command: Command = [*prefix, BUILD / "tests/programs/ping_pong", str(ROUNDS), str(work)]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    microseconds, switches = map(int, output.split())
    return microseconds / 1e6, switches / microseconds * 1e6


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("tools/bench off_cpu", description=__doc__)
    parser.add_argument("--baseline", help="another build of unspool, to run beside this one")
    options, flags = parser.parse_known_args(arguments)
    harness.make("unspool", "tests/programs/ping_pong")
    work = 10_000
    for _ in range(6):
        work = int(work * ping_pong([], work)[1] / SWITCHES_PER_SECOND)

    with tempfile.NamedTemporaryFile() as capture:
        record: Command = ["record", "--names-only", "-o", capture.name, *flags]
        builds = {"": UNSPOOL} | ({", baseline": options.baseline} if options.baseline else {})
        prefixes: dict[str, Command] = {"alone": []}
        for mode in ("off-cpu", "wall"):
            for name, build in builds.items():
                prefixes[mode + name] = [build, *record, "--mode", mode, "--"]
        runs = [
            {name: ping_pong(each, work) for name, each in prefixes.items()} for _ in range(RUNS)
        ]

    def row(name: str) -> list[str]:
        seconds, rate = (statistics.median(each[name][i] for each in runs) for i in (0, 1))
        slowdown = statistics.median(each[name][0] / each["alone"][0] - 1 for each in runs)
        return [name, f"{seconds:.3f} s", f"{rate:,.0f}", f"{slowdown:+.1%}"]

    harness.print_table(
        f"Two threads that pass a byte back and forth (median of {RUNS})",
        ["", "Elapsed", "Switches a second", "Slowdown"],
        map(row, prefixes),
    )
