"""The tests that every node must pass. A subclass gives the `node` fixture."""

import gzip
import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from harness import ROOT, Stack, folded, running, share, tool
from languages import Frame, Verdict, judge, language_frames

PROGRAMS = ROOT / "tests/programs/javascript"
RATE = ("-F", 1999, "--names-only")
# On a loaded machine a run has only a few hundred samples, and some are in a half-made call.
LEAST_SHARE = 0.95
CALLS = ("calls", "inlined", "deoptimized", "promises", "loops")
CHURN = (*["churn"] * 24, "collections", "deep", "workers")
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
    most_wrong_share: float = 0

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
        verdict = judge(capture, truths, lambda _: False, tidy)
        # A stack that ends before it reaches the holder has no frame that the truth covers.
        for thread, frames in list(verdict.wrong):
            holder = truths[thread][-1].function
            if frames[0].startswith("[") and not any(each.startswith(holder) for each in frames):
                del verdict.wrong[thread, frames]
        return verdict

    def check(self, capture: Path) -> None:
        verdict = self.judge(capture)
        most_wrong = self.most_wrong_share * verdict.total
        assert verdict.wrong.total() <= most_wrong, verdict.wrong.most_common(1)
        assert verdict.share >= LEAST_SHARE - self.most_wrong_share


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
        elif ":" in frame.function or frame.is_unnamed:
            kept.append(frame)
    return kept


def names(stack: Stack) -> list[str]:
    return [frame.function.split(" ")[0] for frame in language_frames(stack)]


class EveryNode:
    @pytest.mark.parametrize("tier", ["interpreter", "baseline", "maglev", "turbofan"])
    def test_each_tier_has_its_functions_and_lines(self, record, node, tier):
        if tier == "maglev" and node.major < 24:
            pytest.skip("node uses Maglev from 24")
        node.check(record(*RATE, "--", *node.stacks(tier, 0.4, *CALLS)).capture)

    def test_names_survive_churn_compaction_and_workers(self, record, node):
        command = node.stacks("turbofan", 0.5, *CHURN, flags=("--compact-on-every-full-gc",))
        node.check(record(*RATE, "--", *command).capture)

    def test_a_function_has_the_line_and_column_that_a_perf_map_gives(self, record, node, tmp_path):
        spin = "for (let i = 0; i < 4e7; i++);"
        functions = [
            f"{' ' * (3000 * n)}function spin{n}() {{ {spin} }} spin{n}()" for n in range(3)
        ]
        for text in ("/* a */ ", "/* 行\u010a\u0a00 */ "):
            (tmp_path / "app.js").write_text("".join(f"{text}{each}\n" for each in functions))
            flags = "--perf-basic-prof", "--no-logfile-per-isolate"
            words = node.path, *flags, "-p", "require('./app.js'), process.pid"
            run = record(*RATE, "--", *words, cwd=tmp_path)
            perf_map = Path(f"/tmp/perf-{run.stdout.split()[-1]}.map")
            mapped = set(re.findall(r"spin\d \S+", perf_map.read_text()))
            perf_map.unlink()
            found = set(re.findall(r"spin\d \S+(?=_\[j\])", str(run.stacks)))
            # node 18's map has no columns.
            assert {
                name.rpartition(":")[0] if node.major < 20 else name for name in found
            } == mapped

    def test_a_thread_that_was_already_blocked_has_its_frames(self, record, node):
        with running(*node.stacks("any", 0, "blocked"), stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            run = record("--names-only", "--mode", "off-cpu", "-p", process.pid, "-d", 0.2)
        node.check(run.capture)

    @pytest.mark.parametrize("compiler", ["--liftoff-only", "--no-liftoff"])
    def test_webassembly_has_the_names_in_its_module(self, record, node, compiler):
        flags = [compiler] + ["--no-wasm-inlining"] * (node.major > 22)
        run = record(*RATE, "--", node.path, *flags, PROGRAMS / "wasm.js")
        spinning = [stack for stack in run.stacks if "caller" in names(stack)[:-1]]
        spinning = [stack for stack in spinning if stack.frames[-1].endswith("_[j]")]
        expected = ["caller", "outer", "wasm-function[701]", "inner_größe"]
        assert share(spinning, lambda s: names(s)[-4:] == expected and not s.stop) >= LEAST_SHARE

    def test_built_ins_patterns_and_the_collector_are_shown_but_no_source(self, record, node):
        run = record(*RATE, "--", node.path, "--expose-gc", PROGRAMS / "kinds.mjs")
        chains = {" ".join(names(stack)) for stack in run.stacks}
        for chain in (r"matching (test )?\(regular", "sorting sort compare"):
            assert any(re.search(chain, each) for each in chains)
        collecting = [stack for stack in run.stacks if "collecting" in names(stack)]
        assert share(collecting, lambda stack: "Heap::CollectGarbage" in str(stack.frames)) > 0.5
        lined = folded(run.capture, "--lines")
        functions = {frame.function for stack in lined for frame in language_frames(stack)}
        assert {"imported data::1", "fetched https://example.org/app.js:1"} <= functions
        assert b"s3cret" not in gzip.decompress(run.capture.read_bytes())
