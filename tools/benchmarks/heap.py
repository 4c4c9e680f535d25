"""What a heap profile costs, beside heaptrack and bcc's memleak: pairs, a compiler, PostgreSQL."""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import harness
from .harness import MIB, UNSPOOL, Command

PAIRS = 100_000
TRANSACTIONS = 3000
ALLOCATORS: dict[str, list[str]] = {
    "glibc": [],
    "jemalloc": ["-l:libjemalloc.so.2"],
    "tcmalloc": ["-l:libtcmalloc_minimal.so.4"],
    "mimalloc": ["-l:libmimalloc.so.2"],
}
# In the working folder. While bcc 0.26 probes a function, nothing else can probe it in that file.
OWN_LIBC = Path("lib/libc.so.6")
AS_NOBODY: Command = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
SOURCE = """#include <map>
#include <string>
int count(std::map<std::string, int> &seen, const char *word) { return ++seen[word]; }
"""


@dataclass(frozen=True)
class Work:
    command: Command
    stdin: Path = Path(os.devnull)
    user: Command = ()


@dataclass(frozen=True)
class Result:
    cpu_seconds: float  # the target's, and the profiler's while the target ran
    output: str
    profiler_bytes: int = 0
    file_bytes: int = 0


def cpu_seconds(pids: list[int]) -> float:
    nanoseconds = 0
    for pid in pids:
        with suppress(OSError):
            for task in Path(f"/proc/{pid}/task").iterdir():
                nanoseconds += int((task / "schedstat").read_text().split()[0])
    return nanoseconds / 1e9


def map_bytes(pid: int) -> tuple[int, bool]:
    """The kernel's memory for a process's BPF maps, and whether it has any probe."""
    total, has_probes = 0, False
    with suppress(OSError):
        for info in Path(f"/proc/{pid}/fdinfo").iterdir():
            fields = dict(line.partition(":")[::2] for line in info.read_text().splitlines())
            total += int(fields["memlock"]) if "map_type" in fields else 0
            target = str((info.parent.parent / "fd" / info.name).readlink())
            has_probes |= "perf_event" in target or "link" in target
    return total, has_probes


@contextmanager
def attached(command: Command) -> Iterator[subprocess.Popen[bytes]]:
    """A profiler, once it has its probes and has gone quiet."""
    with (
        tempfile.TemporaryFile("w+") as messages,
        subprocess.Popen(command, stdout=messages, stderr=messages) as profiler,
    ):
        used = -1.0
        while not map_bytes(profiler.pid)[1] or cpu_seconds([profiler.pid]) - used > 0.005:
            if profiler.poll() is not None:
                messages.seek(0)
                sys.exit(f"{command[0]} failed:\n{messages.read()}")
            used = cpu_seconds([profiler.pid])
            time.sleep(1)
        yield profiler
        if command[0] != UNSPOOL:
            profiler.terminate()


