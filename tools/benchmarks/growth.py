"""Time and memory of each unprivileged command on a tiny, a usual and a ten times larger input.

| Part | The usual input |
|---|---|
| merged, filters, diff, timeline | A capture of a million samples in 100,000 distinct stacks |
| query | 1,008 intervals of 2,280 samples, so that the large input is a week |
| storm | perf.data of 3,000 short processes |
| program | A program of 20,000 functions with DWARF, and perf.data of a run through all of them |

Output goes to /dev/null. `--inputs FOLDER` keeps the inputs, which take longer to make than to use.
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import harness, reports, storm, symbols
from .harness import Command

SCALES = (0.001, 1, 10)
HEADER = ["", "Tiny", "Usual", "10x", "Time ratio", "Usual RSS", "10x RSS", "RSS ratio"]
FILTERS = [
    "--focus=method12",
    "--ignore=method12",
    "--process=server-1",
    "--by=tid",
    "--lines",
    "--no-inline",
    "--format=tree --invert",
]
DISTINCT_INTERVALS = 60
UNIT_FUNCTIONS = 200
UNIT_START = """
static inline void spin(int rounds) { for (int i = 0; i < rounds; i++) __asm__ volatile(""); }
#define DEFINE(N) __attribute__((constructor)) static void run##N(void) { spin(100000 + N); }
"""
# A command that names this folder has it emptied before each run.
COLD_CACHE = "cold"
ADDRESSES = "addresses"

Commands = dict[str, Command]


def made(path: Path, make: Callable[[], object]) -> Path:
    if not path.exists():
        make()
    return path


def capture(folder: Path, scale: float, kind: str = "merged", seed: int = 1) -> Path:
    path = folder / f"{kind}-{seed}.pb.gz"
    return made(path, partial(reports.make_capture, folder, scale, kind, seed))


def reports_of(path: Path, variants: list[str], kind: str = "") -> Commands:
    return {f"report {words}{kind}": ["report", path, *words.split()] for words in variants}


def merged(folder: Path, scale: float) -> Commands:
    formats = [f"--format={name}" for name in (*reports.FORMATS, "pprof")]
    return reports_of(capture(folder, scale), formats)


def filters(folder: Path, scale: float) -> Commands:
    return reports_of(capture(folder, scale), FILTERS)


def diff(folder: Path, scale: float) -> Commands:
    sides = [capture(folder, scale, seed=seed) for seed in (1, 2)]
    formats = (f"--format={name}" for name in ("top", "html", "svg"))
    return {f"diff {word}": ["diff", *sides, word] for word in formats}


def timeline(folder: Path, scale: float) -> Commands:
    variants = ["--format=top", "--to=1s", "--format=speedscope", "--format=perf-script"]
    return reports_of(capture(folder, scale, "timeline"), variants, " (timeline)")


def make_history(folder: Path, count: int) -> None:
    """An hour of distinct intervals, over and over."""
    hour = [
        reports.make_sized_capture(folder / f"minute-{i}", 2280, 1000 + i, "merged")
        for i in range(min(count, DISTINCT_INTERVALS))
    ]
    (folder / "intervals").mkdir()
    for i in range(count):
        start = f"202701{1 + i // 1440:02}T{i // 60 % 24:02}{i % 60:02}00.000Z"
        (folder / f"intervals/{i:010}_{start}_60000ms.pb.gz").hardlink_to(hour[i % len(hour)])


def query(folder: Path, scale: float) -> Commands:
    made(folder / "intervals", partial(make_history, folder, round(1008 * scale)))
    start: Command = ["query", "--state-dir", folder, "-o", "-"]
    return {"query": start, "query --process": [*start, "--process=server-1"]}


def cold_and_warm(name: str, folder: Path, command: Command) -> Commands:
    return {
        f"{name}, {cache} cache": [*command, "--cache-dir", folder / cache]
        for cache in (COLD_CACHE, "warm")
    }


def record(data: Path, command: Command, *options: str) -> None:
    harness.measure(storm.perf_record(data, command, *options))


def storm_part(folder: Path, scale: float) -> Commands:
    def make() -> None:
        command = storm.storm_command(round(3000 * scale), storm.build_programs(folder))
        record(folder / "storm.data", command, "-F", "4000")

    data = made(folder / "storm.data", make)
    return cold_and_warm("import of a storm", folder, ["import", "-q", data, "-o", "-"])


def make_program(folder: Path, functions: int) -> None:
    """One unit linked many times, with an address of each function, a recording and its capture."""
    program, unit, data = folder / "program", folder / "unit.o", folder / "program.data"
    source = UNIT_START + "".join(f"DEFINE({i})\n" for i in range(UNIT_FUNCTIONS))
    compiler: Command = ["cc", "-O2", "-g", "-xc", "-"]
    subprocess.run([*compiler, "-c", "-o", unit], input=source, text=True, check=True)
    units = [unit] * max(1, functions // UNIT_FUNCTIONS)
    linker: Command = [*compiler, "-xnone", *units, "-Wl,--build-id", "-o", program]
    subprocess.run(linker, input="int main(void) {}", text=True, check=True)
    addresses = symbols.address_lists(symbols.read_functions(program)[0])
    symbols.write_addresses(folder / ADDRESSES, addresses["every function, shuffled"])
    record(data, [program], "-F", "20000", "--call-graph", "dwarf,1024")
    names_only: Command = ["import", data, "--names-only", "--cache-dir", folder / COLD_CACHE]
    harness.measure([harness.UNSPOOL, *names_only, "-o", folder / "program.pb.gz"])


def program(folder: Path, scale: float) -> Commands:
    named = made(folder / "program.pb.gz", partial(make_program, folder, round(20_000 * scale)))
    elf = folder / "program"
    commands: Commands = {
        "import": ["import", "-q", folder / "program.data", "-o", "-"],
        "symbolize": ["symbolize", named, "--debug-file", elf, "-o", "-"],
        "addr2line": ["addr2line", "-e", elf],
        "table": ["table", elf],
    }
    each = (cold_and_warm(name, folder, command) for name, command in commands.items())
    return {name: command for pair in each for name, command in pair.items()}


PARTS = {part.__name__: part for part in (merged, filters, diff, timeline, query, program)}
PARTS["storm"] = storm_part


def cost_of(command: Command, folder: Path, runs: int) -> harness.Cost:
    def once() -> harness.Cost:
        shutil.rmtree(folder / COLD_CACHE, ignore_errors=True)
        stdin = folder / ADDRESSES if command[0] == "addr2line" else None
        return harness.measure([harness.UNSPOOL, *command], stdin)

    if folder / "warm" in command:
        once()
    return harness.median(once() for _ in range(runs))


def row(name: str, tiny: harness.Cost, usual: harness.Cost, large: harness.Cost) -> list[str]:
    return [
        name,
        f"{1000 * tiny.wall_seconds:.0f} ms",
        *(f"{cost.wall_seconds:.3f} s" for cost in (usual, large)),
        f"{large.wall_seconds / usual.wall_seconds:.1f}x",
        *(f"{cost.peak_rss_bytes / harness.MIB:.0f} MiB" for cost in (usual, large)),
        f"{large.peak_rss_bytes / usual.peak_rss_bytes:.1f}x",
    ]


def run_part(name: str, inputs: Path, runs: int) -> None:
    if name in ("program", "storm") and not shutil.which("perf"):
        print(f"\n{name}: skipped, because perf is absent")
        return
    costs: dict[str, list[harness.Cost]] = {}
    for scale in SCALES:
        folder = inputs / str(scale)
        folder.mkdir(parents=True, exist_ok=True)
        for title, command in PARTS[name](folder, scale).items():
            if runs:
                costs.setdefault(title, []).append(cost_of(command, folder, runs))
    rows = (row(title, *each) for title, each in costs.items())
    harness.print_table(f"{name} (median of {runs})", HEADER, rows)


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("tools/bench growth")
    parser.add_argument("--runs", type=int, default=3, help="0 only makes the inputs")
    parser.add_argument("--inputs", type=Path, metavar="FOLDER")
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    options = parser.parse_args(arguments)
    if set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    harness.make("unspool", "make_capture")
    # The caches belong on a disk, which /tmp may not be.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in options.parts or PARTS:
            run_part(name, (options.inputs or Path(folder)).resolve(), options.runs)
