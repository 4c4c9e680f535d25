"""The tests that every HotSpot must pass. A subclass gives the `java` fixture."""

import re
import subprocess
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from pathlib import Path

import pytest
from harness import IN_GUEST, ROOT, Stack, folded, program, running, share
from languages import Frame, Verdict, agrees_as_far_as_it_goes

RATE = ("-F", 199 if IN_GUEST else 4999)
QUICK = ("--names-only",)
LEAST_SHARE = 0.95
ONLY_LEAF1 = ("-XX:CompileCommand=compileonly,Stacks::leaf*",)
ONLY_LEAF1 += tuple(f"-XX:CompileCommand=inline,Stacks::leaf{n}" for n in (2, 3, 4))
SOURCE = ["", *(ROOT / "tests/programs/java/Stacks.java").read_text("utf-8").splitlines()]
ALL_RECORDS = ("-XX:+DebugNonSafepoints",)
CARRIER = "jdk.internal.vm.Continuation.run"
TIERS = {
    "interpreter": ("-Xint",),
    "c1": ("-XX:TieredStopAtLevel=1", "-Xbatch"),
    "c2": ("-XX:-TieredCompilation", "-XX:CompileThreshold=1000", "-Xbatch"),
    "tiered": (),
}
# So that the JVM's own stack traces have every frame. Nothing that unspool reads changes.
ORACLE_FLAGS = (
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+ShowHiddenFrames",
    "-XX:MaxJavaStackTraceDepth=4096",
    "-XX:-UsePerfData",
    "-Xmx64m",
    # The truth is then all at calls.
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,Stacks::hold",
)


def java_frames(stack: Stack) -> list[Frame]:
    """Outermost first. From a report without --lines, each line is 0."""
    frames = []
    for text in stack.frames:
        if found := re.fullmatch(r"(.*?)(?: \S+:(\d+))?_\[j\]", text.replace("_[?]", "")):
            frames.append(Frame(found[1], int(found[2] or 0), "_[?]" in text))
    return frames


def is_numbered_rightly(frames: list[Frame]) -> bool:
    """Do the methods in1, in2 and so on come in that order, as far as the frames are unmarked?"""
    expected = 1
    for frame in frames:
        number = re.fullmatch(r"Stacks.*\.in(\d)", frame.function)
        if frame.guessed:
            expected = 0
        elif number and expected not in (0, int(number[1])):
            return False
        elif number:
            expected = int(number[1]) + 1
    return True


def is_called_rightly(frames: list[Frame]) -> bool:
    """Does each unmarked frame that leads to run() or a numbered method have that call in it?"""
    for caller, callee in pairwise(frames):
        name = re.fullmatch(r"Stacks.*\.(in\d|run)", callee.function)
        if not name or caller.guessed or not caller.function.startswith("Stacks"):
            continue
        if caller.line and f"{name[1]}(" not in SOURCE[caller.line]:
            return False
        if caller.function == "Stacks.hold" and name[1] != "run":
            return False
    return True


def compare(stack: Stack, truth: list[Frame]) -> tuple[bool, bool]:
    """Whether it is whole and right, and whether it is wrong. The truth ends outside hold()."""
    frames = java_frames(stack)
    names = [frame.function for frame in frames]
    # A virtual thread does not report the frames of its carrier.
    first = names.index(CARRIER) + 1 if CARRIER in names else 0
    if "Stacks.hold" not in names:
        sure = list(
            takewhile(lambda frame: not (frame.guessed or frame.is_unnamed), frames[first:])
        )
        return False, not stack.stop and (sure != truth[: len(sure)] or sure == frames)
    at = names.index("Stacks.hold")
    outer = frames[first:at]
    holds = [frame for frame in frames if frame.function == "Stacks.hold"]
    is_inside_right = sum(not frame.guessed for frame in holds) < 2
    is_inside_right &= is_numbered_rightly(frames[at:]) and is_called_rightly(frames[at:])
    if is_inside_right and len(holds) == 1 and outer == truth and not stack.stop:
        return True, False
    agrees = agrees_as_far_as_it_goes(outer, truth, is_cut=bool(stack.stop))
    return False, not (is_inside_right and agrees)


def judge(stacks: list[Stack], truths: dict[str, list[Frame]], counts_early: bool) -> Verdict:
    verdict = Verdict()
    for stack in stacks:
        thread = stack.process.partition(" (")[0]
        # How long a library takes to be read depends on the machine's load.
        is_early = stack.stop == "runtime-pending" and not counts_early
        # A return from a signal handler has no user stack.
        if thread in truths and stack.user and not is_early:
            verdict.total += stack.weight
            is_whole, is_wrong = compare(stack, truths[thread])
            verdict.whole_and_right += stack.weight * is_whole
            if is_wrong:
                verdict.wrong[thread, stack.frames] += stack.weight
    return verdict


def places(stack: Stack, *names: str) -> list[int]:
    """Where each function first is in a stack, or -1."""
    short = [re.sub(r"_\[.\]|\(.*", "", frame) for frame in stack.frames]
    return [short.index(name) if name in short else -1 for name in names]


def is_in_order(stack: Stack, *names: str) -> bool:
    found = places(stack, *names)
    return found[0] >= 0 and found == sorted(found)


def having(stacks: list[Stack], name: str) -> list[Stack]:
    return [stack for stack in stacks if is_in_order(stack, name)]


