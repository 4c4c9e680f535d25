"""What the end-to-end tests share: running unspool, and reading what it writes."""

import json
import os
import platform
import resource
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = (ROOT / os.environ.get("UNSPOOL_BUILD", "build")).resolve()
SANITIZED = "UNSPOOL_SANITIZED" in os.environ
UNSPOOL = BUILD / ("fuzz/unspool" if SANITIZED else "unspool")
IN_GUEST = "UNSPOOL_GUEST" in os.environ
TIMEOUT_SECONDS = 300 if IN_GUEST else 120


def debian_release() -> dict[str, str]:
    """The versions that this machine's Debian has, from tools/releases."""
    name = platform.freedesktop_os_release()["VERSION_CODENAME"]
    lines = (ROOT / "tools/releases" / name).read_text().splitlines()
    return dict(line.split("=") for line in lines if not line.startswith("#"))


def program(name: str) -> Path:
    """A program or library of tests/programs, as `make test-programs` built it."""
    path = BUILD / "tests/programs" / name
    assert path.exists(), f"{path} is missing: run `make test-programs`"
    return path


def tool(name: str) -> str:
    """The path of a program that tools/setup installs. Only a guest may be without it."""
    cache = os.environ.get("UNSPOOL_DEV_CACHE", "/var/cache/unspool-dev")
    folders = f"{os.environ['PATH']}:/usr/sbin:{cache}/prometheus/usr/bin"
    if path := shutil.which(name, path=folders):
        return path
    if IN_GUEST:
        pytest.skip(f"{name} is not in this guest")
    pytest.fail(f"{name} is not installed: run `sudo tools/setup test`")


def python_with(name: str) -> Path:
    """The Python of an environment that tools/setup made for a package from PyPI."""
    path = Path(os.environ.get("UNSPOOL_DEV_CACHE", "/var/cache/unspool-dev")) / name / "bin/python"
    assert path.exists(), f"{path} is missing: run `sudo tools/setup test tracer`"
    return path


def unspool(
    *arguments: object, status: int | None = 0, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs unspool and checks its exit status, unless that is None. Options are subprocess's."""
    options = {"text": True, "timeout": TIMEOUT_SECONDS, **options}
    command = [str(word) for word in (UNSPOOL, *arguments)]
    result = subprocess.run(command, capture_output=True, check=False, **options)
    assert status in (None, result.returncode), f"status {result.returncode}: {result.stderr}"
    return result


def refusal(*arguments: object, status: int | None = None, **options: Any) -> str:
    """Runs unspool on bad input, and returns the one line that it must fail with."""
    result = unspool(*arguments, status=status, **options)
    assert result.returncode > 0, f"status {result.returncode}: {result.stderr}"
    assert result.stdout == ""
    assert result.stderr.startswith("unspool: "), result.stderr
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr.strip()


def capped(mebibytes: int = 512) -> Callable[[], None]:
    """A preexec_fn that leaves each process this much memory, and ten seconds of CPU time."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20, mebibytes << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    return cap


@contextmanager
def running(*command: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """A background process, killed at the end of the block."""
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)


@dataclass(frozen=True)
class Stack:
    """One line of folded output. Frames are outermost first, and keep their suffixes."""

    process: str
    frames: tuple[str, ...]
    weight: int

    @property
    def user(self) -> tuple[str, ...]:
        return tuple(frame for frame in self.frames if not frame.endswith("_[k]"))

    @property
    def kernel(self) -> tuple[str, ...]:
        return tuple(frame.removesuffix("_[k]") for frame in self.frames if frame.endswith("_[k]"))

    @property
    def stop(self) -> str | None:
        """Why the stack is incomplete."""
        first = self.frames[0] if self.frames else ""
        return first[1:-1] if first.startswith("[") and first.find("]") == len(first) - 1 else None

    def has(self, *chain: str) -> bool:
        """Whether these frames appear in a row."""
        return any(self.frames[i : i + len(chain)] == chain for i in range(len(self.frames)))


def parse_folded(text: str) -> list[Stack]:
    stacks = []
    for line in text.splitlines():
        path, _, count = line.rpartition(" ")
        process, *frames = path.split(";")
        stacks.append(Stack(process, tuple(frames), int(count)))
    return stacks


def folded(capture: Path, *options: object) -> list[Stack]:
    return parse_folded(unspool("report", capture, "--format", "folded", *options).stdout)


def weight(stacks: list[Stack], wanted: Callable[[Stack], object] = lambda _: True) -> int:
    return sum(stack.weight for stack in stacks if wanted(stack))


def share(stacks: list[Stack], wanted: Callable[[Stack], object]) -> float:
    assert stacks, "there are no samples"
    return weight(stacks, wanted) / weight(stacks)


@dataclass
class Recording:
    """A finished `unspool record`. The `record` fixture makes one."""

    capture: Path
    stats: dict[str, Any]
    stdout: str
    stderr: str

    @cached_property
    def stacks(self) -> list[Stack]:
        """Without inlined frames, so that chains do not depend on the compiler's choices."""
        return folded(self.capture, "--no-inline")

    @property
    def complete_share(self) -> float:
        return float(self.stats["complete"] / (self.stats["samples"] - self.stats["kernel_only"]))

    def assert_kept_up(self):
        """A busy kernel drops a tick of the CPU clock now and then. A full ring would lose many."""
        assert self.stats["lost"] <= 1 + self.stats["samples"] / 200

    def assert_totals_match_stacks(self) -> None:
        """The totals are counted as samples arrive, apart from the stacks that are saved."""
        saved = Counter[str | None]()
        for stack in self.stacks:
            saved[stack.stop] += stack.weight
        whole = self.stats["complete"] + self.stats["kernel_only"]
        assert saved == Counter({None: whole, **self.stats["stops"]})
        assert saved.total() == self.stats["samples"]


def record_into(folder: Path, *arguments: object, **options: Any) -> Recording:
    """Runs `unspool record ARGUMENTS`, with its capture and totals in a folder."""
    capture, stats = folder / "capture.pb.gz", folder / "stats.json"
    result = unspool("record", "-o", capture, "--stats", stats, *arguments, **options)
    return Recording(capture, json.loads(stats.read_text()), result.stdout, result.stderr)


def unheard(*command: object) -> list[object]:
    """Runs while the recorder is stopped, so that a new binary's samples are deferred."""
    return ["sh", "-c", 'kill -STOP $PPID; "$@"; kill -CONT $PPID', "sh", *command]


def in_cgroup(cgroup: Path, *command: object) -> list[object]:
    """A command line that moves itself into a cgroup first."""
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup, *command]
