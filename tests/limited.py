"""Cgroups with a limit, below the tests' own, in either version of the hierarchy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import IN_GUEST, wait_until


@dataclass
class Group:
    """`inner` has no limit of its own, so unspool must look at its ancestors."""

    outer: Path

    @property
    def inner(self) -> Path:
        return self.outer / "inner"

    def join(self) -> None:
        """A preexec_fn."""
        (self.inner / "cgroup.procs").write_text(str(os.getpid()))

    def set(self, value: object, *names: str) -> None:
        """Writes whichever of the files this version has."""
        for name in names:
            if (self.outer / name).exists():
                (self.outer / name).write_text(str(value))

    def leave_room(self, mebibytes: int) -> None:
        """Lowers the memory limit to this much above what cannot be reclaimed."""
        files = [self.outer / "memory.usage_in_bytes", self.outer / "memory.current"]
        used = int(next(file for file in files if file.exists()).read_text())
        stat = dict(line.split() for line in (self.outer / "memory.stat").read_text().splitlines())
        for name in ("active_file", "inactive_file"):
            used -= int(stat.get(f"total_{name}") or stat[name])
        self.set(used + (mebibytes << 20), "memory.max", "memory.limit_in_bytes")

    def oom_kills(self) -> int:
        files = [self.inner / "memory.oom_control", self.outer / "memory.events"]
        words = next(file for file in files if file.exists()).read_text().split()
        return int(words[words.index("oom_kill") + 1])


def own_group(controller: str) -> Path:
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    groups = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, mount, kind, options, *_ in mounts:
        for _, names, path in groups:
            own = Path(mount + path)
            if kind == "cgroup" and controller in set(options.split(",")) & set(names.split(",")):
                return own
            if kind == "cgroup2" and not names and own.exists():
                if IN_GUEST and controller in (own / "cgroup.controllers").read_text().split():
                    (own / "cgroup.subtree_control").write_text(f"+{controller}")
                if controller in (own / "cgroup.subtree_control").read_text().split():
                    return own
    pytest.skip(f"the {controller} controller is not available below this cgroup")


@contextmanager
def new_group(controller: str) -> Iterator[Group]:
    group = Group(own_group(controller) / f"unspool-limit-{os.getpid()}")
    try:
        group.inner.mkdir(parents=True)
    except OSError as error:
        pytest.skip(f"cannot make a {controller} cgroup: {error.strerror}")
    try:
        yield group
    finally:
        wait_until(lambda: not (group.inner / "cgroup.procs").read_text(), "the cgroup to empty")
        group.inner.rmdir()
        group.outer.rmdir()


@contextmanager
def task_limit(count: int) -> Iterator[Group]:
    with new_group("pids") as group:
        group.set(count, "pids.max")
        yield group


@contextmanager
def memory_limit(mebibytes: int) -> Iterator[Group]:
    with new_group("memory") as group:
        group.set(mebibytes << 20, "memory.max", "memory.limit_in_bytes")
        group.set(mebibytes << 20, "memory.memsw.limit_in_bytes")
        group.set(0, "memory.swap.max")
        yield group
