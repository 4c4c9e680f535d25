"""Many short processes, a real build, containers, a warm cache and a small table budget."""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import harness

BINARIES = 100
CONTAINERS = 200
FREQUENCY = 997
LIFE = harness.BUILD / "tests/programs/life"
HEADER = ["", "Samples", "Complete", "Lost", "Samples / CPU time", "Built", "Own CPU", "Peak RSS"]


@dataclass
class Run:
    """A recording: its totals, its cost, and the CPU time of the command alone."""

    stats: dict[str, Any]
    cost: harness.Cost
    command_cpu_seconds: float

    def row(self, name: str) -> list[str]:
        stats = self.stats
        walked = stats["samples"] - stats["kernel_only"]
        return [
            name,
            f"{stats['samples']:,}",
            f"{stats['complete'] / walked:.2%}" if walked else "no samples",
            str(stats["lost"]),
            f"{stats['samples'] / FREQUENCY / self.command_cpu_seconds:.1%}",
            str(stats.get("tables_built", "")),
            f"{self.cost.cpu_seconds - self.command_cpu_seconds:.2f} s",
            f"{self.cost.peak_rss_bytes / harness.MIB:.0f} MiB",
        ]


def timed(folder: Path, command: harness.Command) -> harness.Command:
    return ["/usr/bin/time", "-f", "%U %S", "-o", folder / "cpu", *command]


def cpu_seconds(folder: Path) -> float:
    return sum(map(float, (folder / "cpu").read_text().split()))


def record(folder: Path, command: harness.Command, *options: str, cold: bool = True) -> Run:
    if cold:
        shutil.rmtree(folder / "cache", ignore_errors=True)
    files: harness.Command = ["-o", folder / "capture", "--stats", folder / "stats"]
    start: harness.Command = [harness.UNSPOOL, "record", "--cache-dir", folder / "cache", *files]
    cost = harness.measure([*start, *options, "--", *timed(folder, command)])
    return Run(json.loads((folder / "stats").read_text()), cost, cpu_seconds(folder))


def is_outermost(frame: str) -> bool:
    """perf names the dynamic loader's entry code in several ways."""
    return bool(re.search(r" (_start|_dl_start_user|_*clone3?) |ld-linux.*_start", frame))


def count_perf_stacks(script: Path) -> dict[str, int]:
    """Totals, as --stats gives them, for the output of `perf script -F comm,ip,sym,dso`."""
    totals = {"samples": 0, "complete": 0, "kernel_only": 0, "lost": 0}
    last = ""
    with script.open(errors="replace") as lines:
        for line in lines:
            if line != "\n":
                last = last if line.split()[0] == "f" * 16 else line
            elif last:
                totals["samples"] += 1
                totals["complete"] += is_outermost(last)
                totals["kernel_only"] += "[kernel" in last
                last = ""
    return totals


def perf_script(data: Path) -> harness.Command:
    return ["perf", "script", "--no-inline", "-i", data, "-F", "comm,ip,sym,dso"]


def perf_record(data: Path, command: harness.Command, *options: str) -> harness.Command:
    sampling = ["-e", "cpu-clock", "-F", str(FREQUENCY), "--call-graph", "dwarf"]
    return ["perf", "record", "-q", "-N", "-o", data, *sampling, *options, "--", *command]


def perf_row(name: str, folder: Path, command: harness.Command) -> list[str]:
    """Its cost is that of recording and unwinding together, which is what unspool's covers."""
    if not shutil.which("perf"):
        return [name, "peer absent"]
    data, script = folder / "perf.data", folder / "perf.txt"
    data.unlink(missing_ok=True)
    first = harness.measure(perf_record(data, timed(folder, command)))
    second = harness.measure(perf_script(data), stdout=script)
    peak = max(first.peak_rss_bytes, second.peak_rss_bytes)
    cost = harness.Cost(0, first.cpu_seconds + second.cpu_seconds, peak)
    return Run(count_perf_stacks(script), cost, cpu_seconds(folder)).row(name)


def build_programs(folder: Path) -> list[Path]:
    """Program pN runs inner_N, in a frame of a size that no other has."""
    harness.make("tests/programs/life")
    source = harness.ROOT / "tests/programs/twin.c"
    programs = [folder / f"p{i}" for i in range(BINARIES)]
    for i, path in enumerate(programs):
        defines = [f"-DTWIN(name)=name##_{i}", f"-DFRAME_BYTES={16 * (i + 1)}"]
        subprocess.run(["cc", "-O2", *defines, "-o", path, source], check=True)
    return programs


def storm_command(count: int, programs: list[Path]) -> harness.Command:
    return [LIFE, "storm", str(count), "0", *programs]


def folded(folder: Path) -> list[tuple[str, int]]:
    report: harness.Command = ["report", folder / "capture", "--format", "folded", "--no-inline"]
    lines = subprocess.check_output([harness.UNSPOOL, *report], text=True).splitlines()
    return [(line.rpartition(" ")[0], int(line.rpartition(" ")[2])) for line in lines]


