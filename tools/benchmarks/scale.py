"""The drain rate that a 256-CPU machine needs, and recording a process with 10,000 threads."""

import json
import subprocess
import tempfile
from pathlib import Path

from . import harness, walk
from .harness import BUILD, UNSPOOL, Command

CPUS = 256


def drain(folder: Path) -> None:
    """Replays a compiler's samples as if every CPU had sent them, each with new stacks."""
    capture = folder / "compiler.pb.gz"
    compiler = walk.clang_command(2, folder)
    record: Command = [UNSPOOL, "record", "-q", "--timeline", "--names-only", "-o", capture]
    subprocess.run([*record, "--", *compiler], check=True)
    rows = []
    for copies in (CPUS // 10, CPUS):
        replay: Command = [BUILD / "tools/benchmarks/replay", capture, str(copies)]
        samples, draining, taking = map(float, subprocess.check_output(replay).split())
        rate = samples / draining
        spare = [f"{rate / (CPUS * hz):.1f}x" for hz in (99, 997)]
        rows.append([f"{samples:,.0f}", f"{rate:,.0f}", *spare, f"{taking:.2f} s"])
    header = [
        "Samples",
        "Drained a second",
        f"Over {CPUS} x 99 Hz",
        f"Over {CPUS} x 997 Hz",
        "Take",
    ]
    harness.print_table("One thread's drain rate, when every stack is new", header, rows)


def threads(folder: Path) -> None:
    rows = []
    for count in (1000, 10_000):
        hung: Command = [BUILD / "tests/programs/hung", str(count)]
        with subprocess.Popen(hung, stdout=subprocess.PIPE) as target:
            assert target.stdout
            target.stdout.readline()
            for mode in ("cpu", "wall"):
                stats = folder / "stats.json"
                options: Command = [
                    "--mode",
                    mode,
                    "--stats",
                    stats,
                    "-o",
                    folder / "threads.pb.gz",
                ]
                cost = harness.measure(
                    [UNSPOOL, "record", *options, "-p", str(target.pid), "-d", "1"]
                )
                totals = json.loads(stats.read_text())
                rows.append(
                    [
                        f"{count:,} threads, {mode}",
                        f"{cost.wall_seconds:.2f} s",
                        f"{cost.cpu_seconds:.2f} s",
                        f"{cost.peak_rss_bytes / harness.MIB:.0f} MiB",
                        f"{totals['complete']:,} of {totals['samples']:,}",
                    ]
                )
            target.kill()
    header = ["", "Wall time", "CPU time", "Peak RSS", "Complete"]
    harness.print_table("`record -d 1` of a process whose threads are all blocked", header, rows)


def run(arguments: list[str]) -> None:
    harness.make("unspool", "tools/benchmarks/replay", "tests/programs/hung")
    with tempfile.TemporaryDirectory() as folder:
        for part in (drain, threads):
            if not arguments or part.__name__ in arguments:
                part(Path(folder))
