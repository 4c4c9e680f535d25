"""One tab of a headless browser, used as a person would use it. Only local files are opened."""

import os
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

Point = tuple[float, float]
DESKTOP, PHONE = (1400, 860), (390, 780)


class Browser(ABC):
    """`errors` holds what the page has thrown or logged."""

    def __init__(self) -> None:
        self.errors: list[Any] = []

    @abstractmethod
    def resize(self, width: int, height: int) -> None: ...

    @abstractmethod
    def navigate(self, url: str) -> None:
        """Returns once the document has loaded."""

    @abstractmethod
    def evaluate(self, script: str) -> Any:
        """The value of an expression, or of the promise that it gives."""

    @abstractmethod
    def press(self, *keys: str) -> None: ...

    @abstractmethod
    def mouse(self, *steps: tuple[Literal["move", "down", "up"], Point]) -> None: ...

    @abstractmethod
    def capture(self) -> bytes: ...

    def open(self, page: Path, fragment: str = "") -> None:
        # A new fragment alone would load nothing.
        if fragment:
            self.navigate("about:blank")
        self.navigate(page.resolve().as_uri() + fragment)
        self.evaluate("window.ready")
        self.painted()

    def painted(self) -> None:
        self.evaluate(
            "Promise.resolve(window.page?.loading).then(() =>"
            " new Promise((done) => requestAnimationFrame(() => setTimeout(done))))"
        )

    def back(self) -> None:
        self.evaluate(
            "new Promise((done) => {"
            " addEventListener('popstate', () => done(), { once: true }); history.back(); })"
        )

    def hover(self, x: float, y: float) -> None:
        self.mouse(("move", (x, y)))

    def click(self, x: float, y: float) -> None:
        self.mouse(("down", (x, y)), ("up", (x, y)))

    def drag(self, start: Point, end: Point) -> None:
        self.mouse(("down", start), ("move", end), ("up", end))

    def screenshot(self) -> bytes:
        self.painted()
        return self.capture()


@contextmanager
def launched(command: Callable[[Path], list[str]]) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the command that is made for a new home folder, and ends all of its processes."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        subprocess.Popen(
            command(Path(home)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "HOME": home, "TMPDIR": home},
            process_group=0,
        ) as process,
    ):
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)