def wrong_stacks(folder: Path) -> int:
    """The samples in inner_N that are not exactly what program pN runs."""
    right = re.compile(r"p(\d+);_start;[^;]+;[^;]+;main;outer_\1;inner_\1(;|$)")
    return sum(n for stack, n in folded(folder) if ";inner_" in stack and not right.match(stack))


def storm(folder: Path) -> None:
    programs = build_programs(folder)
    rows, wrong = [], 0
    for count in (3_000, 30_000):
        rows.append(record(folder, storm_command(count, programs)).row(f"unspool, {count:,}"))
        wrong += wrong_stacks(folder)
        rows.append(perf_row(f"perf, {count:,}", folder, storm_command(count, programs)))
    harness.print_table(f"Processes over {BINARIES} binaries, on a cold cache", HEADER, rows)
    print(
        f"\nTables in the cache: {len(list(folder.glob('cache/*.table')))}. Wrong stacks: {wrong}."
    )


def build(folder: Path) -> None:
    def make(name: str) -> harness.Command:
        return ["make", "-s", f"-j{os.cpu_count()}", "-C", harness.ROOT, f"BUILD={folder / name}"]

    whole = record(folder, make("first"))
    budget = whole.stats["table_bytes"] // 4
    quarter = record(folder, make("second"), "--table-memory", f"{budget}B")
    rows = [whole.row("unspool"), quarter.row(f"unspool, {budget >> 10:,} KiB of tables")]
    rows.append(perf_row("perf", folder, make("third")))
    harness.print_table("make -j of this project (Peak RSS includes the compilers)", HEADER, rows)
    print(
        f"\nStops: {whole.stats['stops']}; with a quarter of the tables: {quarter.stats['stops']}"
    )


def budget(folder: Path) -> None:
    command = storm_command(3_000, build_programs(folder))
    whole = record(folder, command)
    quarter = record(folder, command, "--table-memory", f"{whole.stats['table_bytes'] // 4}B")
    rows = [run.row(f"{run.stats['table_bytes'] >> 10:,} KiB") for run in (whole, quarter)]
    harness.print_table("3,000 processes with all of their tables, and a quarter", HEADER, rows)
    print(f"\nWrong stacks with a quarter: {wrong_stacks(folder)}.")


def containers(folder: Path) -> None:
    harness.make("tests/programs/life", "tests/programs/twin_a")
    app = harness.BUILD / "tests/programs/twin_a"
    libraries = [w for w in subprocess.check_output(["ldd", app], text=True).split() if w[0] == "/"]
    for i in range(CONTAINERS):
        image = folder / f"image{i}"
        image.mkdir()
        subprocess.run(["cp", "--parents", "-L", *libraries, image], check=True)
        shutil.copy(app, image / "app")

    rows = []
    for count in (1, CONTAINERS):
        each = f"{LIFE} container {folder}/image$i /app 0.02"
        run = record(folder, ["sh", "-ec", f"for i in $(seq 0 {count - 1}); do {each}; done"])
        rows.append([*run.row(f"{count} containers"), f"{run.stats['table_bytes'] >> 10:,} KiB"])
    title = "Containers on overlayfs, each with its own copy of one image"
    harness.print_table(title, [*HEADER, "Tables"], rows)


def warm(folder: Path) -> None:
    cache: harness.Command = ["--cache-dir", folder / "cache"]
    rows = []
    for library in sorted(Path("/usr/lib").glob("*/libLLVM-[0-9][0-9].so*1"))[-1:]:
        command: harness.Command = [harness.UNSPOOL, "table", library, *cache]
        outputs = [subprocess.check_output(command, text=True) for _ in range(12)]
        times = [float(re.findall(r"([\d.]+) ms", output)[0]) for output in outputs]
        rows.append([f"{library.name}, cold", f"{times[0]:.1f} ms"])
        rows.append([f"{library.name}, warm", f"{statistics.median(times[1:]):.1f} ms"])
    harness.print_table("Until a table is ready", ["", "Time"], rows or [["libLLVM", "absent"]])

    true: harness.Command = [harness.UNSPOOL, "record", "-o", folder / "capture", *cache, "true"]
    harness.measure(true)
    perf = perf_record(folder / "perf.data", ["true"]) if shutil.which("perf") else None
    harness.compare("record -- true, on a warm cache", {"unspool": true, "perf": perf}, runs=5)


def run(arguments: list[str]) -> None:
    parts = {part.__name__: part for part in (storm, build, budget, containers, warm)}
    if not set(arguments) <= set(parts):
        sys.exit(f"usage: tools/bench storm [{'|'.join(parts)}]...")
    harness.make("unspool")
    os.environ["CCACHE_DISABLE"] = "1"
    for name in arguments or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
