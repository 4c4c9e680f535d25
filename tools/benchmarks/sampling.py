"""What the benchmarks of BPF time share: a cgroup of their own, and the kernel's statistics."""

import ctypes
import os
import platform
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .harness import Command

BPF_SYSCALL = {"x86_64": 321, "aarch64": 280}[platform.machine()]
BPF_ENABLE_STATS = 32


@contextmanager
def bpf_statistics() -> Iterator[None]:
    """Has the kernel time BPF programs, for the length of the block."""
    attribute = ctypes.c_uint32(0)
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.syscall(BPF_SYSCALL, BPF_ENABLE_STATS, ctypes.byref(attribute), 4)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot enable BPF statistics")
    yield
    os.close(descriptor)


def sampling_ns(pid: int) -> int:
    """The time that all of a process's BPF programs have run for."""
    by_program = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            fields = dict(re.findall(r"(\w+):\s+(\d+)\n", path.read_text()))
            if "run_time_ns" in fields:
                by_program[fields["prog_id"]] = int(fields["run_time_ns"])
    return sum(by_program.values())


def has_perf_event(pid: int) -> bool:
    with suppress(FileNotFoundError):
        return any("perf_event" in os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir())
    return False


@contextmanager
def new_cgroup(name: str = "work") -> Iterator[Path]:
    """A cgroup below our own. Whatever still runs in it at the end is killed."""
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    root = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    path = Path(root + own) / f"unspool-bench-{os.getpid()}-{name}"
    path.mkdir()
    try:
        yield path
    finally:
        (path / "cgroup.kill").write_text("1")
        while "populated 1" in (path / "cgroup.events").read_text():
            time.sleep(0.01)
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)


def in_cgroup(cgroup: Path, command: Command) -> Command:
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup, *command]


def cpu_seconds(cgroup: Path) -> float:
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6


def interrupt(process: subprocess.Popen[str]) -> str:
    """Ends a profiler as Ctrl-C would, and returns its output."""
    process.send_signal(signal.SIGINT)
    return process.communicate()[0]
