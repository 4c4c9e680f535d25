"""The share of live stacks that are complete, on hard programs and a cold cache: [NAME...]."""

import os
import subprocess
import tempfile
from pathlib import Path

from . import harness, storm
from .completeness_runtimes import RUNTIMES, Workload
from .harness import Command

PYTHON = """
import decimal, hashlib, json, re, time, zlib
while time.process_time() < 3:
    text = json.dumps([{"n": n, "root": str(decimal.Decimal(n).sqrt())} for n in range(2000)])
    sorted(json.loads(text), key=lambda row: re.sub(r"\\d", "x", row["root"]))
    hashlib.sha256(zlib.compress(text.encode())).digest()
"""
MUSL = """
#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
static int order(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }
int main(void) {
    while (clock() < 3 * CLOCKS_PER_SEC) {
        regex_t pattern;
        char *lines[500], text[99];
        regcomp(&pattern, "([0-9]+)[.](1|2)+", REG_EXTENDED);
        for (int i = 0; i < 500; i++) {
            snprintf(text, sizeof(text), "%g %x", pow(rand(), sin(i)), i);
            lines[i] = strdup(text);
        }
        qsort(lines, 500, sizeof(*lines), order);
        for (int i = 0; i < 500; free(lines[i++]))
            printf("%d %f\\n", regexec(&pattern, lines[i], 0, 0, 0), strtod(lines[i], 0));
        regfree(&pattern);
    }
}
"""


def openssl(*arguments: str) -> Workload:
    return lambda _: harness.peer("openssl", "speed", "-seconds", "2", "-bytes", "8192", *arguments)


def postgres(folder: Path) -> Command | None:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    data = folder / "postgres"
    data.mkdir()
    folder.chmod(0o755)
    os.chown(data, 65534, 65534)
    script = f"""export PATH={programs}:$PATH PGHOST={data} PGDATABASE=postgres; cd {data}
        initdb -N cluster; pg_ctl -D cluster -o "-k {data} -h '' -F" start
        trap 'pg_ctl -D cluster stop' EXIT; pgbench -i; pgbench -n -c 4 -t 1500"""
    nobody = ["--reuid", "65534", "--regid", "65534", "--clear-groups"]
    return ["setpriv", *nobody, "sh", "-ec", script] if programs else None


def rust(folder: Path) -> Command | None:
    compiler = harness.peer("rustc", "-O", harness.ROOT / "tests/programs/words.rs")
    if compiler:
        subprocess.run([*compiler, "-o", folder / "words"], check=True)
    return compiler and [folder / "words", "100000"]


def go(_: Path) -> Command | None:
    if not harness.peer("go"):
        return None
    harness.make("tests/programs/gostacks")
    workloads = ["callbacks", "thread", "calls", "allocate", "clock", "yield", "fault", "preempt"]
    return [harness.BUILD / "tests/programs/gostacks", "400", *workloads]


def musl(folder: Path) -> Command | None:
    compiler = harness.peer("musl-gcc", "-O2", "-static", "-s", "-xc", "-", "-o", folder / "musl")
    if compiler:
        subprocess.run(compiler, input=MUSL.encode(), check=True)
    return compiler and [folder / "musl"]


def short_processes(folder: Path) -> Command:
    harness.make("tests/programs/life")
    return storm.storm_command(3000, storm.build_programs(folder))


WORKLOADS: dict[str, Workload] = {
    "sha512": openssl("sha512"),
    "rsa": openssl("rsa2048"),
    "aes-gcm": openssl("-evp", "aes-256-gcm"),
    "python": lambda _: ["/usr/bin/python3", "-c", PYTHON],
    "postgres": postgres,
    "zstd": lambda _: harness.peer("zstd", "-b3", "-i1", harness.UNSPOOL),
    "rust": rust,
    "go": go,
    "musl": musl,
    "storm": short_processes,
    **RUNTIMES,
}


def row(name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = WORKLOADS[name](Path(folder))
        if not command:
            return [name, "skipped: not installed"]
        stats = storm.record(Path(folder), command, "--names-only").stats
    walked = stats["samples"] - stats["kernel_only"]
    stops = ", ".join(f"{reason} {count}" for reason, count in stats["stops"].items() if count)
    shares = [f"{stats[key] / walked:.2%}" for key in ("complete", "guessed")]
    return [name, f"{walked:,}", *shares, str(stats["lost"]), stops]


def run(arguments: list[str]) -> None:
    harness.make("unspool")
    header = ["", "User stacks", "Complete", "Guessed", "Lost", "Stops"]
    harness.print_table("Complete stacks", header, map(row, arguments or WORKLOADS))
