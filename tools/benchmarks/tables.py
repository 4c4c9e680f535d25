"""Table size, build rate and lookup cost, beside libdw. Arguments: ELF files."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from . import harness

RUNS = 3
USUAL_FILES = (
    "lib/*-linux-gnu/libLLVM-1[46].so.1",
    "lib/llvm-16/lib/libclang-cpp.so.16",
    "lib/gcc/*/12/cc1plus",
    "bin/node",
    "lib/jvm/*/lib/server/libjvm.so",
    "lib/postgresql/*/bin/postgres",
    "lib/*-linux-gnu/libc.so.6",
    "local/go/pkg/tool/*/compile",
)
HEADER = [
    "File",
    "Raw rows",
    "Bytes a row",
    "Build, M rows/s",
    "libdw, M rows/s",
    "Check",
    "Lookup",
    "Lines",
    "CLI, M rows/s",
    "Cold load",
    "Warm load",
]


def cli_seconds(path: Path, cache: str) -> list[float]:
    """The times that `unspool table` prints: to build in a worker, if it did, and to load."""
    command: harness.Command = [harness.UNSPOOL, "table", "--cache-dir", cache, path]
    text = subprocess.check_output(command, text=True)
    return [float(time) / 1000 for time in re.findall(r"([\d.]+) ms", text)]


def measure_once(path: Path) -> dict[str, float]:
    costs = json.loads(subprocess.check_output([harness.BUILD / "table_costs", path]))
    with tempfile.TemporaryDirectory() as cache:
        in_worker, cold = cli_seconds(path, cache)
        (warm,) = cli_seconds(path, cache)
    return {**costs, "in_worker": in_worker, "cold": cold, "warm": warm}


def measure(path: Path) -> dict[str, float]:
    runs = [measure_once(path) for _ in range(RUNS)]
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def cells(costs: dict[str, float]) -> list[str]:
    rows = costs["raw_rows"]
    return [
        f"{rows:,.0f}",
        f"{costs['bytes'] / rows:.2f}",
        f"{rows / costs['build'] / 1e6:.1f}",
        f"{rows / costs['libdw'] / 1e6:.1f}" if costs["libdw"] else "no CFI",
        f"{costs['check'] * 1e3:.2f} ms",
        f"{costs['lookup'] * 1e9:.0f} ns",
        f"{costs['lines']:.2f}",
        f"{rows / costs['in_worker'] / 1e6:.1f}",
        f"{costs['cold'] * 1e3:.1f} ms",
        f"{costs['warm'] * 1e3:.1f} ms",
    ]


def run(arguments: list[str]) -> None:
    usual = (path for pattern in USUAL_FILES for path in Path("/usr").glob(pattern))
    paths = sorted({path.resolve() for path in map(Path, arguments or usual)})
    if not paths:
        sys.exit("name some ELF files")
    harness.make("unspool", "table_costs")
    measured = [(path.name, measure(path)) for path in paths]

    rows, size, seconds = (
        sum(costs[name] for _, costs in measured) for name in ("raw_rows", "bytes", "build")
    )
    total = ["All", f"{rows:,.0f}", f"{size / rows:.2f}", f"{rows / seconds / 1e6:.1f}"]
    harness.print_table(
        f"Unwind tables (median of {RUNS}; the last three columns in wall time)",
        HEADER,
        [*([name, *cells(costs)] for name, costs in measured), total],
    )