@dataclass
class Java:
    """A command, and the file to which its runs of Stacks.java append their true stacks."""

    path: Path
    major: int
    truths: Path

    def stacks(self, seconds: float, *scenarios: str, flags: tuple[str, ...] = ()) -> list[object]:
        folder = program("java/Stacks.class").parent
        paths = ("-cp", folder, f"-Djava.library.path={folder}")
        return [
            self.path,
            *ORACLE_FLAGS,
            *flags,
            *paths,
            "Stacks",
            self.truths,
            seconds,
            *scenarios,
        ]

    def read_truths(self) -> dict[str, list[Frame]]:
        truths = {}
        for line in self.truths.read_text("utf-8").splitlines():
            name, *frames = line.split("\t")
            truths[name] = [Frame(text.split()[0], int(text.split()[1])) for text in frames]
        return truths

    def judge(self, capture: Path, *, counts_early: bool = True) -> Verdict:
        """With --lines, a mark may be for the line alone. So the names are also judged without."""
        truths = self.read_truths()
        names = {key: [replace(frame, line=0) for frame in each] for key, each in truths.items()}
        verdict = judge(folded(capture, "--by", "thread", "--lines"), truths, counts_early)
        verdict.wrong += judge(folded(capture, "--by", "thread"), names, counts_early).wrong
        return verdict

    def check(self, capture: Path) -> None:
        verdict = self.judge(capture, counts_early=False)
        assert not verdict.wrong, verdict.wrong.most_common(1)
        assert verdict.share >= LEAST_SHARE


class EveryJava:
    seconds = 1.0

    @pytest.mark.parametrize("tier", TIERS)
    def test_each_tier_has_its_methods_and_lines(self, record, java, tier):
        scenarios = ("calls", "edges", "edges", "intrinsics", "threads", "deep")
        command = java.stacks(self.seconds, *scenarios, flags=TIERS[tier])
        java.check(record(*RATE, *QUICK, "--", *command).capture)

    def test_names_survive_collections_unloading_and_deoptimization(self, record, java):
        scenarios = ("collections", "churn", "churn", "deoptimized")
        command = java.stacks(self.seconds, *scenarios, flags=TIERS["c2"])
        run = record(*RATE, *QUICK, "--", *command)
        java.check(run.capture)
        churned = {frame for stack in run.stacks for frame in stack.frames if ".name1" in frame}
        assert len(churned) > 1

    def test_methods_that_were_inlined_into_the_leaf_are_there_and_marked(self, record, java):
        command = java.stacks(0.5, "inlined", flags=(*TIERS["c2"], *ONLY_LEAF1))
        stacks = having(record(*RATE, *QUICK, "--", *command).stacks, "Stacks.leaf1")
        chain = ("Stacks.leaf1_[j]", *(f"Stacks.leaf{n}_[j]_[?]" for n in (2, 3, 4)))
        assert share(stacks, lambda stack: stack.has(*chain)) > 0.5

    def test_a_compiled_leafs_line_is_marked_and_its_method_is_not(self, record, java):
        flags = ("-Xcomp", "-XX:-TieredCompilation", "-XX:+UseSerialGC", *ALL_RECORDS)
        flags += ("-XX:CompileCommand=compileonly,Stacks::loopThenCall",)
        capture = record(*RATE, *QUICK, "--", *java.stacks(0.2, "lines", flags=flags)).capture
        names, lines = (
            [stack for stack in folded(capture, *options) if "loopThenCall" in stack.frames[-1]]
            for options in ((), ("--lines",))
        )
        assert share(names, lambda stack: java_frames(stack)[-1].guessed) < 0.05
        assert share(lines, lambda stack: java_frames(stack)[-1].guessed) > 0.9
        assert share(lines, lambda stack: "for (" in SOURCE[java_frames(stack)[-1].line]) > 0.9

    @pytest.mark.parametrize("mode", ["off-cpu", "wall"])
    def test_waits_have_their_methods_and_lines(self, record, java, mode):
        command = java.stacks(self.seconds / 2, "waits", flags=TIERS["c1"])
        run = record(*QUICK, "--mode", mode, "--", *command)
        java.check(run.capture)
        assert having(run.stacks, "java.lang.Object.wait")

    def test_native_methods_and_their_callbacks_are_in_order(self, record, java):
        run = record(*RATE, *QUICK, "--", *java.stacks(0.4, "callbacks", flags=TIERS["c1"]))
        java.check(run.capture)
        order = ("JavaMain", "Stacks.main", "Stacks.throughC", "Java_Stacks_throughC")
        order += ("native_relay", "Stacks.hold", "Stacks.spinInC", "native_spin")
        spinning = [stack for stack in having(run.stacks, "native_spin") if not stack.stop]
        assert share(spinning, lambda stack: is_in_order(stack, *order)) == 1

    def test_methods_are_found_beyond_native_code_that_cannot_be_unwound(self, record, java):
        run = record(*RATE, *QUICK, "--", *java.stacks(0.3, "lost"))
        assert not java.judge(run.capture).wrong
        lost = having(run.stacks, "spin_without_rules")
        order = ("Stacks.main", "Stacks.throughC", "Stacks.hold", "spin_without_rules")
        assert share(lost, lambda stack: stack.stop and is_in_order(stack, *order)) >= LEAST_SHARE

    def test_threads_that_were_already_blocked_have_their_frames(self, record, java):
        command = java.stacks(0, "blocked", flags=TIERS["c1"])
        with running(*command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            run = record(*QUICK, "--mode", "wall", "-p", process.pid, "-d", 0.2)
        java.check(run.capture)
        threads = {stack.process for stack in folded(run.capture, "--by", "thread")}
        assert {thread.partition(" (")[0] for thread in threads} >= java.read_truths().keys()
