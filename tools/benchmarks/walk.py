"""BPF time for each sample, beside the kernel's frame-pointer walk and the OpenTelemetry profiler.

Each profiler samples the same workload, which keeps every CPU busy in a cgroup. Its BPF run time
over a steady stretch is divided by the samples due in that stretch: the cgroup's CPU time x rate.
The frame-pointer walk needs the program to have been built with frame pointers.
"""

import argparse
import functools
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from . import harness, sampling, scatter
from .harness import BUILD, UNSPOOL, Command

BASELINE = "tools/benchmarks/frame_pointers/baseline"
SOURCE = """#include <regex>
template <int N> struct traits : std::regex_traits<char> {};
template <int N> int count(const char *text) {
    int found = std::regex_search(text, std::basic_regex<char, traits<N>>(text));
    if constexpr (N > 1) found += count<N - 1>(text);
    return found;
}
int main(int, char **arguments) { return count<COPIES>(arguments[1]); }
"""
GO_FUNCTION = """func FN(words []string, seen map[string]int) (found []int) {
    for i, word := range words {
        switch seen[word + "N"] += i; len(word) % 3 {
        case 0: found = append(found, seen[word] * N)
        case 1: defer func() { delete(seen, word[1:]) }()
        }
    }
    return
}
"""
SCRIPT_FRAMES = 30
# The interpreter, the script's start, a function that calls another, and the leaf with a loop.
SCRIPTS = {
    "python": (
        "/usr/bin/python3",
        "",
        "def {name}():\n    return {callee}() + 1\n",
        "def {name}():\n    return sum([len(str(i)) for i in range(5000)])\n"
        "while True:\n    f0()\n",
    ),
    "ruby": (
        "/usr/bin/ruby",
        "",
        "def {name} = {callee} + 1\n",
        # Under a C method that calls a block, the peer loses the outer frames.
        "def {name}\n  i = n = 0\n  n += (i += 1) % 7 while i < 5000\n  n\nend\nf0 while true\n",
    ),
    "php": (
        "/usr/bin/php",
        "<?php\n",
        "function {name}() {{ return {callee}() + 1; }}\n",
        'function {name}() {{ for ($i = $n = 0; $i < 5000; $i++) $n += strlen("$i");'
        " return $n; }}\nwhile (true) f0();\n",
    ),
    "node": (
        "node",
        # The peer loses the functions that are inlined into the leaf.
        'require("v8").setFlagsFromString("--no-turbo-inlining --no-maglev-inlining");\n',
        "function {name}() {{ return {callee}() + 1; }}\n",
        "function {name}() {{ let n = 0; for (let i = 0; i < 50000; i++) n += i % 7; return n; }}\n"
        "while (true) f0();\n",
    ),
}
JAVA_SOURCE = """class Chain {
    static volatile int count = 5000;
    %s
    static int f%d() { int n = 0; for (int i = 0; i < count; i++) n += i %% 7; return n; }
    public static void main(String[] arguments) { while (true) f0(); }
}
"""
JAVA_FLAGS = {"java": "-XX:-Inline", "java-interpreted": "-Xint"}
# Twenty programs that never end. The scheduler gives them turns.
TURNS = [
    *(f"{name} </dev/urandom" for name in ("gzip", "xz", "bzip2", "zstd -19 -c", "od", "base32")),
    *(f"{name} </dev/zero" for name in ("md5sum", "sha512sum", "b2sum", "wc")),
    "seq -f %g 1e99",
    "shuf -r -i 1-999999",
    "openssl speed -seconds 999 rsa2048",
    "awk 'BEGIN { for (;;) seen[sprintf(\"%d\", i++ % 9999)]++ }'",
    "perl -e '$seen{$i++ % 9999} = join(\",\", sort 1..50) while 1'",
    "bash -c 'f() { x=${1//1/2}; }; while :; do f $RANDOM; done'",
    "dash -c 'while :; do x=$((x + 1)); done'",
    "echo | sed ':a; s/x*/xx/; ba'",
    "/usr/bin/python3 -c 'import json\nwhile 1: json.loads(json.dumps([{}] * 99))'",
    "/usr/bin/php -r 'while (1) md5(serialize(range(1, 99)));'",
]
# Enough that one compiler process outlasts the stretch: the peer drops a new process's samples.
LONG_COMPILE_COPIES = 6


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


