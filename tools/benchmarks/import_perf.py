"""`unspool import` beside `perf script` and `samply import`, on a storm and large programs."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from . import harness, scale_loads, storm

SOURCE = """
#include <regex>
#include <string>
bool match(const std::string &text, const std::wstring &wide)
{
    return std::regex_search(text, std::regex("a+b")) &&
           std::regex_match(wide, std::wregex(L"c|d"));
}
"""
SCRIPT = """
for (let i = 0; i < 12; i++) {
    const rows = Array.from({length: 20000}, (_, j) => ({key: "k" + j, values: [j, i]}));
    JSON.parse(JSON.stringify(rows)).sort((a, b) => (a.key < b.key ? -1 : 1));
}
"""


def large_programs(folder: Path) -> dict[str, harness.Command]:
    (folder / "regex.cc").write_text(SOURCE)
    return {
        "clang++-16": ["clang++-16", "-O2", "-S", "-o", "-", folder / "regex.cc"],
        "rustc": ["rustc", "-O", "-o", folder / "words", harness.ROOT / "tests/programs/words.rs"],
        "node": ["node", "-e", SCRIPT],
        "chromium": ["sh", "-c", 'echo | "$@"', "sh", *scale_loads.chromium(folder)],
    }


def complete_row(name: str, totals: dict[str, int]) -> list[str]:
    return [name, f"{totals['samples']:,}", f"{totals['complete']:,}"]


def compare(title: str, folder: Path, samply: str) -> None:
    data, stats, cache = folder / "perf.data", folder / "stats", folder / "cache"
    start: harness.Command = [harness.UNSPOOL, "import", "-q", data, "-o", folder / "capture"]
    same_work: harness.Command = [*start, "--names-only", "--stats", stats, "--cache-dir"]
    save: harness.Command = ["import", data, "--save-only", "-o", folder / "samply.json"]
    harness.measure([*start, "--cache-dir", folder / "warm"])
    harness.compare(
        f"{title}: {data.stat().st_size / harness.MIB:,.0f} MiB of perf.data",
        {
            "unspool --names-only, cold cache": [*same_work, cache],
            "unspool --names-only, warm cache": [*same_work, folder / "warm"],
            "unspool with lines, warm cache": [*start, "--cache-dir", folder / "warm"],
            "perf script --no-inline": storm.perf_script(data),
            "samply import, with names": harness.peer(samply, *save, "--unstable-presymbolicate"),
            "samply import, no names": harness.peer(samply, *save),
        },
        before_each=lambda: shutil.rmtree(cache, ignore_errors=True),
    )
    harness.measure(storm.perf_script(data), stdout=folder / "perf.txt")
    rows = [
        complete_row("unspool", json.loads(stats.read_text())),
        complete_row("perf", storm.count_perf_stacks(folder / "perf.txt")),
    ]
    harness.print_table(title, ["", "Samples", "Complete"], rows)
    data.unlink()


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="tools/bench import_perf", description=__doc__)
    parser.add_argument("--samply", default="samply", metavar="PATH")
    parser.add_argument("--processes", type=int, nargs="*", default=[3_000, 30_000])
    options = parser.parse_args(arguments)
    if not shutil.which("perf"):
        sys.exit("perf is needed to make the recordings")
    harness.make("unspool")
    os.environ["CCACHE_DISABLE"] = "1"

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = folder / "perf.data"
        programs = storm.build_programs(folder)
        for count in options.processes:
            # At a lower rate than its default, perf takes no sample in most of these processes.
            command = storm.storm_command(count, programs)
            harness.measure(storm.perf_record(data, command, "-F", "4000"))
            compare(f"{count:,} short processes", folder, options.samply)

        for program, command in large_programs(folder).items():
            if not shutil.which(program):
                print(f"\n{program} is absent")
                continue
            deep = ("--call-graph", "dwarf,65528", "-m", "32M")
            harness.measure(storm.perf_record(data, command, *deep))
            compare(program, folder, options.samply)
