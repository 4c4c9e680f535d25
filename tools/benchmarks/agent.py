"""The agent's CPU and memory on a busy machine, a soak of 1,000 intervals, and query's speed."""

import argparse
import gzip
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import harness, sampling, walk

MB = 1e6
STORES = ("pyroscope", "otlp", "parca")
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/bin"))
PYTHON_WORK = """
import json, re
while True:
    rows = [{"id": i, "name": str(i) * 5} for i in range(20000)]
    sorted(re.findall(r"[0-9]+", json.dumps(json.loads(json.dumps(rows)))))
"""
CHURNED_METHODS = 200
JVM_WORK = """import java.nio.file.*;
class Many implements Runnable { static int sum; %s public void run() { %s } }
class Churn extends ClassLoader {
    public static void main(String[] arguments) throws Exception {
        Path folder = Path.of(System.getProperty("java.class.path"));
        Path count = folder.resolve("rounds-" + ProcessHandle.current().pid());
        String text = new String(Files.readAllBytes(folder.resolve("Many.class")), "latin1");
        for (int round = 1;; round++) {
            byte[] code = text.replace("_000000", "_" + (100000 + round)).getBytes("latin1");
            Class<?> many = new Churn().defineClass("Many", code, 0, code.length);
            var make = many.getDeclaredConstructor();
            make.setAccessible(true);
            ((Runnable) make.newInstance()).run();
            Files.writeString(count, "" + round);
            if (round %% 10 == 0) System.gc();
        }
    }
}
"""


def start_in(
    group: Path, *command: str | Path, terminal: int | None = None
) -> subprocess.Popen[bytes]:
    output = terminal or subprocess.DEVNULL
    environment = {**os.environ, "TERM": "xterm"}
    return subprocess.Popen(
        sampling.in_cgroup(group, command), stdin=terminal, stdout=output, env=environment
    )


@contextmanager
def mixed_workload(folder: Path) -> Iterator[Path]:
    """A build of this project, PostgreSQL under pgbench, and Python, each without end."""
    data = folder / "postgres"
    data.mkdir()
    shutil.chown(data, 65534)
    folder.chmod(0o755)
    database = f"""cd {data} && PATH={POSTGRES}:$PATH && export PGHOST={data} PGDATABASE=postgres &&
        initdb -N -A trust db && pg_ctl -D db -l log -o '-k {data} -h "" -F' start &&
        pgbench -iq -s 5 2>/dev/null && exec pgbench -n -c 4 -T 86400"""
    build = f"while make -s -B -C {harness.ROOT} BUILD={folder}/build objects; do :; done"
    nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
    with sampling.new_cgroup("work.service") as group:
        start_in(group, *nobody, "sh", "-c", database)
        start_in(group, "sh", "-c", build)
        start_in(group, sys.executable, "-c", PYTHON_WORK)
        yield group


@contextmanager
def scripts_workload(folder: Path) -> Iterator[Path]:
    """Python, Ruby and PHP on each CPU, 30 functions deep, and Python in its libraries."""
    with sampling.new_cgroup("work.service") as group:
        for language in walk.SCRIPTS:
            start_in(group, "sh", "-c", walk.script(language, folder).plain)
        start_in(group, sys.executable, "-c", PYTHON_WORK)
        yield group


@contextmanager
def jvm_workload(folder: Path) -> Iterator[Path]:
    """On each CPU, a JVM that compiles methods, runs them for a moment and unloads them."""
    methods = range(CHURNED_METHODS)
    body = "(int x) { for (int i = 0; i < 20000; i++) x = x * 31 + (x >>> 7); return x; }\n"
    (folder / "Churn.java").write_text(
        JVM_WORK
        % (
            "".join(f"static int m{i}_000000{body}" for i in methods),
            "".join(f"sum += m{i}_000000(sum);" for i in methods),
        )
    )
    subprocess.run(["javac", folder / "Churn.java"], check=True)
    flags = ["-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:CompileCommand=quiet"]
    flags += ["-XX:CompileCommand=compileonly,Many::m*"]
    with sampling.new_cgroup("work.service") as group:
        start_in(group, "sh", "-c", walk.on_each_cpu(["java", *flags, "-cp", folder, "Churn"]))
        yield group
        rounds = sum(int(path.read_text() or 0) for path in folder.glob("rounds-*"))
        print(f"{rounds * CHURNED_METHODS:,} methods were compiled and discarded")