def scattered(folder: Path) -> Workload:
    plain = scatter.build(folder / "scatter")
    with_frame_pointers = scatter.build(folder / "scatter-fp", "-fno-omit-frame-pointer")
    return Workload("scattered", on_each_cpu([plain]), on_each_cpu([with_frame_pointers]))


def turns() -> Workload:
    return Workload("turns", "".join(f"{command} & " for command in TURNS) + "wait", None)


def clang_command(copies: int, folder: Path) -> Command:
    source = folder / "input.ii"
    preprocess: Command = ["clang++-16", "-E", f"-DCOPIES={copies}", "-xc++", "-o", source, "-"]
    subprocess.run(preprocess, input=SOURCE.encode(), check=True)
    return ["clang++-16", "-w", "-S", "-O2", source, "-o", os.devnull]


def clang(folder: Path) -> Workload:
    return Workload("clang", on_each_cpu(clang_command(LONG_COMPILE_COPIES, folder)), None)


def go_compiler(folder: Path) -> Workload:
    """A stock compiler that keeps frame pointers."""
    source = folder / "input.go"
    source.write_text(
        "package p\n" + "".join(GO_FUNCTION.replace("N", str(n)) for n in range(12_000))
    )
    tools = subprocess.check_output(["go", "env", "GOTOOLDIR"], text=True).strip()
    command = on_each_cpu([f"{tools}/compile", "-p", "p", "-o", os.devnull, source])
    return Workload("go", command, command)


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


def script(language: str, folder: Path, interpreter: str | None = None) -> Workload:
    """An interpreter, by default Debian's, under a chain of distinct functions."""
    default, start, function, leaf = SCRIPTS[language]
    callers = (function.format(name=f"f{i}", callee=f"f{i + 1}") for i in range(SCRIPT_FRAMES - 1))
    path = folder / f"chain-{language}"
    path.write_text(start + "".join(callers) + leaf.format(name=f"f{SCRIPT_FRAMES - 1}"))
    return Workload(language, on_each_cpu([interpreter or default, path]), None)


def jvm(name: str, folder: Path, java: str) -> Workload:
    """The same chain, with no inlining, so that every profiler finds the same frames."""
    last = SCRIPT_FRAMES - 1
    callers = "".join(f"static int f{i}() {{ return f{i + 1}() + 1; }}\n" for i in range(last))
    (folder / "Chain.java").write_text(JAVA_SOURCE % (callers, last))
    subprocess.run(["javac", "--release", "8", "-nowarn", folder / "Chain.java"], check=True)
    return Workload(name, on_each_cpu([java, JAVA_FLAGS[name], "-cp", folder, "Chain"]), None)


def sample_ns(
    profiler: str, workload: str, hz: int, options: argparse.Namespace
) -> tuple[float, str]:
    """The BPF time for each sample, and what the profiler printed."""
    with sampling.new_cgroup() as cgroup:
        command = shlex.split(profiler.format(cgroup=cgroup, hz=hz))
        process = subprocess.Popen(command, stdout=PIPE, stderr=DEVNULL, text=True)
        while not sampling.has_perf_event(process.pid):
            if process.poll() is not None:
                sys.exit(f"failed: {shlex.join(command)}")
            time.sleep(0.1)
        shell = sampling.in_cgroup(cgroup, ["sh", "-c", workload])
        target = subprocess.Popen(shell, stdout=DEVNULL, stderr=DEVNULL)
        time.sleep(options.settle)
        bpf_ns, cpu = -sampling.sampling_ns(process.pid), -sampling.cpu_seconds(cgroup)
        time.sleep(options.seconds)
        bpf_ns += sampling.sampling_ns(process.pid)
        cpu += sampling.cpu_seconds(cgroup)
        output = sampling.interrupt(process)
    target.wait()
    return bpf_ns / (cpu * hz), output


