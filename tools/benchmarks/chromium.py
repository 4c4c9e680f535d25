"""Drives headless Chromium through its DevTools protocol, on a pipe and with no network."""

import base64
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from .browser import DESKTOP, Browser, Point, launched

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    # Chromium will not start its sandbox as root. It opens only pages that unspool has just made.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
KEY_CODES = {"Enter": 13, "Escape": 27, "Tab": 9}
MOUSE_EVENTS = {"move": "mouseMoved", "down": "mousePressed", "up": "mouseReleased"}


class Chromium(Browser):
    def __init__(self, commands: IO[bytes], replies: IO[bytes]) -> None:
        super().__init__()
        self.commands, self.replies = commands, replies
        self.unread = b""
        self.last_id = 0
        self.session: dict[str, str] = {}
        self.loaded = False
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(*DESKTOP)

    def receive(self) -> Any:
        while b"\0" not in self.unread:
            more = os.read(self.replies.fileno(), 1 << 20)
            if not more:
                raise EOFError("Chromium has exited")
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        event = message.get("method")
        self.loaded |= event == "Page.loadEventFired"
        if event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled") or (
            event == "Log.entryAdded" and message["params"]["entry"]["level"] == "error"
        ):
            self.errors.append(message["params"])
        return message

    def call(self, method: str, **params: object) -> Any:
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.commands.write(json.dumps(request).encode() + b"\0")
        self.commands.flush()
        while (message := self.receive()).get("id") != self.last_id:
            pass
        if "error" in message or "exceptionDetails" in message["result"]:
            raise RuntimeError(f"{method}: {message}")
        return message["result"]

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def navigate(self, url: str) -> None:
        self.evaluate("0")
        self.loaded = False
        self.call("Page.navigate", url=url)
        while not self.loaded:
            self.receive()

    def evaluate(self, script: str) -> Any:
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        return reply["result"].get("value")

    def press(self, *keys: str) -> None:
        for key in keys:
            text = key if len(key) == 1 else "\r" if key == "Enter" else ""
            event = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def mouse(self, *steps: tuple[str, Point]) -> None:
        held = False
        for kind, (x, y) in steps:
            held |= kind == "down"
            buttons = {"button": "left", "clickCount": 1} if held else {}
            self.call("Input.dispatchMouseEvent", type=MOUSE_EVENTS[kind], x=x, y=y, **buttons)

    def capture(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])


@contextmanager
def chromium(program: str) -> Iterator[Browser]:
    # The protocol's pipes must be descriptors 3 and 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *FLAGS]
    with launched(lambda home: [*command, f"--user-data-dir={home}"]) as process:
        assert process.stdin and process.stdout
        yield Chromium(process.stdin, process.stdout)
