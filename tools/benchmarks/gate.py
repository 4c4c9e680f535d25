"""How often `diff --fail-above 5` fails unchanged code, and catches 15% more work (needs root)."""

import argparse
import random
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from . import harness

RUNS = 5
COMPARISONS = 100
GATE_FAILED = 3
# Each is longer than gzip's window, so the work grows with their number.
BASE_BLOCKS, BLOCK_BYTES = 100, 100_000


def record(capture: Path, scale: float) -> float:
    """Records gzip on so much data, and returns the number of samples."""
    data = capture.with_name("data")
    data.write_bytes(harness.UNSPOOL.read_bytes()[:BLOCK_BYTES] * round(BASE_BLOCKS * scale))
    work: harness.Command = ["gzip", "--stdout", data]
    command: harness.Command = [harness.UNSPOOL, "record", "-q", "-o", capture, "--", *work]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    folded = subprocess.check_output(
        [harness.UNSPOOL, "report", capture, "-f", "folded"], text=True
    )
    return sum(int(line.rpartition(" ")[2]) for line in folded.splitlines())


def fails(folder: Path, before: list[Path], after: list[Path]) -> bool:
    for name, captures in (("before", before), ("after", after)):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
        for capture in captures:
            (folder / name / capture.name).symlink_to(capture)
    sides = folder / "before", folder / "after"
    command: harness.Command = [harness.UNSPOOL, "diff", *sides, "--fail-above", "5"]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode != GATE_FAILED:
        result.check_returncode()
    return result.returncode == GATE_FAILED


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="tools/bench gate", description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="of three recordings each")
    rounds = parser.parse_args(arguments).rounds
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scales = {"main": 1, "unchanged": 1, "slower": 1.15}
        samples = [
            {side: record(folder / f"{side}{turn}.pb.gz", scale) for side, scale in scales.items()}
            for turn in range(rounds)
        ]
        generator = random.Random(1)
        draws = [generator.sample(range(rounds), RUNS) for _ in range(COMPARISONS)]

        def failures(side: str) -> int:
            def captures(side: str, turns: list[int]) -> list[Path]:
                return [folder / f"{side}{turn}.pb.gz" for turn in turns]

            return sum(fails(folder, captures("main", t), captures(side, t)) for t in draws)

        def row(side: str) -> list[str]:
            counts = [turn[side] for turn in samples]
            spread = statistics.stdev(counts) / statistics.mean(counts)
            return [side, f"{statistics.mean(counts):.0f}", f"{spread:.1%}", str(failures(side))]

        harness.print_table(
            f"{COMPARISONS} comparisons of {RUNS} runs a side, drawn from {rounds} rounds",
            ["", "Samples a run", "Their deviation", "Gate failed"],
            [row("unchanged"), row("slower")],
        )
