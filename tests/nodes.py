"""The tests that every node must pass. A subclass gives the `node` fixture."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from harness import ROOT, running, tool
from languages import Frame, Verdict, judge

PROGRAMS = ROOT / "tests/programs/javascript"
RATE = ("-F", 1999, "--names-only")
# On a loaded machine a run has only a few hundred samples, and some are in a half-made call.
LEAST_SHARE = 0.95
# Each keeps out the tiers above its own. stacks.js forces the last two.
TIERS = {
    "interpreter": ("--no-opt", "--no-maglev", "--no-sparkplug"),
    "baseline": ("--no-opt", "--no-maglev", "--always-sparkplug"),
    "maglev": ("--no-opt", "--maglev"),
    "turbofan": ("--no-maglev",),
    "any": (),
}


@dataclass
class Node:
    """A command, and the file to which its runs of stacks.js append their true stacks."""

    path: Path
    truths: Path

    @cached_property
    def major(self) -> int:
        return int(subprocess.check_output([self.path, "--version"]).split(b".")[0][1:])

    def stacks(self, tier: str, seconds: float, *scenarios: str, flags=()) -> list[object]:
        flags = ["--allow-natives-syntax", *TIERS[tier], *flags]
        flags = [flag for flag in flags if "maglev" not in flag or self.major > 18]
        return [self.path, *flags, PROGRAMS / "stacks.js", self.truths, tier, seconds, *scenarios]

    def judge(self, capture: Path) -> Verdict:
        lines = (line.split(" ", 1) for line in self.truths.read_text().splitlines())
        truths = {name: tidy([Frame(*pair) for pair in json.loads(text)]) for name, text in lines}
        return judge(capture, truths, lambda _: False, tidy)

    def check(self, capture: Path) -> None:
        verdict = self.judge(capture)
        assert not verdict.wrong, verdict.wrong.most_common(1)
        assert verdict.share >= LEAST_SHARE


def unread_node(folder: Path) -> list[object]:
    """A command, to be run in `folder`, for a node that claims to have compressed pointers."""
    node = tool("node")
    library = re.search(r"(libnode\S+) => (\S+)", subprocess.check_output(["ldd", node], text=True))
    shutil.copy(node, folder / "node")
    copy = shutil.copy(library[2], folder / library[1]) if library else folder / "node"
    symbols = subprocess.check_output([tool("nm"), "--dynamic", "--no-sort", copy], text=True)
    vaddr = symbols.partition(" D v8dbg_TaggedSize\n")[0].rpartition("\n")[2]
    sections = subprocess.check_output([tool("readelf"), "-WS", copy], text=True)
    start, offset = re.search(r" \.data +PROGBITS +(\w+) (\w+)", sections).groups()
    with open(copy, "r+b") as file:
        file.seek(int(vaddr, 16) - int(start, 16) + int(offset, 16))
        file.write(bytes([4]))
    return ["env", "LD_LIBRARY_PATH=.", "./node"]


def tidy(frames: list[Frame]) -> list[Frame]:
    """The frames that can be compared, as far as the one that is holding.

    Built-in functions come and go with inlining. Node renames some of its own, and their lines are
    known only if their source is in memory.
    """
    kept = []
    for frame in frames:
        if frame.function.startswith("hold"):
            return [*kept, Frame(frame.function, 0, frame.guessed)]
        if " node:" in frame.function:
            file = frame.function.partition(" node:")[2].partition(":")[0]
            kept.append(Frame(file, 0, frame.guessed))
        elif ":" in frame.function or frame.is_unnamed or " made-" in frame.function:
            kept.append(frame)
    return kept


class EveryNode:
    @pytest.mark.parametrize("tier", ["interpreter", "baseline", "maglev", "turbofan"])
    def test_each_tier_has_its_functions_and_lines(self, record, node, tier):
        if tier == "maglev" and node.major < 24:
            pytest.skip("node uses Maglev from 24")
        scenarios = ("calls", "inlined", "deoptimized", "promises", "loops")
        node.check(record(*RATE, "--", *node.stacks(tier, 0.4, *scenarios)).capture)

    def test_names_survive_churn_compaction_and_workers(self, record, node):
        scenarios = ["churn"] * 30 + ["collections", "deep", "workers"]
        command = node.stacks("turbofan", 0.5, *scenarios, flags=("--stress-compaction",))
        node.check(record(*RATE, "--", *command).capture)

    def test_a_thread_that_was_already_blocked_has_its_frames(self, record, node):
        with running(*node.stacks("any", 0, "blocked"), stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            run = record("--names-only", "--mode", "off-cpu", "-p", process.pid, "-d", 0.2)
        node.check(run.capture)
