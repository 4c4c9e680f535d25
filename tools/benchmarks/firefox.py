"""Drives headless Firefox through WebDriver BiDi, on loopback and with no other network."""

import base64
import importlib
import json
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .browser import DESKTOP, Browser, Point, launched

PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
}
KEYS = {"Enter": "\ue007", "Escape": "\ue00c", "Tab": "\ue004"} | {
    f"Arrow{way}": chr(0xE012 + i) for i, way in enumerate(["Left", "Up", "Right", "Down"])
}


class Firefox(Browser):
    def __init__(self, socket: Any) -> None:
        super().__init__()
        self.socket = socket
        self.last_id = 0
        self.call("session.new", capabilities={})
        self.context = self.call("browsingContext.create", type="tab")["context"]
        self.call("session.subscribe", events=["log.entryAdded"], contexts=[self.context])
        self.resize(*DESKTOP)

    def call(self, method: str, **params: object) -> Any:
        self.last_id += 1
        self.socket.send(json.dumps({"id": self.last_id, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv())).get("id") != self.last_id:
            self.errors.append(message)
        if message["type"] == "error" or "exceptionDetails" in message["result"]:
            raise RuntimeError(f"{method}: {message}")
        return message["result"]

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height}
        self.call("browsingContext.setViewport", context=self.context, viewport=size)

    def navigate(self, url: str) -> None:
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, script: str) -> Any:
        reply = self.call(
            "script.evaluate",
            expression=f"Promise.resolve({script}).then((value) => JSON.stringify(value ?? null))",
            target={"context": self.context},
            awaitPromise=True,
        )
        return json.loads(reply["result"]["value"])

    def perform(self, kind: str, actions: list[dict[str, Any]]) -> None:
        source = {"type": kind, "id": kind, "actions": actions}
        self.call("input.performActions", context=self.context, actions=[source])

    def press(self, *keys: str) -> None:
        strokes = [(way, KEYS.get(key, key)) for key in keys for way in ("keyDown", "keyUp")]
        self.perform("key", [{"type": way, "value": value} for way, value in strokes])

    def mouse(self, *steps: tuple[str, Point]) -> None:
        actions: list[dict[str, Any]] = []
        for kind, (x, y) in steps:
            if kind != "up":
                actions.append({"type": "pointerMove", "x": round(x), "y": round(y)})
            if kind != "move":
                actions.append({"type": f"pointer{kind.title()}", "button": 0})
        self.perform("pointer", actions)

    def capture(self) -> bytes:
        reply = self.call("browsingContext.captureScreenshot", context=self.context)
        return base64.b64decode(reply["data"])


@contextmanager
def firefox(program: str) -> Iterator[Browser]:
    # Debian's python3-websocket, which only this browser needs.
    websocket = importlib.import_module("websocket")

    def command(home: Path) -> list[str]:
        lines = (f'user_pref("{name}", {json.dumps(to)});\n' for name, to in PREFERENCES.items())
        (home / "user.js").write_text("".join(lines))
        return [program, "--headless", f"--profile={home}", "--remote-debugging-port=0"]

    with launched(command) as process:
        assert process.stdout
        said = (
            re.search(rb"listening on (ws://127\.0\.0\.1:\d+)", line) for line in process.stdout
        )
        url = next(match[1].decode() for match in said if match)
        # What it goes on to print must not fill the pipe.
        threading.Thread(target=process.stdout.read, daemon=True).start()
        socket = websocket.create_connection(
            f"{url}/session", timeout=120, suppress_origin=True, http_no_proxy=["127.0.0.1"]
        )
        with closing(socket):
            yield Firefox(socket)
