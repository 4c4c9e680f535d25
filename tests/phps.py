"""PHP under the oracle (languages.py), and the tests that every version of it must pass."""

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import ROOT, Stack, folded, share
from languages import Frame, Verdict, judge, language_frames

SOURCES = ROOT / "tests/programs/php"
RATE = ("-F", 999)
SCENES = "methods,callbacks,generators,collections,churn,deep"
# What oracle.php runs while the thread has a stack's name.
HOLDING = {"hold", "name_thread", "clearstatcache", "file_put_contents", "spin", "hrtime"}
HOLDING |= {"nap", "usleep", "ask_load", "sys_getloadavg"}
OPCACHE = ("opcache.enable_cli=1", "opcache.file_update_protection=0")
TIERS = {
    "plain": (),
    "opcache": OPCACHE,
    "tracing-jit": (*OPCACHE, "opcache.jit_buffer_size=16M", "opcache.jit=tracing"),
    "function-jit": (*OPCACHE, "opcache.jit_buffer_size=16M", "opcache.jit=function"),
}


def name_of(frame: Frame) -> str:
    return frame.function.split()[0]


def names(stack: Stack) -> list[str]:
    return [name_of(frame) for frame in language_frames(stack)]


@dataclass
class Php:
    path: Path
    truths: Path

    def evaluate(self, expression: str) -> str:
        return subprocess.check_output([self.path, "-n", "-r", f"echo {expression};"], text=True)

    def is_before(self, major: int, minor: int) -> bool:
        return int(self.evaluate("PHP_VERSION_ID")) < major * 10000 + minor * 100

    def command(self, script: str, *arguments: object, tier: str = "plain") -> list[object]:
        settings: Sequence[str] = TIERS[tier]
        if "jit" in tier and self.is_before(8, 0):
            pytest.skip("the JIT came with 8.0")
        if settings and self.is_before(8, 5):
            settings = ("zend_extension=opcache", *settings)
        flags = ["-n", *(f"-d{setting}" for setting in settings)]
        return [self.path, *flags, f"-dtruths={self.truths}", SOURCES / script, *arguments]

    def scenes(self, *arguments: object, tier: str = "plain") -> list[object]:
        return self.command("scenes.php", *arguments, tier=tier)

    def judge(self, capture: Path) -> Verdict:
        rows = (line.split(" ", 1) for line in set(self.truths.read_text().splitlines()))
        truths = {name: [Frame(*frame) for frame in json.loads(text)] for name, text in rows}
        return judge(capture, truths, lambda frame: name_of(frame) in HOLDING)

    def check(self, capture: Path, least_share: float = 0.99) -> None:
        verdict = self.judge(capture)
        assert not verdict.wrong
        assert verdict.share >= least_share


def false_frames_of_busy(stack: Stack) -> list[Frame]:
    """In busy.php a line names what it calls, and a function ends at the next line that is `}`."""
    lines = ["", *(SOURCES / "busy.php").read_text().splitlines()]
    frames = [frame for frame in language_frames(stack) if not frame.guessed]
    false, caller = [], None
    for frame in frames:
        if caller and name_of(frame).rpartition(":")[2] not in lines[caller.line]:
            false.append(frame)
        if place := re.search(r"busy\.php:(\d+)$", frame.function):
            first, caller = int(place[1]), frame
            last = len(lines) if first == 1 else lines.index("}", first)
            if frame.line and not first <= frame.line <= last:
                false.append(frame)
    return false


class EveryPhp:
    """A subclass gives the fixtures `php` and `tier`."""

    def test_functions_and_lines_are_right(self, record, php, tier):
        run = record(*RATE, "--", *php.scenes(SCENES, 0.03, tier=tier))
        php.check(run.capture)
        assert not [stack for stack in run.stacks if stack.stop == "not-code"]
        # Compiled code does not say which line it is at.
        first = (SOURCES / "oracle.php").read_text().splitlines().index("    do {") + 1
        lines = [0] if "jit" in tier else [first + 1, first + 2]
        stacks = [s for s in folded(run.capture, "--lines") if names(s)[-1:] == ["spin"]]
        assert share(stacks, lambda stack: language_frames(stack)[-1].line in lines) >= 0.9

    @pytest.mark.parametrize("tier", ["plain", "tracing-jit"])
    def test_samples_between_calls_have_no_false_frame(self, record, php, tier):
        run = record("-F", 4999, "--", *php.command("busy.php", 0.5, tier=tier))
        stacks = [s for s in folded(run.capture, "--lines", "--no-inline") if "mixture" in names(s)]
        assert not [stack for stack in stacks if false_frames_of_busy(stack)]
        assert share(stacks, lambda stack: not stack.stop and names(stack)[0] == "{main}") >= 0.98

    def test_a_callback_is_inside_the_c_function_that_called_it(self, record, php):
        run = record(*RATE, "--", *php.scenes("callbacks", 0.1))
        wanted = ["array_map", "zend_call_function", "{closure", "preg_replace_callback"]
        wanted += ["zend_call_function", "{closure", "recurse", "hold"]
        stacks = [s for s in run.stacks if {"preg_replace_callback", "hold"} <= set(names(s))]
        pattern = ".*;.*".join(map(re.escape, wanted))
        assert share(stacks, lambda stack: re.search(pattern, ";".join(stack.frames))) >= 0.99

    def test_a_fiber_is_inside_what_resumed_it(self, record, php):
        if php.is_before(8, 1):
            pytest.skip("fibers came with 8.1")
        php.check(record(*RATE, "--", *php.scenes("fibers", 0.15)).capture)