def measure(workload: Workload, hz: int, folder: Path, options: argparse.Namespace) -> list[str]:
    stats = folder / "stats.json"
    record = f"record --names-only -o {folder}/capture -F {{hz}} --cgroup {{cgroup}}"
    contenders = [
        (f"{UNSPOOL} {record} --stats {stats}", workload.plain),
        (
            f"{BUILD / BASELINE} {BUILD / BASELINE}.bpf.o {{cgroup}} {{hz}}",
            workload.with_frame_pointers,
        ),
        (options.peer, workload.plain),
        (options.baseline and f"{options.baseline} {record}", workload.plain),
    ]
    rounds = [
        [
            sample_ns(profiler, target, hz, options) if profiler and target else (0, "")
            for profiler, target in contenders
        ]
        for _ in range(options.rounds)
    ]
    ours, floor_ns, peer_ns, baseline_ns = (
        statistics.median(each[i][0] for each in rounds) for i in range(len(contenders))
    )
    floor_frames = rounds[-1][1][1]
    totals = json.loads(stats.read_text())
    return [
        f"{workload.name}, {hz} Hz",
        f"{ours / 1000:.2f} us",
        f"{totals['frames'] / totals['samples']:.1f}",
        f"{floor_ns / 1000:.2f} us" if floor_ns else "no such build",
        floor_frames.strip(),
        f"{ours / floor_ns:.2f}x" if floor_ns else "",
        f"{peer_ns / 1000:.2f} us" if peer_ns else "peer absent",
        f"{peer_ns / ours:.2f}x" if peer_ns else "",
        f"{ours / baseline_ns:.2f}x" if baseline_ns else "",
    ]


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("tools/bench walk", description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        help="generated, scattered, turns, clang, go, postgres, python, ruby, php, node, java, "
        "java-interpreted",
    )
    parser.add_argument("--hz", type=int, action="append")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--settle", type=float, default=4, help="seconds before the stretch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--postgres", type=Path, help="a prefix, built with frame pointers")
    parser.add_argument("--peer", help="a command that samples only {cgroup}, at {hz}")
    parser.add_argument("--baseline", help="another build of unspool, to run beside this one")
    for language in SCRIPTS:
        parser.add_argument(f"--{language}", metavar="PATH", help="in place of Debian's")
    parser.add_argument("--java", metavar="PATH", default="java", help="in place of Debian's")
    options = parser.parse_args(arguments)

    harness.make("unspool", BASELINE, f"{BASELINE}.bpf.o")
    with tempfile.TemporaryDirectory() as name, sampling.bpf_statistics():
        folder = Path(name)
        makers: dict[str, Callable[[], Workload]] = {
            "generated": maze,
            "scattered": lambda: scattered(folder),
            "turns": turns,
            "clang": lambda: clang(folder),
            "go": lambda: go_compiler(folder),
            "postgres": lambda: postgres(folder, options.postgres),
            **{
                name: functools.partial(script, name, folder, getattr(options, name))
                for name in SCRIPTS
            },
            **{name: functools.partial(jvm, name, folder, options.java) for name in JAVA_FLAGS},
        }
        workloads = [makers[each]() for each in options.workloads or makers]
        harness.print_table(
            f"BPF time for each sample (median of {options.rounds})",
            [
                "",
                "unspool",
                "Frames",
                "Frame pointers",
                "Frames",
                "Cost",
                "Peer",
                "Speed",
                "Cost over baseline",
            ],
            [
                measure(each, hz, folder, options)
                for each in workloads
                for hz in options.hz or (997, 99)
            ],
        )
