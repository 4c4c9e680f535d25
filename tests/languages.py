"""The oracle for language frames.

A test program takes its own stack, gives its thread a name that stands for that stack, and spins.
So each sample carries its truth in its `thread` label.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import Stack, folded


@dataclass(frozen=True)
class Frame:
    """A language frame. The function is `NAME FILE:LINE`, and the line is the one that ran."""

    function: str
    line: int
    guessed: bool = field(default=False, compare=False)

    @property
    def is_unnamed(self) -> bool:
        return self.function.startswith("unknown ")


def language_frames(stack: Stack) -> list[Frame]:
    """Outermost first, from a report with --lines. V8's columns are dropped."""
    frames = []
    for text in stack.frames:
        name = text.replace("_[?]", "")
        if name.endswith("_[j]") and name != "unknown JIT code_[j]":
            name = name.removesuffix("_[j]")
            placed = re.fullmatch(r"(.* (.+?):\d+)(?::\d+)? \2:(\d+)", name)
            function, line = (placed[1], int(placed[3])) if placed else (name, 0)
            function = re.sub(r"(:\d+):\d+$", r"\1", function)
            frames.append(Frame(function, line, "_[?]" in text))
    return frames


@dataclass
class Verdict:
    """Counts of samples. In `wrong`, a wrong frame is neither marked nor unnamed."""

    total: int = 0
    whole_and_right: int = 0
    wrong: Counter[tuple[str, tuple[str, ...]]] = field(default_factory=Counter)

    @property
    def share(self) -> float:
        assert self.total, "no sample was of a thread with a known stack"
        return self.whole_and_right / self.total


def judge(
    capture: Path,
    truths: Mapping[str, Sequence[Frame]],
    may_be_leaf: Callable[[Frame], bool],
    tidy: Callable[[list[Frame]], list[Frame]] = list,
) -> Verdict:
    """Compares each sample with the truth, outermost first, that its thread's name stands for.

    Inside the true frames there may be more, of the spinning itself, that `may_be_leaf` accepts.
    `tidy` first takes out of a sample's frames what the truth cannot know.
    """
    verdict = Verdict()
    for stack in folded(capture, "--by", "thread", "--lines", "--no-inline"):
        thread = stack.process.partition(" (")[0]
        if thread not in truths:
            continue
        truth, frames = list(truths[thread]), tidy(language_frames(stack))
        while frames and may_be_leaf(frames[-1]):
            frames.pop()
        verdict.total += stack.weight
        if frames == truth and not stack.stop:
            verdict.whole_and_right += stack.weight
        elif not agrees_as_far_as_it_goes(frames, truth, is_cut=bool(stack.stop)):
            verdict.wrong[thread, stack.frames] += stack.weight
    return verdict


def agrees_as_far_as_it_goes(frames: list[Frame], truth: list[Frame], *, is_cut: bool) -> bool:
    while len(frames) > len(truth) and (frames[-1].guessed or frames[-1].is_unnamed):
        frames.pop()
    if len(frames) > len(truth) or (len(frames) < len(truth) and not is_cut):
        return False
    pairs = zip(reversed(frames), reversed(truth), strict=False)
    return all(frame == true or frame.guessed or frame.is_unnamed for frame, true in pairs)
