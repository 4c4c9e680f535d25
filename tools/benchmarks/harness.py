"""Measures commands side by side.

from . import harness

harness.compare(
    "count the lines of a file",
    {"unspool": [harness.UNSPOOL, ...], "wc": harness.peer("wc", "-l", path)},
)
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("UNSPOOL_BUILD", "build")
UNSPOOL = BUILD / "unspool"
MIB = 1 << 20
POLL_SECONDS = 0.02

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    """What a command and its descendants used."""

    wall_seconds: float
    cpu_seconds: float
    peak_rss_bytes: float


def make(*targets: str) -> None:
    """Builds targets named from the build folder, such as "unspool"."""
    folder = os.path.relpath(BUILD, ROOT)
    paths = [f"{folder}/{target}" for target in targets]
    subprocess.run(["make", "-s", "-C", ROOT, f"BUILD={folder}", *paths], check=True)


def peer(program: str | Path | None, *arguments: str | Path) -> Command | None:
    """A peer's command line, or None if its program is not there."""
    found = shutil.which(program) if program else None
    return [found, *arguments] if found else None


def descendants(pid: int) -> list[int]:
    """The living processes below one."""
    children: list[int] = []
    with suppress(FileNotFoundError, ProcessLookupError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, (task / "children").read_text().split())
    return children + [below for child in children for below in descendants(child)]


def with_own_memory(pids: Iterable[int]) -> list[int]:
    """Leaves out the children that share their parent's memory, which have no exit signal."""
    found = []
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[35] != "0":
                found.append(pid)
    return found


def rss_bytes(pids: Iterable[int]) -> int:
    """The sum of the processes' resident sets. A page that they share counts for each."""
    pages = 0
    for pid in with_own_memory(pids):
        with suppress(FileNotFoundError, ProcessLookupError):
            pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def measure(command: Command, stdin: Path | None = None, stdout: Path | None = None) -> Cost:
    """Runs a command once, and exits with its messages if it fails.

    CPU time covers every descendant that was waited for. Peak RSS is the larger of the polled sum
    over the tree and the kernel's exact peak for its largest process. GNU time reads the latter,
    because a child of Python starts with Python's own peak.
    """
    polled_peak = 0
    finished = threading.Event()

    def poll(pid: int) -> None:
        nonlocal polled_peak
        while not finished.wait(POLL_SECONDS):
            polled_peak = max(polled_peak, rss_bytes(descendants(pid)))

    with (
        open(stdin or os.devnull, "rb") as source,
        open(stdout or os.devnull, "wb") as sink,
        tempfile.TemporaryFile("w+", errors="replace") as messages,
        tempfile.NamedTemporaryFile("r") as largest_kib,
    ):
        timed: Command = ["/usr/bin/time", "-f", "%M", "-o", largest_kib.name, *command]
        start = time.perf_counter()
        process = subprocess.Popen(timed, stdin=source, stdout=sink, stderr=messages)
        poller = threading.Thread(target=poll, args=[process.pid], daemon=True)
        poller.start()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start
        finished.set()
        poller.join()
        if process.returncode:
            messages.seek(0)
            sys.exit(f"failed: {' '.join(map(str, command))}\n{messages.read()}")
        peak = max(polled_peak, int(largest_kib.read()) * 1024)
    return Cost(wall_seconds, usage.ru_utime + usage.ru_stime, peak)


def median(costs: Iterable[Cost]) -> Cost:
    """The median of each figure on its own."""
    columns = zip(*map(astuple, costs), strict=True)
    return Cost(*(statistics.median(column) for column in columns))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a Markdown table whose first column holds names, and the others figures."""
    lines = [[*row, *[""] * (len(header) - len(row))] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"\n{title}\n")
    for name, *figures in lines:
        cells = [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]
        print("|", " | ".join(cells), "|", flush=True)


def print_costs(title: str, costs: Mapping[str, Cost | None]) -> None:
    """Prints each cost, and its ratio to the first. None stands for a peer that is absent."""
    base = next(cost for cost in costs.values() if cost)

    def cells(cost: Cost | None) -> list[str]:
        if not cost:
            return ["peer absent"]
        wall, cpu, rss = astuple(cost)
        return [
            f"{wall:.3f} s ({wall / base.wall_seconds:.2f}x)",
            f"{cpu:.3f} s ({cpu / base.cpu_seconds:.2f}x)",
            f"{rss / MIB:.1f} MiB ({rss / base.peak_rss_bytes:.2f}x)",
        ]

    rows = ([name, *cells(cost)] for name, cost in costs.items())
    print_table(title, ["", "Wall time", "CPU time", "Peak RSS"], rows)


def compare(
    title: str,
    commands: Mapping[str, Command | None],
    runs: int = 3,
    stdin: Path | None = None,
    before_each: Callable[[], object] = lambda: None,
) -> dict[str, Cost | None]:
    """Runs the commands in turns, so that drift touches all alike, and prints their medians."""
    taken: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            if command:
                before_each()
                taken[name].append(measure(command, stdin))
    medians = {name: median(costs) if costs else None for name, costs in taken.items()}
    print_costs(f"{title} (median of {runs})", medians)
    return medians
