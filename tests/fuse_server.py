"""A mock FUSE server that serves one program, and fails the profiler.

It takes one kind of request from the profiler and never answers: "open", which no signal can then
interrupt, a worker's "read", a "reread" of the file once it has been loaded, or a "far read" past
its first MiB. It prints the PID that it leaves waiting. All others are served.
"""

import ctypes
import os
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from errno import ENOSYS
from pathlib import Path

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS, RELEASE, INIT = 1, 2, 3, 14, 15, 17, 18, 26
INTERRUPT, BATCH_FORGET = 36, 42
ROOT_NODE, FILE_NODE = 1, 2
ASYNC_READ = 1
# A scout's and the profiler's own to load the file, and the same again.
OPENS_TO_REREAD = 4


def attributes(node: int, size: int) -> bytes:
    mode = 0o40755 if node == ROOT_NODE else 0o100755
    return struct.pack("<6Q10I", node, size, 0, 1, 1, 1, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)


def answer(opcode: int, node: int, body: bytes, content: bytes) -> bytes | None:
    if opcode == READ:
        _, offset, size = struct.unpack_from("<QQI", body)
        return content[offset : offset + size]
    return {
        INIT: struct.pack("<4I2HI", 7, 22, 1 << 17, ASYNC_READ, 0, 0, 4096),
        LOOKUP: struct.pack("<4Q2I", FILE_NODE, 0, 0, 0, 0, 0)
        + attributes(FILE_NODE, len(content)),
        GETATTR: bytes(16) + attributes(node, len(content)),
        OPEN: bytes(16),
        STATFS: bytes(80),
        RELEASE: b"",
    }.get(opcode)


def is_profiler(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/exe").readlink().name == "unspool"
    return False


def is_withheld(request: str, opcode: int, pid: int, opens: int, body: bytes) -> bool:
    if request == "far read":
        return opcode == READ and struct.unpack_from("<QQ", body)[1] > 1 << 20
    if request == "reread":
        return opcode == READ and opens >= OPENS_TO_REREAD and is_profiler(pid)
    with suppress(OSError):
        if request == "read":
            return opcode == READ and Path(f"/proc/{pid}/comm").read_text() == "unspool-worker\n"
        return opcode == OPEN and is_profiler(pid)
    return False


def serve(folder: str, file: str, request: str) -> None:
    content = Path(file).read_bytes()
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    if ctypes.CDLL(None).mount(b"mock", folder.encode(), b"fuse", 0, options.encode()):
        sys.exit("cannot mount")
    print("mounted", flush=True)
    opens = 0
    while True:
        message = os.read(device, 1 << 17)
        _, opcode, unique, node, _, _, pid = struct.unpack_from("<IIQQIII", message)
        if opcode in (FORGET, BATCH_FORGET, INTERRUPT):
            continue
        opens += opcode == OPEN and is_profiler(pid)
        if is_withheld(request, opcode, pid, opens, message[40:]):
            print(pid, flush=True)
            continue
        reply = answer(opcode, node, message[40:], content)
        header = struct.pack("<IiQ", 16 + len(reply or b""), -ENOSYS * (reply is None), unique)
        os.write(device, header + (reply or b""))


@contextmanager
def failing_mount(
    folder: Path, file: Path, request: str
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """The server, in a mount namespace of its own, and a shell command that runs its program."""
    folder.mkdir()
    command = ["unshare", "--mount", sys.executable, __file__, str(folder), str(file), request]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            assert server.stdout.readline() == "mounted\n"
            yield server, f"nsenter --mount -t {server.pid} {folder}/app"
        finally:
            server.kill()


if __name__ == "__main__":
    serve(*sys.argv[1:])
