"""The tests that every node must pass. A subclass gives the `node` fixture."""

import gzip
import json
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pytest
from harness import IN_GUEST, ROOT, Stack, folded, running, share, tool
from languages import Frame, Verdict, judge, language_frames

PROGRAMS = ROOT / "tests/programs/javascript"
SOURCE = (PROGRAMS / "stacks.js").read_text().splitlines()
RATE = ("-F", 499 if IN_GUEST else 1999, "--names-only")
# On a loaded machine a run has only a few hundred samples, and some are in a half-made call.
LEAST_SHARE = 0.95
CALLS = ("calls", "inlined", "deoptimized", "promises", "loops")
CHURN = (*["churn"] * 24, *["scavenges"] * 8, "collections", "deep", "workers")
COMPACTING = ("--compact-on-every-full-gc",)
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
    tier: str = "any"

    @cached_property
    def major(self) -> int:
        return int(subprocess.check_output([self.path, "--version"]).split(b".")[0][1:])

    def in_tier(self, tier: str) -> "Node":
        if tier == "maglev" and self.major < 24:
            pytest.skip("node is built with Maglev from 24")
        return replace(self, tier=tier)

    def stacks(self, seconds: float, *scenarios: str, flags=()) -> list[object]:
        flags = ["--allow-natives-syntax", "--expose-gc", *TIERS[self.tier], *flags]
        flags = [flag for flag in flags if "maglev" not in flag or self.major > 18]
        script = PROGRAMS / "stacks.js"
        return [self.path, *flags, script, self.truths, self.tier, seconds, *scenarios]

    def judge(self, capture: Path) -> Verdict:
        lines = (line.split(" ", 1) for line in self.truths.read_text().splitlines())
        truths = {name: tidy([Frame(*pair) for pair in json.loads(text)]) for name, text in lines}
        verdict = judge(capture, truths, lambda _: False, tidy)
        for thread, frames in list(verdict.wrong):
            holder = truths[thread][-1].function
            stack = Stack(thread, frames, 1)
            # A stack that ends before it reaches the holder has no frame that the truth covers.
            is_short = stack.stop and not any(each.startswith(holder) for each in frames)
            if is_short or only_lacks_parts(stack, truths[thread]):
                del verdict.wrong[thread, frames]
        return verdict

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
    """The frames that can be compared, as far as the one that is holding, and any false one inside.

    Built-in functions come and go with inlining. Node renames some of its own, and their lines are
    known only if their source is in memory.
    """
    kept = []
    for at, frame in enumerate(frames):
        if frame.function.startswith("hold"):
            return [*kept, Frame(frame.function, 0, frame.guessed), *impossible(frames[at:])]
        if " node:" in frame.function:
            file = frame.function.partition(" node:")[2].partition(":")[0]
            kept.append(Frame(file, 0, frame.guessed))
        elif ":" in frame.function or frame.is_unnamed:
            kept.append(frame)
    return kept


def impossible(frames: list[Frame]) -> list[Frame]:
    """Of a holder and the frames inside it, the unmarked ones that stacks.js does not allow."""
    found = []
    own = [frame for frame in frames if re.search(r"\.js:|^unknown ", frame.function)]
    for caller, frame in zip([None, *own], own, strict=False):
        name, _, place = frame.function.partition(" ")
        if frame.guessed or frame.is_unnamed:
            continue
        first = int(place.rpartition(":")[2])
        end = re.match(" *", SOURCE[first - 1])[0] + "}"
        last = next(n for n in range(first, len(SOURCE)) if SOURCE[n - 1].startswith(end))
        is_called = not caller or caller.guessed or not caller.line
        is_called = is_called or re.search(rf"\b{name}\b", SOURCE[caller.line - 1])
        if not is_called or (frame.line and not first <= frame.line <= last):
            found.append(frame)
    return found


def only_lacks_parts(stack: Stack, truth: list[Frame]) -> bool:
    """Such a stack is not counted as right, but nothing in it is wrong.

    It may lack lines, what a marked frame has inlined, and the frames that V8 is rebuilding.
    """
    frames = tidy(language_frames(stack))
    may_be_short = frames and (frames[-1].guessed or "DeoptimizationEntry" in stack.user[-1])
    return (len(frames) == len(truth) or (may_be_short and len(frames) < len(truth))) and all(
        frame in (true, Frame(true.function, 0)) or frame.guessed or frame.is_unnamed
        for frame, true in zip(frames, truth, strict=False)
    )


def names(stack: Stack) -> list[str]:
    return [frame.function.split(" ")[0] for frame in language_frames(stack)]


class EveryNode:
    @pytest.mark.parametrize("tier", ["interpreter", "baseline", "maglev", "turbofan"])
    def test_each_tier_has_its_functions_and_lines(self, record, node, tier):
        node.check(record(*RATE, "--", *node.in_tier(tier).stacks(0.4, *CALLS)).capture)

    def test_names_survive_churn_compaction_and_workers(self, record, node):
        command = node.in_tier("turbofan").stacks(0.5, *CHURN, flags=COMPACTING)
        node.check(record(*RATE, "--", *command).capture)

    def test_a_function_first_met_during_a_collection_has_its_line(self, record, node):
        node.check(record(*RATE, "--", *node.stacks(0.4, "scavenges")).capture)

    @pytest.mark.parametrize("mode", ["off-cpu", "wall"])
    def test_waits_have_their_functions_and_lines(self, record, node, mode):
        run = record("--names-only", "--mode", mode, "--", *node.stacks(0.15, "waits", "inlined"))
        node.check(run.capture)
        assert any("holdWaiting" in names(stack) for stack in run.stacks)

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
        with running(*node.stacks(0, "blocked"), stdout=subprocess.PIPE) as process:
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
