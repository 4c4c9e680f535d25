"""Building and reading the ELF files that the tests of names need."""

import re
import subprocess
from pathlib import Path

from harness import ROOT, program, tool, unspool

INLINED = ROOT / "tests/programs/inlined.cc"


def run(name, *arguments, **options):
    command = [tool(name), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def build_inlined(folder, compiler, *flags):
    """inlined.cc as two units."""
    for unit, more in (("first.o", []), ("second.o", ["-DSECOND_UNIT"])):
        run(compiler, "-O2", "-g", *flags, *more, "-c", INLINED, "-o", unit, cwd=folder)
    run(compiler, "-O2", "-g", *flags, "first.o", "second.o", "-o", "inlined", cwd=folder)
    return folder / "inlined"


def build_c(path, source, *flags, compiler="gcc"):
    run(compiler, "-O2", "-x", "c", "-", "-o", path, *flags, input=source)
    return path


def split_off_debug(folder, source=None):
    """A stripped `inlined` and its debug file, each in a folder of its own."""
    stripped, debug = folder / "bin/inlined", folder / "debug/inlined.debug"
    stripped.parent.mkdir()
    debug.parent.mkdir()
    run("objcopy", "--only-keep-debug", source or program("inlined"), debug)
    run("objcopy", "--strip-all", source or program("inlined"), stripped)
    return stripped, debug


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "--notes", path))[1]


def functions(path):
    """Each sized function's addresses, by its symbol."""
    rows = (line.split() for line in run("readelf", "--syms", "--wide", path).splitlines())
    return {
        row[7]: range(int(row[1], 16), int(row[1], 16) + int(row[2], 0))
        for row in rows
        if len(row) >= 8 and row[3] in ("FUNC", "IFUNC") and row[6] != "UND" and row[2] != "0"
    }


def function(path, part):
    """The addresses of the first function whose symbol holds some text."""
    return next(span for name, span in functions(path).items() if part in name and "." not in name)


def source_line(comment, source=INLINED):
    """`file:N` for the line that ends with a comment."""
    lines = source.read_text().splitlines()
    return f"{source}:{next(i for i, line in enumerate(lines, 1) if line.endswith(comment))}"


def parse_answers(text):
    """For each address, a (function, place) for each frame."""
    text = re.sub(r" \(discriminator \d+\)", "", text)
    blocks = (block.splitlines() for block in re.split(r"(?m)^0x[0-9a-f]+\n", text)[1:])
    return [list(zip(lines[::2], lines[1::2], strict=True)) for lines in blocks]


def listing(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def addr2line(path: Path, addresses, *options, complaint=""):
    """The answers. Its messages must hold the complaint, or be empty if there is none."""
    cache = path.parent / "cache"
    result = unspool(
        "addr2line", "--cache-dir", cache, *options, "-e", path, input=listing(addresses)
    )
    assert complaint in result.stderr if complaint else result.stderr == "", result.stderr
    return parse_answers(result.stdout)


def names(path, addresses, *options, **keywords):
    return [frames[-1][0] for frames in addr2line(path, addresses, *options, **keywords)]
