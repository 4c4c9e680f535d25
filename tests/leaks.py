"""What a profiler holds while it runs, and what it leaves behind."""

import re
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness import SANITIZED, wait_until

# What comes and goes with the files that are being loaded or named, and with malloc's arenas.
SLACK = {"descriptors": 16, "threads": 4, "processes": 4, "mappings": 40, "bytes": 4 << 20}
# Frames take more room in memory than in a capture, and labels less.
MEMORY_PER_CAPTURE_BYTE = 2


def children(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    with suppress(OSError):
        return [int(child) for task in tasks for child in task.read_text().split()]
    return []


def family(pid: int) -> list[int]:
    return [pid, *(member for child in children(pid) for member in family(child))]


def template_of(pid: int) -> int:
    for child in children(pid):
        with suppress(OSError):
            if Path(f"/proc/{child}/comm").read_text() == "unspool-sandbox\n":
                return child
    raise ProcessLookupError(f"{pid} has no template")


def is_running(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def bpf_ids(pid: int) -> set[tuple[str, str]]:
    """The BPF programs and maps that a process holds, as bpftool's arguments."""
    found = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):
            fields = dict(line.partition(":")[::2] for line in info.read_text().splitlines())
            found |= {
                (k, fields[f"{k}_id"].strip()) for k in ("prog", "map") if f"{k}_id" in fields
            }
    return found


def is_sampling(pid: int) -> bool:
    assert is_running(pid)
    with suppress(FileNotFoundError):
        return any("perf_event" in str(fd.readlink()) for fd in Path(f"/proc/{pid}/fd").iterdir())
    return False


def has_bpf_object(kind: str, number: str) -> bool:
    show = ["/usr/sbin/bpftool", kind, "show", "id", number]
    return subprocess.run(show, capture_output=True, check=False).returncode == 0


def assert_gone(pids: Iterable[int], objects: set[tuple[str, str]]) -> None:
    assert {kind for kind, _ in objects} == {"prog", "map"}
    wait_until(lambda: not any(map(is_running, pids)), "the workers to end")
    wait_until(lambda: not any(has_bpf_object(*each) for each in objects), "BPF objects to go")


def holdings(pid: int) -> dict[str, int]:
    folder = Path(f"/proc/{pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
    return {
        "descriptors": len(list((folder / "fd").iterdir())),
        "threads": int(status["Threads"]),
        "processes": len(children(pid)),
        "mappings": (folder / "maps").read_text().count("\n"),
        "bytes": int(status.get("RssAnon", 0)) << 10,
    }


class Watch:
    """The holdings of a profiler and of the process that starts its workers, over time."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.looks: list[dict[str, int]] = []
        self.pids: set[int] = set()
        self.objects: set[tuple[str, str]] = set()

    def look(self) -> None:
        own, templates = holdings(self.pid), holdings(template_of(self.pid))
        self.looks.append({name: own[name] + templates[name] for name in SLACK})
        self.pids.update(family(self.pid))
        self.objects |= bpf_ids(self.pid)

    def assert_flat(self, more_bytes: int = 0) -> None:
        """Compares the second fifth of the time with the last, by the least that each saw."""
        # The last look may have met a profiler that was already ending.
        steady = self.looks[:-1]
        fifth = len(steady) // 5
        early, late = (
            {name: min(look[name] for look in looks) for name in SLACK}
            for looks in (steady[fifth : 2 * fifth + 1], steady[-fifth - 1 :])
        )
        print(f"from {early} to {late}, with {more_bytes} bytes allowed for")
        most = {name: early[name] + SLACK[name] for name in SLACK}
        most["bytes"] += more_bytes
        # ASan keeps freed memory for a while, and reports what is never freed by itself.
        judged = SLACK.keys() - ({"bytes", "mappings"} if SANITIZED else set())
        assert [name for name in judged if late[name] > most[name]] == []

    def assert_nothing_is_left(self) -> None:
        assert_gone(self.pids, self.objects)


def watch_until_end(target: subprocess.Popen[str], seconds: float, *pids: int) -> list[Watch]:
    """Looks at each process some hundred times, while a target runs for about that long."""
    watches = [Watch(pid) for pid in pids]
    while target.poll() is None:
        for watch in watches:
            with suppress(OSError):
                watch.look()
        time.sleep(max(seconds / 200, 0.03))
    return watches
