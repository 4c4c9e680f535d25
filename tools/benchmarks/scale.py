"""record, top, check and the agent at a usual size and ten times that, and the drain rate.

Usage: tools/bench scale [--warm] [--command NAME]... [PART]...

Start-up lasts until sampling begins, and the tail from the target's end to the profiler's. CPU time
and memory are of all the profiler's processes; memory counts each page once, and includes the BPF
maps. The agent keeps the whole run as one interval, and sends it to three stores.
"""

import argparse
import gzip
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from . import agent, harness, sampling, scale_loads, walk
from .harness import BUILD, UNSPOOL, Command

COMMANDS = ("record", "top", "agent")
# Each is run at 997 Hz and at ten times that.
PROGRAMS = (scale_loads.chromium, scale_loads.rustc, scale_loads.javac, scale_loads.git)
# Each is run at its size and at ten times that.
CROWDS = {
    scale_loads.threads: 1000,
    scale_loads.processes: 1000,
    scale_loads.binaries: 1000,
    scale_loads.mappings: 1000,
    scale_loads.cgroups: 100,
}
HEADER = ["", "Start-up", "Tail", "CPU time", "Peak memory", "Samples", "Complete", "Deferred"]
CPUS = 256


def drain(folder: Path) -> None:
    """Replays a compiler's samples as if every CPU had sent them, each with new stacks."""
    capture = folder / "compiler.pb.gz"
    compiler = walk.clang_command(2, folder)
    record: Command = [UNSPOOL, "record", "-q", "--timeline", "--names-only", "-o", capture]
    subprocess.run([*record, "--", *compiler], check=True)
    rows = []
    for copies in (CPUS // 10, CPUS):
        replay: Command = [BUILD / "tools/benchmarks/replay", capture, str(copies)]
        samples, draining, taking = map(float, subprocess.check_output(replay).split())
        rate = samples / draining
        spare = [f"{rate / (CPUS * hz):.1f}x" for hz in (99, 997)]
        rows.append([f"{samples:,.0f}", f"{rate:,.0f}", *spare, f"{taking:.2f} s"])
    header = [
        "Samples",
        "Drained a second",
        f"Over {CPUS} x 99 Hz",
        f"Over {CPUS} x 997 Hz",
        "Take",
    ]
    harness.print_table("One thread's drain rate, when every stack is new", header, rows)


def blocked(folder: Path) -> None:
    rows = []
    for count in (1000, 10_000):
        hung: Command = [BUILD / "tests/programs/hung", str(count)]
        with subprocess.Popen(hung, stdout=subprocess.PIPE) as target:
            assert target.stdout
            target.stdout.readline()
            for mode in ("cpu", "wall"):
                stats = folder / "stats.json"
                options: Command = [
                    "--mode",
                    mode,
                    "--stats",
                    stats,
                    "-o",
                    folder / "threads.pb.gz",
                ]
                cost = harness.measure(
                    [UNSPOOL, "record", *options, "-p", str(target.pid), "-d", "1"]
                )
                totals = json.loads(stats.read_text())
                rows.append(
                    [
                        f"{count:,} threads, {mode}",
                        f"{cost.wall_seconds:.2f} s",
                        f"{cost.cpu_seconds:.2f} s",
                        f"{cost.peak_rss_bytes / harness.MIB:.0f} MiB",
                        f"{totals['complete']:,} of {totals['samples']:,}",
                    ]
                )
            target.kill()
    header = ["", "Wall time", "CPU time", "Peak RSS", "Complete"]
    harness.print_table("`record -d 1` of a process whose threads are all blocked", header, rows)


def command_line(stack: ExitStack, name: str, folder: Path) -> Command:
    if name == "record":
        return [UNSPOOL, "record", "-q", "-o", folder / "capture.pb.gz", "-d", "3600"]
    if name == "top":
        return [UNSPOOL, "top", "-d", "3600"]
    url, _ = stack.enter_context(agent.sink())
    pushes = (f"--push={kind}={url}/{kind}" for kind in agent.STORES)
    return [UNSPOOL, "agent", "--config=/dev/null", "--interval=1h", "--state-dir", folder, *pushes]


def terminal(stack: ExitStack) -> int:
    """One that is never typed at, and whose screen is thrown away."""
    outside, inside = os.openpty()
    stack.callback(os.close, inside)

    def discard() -> None:
        with open(outside, "rb", buffering=0) as screen, suppress(OSError):
            screen.readall()

    threading.Thread(target=discard, daemon=True).start()
    return inside


def totals_cells(folder: Path) -> list[str]:
    for capture in folder.rglob("*.pb.gz"):
        text = gzip.decompress(capture.read_bytes()).partition(b"#unspool-totals ")[2][:4096]
        totals, _ = json.JSONDecoder().raw_decode(text.decode("latin-1"))
        complete = totals["complete"] / max(totals["samples"] - totals["kernel_only"], 1)
        deferred = totals["deferred"] / max(totals["samples"], 1)
        lost = f" (+{totals['lost']:,} lost)" if totals["lost"] else ""
        return [f"{totals['samples']:,}{lost}", f"{complete:.1%}", f"{deferred:.0%}"]
    return []


def follow(name: str, load: Command, hz: int, cache: Path) -> list[str]:
    """Profiles a target in a cgroup, from when it is set up until it ends."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        work = stack.enter_context(sampling.new_cgroup())
        target = subprocess.Popen(
            sampling.in_cgroup(work, load), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert target.stdin and target.stdout and target.stdout.readline()
        options: Command = ["-F", str(hz), "--cgroup", work, "--cache-dir", cache]
        command = [*command_line(stack, name, folder), *options]
        started = time.monotonic()
        profiler = agent.Profiler(stack, name, *command, terminal=terminal(stack))

        def watch_until(condition: Callable[[], object]) -> float:
            while not condition():
                time.sleep(0.005)
                profiler.watch()
            return time.monotonic()

        began = watch_until(
            lambda: profiler.pids() and sampling.has_perf_event(profiler.process.pid)
        )
        target.stdin.write(b"\n")
        target.stdin.close()
        ended = watch_until(lambda: target.poll() is not None)
        profiler.process.send_signal(signal.SIGINT)
        exited = watch_until(lambda: profiler.process.poll() is not None)
        assert target.returncode == profiler.process.returncode == 0
        seconds = (began - started, exited - ended, sampling.cpu_seconds(profiler.group))
        totals = totals_cells(folder)
    memory = f"{profiler.peak_bytes / agent.MB:.0f} MB"
    return [*(f"{each:.2f} s" for each in seconds), memory, *totals]


def compare_sizes(
    folder: Path, title: str, sizes: dict[str, tuple[Command, int]], options: argparse.Namespace
) -> None:
    rows = []
    for name in options.command or COMMANDS:
        for label, (load, hz) in sizes.items():
            shutil.rmtree(folder / "cache", ignore_errors=True)
            for _ in range(1 + options.warm):
                cells = follow(name, load, hz, folder / "cache")
            rows.append([f"{name}, {label}", *cells])
    harness.print_table(f"{title}, on a {'warm' if options.warm else 'cold'} cache", HEADER, rows)


def check(folder: Path) -> None:
    command: Command = [UNSPOOL, "check", "--cache-dir", folder / "check"]
    harness.print_costs("check", {cache: harness.measure(command) for cache in ("cold", "warm")})


def run(arguments: list[str]) -> None:
    parts = [part.__name__ for part in (check, drain, blocked, *PROGRAMS, *CROWDS)]
    parser = argparse.ArgumentParser(prog="tools/bench scale", description=__doc__)
    parser.add_argument("part", nargs="*", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument("--command", action="append", choices=COMMANDS, help="default: all")
    parser.add_argument("--warm", action="store_true", help="measure each one's second run")
    options = parser.parse_args(arguments)
    wanted = options.part or parts
    if not set(wanted) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    helpers = (f"tests/programs/{name}" for name in ("hung", "life", "twin_a", "libtwin_a.so"))
    harness.make("unspool", "tools/benchmarks/replay", *helpers)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for part in (check, drain, blocked):
            if part.__name__ in wanted:
                part(folder)
        for program in PROGRAMS:
            name = program.__name__
            if name in wanted and not shutil.which(name):
                print(f"\n{name} is absent")
            elif name in wanted:
                rates = {f"{hz:,} Hz": (program(folder), hz) for hz in (997, 9970)}
                compare_sizes(folder, name, rates, options)
        for crowd, size in CROWDS.items():
            if crowd.__name__ in wanted:
                counts = {f"{n:,}": (crowd(folder, n), 997) for n in (size, 10 * size)}
                compare_sizes(folder, crowd.__name__, counts, options)
