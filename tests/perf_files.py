"""Builds perf.data files whose contents are known, after perf_event_open(2)."""

import platform
import struct
import time as clock
from dataclasses import dataclass, field
from pathlib import Path

LOST, COMM, EXIT, FORK, SAMPLE, MMAP2 = 2, 3, 4, 7, 9, 10
CALLCHAIN_DEFERRED, HEADER_ATTR, FINISHED_ROUND, EVENT_UPDATE, COMPRESSED = 22, 64, 68, 78, 81
MISC_KERNEL, MISC_USER, MISC_EXEC, MISC_BUILD_ID = 1, 2, 1 << 13, 1 << 14
CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_USER_DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
KERNEL_PC = 0xFFFFFFFF81000100
# The fields of each sample: IP, TID, TIME, CALLCHAIN, PERIOD and IDENTIFIER.
SAMPLE_TYPE = 1 | 2 | 4 | 0x20 | 0x100 | 0x10000
SAMPLE_ID_ALL = 1 << 18
CPU_CLOCK, PAGE_FAULTS = 0, 2
FEATURE_ARCH = 6
PERIOD = 1000
# Times count from tomorrow, so that every file is older than its mapping.
ORIGIN_NS = clock.monotonic_ns() + 86_400 * 10**9


def padded(text: str) -> bytes:
    return text.encode() + bytes(8 - len(text.encode()) % 8)


def counted(words: tuple[int, ...]) -> bytes:
    return struct.pack(f"<{len(words) + 1}Q", len(words), *words)


def framed(kind: int, misc: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def attribute(event: int) -> bytes:
    fields = struct.pack("<IIQQQQQ", 1, 128, event, PERIOD, SAMPLE_TYPE, 0, SAMPLE_ID_ALL)
    return fields.ljust(128, b"\0")


@dataclass
class PerfData:
    """Records of two software events, in the order in which they are added."""

    records: list[bytes] = field(default_factory=list)
    arch: str = platform.machine()

    def _add(self, kind: int, misc: int, time: int, pid: int, body: bytes) -> None:
        trailer = struct.pack("<IIQQ", pid, pid, ORIGIN_NS + time, 1)
        self.records.append(framed(kind, misc, body + trailer))

    def exec(self, time: int, pid: int, name: str) -> None:
        self._add(COMM, MISC_EXEC, time, pid, struct.pack("<II", pid, pid) + padded(name))

    def fork(self, time: int, pid: int, parent: int) -> None:
        self._add(FORK, 0, time, pid, struct.pack("<4IQ", pid, parent, pid, parent, time))

    def exit(self, time: int, pid: int) -> None:
        self._add(EXIT, 0, time, pid, struct.pack("<4IQ", pid, 1, pid, 1, time))

    def lose(self, time: int, count: int) -> None:
        self._add(LOST, 0, time, 0, struct.pack("<QQ", 1, count))

    def map(self, time: int, pid: int, start: int, path: Path, build_id: bytes = b"") -> None:
        """Maps the file's first megabyte. It is known by a build ID, or else by its inode."""
        inode = path.stat().st_ino if path.exists() else 0
        known_by = struct.pack("<QQQ", 0, inode, 0)
        if build_id:
            known_by = struct.pack("<I20s", len(build_id), build_id)
        place = struct.pack("<IIQQQ", pid, pid, start, 1 << 20, 0)
        misc = MISC_USER | (MISC_BUILD_ID if build_id else 0)
        self._add(MMAP2, misc, time, pid, place + known_by + bytes(8) + padded(str(path)))

    def sample(self, time: int, pid: int, *chain: int, event: int = CPU_CLOCK) -> None:
        self._sample(MISC_USER, time, pid, event, CONTEXT_USER, *chain)

    def sample_in_kernel(self, time: int, pid: int, cookie: int) -> None:
        """Its user frames are those of the deferred chain that has this cookie."""
        words = CONTEXT_KERNEL, KERNEL_PC, CONTEXT_USER_DEFERRED, cookie
        self._sample(MISC_KERNEL, time, pid, CPU_CLOCK, *words)

    def _sample(self, misc: int, time: int, pid: int, event: int, *words: int) -> None:
        head = struct.pack("<QQIIQQ", 1 + event, words[1], pid, pid, ORIGIN_NS + time, PERIOD)
        self.records.append(framed(SAMPLE, misc, head + counted(words)))

    def deferred_chain(self, time: int, pid: int, cookie: int, *chain: int) -> None:
        body = struct.pack("<Q", cookie) + counted(chain)
        self._add(CALLCHAIN_DEFERRED, MISC_USER, time, pid, body)

    def name_event(self, event: int, name: str) -> None:
        body = struct.pack("<QQ", 2, 1 + event) + padded(name)
        self.records.insert(0, framed(EVENT_UPDATE, 0, body))

    def end_round(self) -> None:
        self.records.append(framed(FINISHED_ROUND, 0, b""))

    def piped(self) -> bytes:
        events = [attribute(e) + struct.pack("<Q", 1 + e) for e in (CPU_CLOCK, PAGE_FAULTS)]
        heads = [framed(HEADER_ATTR, 0, event) for event in events]
        return b"".join([b"PERFILE2", struct.pack("<Q", 16), *heads, *self.records])

    def save(self, path: Path) -> Path:
        ids_at, events_at = 104, 120
        ids = struct.pack("<QQ", 1 + CPU_CLOCK, 1 + PAGE_FAULTS)
        events = attribute(CPU_CLOCK) + struct.pack("<QQ", ids_at, 8)
        events += attribute(PAGE_FAULTS) + struct.pack("<QQ", ids_at + 8, 8)
        data, data_at = b"".join(self.records), events_at + len(events)
        sections = (events_at, len(events), data_at, len(data), 0, 0)
        header = struct.pack("<8s12Q", b"PERFILE2", 104, 144, *sections, 1 << FEATURE_ARCH, 0, 0, 0)
        arch = struct.pack("<I", len(padded(self.arch))) + padded(self.arch)
        index = struct.pack("<QQ", data_at + len(data) + 16, len(arch))
        path.write_bytes(header + ids + events + data + index + arch)
        return path