@contextmanager
def held(work: Work) -> Iterator[subprocess.Popen[str]]:
    """A process that becomes the work when its input is closed."""
    script = 'read -r _; exec "$@" < "$0" 2>&1'
    command: Command = [
        *work.user,
        "env",
        f"LD_LIBRARY_PATH={OWN_LIBC.resolve().parent}",
        "sh",
        "-c",
        script,
        work.stdin,
        *work.command,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        yield it


def release(target: subprocess.Popen[str]) -> Result:
    assert target.stdin and target.stdout
    target.stdin.close()
    output = target.stdout.read()
    _, target.returncode, usage = os.wait4(target.pid, 0)
    if target.returncode:
        sys.exit(f"the workload failed:\n{output[-2000:]}")
    return Result(usage.ru_utime + usage.ru_stime, output)


def under_heaptrack(work: Work, folder: Path) -> Result:
    """It preloads, and pipes each event to two more processes, whose memory is what counts."""
    out = folder / "heaptrack.out"
    command: Command = [*work.user, "heaptrack", "-o", folder / "tracked", *work.command]
    cost = harness.measure(command, work.stdin, out)
    alone = harness.measure([*work.user, *work.command], work.stdin)
    (saved,) = folder.glob("tracked.*")
    size = saved.stat().st_size
    saved.unlink()
    extra = int(cost.peak_rss_bytes - alone.peak_rss_bytes)
    return Result(cost.cpu_seconds, out.read_text(), extra, size)


def run_under(tool: str, work: Work, folder: Path) -> Result:
    if tool == "heaptrack":
        return under_heaptrack(work, folder)
    capture = folder / "capture.pb.gz"
    with held(work) as target:
        if tool == "alone":
            return release(target)
        unspool: Command = [UNSPOOL, "record", "--mode=heap", "--names-only", "-o", capture]
        memleak: Command = ["memleak-bpfcc", "-O", OWN_LIBC.resolve(), "3600"]
        command = unspool if tool == "unspool" else memleak
        with attached([*command, "-p", str(target.pid)]) as profiler:
            pids = [profiler.pid, *harness.descendants(profiler.pid)]
            before = cpu_seconds(pids)
            memory = harness.rss_bytes(pids) + map_bytes(profiler.pid)[0]
            result = release(target)
            spent = max(cpu_seconds(pids) - before, 0)
            memory = max(memory, harness.rss_bytes(pids) + map_bytes(profiler.pid)[0])
    size = capture.stat().st_size if tool == "unspool" else 0
    return Result(result.cpu_seconds + spent, result.output, memory, size)


def pair_ns(result: Result) -> float:
    return next(float(line) for line in result.output.splitlines() if line[:1].isdigit())


def bench_pairs(tools: list[str], folder: Path) -> None:
    rows = []
    for allocator, libraries in ALLOCATORS.items():
        program, source = folder / allocator, Path(__file__).with_name("heap_pairs.cc")
        subprocess.run(["g++", "-O2", source, "-o", program, *libraries], check=True)
        for way in ("malloc", "new"):
            work = Work([program, way, str(PAIRS)])
            chosen = tools if (allocator, way) == ("glibc", "malloc") else tools[:2]
            times = [pair_ns(run_under(tool, work, folder)) for tool in chosen]
            rows.append([f"{allocator}, {way}", *(f"{each:,.0f} ns" for each in times)])

    with held(Work(["true"])) as idle:
        record: Command = [UNSPOOL, "record", "--mode=heap", "-o", folder / "idle.pb.gz"]
        with attached([*record, "-p", str(idle.pid)]):
            other = run_under("alone", Work([folder / "glibc", "malloc", str(PAIRS)]), folder)
            release(idle)
    rows.append(["another process", "", f"{pair_ns(other):,.0f} ns"])
    harness.print_table("CPU time to allocate and free 64 bytes", ["", *tools], rows)


def compiler(folder: Path) -> Work:
    """The compiler proper, since the peers do not follow children."""
    source = folder / "source.ii"
    subprocess.run(["g++", "-E", "-xc++", "-", "-o", source], input=SOURCE, text=True, check=True)
    program = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    return Work([program, "-quiet", "-fpreprocessed", "-O1", source, "-o", os.devnull])


def postgres(folder: Path) -> Work | None:
    """One backend, in single-user mode, with transactions like pgbench's."""
    program = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
    if not program:
        return None
    data, script, pick = folder / "data", folder / "script.sql", random.Random(1).randrange
    initdb: Command = [*AS_NOBODY, program.with_name("initdb"), "--no-sync", data]
    subprocess.run(initdb, cwd=folder, capture_output=True, check=True)
    lines = [
        "create temp table accounts as select generate_series(1, 10000) id, 0 balance",
        "create unique index on accounts (id)",
        "create temp table history (id int, change int)",
    ]
    for account in (pick(10000) for _ in range(TRANSACTIONS)):
        lines += [
            "begin",
            f"update accounts set balance = balance + 1 where id = {account}",
            f"select balance from accounts where id = {account}",
            f"insert into history values ({account}, 1)",
            "commit",
        ]
    script.write_text("\n".join(lines) + "\n")
    return Work([program, "--single", "-F", "-D", data, "postgres"], script, AS_NOBODY)


def bench_work(title: str, work: Work, tools: list[str], folder: Path, runs: int) -> None:
    taken = [{tool: run_under(tool, work, folder) for tool in tools} for _ in range(runs)]

    def row(tool: str) -> list[str]:
        seconds = statistics.median(each[tool].cpu_seconds for each in taken)
        ratio = statistics.median(e[tool].cpu_seconds / e["alone"].cpu_seconds for e in taken)
        last = taken[-1][tool]
        memory = f"{last.profiler_bytes / MIB:.0f} MiB" if last.profiler_bytes else ""
        size = f"{last.file_bytes / 1024:,.0f} KiB" if last.file_bytes else ""
        return [tool, f"{seconds:.2f} s", f"{ratio - 1:+.0%}", memory, size]

    header = ["", "CPU time", "Slowdown", "Profiler's memory", "File"]
    harness.print_table(f"{title} (median of {runs})", header, map(row, tools))


def lend_kernel_headers(merged: Path) -> None:
    """bcc compiles against the kernel's headers. memleak reads no structure, so any will do."""
    if Path(f"/lib/modules/{os.uname().release}/build").exists():
        return
    if other := max(Path("/lib/modules").glob("*/source"), default=None):
        merged.mkdir()
        for half in (other, other.with_name("build")):
            subprocess.run(["cp", "-rsn", f"{half.resolve()}/.", merged], check=True)
        os.environ["BCC_KERNEL_SOURCE"] = str(merged)


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("tools/bench heap", description=__doc__)
    parser.add_argument("--only", choices=["pairs", "compiler", "postgres"])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args(arguments)
    harness.make("unspool")
    peers = {"memleak": "memleak-bpfcc", "heaptrack": "heaptrack"}
    tools = ["alone", "unspool", *(name for name in peers if shutil.which(peers[name]))]
    for name in peers.keys() - set(tools):
        print(f"{name}: peer absent")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.chown(folder, 65534)
        os.chdir(folder)
        OWN_LIBC.parent.mkdir()
        shutil.copy(f"/lib/{os.uname().machine}-linux-gnu/libc.so.6", OWN_LIBC)
        lend_kernel_headers(folder / "headers")
        if options.only in (None, "pairs"):
            bench_pairs(tools, folder)
        if options.only in (None, "compiler"):
            bench_work("cc1plus -O1", compiler(folder), tools, folder, options.runs)
        if options.only in (None, "postgres"):
            if work := postgres(folder):
                bench_work("PostgreSQL", work, tools, folder, options.runs)
            else:
                print("PostgreSQL: absent")
