"""Judges the walker at every instruction of many programs: [MILLIONS] [NAME_PART...]."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import harness

PROGRAMS = harness.ROOT / "tests/programs"
LEVELS = ["-O0", "-O2", "-Os", "-O2 -flto"]
FOREVER = "1000000"
LICENSE = "/usr/share/common-licenses/GPL-3"
WHOLE = ("right", "right-guessed", "in-flight")
WRONG = ("wrong", "wrong-guessed", "modes-differ")
BUILT = ("gauntlet", "throws", "requests", "fibers")
# Each has a hand-written switch of its own, and leaves by longjmp or by unwinding its own frames.
RUBY_FIBERS = """loop do
  words = Enumerator.new { |out| 30.times { |i| out << (i % 10 == 9 ? "x" : (i * 37).to_s) } }
  loop { text = words.next; (Integer(text).digits.sort.join rescue nil) }
end"""
PHP_FIBERS = """while (true) {
  $words = new Fiber(fn() => array_map(fn($i) => Fiber::suspend("[$i, 2]"), range(1, 30)));
  for ($text = $words->start(); !$words->isTerminated(); $text = $words->resume())
    try { json_decode(rand(0, 9) ? $text : "[", flags: JSON_THROW_ON_ERROR); } catch (Exception) {}
}"""

# Verdict, file and address; the last two are empty for a whole stack.
Findings = Counter[tuple[str, str, str]]


@dataclass(frozen=True)
class Subject:
    name: str
    command: list[str]
    compile: list[str] | None = None  # then the command is the compiled program's arguments
    shares: int = 1  # of the instructions; more for a program that is slow to start


def compiled(compiler: str, source: str, *arguments: str) -> Subject:
    command = [*compiler.split(), str(PROGRAMS / source)]
    return Subject(f"{source}: {compiler}", list(arguments), command)


def subjects() -> list[Subject]:
    c_compilers = [f"{cc} {level}" for cc in ("gcc", "clang-16 -fuse-ld=lld") for level in LEVELS]
    c_compilers += ["gcc -O2 -static", "musl-gcc -O2 -static", "musl-gcc -Os"]
    c_compilers += [f"{cc} -O2 -fno-asynchronous-unwind-tables" for cc in ("gcc", "clang-16")]
    cxx_compilers = [
        f"{cxx} {level} -static-libstdc++"
        for cxx in ("g++", "clang++-16 -fuse-ld=lld")
        for level in LEVELS
    ]
    rust_flags = ["-Copt-level=0", "-O", "-Copt-level=s", "-O -Clto"]
    stock = [
        ["sort", LICENSE],
        ["grep", "-Ei", "(free|copy)[a-z]* +[a-z]+", LICENSE],
        ["sed", "-E", "s/([a-z]+) ([a-z]+)/\\2 \\1/g", LICENSE],
        ["ls", "-lR", "/usr/share/doc"],
        ["xz", "-0c", LICENSE],
        ["dash", "-c", "trap : USR1; while :; do kill -USR1 $$; x=$(echo a); /bin/true; done"],
        ["perl", "-e", "eval { die join '', sort map { $_ * 7 } 1..9 } while 1"],
        ["/usr/bin/python3", "-IS", "-c", "pass"],
    ]
    return [
        *(compiled(f"{cc} -D_GNU_SOURCE", "gauntlet.c", FOREVER, "spawn") for cc in c_compilers),
        *(compiled(cxx, "throws.cc", FOREVER, "2000") for cxx in cxx_compilers),
        *(compiled(f"{cxx} -O2", "requests.cc", FOREVER) for cxx in ("g++", "clang++-16")),
        *(compiled(f"{cc} -D_GNU_SOURCE", "fibers.c", FOREVER) for cc in ("gcc", "clang-16 -O2")),
        *(Subject(name, [str(harness.BUILD / "tests/programs" / name), FOREVER]) for name in BUILT),
        Subject("ruby", ["ruby", "--disable-gems", "-e", RUBY_FIBERS], shares=5),
        Subject("php", ["php", "-n", "-r", PHP_FIBERS], shares=4),
        *(compiled(f"rustc {flags}", "words.rs", FOREVER) for flags in rust_flags),
        *(
            Subject(name, [str(harness.BUILD / "tests/programs/assembly_libraries"), name, FOREVER])
            for name in ("openssl", "gmp", "zstd")
        ),
        *(Subject(Path(command[0]).name, command) for command in stock),
    ]


def is_installed(subject: Subject) -> bool:
    found = shutil.which((subject.compile or subject.command)[0])
    if not found:
        print(f"{subject.name}: not installed", file=sys.stderr)
    return bool(found)


def judge(subject: Subject, share: int, folder: Path) -> Findings:
    findings: Findings = Counter()
    folder.mkdir()
    command, results = subject.command, folder / "results"
    if subject.compile:
        subprocess.run([*subject.compile, "-o", folder / "subject"], check=True)
        command = [str(folder / "subject"), *command]
    while (left := share * subject.shares - findings.total()) > 0:
        oracle = [str(harness.BUILD / "oracle"), "--limit", str(left), str(results)]
        subprocess.run([*oracle, *command], stdout=subprocess.DEVNULL, check=True)
        for line in results.read_text().splitlines():
            verdict, count, path, address, *_ = [*line.split("\t"), "", ""]
            if verdict != "stepped":
                findings[verdict, path, address] += int(count)
    named = by_function(findings)
    print(subject.name, *summary(named), sep="\t", file=sys.stderr, flush=True)
    return named


def by_function(findings: Findings) -> Findings:
    named: Findings = Counter()
    for path in {path for _, path, _ in findings}:
        places = [key for key in findings if key[1] == path]
        names = [address for _, _, address in places]
        if path.startswith("/"):
            output = subprocess.check_output([harness.UNSPOOL, "addr2line", "-e", path, *names])
            names = [block.splitlines()[-2] for block in ("\n" + output.decode()).split("\n0x")[1:]]
        for place, name in zip(places, names, strict=True):
            named[place[0], Path(path).name, name] += findings[place]
    return named


def summary(findings: Findings) -> list[str]:
    def total(*verdicts: str) -> int:
        return sum(count for key, count in findings.items() if key[0] in verdicts)

    counts = [f"{total(verdict):,}" for verdict in ("right-guessed", "in-flight", *WRONG)]
    return [f"{findings.total():,}", f"{total(*WHOLE) / findings.total():.3%}", *counts]


def run(arguments: list[str]) -> None:
    # A guest cannot build.
    if "UNSPOOL_GUEST" not in os.environ:
        programs = (f"tests/programs/{name}" for name in (*BUILT, "assembly_libraries"))
        harness.make("unspool", "oracle", *programs)
    millions, *parts = arguments or ["50"]
    chosen = [each for each in subjects() if not parts or any(p in each.name for p in parts)]
    chosen = list(filter(is_installed, chosen))
    share = int(float(millions) * 1e6 / sum(each.shares for each in chosen)) + 1
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        folders = [Path(folder, str(number)) for number in range(len(chosen))]
        results = list(pool.map(judge, chosen, [share] * len(chosen), folders))

    everything: Findings = sum(results, Counter())
    rows = [[each.name, *summary(one)] for each, one in zip(chosen, results, strict=True)]
    header = ["", "Instructions", "Whole and right", "guessed", "in flight", *WRONG]
    harness.print_table("Verdicts", header, [*rows, ["all", *summary(everything)]])
    rest = [(key, count) for key, count in everything.most_common() if key[0] not in WHOLE]
    harness.print_table(
        "Where stacks are wrong or end early",
        ["Last right frame", "Verdict", "Instructions"],
        [[f"{name} ({file})", verdict, f"{count:,}"] for (verdict, file, name), count in rest[:40]],
    )
    if any(verdict in ("wrong", "modes-differ") for verdict, _, _ in everything):
        sys.exit("some wrong frames were reported as certain")
