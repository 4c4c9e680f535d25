"""Every report format beside `go tool pprof -top`, and the page's speed in Chromium.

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

from . import browser, harness

PARTS = ["merged", "timeline", "page"]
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


def time_page(folder: Path, scale: float, runs: int) -> None:
    program = shutil.which("chromium")
    if not program:
        print("\nChromium is absent, so the page was not timed.")
        return
    page = folder / "page.html"
    capture = make_capture(folder, scale, "merged")
    subprocess.run([harness.UNSPOOL, "report", capture, "-o", page], check=True)

    with browser.chromium(program) as tab:
        search = "search.value = 'method12'; search.dispatchEvent(new Event('input'))"
        pick = "{ const p = document.querySelector('select'); p.selectedIndex = 1;"
        steps: dict[str, Callable[[], object]] = {
            "open": lambda: tab.open(page),
            "zoom in": lambda: tab.click(20, tab.evaluate("flame.offsetTop") + 50),
            "zoom out": lambda: tab.press("Escape"),
            "search": lambda: tab.evaluate(search),
            "invert": lambda: tab.press("i"),
            "pick a process": lambda: tab.evaluate(pick + "p.dispatchEvent(new Event('change')) }"),
        }
        taken: dict[str, list[float]] = {name: [] for name in steps}
        for _ in range(runs):
            for name, step in steps.items():
                start = time.perf_counter()
                step()
                tab.painted()
                taken[name].append(time.perf_counter() - start)
        if tab.errors:
            raise SystemExit(f"the page failed: {tab.errors}")
    harness.print_table(
        f"The page, {page.stat().st_size / harness.MIB:.1f} MiB (median of {runs})",
        ["", "Until painted"],
        ([name, f"{1000 * statistics.median(times):.0f} ms"] for name, times in taken.items()),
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
                time_page(Path(folder), options.scale, options.runs)
            elif options.baseline:
                time_beside(options.baseline, Path(folder), options.scale, part, options.runs)
            else:
                time_formats(Path(folder), options.scale, part, options.runs)
