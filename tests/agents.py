"""Running `unspool agent` in tests, and a small store for it to upload to."""

import re
import signal
import socket
import ssl
import subprocess
import threading
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import TIMEOUT_SECONDS, UNSPOOL, Stack, folded, running, unspool, wait_until

CHAIN = ("main", "outer", "middle", "inner", "spin")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def fetch(url: str, body: bytes | None = None) -> bytes:
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=TIMEOUT_SECONDS) as reply:
        return bytes(reply.read())


def read_metrics(port: int, address: str = "127.0.0.1") -> dict[str, float]:
    lines = fetch(f"http://{address}:{port}/metrics").decode().splitlines()
    pairs = (line.removeprefix("unspool_").split() for line in lines if line[0] != "#")
    return {name: float(value) for name, value in pairs}


class Agent:
    """An agent's files in one folder, and its process while it runs."""

    process: subprocess.Popen[str]

    def __init__(self, folder: Path, cgroup: Path, cache: Path) -> None:
        self.folder, self.cgroup, self.cache = folder, cgroup, cache
        self.state, self.log = folder / "state", folder / "log"
        self.port = free_port()
        self.configure("")

    def configure(self, text: str) -> None:
        (self.folder / "agent.conf").write_text(f"cgroup = {self.cgroup}\n{text}")

    def arguments(self) -> list[object]:
        config = ["--config", self.folder / "agent.conf", "--state-dir", self.state]
        return ["agent", *config, "--cache-dir", self.cache]

    @contextmanager
    def run(self, *flags: object, env: dict[str, str] | None = None) -> Iterator[None]:
        """Starts sampling. The end of the block is `kill -9`, unless stop() came first."""
        command = [UNSPOOL, *self.arguments(), *flags]
        with self.log.open("w") as log, running(*command, stderr=log, env=env) as self.process:
            self.wait_for_log("sampling ")
            yield

    def wait(self, condition: Callable[[], object], what: str) -> None:
        wait_until(lambda: condition() or self.process.poll() is not None, what)
        assert self.process.poll() is None, self.log.read_text()

    def wait_for_log(self, text: str) -> None:
        self.wait(lambda: text in self.log.read_text(), f"'{text}' in the log")

    def wait_for_intervals(self, more: int) -> None:
        wanted = self.newest() + more
        self.wait(lambda: self.newest() >= wanted, f"{more} more intervals")

    def reload(self, text: str) -> None:
        before = self.log.read_text().count("settings")
        self.configure(text)
        self.process.send_signal(signal.SIGHUP)
        self.wait(lambda: self.log.read_text().count("settings") > before, "the reload")

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(TIMEOUT_SECONDS) == 0, self.log.read_text()

    def intervals(self) -> list[Path]:
        return sorted(self.state.glob("intervals/*.pb.gz"))

    def newest(self) -> int:
        return max((int(path.name[:10]) for path in self.intervals()), default=0)

    def query(self, *flags: object) -> list[Stack]:
        capture = self.folder / "query.pb.gz"
        result = unspool("query", "--state-dir", self.state, "-o", capture, *flags)
        assert "leaving out" not in result.stderr
        return folded(capture, "--no-inline")

    def metrics(self) -> dict[str, float]:
        """Needs `--metrics` with self.port."""
        return read_metrics(self.port)

    def wait_for_uploads(self) -> None:
        def backlog() -> float:
            return sum(n for name, n in self.metrics().items() if name.startswith("upload_backlog"))

        self.wait(lambda: backlog() == 0, "the uploads")


def by_frames(stacks: list[Stack]) -> Counter[tuple[str, ...]]:
    """Weights by process and frames, as a store would name them."""
    weights: Counter[tuple[str, ...]] = Counter()
    for stack in stacks:
        frames = (re.sub(r"_\[[ki]\]", "", frame) for frame in (stack.process, *stack.frames))
        weights[tuple(frames)] += stack.weight
    return weights


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes
    accepted: bool = False


# Given the request and the connection, returns a status and a body, or None to hang up.
Behaviour = Callable[[Request, BaseHTTPRequestHandler], tuple[int, bytes] | None]


def success(request: Request, _: object = None) -> tuple[int, bytes]:
    """What the real store of the request's protocol answers."""
    return 200, b"{}" if request.path.endswith("/writeraw") else b""


class Store(ThreadingHTTPServer):
    """Holds its port from the start, but refuses connections until serving()."""

    def __init__(self, behave: Behaviour = success, address: str = "127.0.0.1") -> None:
        super().__init__((address, 0), StoreHandler, bind_and_activate=False)
        self.server_bind()
        self.behave = behave
        self.requests: list[Request] = []
        self.reply_headers: dict[str, str] = {}
        self.url = f"http://{address}:{self.server_port}"

    @contextmanager
    def serving(self, tls: ssl.SSLContext | None = None) -> Iterator["Store"]:
        self.server_activate()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.socket.close()

    def accepted(self) -> list[Request]:
        return [request for request in self.requests if request.accepted]


class StoreHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Store

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, self.headers, body)
        self.server.requests.append(request)
        reply = self.server.behave(request, self)
        if not reply:
            self.close_connection = True
            return
        request.accepted = reply == success(request)
        with suppress(OSError):
            self.send_response_only(reply[0])
            for header in {
                "Content-Length": str(len(reply[1])),
                **self.server.reply_headers,
            }.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply[1])


def fields(message):
    """A protobuf message's values, by field number."""
    found = {}
    stream = iter(message)

    def varint(byte):
        return byte if byte < 0x80 else byte & 0x7F | varint(next(stream)) << 7

    for byte in stream:
        number, kind = divmod(varint(byte), 8)
        size = 8 if kind == 1 else varint(next(stream))
        value = size if kind == 0 else bytes(next(stream) for _ in range(size))
        found.setdefault(number, []).append(value)
    return found
