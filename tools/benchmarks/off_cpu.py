"""How much off-CPU mode slows a workload of 100,000 context switches a second."""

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
    harness.make("unspool", "tests/programs/ping_pong")
    work = 10_000
    for _ in range(6):
        work = int(work * ping_pong([], work)[1] / SWITCHES_PER_SECOND)

    with tempfile.NamedTemporaryFile() as capture:
        record: Command = [UNSPOOL, "record", "--names-only", "-o", capture.name, *arguments]
        prefixes: dict[str, Command] = {
            "alone": [],
            "off-cpu": [*record, "--mode", "off-cpu", "--"],
            "wall": [*record, "--mode", "wall", "--"],
        }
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
