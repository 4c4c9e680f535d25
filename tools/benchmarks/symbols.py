"""addr2line's speed, memory and answers beside llvm-symbolizer, on large debug files."""

import argparse
import random
import re
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from . import harness

# Their debug files come with Debian's python3.11-dbg and ceph-osd-dbg.
DEFAULT_PROGRAMS = [Path("/usr/bin/python3.11"), Path("/usr/bin/ceph-osd")]
RANDOM_ADDRESSES = 2000

Frames = list[tuple[str, str]]


@dataclass(frozen=True)
class Function:
    start: int
    size: int


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def debug_file_of(program: Path) -> Path | None:
    """The file that holds a program's DWARF, which may be the program."""
    if not program.exists():
        return None
    headers = output_of("readelf", "--notes", "--sections", "--wide", program)
    if ".debug_info" in headers:
        return program
    build_id = re.search(r"Build ID: (..)(\w+)", headers)
    found = build_id and Path("/usr/lib/debug/.build-id", build_id[1], f"{build_id[2]}.debug")
    return found if found and found.exists() else None


def read_functions(debug_file: Path) -> tuple[list[Function], dict[str, set[int]]]:
    """The functions of the symbol table, and the addresses that each name has."""
    sizes: dict[int, int] = {}
    addresses: dict[str, set[int]] = defaultdict(set)
    for line in output_of("readelf", "--syms", "--wide", debug_file).splitlines():
        fields = line.split()
        if len(fields) >= 8 and fields[3] == "FUNC" and fields[6] != "UND" and fields[2] != "0":
            sizes[int(fields[1], 16)] = int(fields[2], 0)
            addresses[fields[7].partition("@")[0]].add(int(fields[1], 16))
    return [Function(*item) for item in sorted(sizes.items())], addresses


def address_lists(functions: list[Function]) -> dict[str, list[int]]:
    generator = random.Random(1)
    every = [function.start + generator.randrange(function.size) for function in functions]
    chosen = generator.choices(functions, [f.size for f in functions], k=RANDOM_ADDRESSES)
    return {
        "every function, sorted": every,
        "every function, shuffled": generator.sample(every, len(every)),
        "random addresses": [f.start + generator.randrange(f.size) for f in chosen],
    }


def write_addresses(path: Path, addresses: list[int]) -> None:
    path.write_text("".join(f"{address:#x}\n" for address in addresses))


def read_answers(path: Path) -> list[Frames]:
    text = re.sub(r" \(discriminator \d+\)", "", path.read_text(errors="replace"))
    blocks = (block.splitlines() for block in re.split(r"(?m)^0x[0-9a-f]+\n", text)[1:])
    return [list(zip(lines[::2], lines[1::2], strict=True)) for lines in blocks]


def verdict(ours: Frames, theirs: Frames, addresses: dict[str, set[int]]) -> str:
    if ours == theirs:
        return "the same"
    if len(ours) != len(theirs):
        return "DIFFERENT: the number of frames"
    if len(ours) == 1 and ours[0][1] == "??:0" and re.fullmatch(r"[^/]*:0", theirs[0][1]):
        return "no line in either; llvm takes a file name from the symbol table"
    if [place for _, place in ours] != [place for _, place in theirs]:
        return "DIFFERENT: a file or line"
    symbol = ours[-1][0]
    if symbol != theirs[-1][0] and not addresses[symbol] & addresses[theirs[-1][0]]:
        return "DIFFERENT: a function"
    if ours[:-1] == theirs[:-1]:
        return "the same, by another symbol at the same address"
    pairs = zip(ours[:-1], theirs[:-1], strict=True)
    if all(a == b or (a[0] == symbol and not b[0].startswith("_Z")) for a, b in pairs):
        return "the same, inlined into itself: llvm has only its plain name"
    return "DIFFERENT: a function"


def compare_answers(
    commands: list[harness.Command], listing: Path, addresses: dict[str, set[int]]
) -> None:
    """Compares mangled names, because the two demanglers space their text differently."""
    answers = []
    for command in commands:
        harness.measure([*command, "--no-demangle"], listing, listing.with_suffix(".out"))
        answers.append(read_answers(listing.with_suffix(".out")))
    verdicts = [verdict(ours, theirs, addresses) for ours, theirs in zip(*answers, strict=True)]
    asked = listing.read_text().split()
    rows = (
        [name, str(count), f"{count / len(verdicts):.3%}", asked[verdicts.index(name)]]
        for name, count in Counter(verdicts).most_common()
    )
    harness.print_table("Every frame's answer", ["", "Addresses", "Share", "The first"], rows)


def print_footprint(cache: Path, debug_file: Path) -> None:
    files = list(cache.iterdir())
    resident = output_of("fincore", "--bytes", "--noheadings", "--output=RES", *files).split()
    figures = {
        "the debug file": debug_file.stat().st_size,
        "unspool's cache, on disk": sum(file.stat().st_blocks * 512 for file in files),
        "unspool's cache, in the page cache": sum(map(int, resident)),
    }
    rows = ([name, f"{size / harness.MIB:.1f} MiB"] for name, size in figures.items())
    harness.print_table("Beside the processes' memory", ["", "Size"], rows)


def measure_file(name: str, debug_file: Path, options: argparse.Namespace, folder: Path) -> None:
    cache, listing = folder / "cache", folder / "addresses"
    ours: harness.Command = [harness.UNSPOOL, "addr2line", "--cache-dir", cache, "-e", debug_file]
    theirs = harness.peer(options.peer, "--output-style=GNU", "-a", "-i", "-e", debug_file)
    functions, addresses = read_functions(debug_file)
    lists = address_lists(functions)
    for title, chosen in lists.items():
        write_addresses(listing, chosen)
        cold, warm, peer = [], [], []
        for _ in range(options.runs):
            shutil.rmtree(cache, ignore_errors=True)
            cold.append(harness.measure(ours, listing))
            warm.append(harness.measure(ours, listing))
            peer += [harness.measure(theirs, listing)] if theirs else []
        costs = {
            "unspool, no cache": harness.median(cold),
            "unspool, second run": harness.median(warm),
            "llvm-symbolizer": harness.median(peer) if peer else None,
        }
        harness.print_costs(f"{name}: {title} ({len(chosen)}; median of {options.runs})", costs)
    print_footprint(cache, debug_file)
    if theirs:
        everything = sorted({address for chosen in lists.values() for address in chosen})
        write_addresses(listing, everything)
        compare_answers([ours, theirs], listing, addresses)


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="tools/bench symbols", description=__doc__)
    parser.add_argument("programs", nargs="*", type=Path, default=DEFAULT_PROGRAMS)
    parser.add_argument("--peer", default="llvm-symbolizer-19")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args(arguments)
    for program in options.programs:
        debug_file = debug_file_of(program)
        if not debug_file:
            print(f"\n{program}: skipped, because it or its debug file is not installed")
            continue
        # The cache belongs on a disk, which /tmp may not be.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            measure_file(program.name, debug_file, options, Path(folder))
