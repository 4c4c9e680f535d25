"""Every report format beside `go tool pprof -top`, and the page's speed in browsers.

Usage: tools/bench reports [--scale N] [--runs N] [--baseline PROGRAM] [merged] [timeline] [page]

At scale 1 a capture holds a million samples in 100,000 distinct stacks. pprof needs minutes
and gigabytes for the timeline, and for any capture at scale 10. With --baseline, each report runs
beside that build of unspool instead.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from . import harness
from .browser import Browser
from .chromium import chromium
from .firefox import firefox

PARTS = ["merged", "timeline", "page"]
BROWSERS = {"chromium": chromium, "firefox-esr": firefox}
FORMATS = ["top", "tree", "folded", "svg", "dot", "speedscope", "html"]


def make_sized_capture(path: Path, samples: int, stacks: int, kind: str, seed: int = 1) -> Path:
    maker = harness.BUILD / "make_capture"
    command: harness.Command = [maker, str(samples), str(stacks), str(seed), kind]
    with path.open("wb") as file:
        subprocess.run(command, stdout=file, check=True)
    return path


def make_capture(folder: Path, scale: float, kind: str, seed: int = 1) -> Path:
    samples, stacks = round(1_000_000 * scale), round(100_000 * scale)
    return make_sized_capture(folder / f"{kind}-{seed}.pb.gz", samples, stacks, kind, seed)


def pprof(*arguments: str | Path) -> harness.Command | None:
    """Runs pprof's own binary, so that Go's start-up is not held against it."""
    go = shutil.which("go")
    path = subprocess.check_output([go, "tool", "-n", "pprof"], text=True).strip() if go else None
    return harness.peer(path, "-top", *arguments)


def time_formats(folder: Path, scale: float, kind: str, runs: int) -> None:
    capture = make_capture(folder, scale, kind)
    commands = {"go tool pprof -top": pprof(capture)}
    for name in FORMATS + (["perf-script"] if kind == "timeline" else []):
        commands[name] = [harness.UNSPOOL, "report", capture, "--format", name]
    harness.compare(
        f"report, {kind}, {capture.stat().st_size / harness.MIB:.1f} MiB", commands, runs
    )
    if kind == "merged":
        other = make_capture(folder, scale, kind, seed=2)
        commands = {
            "go tool pprof -top -base": pprof("-base", capture, other),
            "diff": [harness.UNSPOOL, "diff", capture, other],
        }
        harness.compare("diff", commands, runs)


def time_beside(baseline: Path, folder: Path, scale: float, kind: str, runs: int) -> None:
    capture = make_capture(folder, scale, kind)
    names = [*FORMATS, "pprof"] + (["perf-script"] if kind == "timeline" else [])
    jobs: dict[str, list[str | Path]] = {name: ["report", capture, "-f", name] for name in names}
    jobs["--by pid"] = ["report", capture, "--by", "pid"]
    jobs["diff"] = ["diff", capture, make_capture(folder, scale, kind, seed=2)]
    for name, job in jobs.items():
        commands = {"baseline": [baseline, *job], "this build": [harness.UNSPOOL, *job]}
        harness.compare(f"{name}, {kind}", commands, runs)


def page_steps(tab: Browser, page: Path, kind: str) -> dict[str, Callable[[], object]]:
    def run(script: str) -> Callable[[], object]:
        return lambda: tab.evaluate(f"(() => {{ {script} }})()")

    def zoom_in() -> None:
        tab.click(20, tab.evaluate("flame.offsetTop") + 50)

    ranges = {
        "choose most of the time": run(
            "page.address.go({ range: [1e6, 0.9 * page.scene.axis[1]] })"
        ),
        "choose a second": run("page.address.go({ range: [5e6, 6e6] })"),
        "all time": run("page.address.go({ range: null })"),
        "by thread": lambda: tab.press("b"),
    }
    return {
        "open": lambda: tab.open(page),
        **(ranges if kind == "timeline" else {}),
        "zoom in": zoom_in,
        "zoom out": lambda: tab.press("Escape"),
        "search": run("search.value = 'method12'; search.dispatchEvent(new Event('input'))"),
        "invert": lambda: tab.press("i"),
        "pick a process": run("page.address.go({ where: [['process', 'server-0']] })"),
    }


def time_page(folder: Path, scale: float, kind: str, runs: int) -> None:
    page = folder / "page.html"
    capture = make_capture(folder, scale, kind)
    subprocess.run([harness.UNSPOOL, "report", capture, "-o", page], check=True)

    medians: dict[str, dict[str, float]] = {}
    for name, start_browser in BROWSERS.items():
        if not (program := shutil.which(name)):
            print(f"\n{name} is absent, so the page was not timed in it.")
            continue
        with start_browser(program) as tab:
            steps = page_steps(tab, page, kind)
            taken: dict[str, list[float]] = {step: [] for step in steps}
            for _ in range(runs):
                tab.navigate("about:blank")
                for step, act in steps.items():
                    start = time.perf_counter()
                    act()
                    tab.painted()
                    taken[step].append(time.perf_counter() - start)
                    # What the page leaves until the view has rested is not the next step's.
                    tab.evaluate("new Promise((done) => setTimeout(done, 300))")
            if tab.errors:
                raise SystemExit(f"the page failed: {tab.errors}")
        for step, times in taken.items():
            medians.setdefault(step, {})[name] = statistics.median(times)
    harness.print_table(
        f"The page, {kind}, {page.stat().st_size / harness.MIB:.1f} MiB (median of {runs})",
        ["Until painted", *medians.get("open", ())],
        ([step, *(f"{1000 * t:.0f} ms" for t in each.values())] for step, each in medians.items()),
    )


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("tools/bench reports")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--baseline", type=Path, metavar="PROGRAM")
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    options = parser.parse_args(arguments)
    if set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    harness.make("make_capture")
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts or PARTS:
            if part == "page":
                for kind in "merged", "timeline":
                    time_page(Path(folder), options.scale, kind, options.runs)
            elif options.baseline:
                time_beside(options.baseline, Path(folder), options.scale, part, options.runs)
            else:
                time_formats(Path(folder), options.scale, part, options.runs)
