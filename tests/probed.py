"""Recordings with probes, of processes that are already running."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import TIMEOUT_SECONDS, UNSPOOL, running, wait_until

PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def has_breakpoints(pid: int, name: str) -> bool:
    """Whether a file's code differs between a process and the disk."""
    maps = map(str.split, Path(f"/proc/{pid}/maps").read_text().splitlines())
    span, _, offset, *_ = next(m for m in maps if m[1] == "r-xp" and m[-1].endswith(name))
    start, end = (int(address, 16) for address in span.split("-"))
    with Path(f"/proc/{pid}/mem").open("rb") as memory:
        memory.seek(start)
        mapped = memory.read(end - start)
    stored = Path(f"/proc/{pid}/map_files/{start:x}-{end:x}").read_bytes()[int(offset, 16) :][
        : len(mapped)
    ]
    return not mapped.startswith(stored)


def definitions(pid: int) -> int:
    """How many uprobes an unspool has defined in tracefs, by the PID that it sees as its own."""
    script = "mount -t tracefs none /mnt; cat /mnt/uprobe_events"
    listing = subprocess.check_output(["unshare", "--mount", "sh", "-ec", script], text=True)
    return listing.count(f":unspool_{pid}_")


@dataclass
class Recorder:
    process: subprocess.Popen[str]
    capture: Path
    said: str = ""  # once it has ended

    def is_idle(self) -> bool:
        """Whether its first thread, and the one that attaches probes, are both in poll()."""
        assert self.process.poll() is None, self.process.communicate()[1]
        waiting = set()
        for task in Path(f"/proc/{self.process.pid}/task").iterdir():
            with suppress(OSError):
                if "poll" in (task / "wchan").read_text():
                    is_first = task.name == str(self.process.pid)
                    waiting.add("first" if is_first else (task / "comm").read_text().strip())
        return {"first", "probes"} <= waiting


@contextmanager
def probing(folder: Path, *arguments: object, interrupts: bool = True) -> Iterator[Recorder]:
    """Begins once the probes are in place. The capture is saved at the end, unless it is killed."""
    capture = folder / "capture.pb.gz"
    with running(UNSPOOL, "record", "-o", capture, *arguments, stderr=subprocess.PIPE) as process:
        recorder = Recorder(process, capture)
        wait_until(recorder.is_idle, "the probes")
        yield recorder
        if interrupts:
            process.send_signal(signal.SIGINT)
        recorder.said = process.communicate(timeout=TIMEOUT_SECONDS)[1]
        assert process.returncode in (0, -signal.SIGKILL), recorder.said
