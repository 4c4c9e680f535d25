"""The tests that every Ruby must pass, on tests/programs/ruby/stacks.rb."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import ROOT, Stack, folded, running, share
from languages import Frame, Verdict, judge

RATE = ("-F", 999)
CALLS = ("calls", "deep", "long", "callbacks", "fibers", "threads")
CHURN = ("churn", "compaction", "forks")
# What `hold` calls while its thread has the stack's name.
SPINNING = re.compile(r"(\w+[#.])?(hold .*|write|sleep)")


@dataclass
class Ruby:
    path: Path
    truths: Path
    flags: tuple[str, ...] = ()

    def stacks(self, seconds: float, *scenarios: str) -> list[object]:
        script = ROOT / "tests/programs/ruby/stacks.rb"
        return [self.path, "--disable-gems", *self.flags, script, self.truths, seconds, *scenarios]

    def has_yjit(self) -> bool:
        command = [str(self.path), "--yjit", "--version"]
        return (
            "+YJIT" in subprocess.run(command, capture_output=True, text=True, check=False).stdout
        )

    def judge(self, capture: Path) -> Verdict:
        truths = {}
        for line in self.truths.read_text().splitlines():
            name, *frames = line.split("\t")
            places = (frame.rpartition("@") for frame in frames)
            truths[name] = [Frame(function, int(number)) for function, _, number in places]
        return judge(capture, truths, lambda frame: bool(SPINNING.fullmatch(frame.function)))

    def check(self, capture: Path, least_share: float = 0.98) -> None:
        verdict = self.judge(capture)
        assert not verdict.wrong
        assert verdict.share >= least_share, verdict


def index_of(stack: Stack, name: str) -> int:
    """The first frame of this function, whatever its class. -1 if there is none."""
    pattern = re.compile(rf"([\w:]+[#.])?{re.escape(name)}( .*|_\[j\])?")
    return next((i for i, frame in enumerate(stack.frames) if pattern.fullmatch(frame)), -1)


class EveryRuby:
    """A module that derives from this gives the fixture `ruby`."""

    def test_compiled_code_has_the_same_frames(self, record, ruby):
        if not ruby.has_yjit():
            pytest.skip("this build has no YJIT")
        ruby.flags = ("--yjit", "--yjit-call-threshold=1")
        run = record(*RATE, "--", *ruby.stacks(1, "calls", "callbacks", "fibers", "churn"))
        ruby.check(run.capture)
        native = folded(run.capture, "--frames", "native")
        assert share(native, lambda stack: "unknown JIT code_[j]" in stack.frames) > 0.1

    def test_native_frames_are_between_a_method_and_its_block(self, record, ruby):
        run = record(*RATE, "--", *ruby.stacks(0.4, "callbacks"))
        stacks = [stack for stack in run.stacks if index_of(stack, "catch") >= 0]
        order = ("callbacks", "each_pair", "rb_hash_foreach", "block in callbacks", "catch")

        def is_in_order(stack):
            indexes = [index_of(stack, name) for name in order]
            return indexes[0] >= 0 and indexes == sorted(indexes)

        assert share(stacks, is_in_order) > 0.98
        assert share(stacks, lambda stack: "rb_vm_exec" in stack.frames) < 0.02

    def test_threads_that_were_already_blocked_are_right(self, record, ruby):
        with running(*ruby.stacks(0, "blocked"), stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == "blocked\n"
            ruby.check(record("--mode", "off-cpu", "-p", process.pid, "-d", 0.3).capture, 1)
