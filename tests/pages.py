"""The page in a real browser. With UNSPOOL_BROWSERS set, each test runs in two, at two widths."""

import json
import os
import sys
from pathlib import Path

import pytest
from harness import ROOT, tool, unspool

EVERY = "UNSPOOL_BROWSERS" in os.environ
DESKTOP, PHONE = (1400, 860), (390, 780)
UNITS = {"ns": 1e-6, "µs": 1e-3, "us": 1e-3, "ms": 1, "s": 1e3, "": 0}


class Page:
    """What a reader sees and does. Anything else is the browser's."""

    def __init__(self, browser):
        self.browser = browser

    def __getattr__(self, name):
        return getattr(self.browser, name)

    def of(self, selector, expression):
        """`expression` is of `it`, the element."""
        self.painted()
        found = f"document.querySelector({json.dumps(selector)})"
        return self.evaluate(f"((it) => ({expression}))({found})")

    def text(self, element_id):
        return self.of(f"#{element_id}", "it.textContent")

    def table(self, table_id):
        cells = "[...row.cells].map((cell) => cell.textContent)"
        return self.of(f"#{table_id}", f"[...it.tBodies[0].rows].map((row) => {cells})")

    def costs(self):
        """Self and total in milliseconds, by function."""
        return {row[4]: (ms(row[0]), ms(row[2])) for row in self.table("functions")}

    def box(self, selector):
        """Scrolls to it first."""
        scroll = "it.scrollIntoView({ block: 'nearest' })"
        return self.of(selector, f"{scroll}, it.getBoundingClientRect().toJSON()")

    def point(self, selector, across=0.5, down=0.5):
        box = self.box(selector)
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def tap(self, selector, *where):
        self.click(*self.point(selector, *where))

    def select(self, name):
        """Clicks a function's row."""
        names = [row[-1 if len(row) > 6 else 4] for row in self.table("functions")]
        self.tap(f"#functions tbody tr:nth-child({names.index(name) + 1}) .name")

    def choose(self, menu_id, start):
        """Takes the option that starts so, as a pointer would. No protocol reaches the popup."""
        option = f"[...it.options].find(({{ text }}) => text.startsWith({json.dumps(start)}))"
        events = "it.dispatchEvent(new Event(kind, { bubbles: true }))"
        self.of(
            f"#{menu_id}",
            f"it.focus(), {option}.selected = true,"
            f" ['pointerdown', 'change'].map((kind) => {events})",
        )

    def search(self, query):
        event = "it.dispatchEvent(new Event('input'))"
        self.of("#search", f"it.focus(), it.value = {json.dumps(query)}, {event}")
        return self.text("matched")

    def flame_point(self, fraction, row):
        box = self.box("#flame canvas")
        return box["x"] + fraction * box["width"], box["y"] + 15 + 18 * row

    def pixel(self, fraction, y, canvas="#flame canvas"):
        data = f"it.getContext('2d').getImageData({fraction} * it.width, {y}, 1, 1).data"
        return tuple(self.of(canvas, f"[...{data}]"))

    def colour(self, fraction, row):
        """Near the top of a box, above its text."""
        return self.pixel(fraction, 8 + 18 * row)

    def strip_point(self, fraction):
        """At that fraction of the time, in a strip with no lanes."""
        box = self.box("#strip canvas")
        return box["x"] + 6 + fraction * (box["width"] - 12), box["y"] + box["height"] / 2

    def go(self, fragment):
        """As if it had been typed into the address bar."""
        self.evaluate(
            "new Promise((done) => { addEventListener('hashchange', () => done(), { once: true });"
            f" location.hash = {json.dumps(fragment)}; }})"
        )

    def fragment(self):
        return self.evaluate("location.hash")


def ms(figure):
    """Of "1.5 s", or of "1.5s" as the text formats have it."""
    number = figure.rstrip("nµums ")
    return float(number) * UNITS[figure.removeprefix(number).strip()]


@pytest.fixture(scope="session", params=["chromium", "firefox-esr"] if EVERY else ["chromium"])
def browser(request):
    sys.path.append(str(ROOT / "tools"))
    from benchmarks.chromium import chromium
    from benchmarks.firefox import firefox

    with (chromium if request.param == "chromium" else firefox)(tool(request.param)) as started:
        yield started


@pytest.fixture(params=["desktop", "phone"] if EVERY else ["desktop"])
def show(request, browser, tmp_path):
    """Opens the report of one profile, or the diff of two. Each may be a path."""

    def run(*profiles, flags=(), fragment="", size=None):
        paths = [
            each if isinstance(each, Path) else each.save(tmp_path / f"{i}.pb.gz")
            for i, each in enumerate(profiles)
        ]
        unspool("diff" if paths[1:] else "report", *paths, *flags, "-o", tmp_path / "page.html")
        browser.resize(*size or (PHONE if request.param == "phone" else DESKTOP))
        browser.open(tmp_path / "page.html", fragment)
        return Page(browser)

    browser.errors.clear()
    yield run
    if folder := os.environ.get("UNSPOOL_SCREENSHOTS"):
        Path(folder, f"{request.node.name}.png").write_bytes(browser.screenshot())
    assert browser.errors == []