@contextmanager
def sink() -> Iterator[tuple[str, Counter[str]]]:
    """A store that takes anything, and counts the bytes under each first part of a path."""
    received: Counter[str] = Counter()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received[self.path.split("/")[1]] += len(body)
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def number(text: str, key: str) -> int:
    found = re.search(rf"^{key}:?\s+(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


class Profiler:
    """A profiler in a cgroup of its own, and what all its processes and BPF objects use."""

    def __init__(
        self, stack: ExitStack, name: str, *command: str | Path, terminal: int | None = None
    ) -> None:
        self.name = name
        self.group = stack.enter_context(sampling.new_cgroup(name))
        self.process = start_in(self.group, *command, terminal=terminal)
        self.peak_bytes = self.peak_rss = 0
        while not self.pids():
            time.sleep(0.01)

    def pids(self) -> list[int]:
        if self.process.poll():
            sys.exit(f"{self.name} has failed")
        return list(map(int, (self.group / "cgroup.procs").read_text().split()))

    def descriptors(self) -> list[str]:
        found = []
        for pid in self.pids():
            with suppress(OSError):
                for path in Path(f"/proc/{pid}/fdinfo").iterdir():
                    with suppress(OSError):
                        found.append(path.read_text())
        return found

    def bpf_objects(self, kind: str) -> list[str]:
        infos = (info for info in self.descriptors() if f"{kind}_type:" in info)
        return list({number(info, f"{kind}_id"): info for info in infos}.values())

    def cpu_seconds(self) -> tuple[float, float]:
        """In its processes, and in BPF."""
        bpf_ns = sum(number(info, "run_time_ns") for info in self.bpf_objects("prog"))
        return sampling.cpu_seconds(self.group), bpf_ns / 1e9

    def map_bytes(self) -> int:
        ring = 27  # before Linux 6.4, a ring buffer's memlock is 0
        return sum(
            max(
                number(info, "memlock"),
                number(info, "max_entries") * (number(info, "map_type") == ring),
            )
            for info in self.bpf_objects("map")
        )

    def process_bytes(self) -> int:
        """Each resident page once: libraries count in full, though other programs share them."""
        anonymous_kib = 0
        file_kib: dict[tuple[str, ...], int] = {}
        for pid in harness.with_own_memory(self.pids()):
            with suppress(OSError):
                anonymous_kib += number(Path(f"/proc/{pid}/smaps_rollup").read_text(), "Pss_Anon")
                for area in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
                    if "anon_inode:bpf-map" not in area:
                        key = tuple(area.split(maxsplit=5)[2:5])
                        resident = number(area, "Rss") - number(area, "Anonymous")
                        file_kib[key] = max(file_kib.get(key, 0), resident)
        return (anonymous_kib + sum(file_kib.values())) * 1024

    def watch(self) -> None:
        """Call it often. The exact figure is slow, so it is taken only when a rough one peaks."""
        rss = harness.rss_bytes(self.pids())
        if rss > self.peak_rss * 1.02:
            self.peak_rss = rss
            self.peak_bytes = max(self.peak_bytes, self.process_bytes() + self.map_bytes())


def start_agent(stack: ExitStack, folder: Path, work: Path, name: str, *flags: str) -> Profiler:
    places = (
        f"--cgroup={work}",
        f"--state-dir={folder}/{name}",
        f"--cache-dir={folder}/{name}.cache",
    )
    return Profiler(stack, name, harness.UNSPOOL, "agent", "--config=/dev/null", *places, *flags)


def intervals(state: Path) -> list[Path]:
    return sorted(state.glob("intervals/*.pb.gz"))


def newest(state: Path) -> int:
    return max((int(path.name[:10]) for path in intervals(state)), default=0)


def print_footprints(profilers: list[Profiler], minutes: int) -> None:
    before = [profiler.cpu_seconds() for profiler in profilers]
    end = time.monotonic() + 60 * minutes
    while time.monotonic() < end:
        time.sleep(harness.POLL_SECONDS)
        for profiler in profilers:
            profiler.watch()
    machine_seconds = 60 * minutes * (os.cpu_count() or 1)
    rows = []
    for profiler, (own_before, bpf_before) in zip(profilers, before, strict=True):
        own, bpf = profiler.cpu_seconds()
        shares = (own - own_before + bpf - bpf_before, bpf - bpf_before)
        sizes = (profiler.process_bytes(), profiler.map_bytes(), profiler.peak_bytes)
        rows.append(
            [profiler.name]
            + [f"{seconds / machine_seconds:.3%}" for seconds in shares]
            + [f"{size / MB:.1f} MB" for size in sizes]
        )
    rows += [] if profilers[-1].name == "peer" else [["peer", "peer absent"]]
    header = ["", "CPU", "of which BPF", "Processes", "BPF maps", "Both, at their peak"]
    harness.print_table(f"With {os.cpu_count()} busy CPUs", header, rows)


def interval_figures(state: Path, received: Counter[str]) -> list[str]:
    """Samples and bytes in the mean interval."""
    saved = intervals(state)
    command: harness.Command = [harness.UNSPOOL, "query", "--state-dir", state, "-o", os.devnull]
    samples = int(subprocess.run(command, capture_output=True, check=True).stderr.split()[1])
    disk = sum(path.stat().st_size for path in saved)
    plain = sum(len(gzip.decompress(path.read_bytes())) for path in saved)
    sent = (received[f"{state.name}-{kind}"] for kind in STORES)
    return [f"{total / len(saved):,.0f}" for total in (samples, plain, disk, *sent)]


def steady(folder: Path, options: argparse.Namespace) -> None:
    """Side by side, so that all see the same work. The first interval is not counted.

    A higher rate stands for a larger machine: it takes as many samples, of fewer processes.
    """
    with sampling.bpf_statistics(), ExitStack() as stack:
        url, received = stack.enter_context(sink())
        workload = scripts_workload if options.scripts else mixed_workload
        workload = jvm_workload if options.jvm else workload
        work = stack.enter_context(workload(folder))
        rates = {f"three-stores-{hz}-Hz": hz for hz in (19, 76, 608)}
        variants: dict[str, list[str]] = {
            "defaults": [],
            "upload-and-metrics": [f"--push=otlp={url}/one", f"--metrics={free_port()}"],
        }
        for name, hz in rates.items():
            pushes = (f"--push={kind}={url}/{name}-{kind}" for kind in STORES)
            variants[name] = [f"--frequency={hz}", *pushes]
        profilers = [start_agent(stack, folder, work, n, *flags) for n, flags in variants.items()]
        if options.peer:
            shell = ("env", f"CGROUP={work}", "sh", "-c", options.peer)
            profilers.append(Profiler(stack, "peer", *shell))
        time.sleep(70)
        print_footprints(profilers, options.minutes)
        header = ["", "Samples", "Uncompressed", "On disk", *STORES]
        rows = [[name, *interval_figures(folder / name, received)] for name in rates]
        harness.print_table("Bytes for each interval", header, rows)


def run_new_binary(work: Path, folder: Path, image: bytes, serial: int) -> None:
    """A program with a name, a build ID and a cgroup that nobody has seen."""
    at = image.index(b"\x03\0\0\0GNU\0") + 8
    path, group = folder / f"new-{serial}", work / f"job-{serial}.service"
    path.write_bytes(image[:at] + serial.to_bytes(8, "little") + image[at + 8 :])
    path.chmod(0o755)
    group.mkdir()
    start_in(group, path, "0.005").wait()
    group.rmdir()
    (folder / f"new-{serial - 100}").unlink(missing_ok=True)


def soak(folder: Path, options: argparse.Namespace) -> None:
    harness.make("tests/programs/chain")
    image = (harness.BUILD / "tests/programs/chain").read_bytes()
    with ExitStack() as stack:
        url, _ = stack.enter_context(sink())
        work = stack.enter_context(sampling.new_cgroup("work"))
        flags = (
            "--frequency=499",
            "--interval=100ms",
            "--retention-age=10s",
            f"--metrics={free_port()}",
        )
        agent = start_agent(stack, folder, work, "soak", *flags, f"--push=otlp={url}/one")
        if options.runtimes:
            subprocess.run(["make", "-s", "-C", harness.ROOT, "test-programs"], check=True)
            crowd = (harness.ROOT / "tests/crowd.py", work, folder, "86400")
            start_in(work, sys.executable, *crowd)
        rows, serial = [], 0
        for mark in range(options.intervals // 10, options.intervals + 1, options.intervals // 10):
            # Enough binaries to pass the sampler's bound on files, however busy the machine.
            while agent.pids() and (serial < 3 * mark or newest(folder / "soak") < mark):
                serial += 1
                run_new_binary(work, folder, image, serial)
            # The least of a few, to leave out the workers that come and go.
            looks = [(agent.process_bytes(), len(agent.descriptors())) for _ in range(10)]
            memory, files = map(min, zip(*looks, strict=True))
            cache = sum(path.stat().st_size for path in (folder / "soak.cache").rglob("*"))
            sizes = (f"{size / MB:.1f} MB" for size in (memory, agent.map_bytes(), cache))
            rows.append([str(newest(folder / "soak")), str(serial), *sizes, str(files)])
        header = ["Intervals", "Binaries", "Processes", "BPF maps", "Cache on disk", "Open files"]
        harness.print_table("Ever-new binaries, processes and cgroups", header, rows)


def query(folder: Path, options: argparse.Namespace) -> None:
    """At 5,000 Hz, 228 ms hold a minute's samples. The week is that day seven times."""
    day = options.history or folder / "day"
    with ExitStack() as stack:
        if not options.history:
            work = stack.enter_context(mixed_workload(folder))
            agent = start_agent(stack, folder, work, "day", "--frequency=5000", "--interval=228ms")
            while agent.pids() and len(intervals(day)) < 1440:
                time.sleep(1)
    week = folder / "week/intervals"
    week.mkdir(parents=True)
    files = intervals(day)[:1440]
    for sequence, path in enumerate(files * 7):
        (week / f"{sequence:010}{path.name[10:]}").symlink_to(path.resolve())

    out = folder / "merged.pb.gz"
    ours: harness.Command = [harness.UNSPOOL, "query", "-o", out, "--state-dir"]
    harness.compare(
        f"A day: {len(files)} intervals, {sum(path.stat().st_size for path in files) / MB:.0f} MB",
        {
            "unspool query": [*ours, day],
            "unspool query --process": [*ours, day, "--process=postgres"],
            "pprof": harness.peer(
                "go", "tool", "pprof", "-proto", "-symbolize=none", "-output", out, *files
            ),
        },
        runs=1,
    )
    harness.compare("A week", {"unspool query": [*ours, week.parent]}, runs=1)


def run(arguments: list[str]) -> None:
    parts = {part.__name__: part for part in (steady, soak, query)}
    parser = argparse.ArgumentParser(prog="tools/bench agent", description=__doc__)
    parser.add_argument("part", nargs="?", choices=list(parts), help="default: all three")
    parser.add_argument("--minutes", type=int, default=3, help="of steady state")
    parser.add_argument("--scripts", action="store_true", help="steady: Python, Ruby and PHP")
    parser.add_argument("--jvm", action="store_true", help="steady: JVMs that discard methods")
    parser.add_argument("--peer", help="a shell command that profiles the cgroup $CGROUP at 19 Hz")
    parser.add_argument("--intervals", type=int, default=1000, help="in the soak")
    parser.add_argument("--runtimes", action="store_true", help="soak: all runtimes, with churn")
    parser.add_argument("--history", type=Path, help="a state folder to query, not a new one")
    options = parser.parse_args(arguments)
    harness.make("unspool")
    for name in [options.part] if options.part else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options)
