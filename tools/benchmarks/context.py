"""What --context costs, in BPF time and in history. Needs root, and `tools/setup tracer`."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from .harness import BUILD, ROOT, UNSPOOL, Command, make, print_table
from .sampling import (
    bpf_statistics,
    cpu_seconds,
    has_perf_event,
    in_cgroup,
    interrupt,
    new_cgroup,
    sampling_ns,
)

PROGRAMS = BUILD / "tests/programs"
TRACER = Path(os.environ.get("UNSPOOL_DEV_CACHE", "/var/cache/unspool-dev")) / "tracer/bin/python"
OFFLINE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
WORKLOADS: dict[str, Command] = {
    "C, no context": [PROGRAMS / "chain", "1000"],
    "Go, labels": [PROGRAMS / "golabels", "100000000"],
    "Python, ddtrace": [
        *OFFLINE,
        TRACER,
        ROOT / "tests/programs/python/traced.py",
        "1000",
        "unnamed",
    ],
}
WARM_UP_SECONDS = 3
ROUNDS = 3
# An interval then has the samples of one busy CPU's minute at 19 Hz.
HISTORY_SAMPLES = 1140
HISTORY_SECONDS = 3


def sample_ns(cgroup: Path, folder: Path, *options: str) -> float:
    command: list[str | Path] = [
        UNSPOOL,
        "record",
        "--cgroup",
        cgroup,
        "-F",
        "9973",
        "--names-only",
        *options,
    ]
    command += ["--cache-dir", folder / "cache", "-o", folder / "capture.pb.gz"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as it:
        while not has_perf_event(it.pid) and it.poll() is None:
            time.sleep(0.01)
        time.sleep(0.2)
        start_ns, start_seconds = sampling_ns(it.pid), cpu_seconds(cgroup)
        time.sleep(0.6)
        spent_ns, samples = (
            sampling_ns(it.pid) - start_ns,
            9973 * (cpu_seconds(cgroup) - start_seconds),
        )
        interrupt(it)
    return spent_ns / samples


def interval_bytes(cgroup: Path, folder: Path, hz: int, context: str) -> int:
    state = Path(tempfile.mkdtemp(dir=folder))
    settings = (
        f"cgroup = {cgroup}\nfrequency = {hz}\ninterval = {HISTORY_SECONDS}\ncontext = {context}"
    )
    (state / "conf").write_text(settings)
    command: Command = [UNSPOOL, "agent", "--config", state / "conf", "--state-dir", state]
    with subprocess.Popen(
        [*command, "--cache-dir", folder / "cache"], stderr=subprocess.DEVNULL
    ) as agent:
        while len(saved := sorted(state.glob("intervals/*.pb.gz"))) < 2 and agent.poll() is None:
            time.sleep(0.1)
        agent.terminate()
    return saved[1].stat().st_size


def measure(command: Command, folder: Path) -> list[str]:
    with (
        new_cgroup() as cgroup,
        subprocess.Popen(in_cgroup(cgroup, command), stdout=subprocess.DEVNULL) as work,
    ):
        time.sleep(WARM_UP_SECONDS)
        rounds = [
            (sample_ns(cgroup, folder), sample_ns(cgroup, folder, "--context"))
            for _ in range(ROUNDS)
        ]
        start_seconds = cpu_seconds(cgroup)
        time.sleep(1)
        hz = round(HISTORY_SAMPLES / HISTORY_SECONDS / (cpu_seconds(cgroup) - start_seconds))
        sizes = [interval_bytes(cgroup, folder, hz, context) for context in ("no", "yes")]
        work.kill()
    return [f"{figure:,.0f}" for figure in (*map(median, zip(*rounds, strict=True)), *sizes)]


def run(_: list[str]) -> None:
    make("unspool", "tests/programs/chain", "tests/programs/golabels")
    with bpf_statistics(), tempfile.TemporaryDirectory() as folder:
        rows = [[name, *measure(command, Path(folder))] for name, command in WORKLOADS.items()]
    header = ["", "BPF ns a sample", "with context", "Bytes an interval", "with context"]
    print_table("The cost of context", header, rows)
