"""BPF time for each sample, beside the kernel's frame-pointer walk and the OpenTelemetry profiler.

Each profiler samples the same workload, which keeps every CPU busy in a cgroup. Its BPF run time
over a steady stretch is divided by the samples due in that stretch: the cgroup's CPU time x rate.
The frame-pointer walk needs the program to have been built with frame pointers.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import harness, sampling
from .harness import BUILD, UNSPOOL, Command

BASELINE = "tools/benchmarks/frame_pointers/baseline"
SOURCE = """#include <regex>
#include <iostream>
#include <map>
int main(int, char **v) {
    std::map<std::string, std::wregex> m{{v[1], std::wregex(L"a+")}};
    std::cout << std::regex_replace(v[2], std::regex(v[1]), "b") << m.size();
}
"""


@dataclass(frozen=True)
class Workload:
    """Shell commands that never end, one as built and one with frame pointers if there is one."""

    name: str
    plain: str
    with_frame_pointers: str | None


def on_each_cpu(command: Command) -> str:
    loop = f"while {shlex.join(map(str, command))}; do :; done &"
    return " ".join([loop] * len(os.sched_getaffinity(0))) + " wait"


def maze() -> Workload:
    harness.make("tests/programs/maze-4001", "tests/programs/maze-4001-fp")
    plain, with_frame_pointers = (
        on_each_cpu([BUILD / f"tests/programs/maze-4001{suffix}", "1000"]) for suffix in ("", "-fp")
    )
    return Workload("generated", plain, with_frame_pointers)


def compile_command(preprocessor: str, program: Command, folder: Path) -> Command:
    source = folder / f"{preprocessor}.ii"
    preprocess: Command = [preprocessor, "-E", "-xc++", "-o", source, "-"]
    subprocess.run(preprocess, input=SOURCE.encode(), check=True)
    return [*program, "-O2", source, "-o", os.devnull]


def compiler(name: str, folder: Path, program: Command, has_frame_pointers: bool) -> Workload:
    preprocessor = "clang++-16" if name == "clang" else "g++"
    command = on_each_cpu(compile_command(preprocessor, program, folder))
    return Workload(name, command, command if has_frame_pointers else None)


def postgres(folder: Path, prefix: Path | None) -> Workload:
    programs = (prefix or Path("/usr/lib/postgresql/15")) / "bin"
    data = folder / "postgres"
    data.mkdir()
    folder.chmod(0o755)
    os.chown(data, 65534, 65534)
    script = f"""export PATH={programs}:$PATH PGHOST={data} PGDATABASE=postgres; cd {data}
        rm -rf cluster .s.PGSQL*; initdb -N cluster
        pg_ctl -D cluster -o "-k {data} -h '' -F" start; pgbench -i -s 5
        pgbench -n -T 1000 -c {2 * len(os.sched_getaffinity(0))}"""
    command = f"setpriv --reuid 65534 --regid 65534 --clear-groups sh -ec {shlex.quote(script)}"
    return Workload("postgres", command, command if prefix else None)


@contextmanager
def running(command: str) -> Iterator[Path]:
    with sampling.new_cgroup() as cgroup:
        process = subprocess.Popen(
            sampling.in_cgroup(cgroup, ["sh", "-c", command]),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        time.sleep(3 if "initdb" in command else 0.2)
        yield cgroup
    process.wait()


def sample_ns(
    profiler: Command, cgroup: Path, hz: int, options: argparse.Namespace, settle: float
) -> tuple[float, str]:
    """The BPF time for each sample, and what the profiler printed."""
    with subprocess.Popen(
        profiler, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        time.sleep(settle)
        bpf_ns, cpu = -sampling.sampling_ns(process.pid), -sampling.cpu_seconds(cgroup)
        time.sleep(options.seconds)
        bpf_ns += sampling.sampling_ns(process.pid)
        cpu += sampling.cpu_seconds(cgroup)
        return bpf_ns / (cpu * hz), sampling.interrupt(process)


def measure(workload: Workload, hz: int, folder: Path, options: argparse.Namespace) -> list[str]:
    stats = folder / "stats.json"
    times: dict[str, list[float]] = {"unspool": [], "floor": [], "peer": []}
    floor_frames = ""
    for _ in range(options.rounds):
        with running(workload.plain) as cgroup:
            record: Command = [
                UNSPOOL,
                "record",
                "--names-only",
                "-F",
                str(hz),
                "--cgroup",
                cgroup,
                "-o",
                folder / "capture",
                "--stats",
                stats,
            ]
            times["unspool"].append(sample_ns(record, cgroup, hz, options, options.settle)[0])
            if options.peer:
                peer = shlex.split(options.peer.format(cgroup=cgroup, hz=hz))
                times["peer"].append(sample_ns(peer, cgroup, hz, options, options.peer_settle)[0])
        if workload.with_frame_pointers:
            with running(workload.with_frame_pointers) as cgroup:
                floor: Command = [BUILD / BASELINE, BUILD / f"{BASELINE}.bpf.o", cgroup, str(hz)]
                nanoseconds, floor_frames = sample_ns(floor, cgroup, hz, options, 0.3)
                times["floor"].append(nanoseconds)

    totals = json.loads(stats.read_text())
    ours, floor_ns, peer_ns = (statistics.median(each or [0]) for each in times.values())
    return [
        f"{workload.name}, {hz} Hz",
        f"{ours / 1000:.2f} us",
        f"{totals['frames'] / totals['samples']:.1f}",
        f"{floor_ns / 1000:.2f} us" if floor_ns else "no such build",
        floor_frames.strip(),
        f"{ours / floor_ns:.2f}x" if floor_ns else "",
        f"{peer_ns / 1000:.2f} us" if peer_ns else "peer absent",
        f"{peer_ns / ours:.2f}x" if peer_ns else "",
    ]


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("tools/bench walk", description=__doc__)
    parser.add_argument("workloads", nargs="*", help="generated, clang, gcc, postgres")
    parser.add_argument("--hz", type=int, action="append")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--settle", type=float, default=2, help="seconds before the stretch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cc1plus", type=Path, help="GCC's, built with frame pointers")
    parser.add_argument("--postgres", type=Path, help="a prefix, built with frame pointers")
    parser.add_argument("--peer", help="a command that samples only {cgroup}, at {hz}")
    parser.add_argument("--peer-settle", type=float, default=8)
    options = parser.parse_args(arguments)

    harness.make("unspool", BASELINE, f"{BASELINE}.bpf.o")
    with tempfile.TemporaryDirectory() as name, sampling.bpf_statistics():
        folder = Path(name)
        gcc: Command = [options.cc1plus, "-quiet"] if options.cc1plus else ["g++", "-S"]
        makers: dict[str, Callable[[], Workload]] = {
            "generated": maze,
            "clang": lambda: compiler("clang", folder, ["clang++-16", "-w", "-S"], False),
            "gcc": lambda: compiler("gcc", folder, gcc, bool(options.cc1plus)),
            "postgres": lambda: postgres(folder, options.postgres),
        }
        workloads = [makers[each]() for each in options.workloads or makers]
        harness.print_table(
            f"BPF time for each sample (median of {options.rounds})",
            ["", "unspool", "Frames", "Frame pointers", "Frames", "Cost", "Peer", "Speed"],
            [
                measure(each, hz, folder, options)
                for each in workloads
                for hz in options.hz or (997, 99)
            ],
        )
