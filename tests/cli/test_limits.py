"""perf.data, perf maps, DWARF, symbols and address lists past their limits, under a cap.

Captures are in test_captures.py, and unwind information in test_table_limits.py.
"""

import json
import lzma
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
from elves import build_c, functions, parse_answers, run
from harness import capped, folded, program, refusal, running, tool, unspool
from perf_files import COMPRESSED, PerfData, framed

BILLION = 10**9
BASE = 0x7F0000000000
ANONYMOUS = Path("//anon")


@pytest.fixture
def importing(tmp_path, shared_cache):
    """The arguments that import some bytes into tmp_path/capture."""

    def arguments(content):
        (tmp_path / "perf.data").write_bytes(content)
        files = ["-o", tmp_path / "capture", "--stats", tmp_path / "stats"]
        return "import", "-q", tmp_path / "perf.data", *files, "--cache-dir", shared_cache

    return arguments


def one_sample(pid=7, *chain):
    data = PerfData()
    data.exec(1, pid, "app")
    data.map(2, pid, BASE, ANONYMOUS)
    data.sample(3, pid, *(chain or [BASE]))
    return data


def compressed(content):
    command = [tool("zstd"), "-c"]
    return subprocess.run(command, input=content, capture_output=True, check=True).stdout


@pytest.mark.parametrize("record", [one_sample().records[-1], b"\x80" * 0x8080], ids=len)
def test_a_zstd_bomb_is_cut_short_aloud(importing, record):
    """A billion samples, or hundreds of gigabytes of records of an unknown kind."""
    frame = compressed(record * ((16 << 20) // len(record)))
    data = one_sample()
    data.records += [framed(COMPRESSED, 0, frame * (60_000 // len(frame)))] * 200
    result = unspool(*importing(data.piped()), preexec_fn=capped())
    assert "it inflates to far more" in result.stderr


def test_forks_that_copy_a_billion_mappings_are_refused(importing):
    data = one_sample()
    for i in range(1, 50_000):
        data.map(4, 7, BASE + (i << 20), ANONYMOUS)
    for child in range(20_000):
        data.fork(5, 100 + child, 7)
    assert "mappings at once" in refusal(*importing(data.piped()), preexec_fn=capped(1024))


def test_a_header_that_claims_a_billion_events_is_refused(importing, tmp_path):
    content = bytearray(one_sample().save(tmp_path / "good").read_bytes())
    struct.pack_into("<Q", content, 32, 144 * BILLION)
    assert "list of events" in refusal(*importing(content), preexec_fn=capped())


def test_a_chain_that_claims_a_billion_frames_costs_only_its_sample(importing, tmp_path):
    data = one_sample()
    data.records.append(data.records[-1][:48] + struct.pack("<Q", BILLION) + bytes(16))
    assert "skipped 1 malformed" in unspool(*importing(data.piped()), preexec_fn=capped()).stderr
    assert json.loads((tmp_path / "stats").read_text())["samples"] == 1


def test_the_deepest_chain_that_a_record_holds_is_cut(importing, tmp_path):
    unspool(*importing(one_sample(7, *[BASE + 1] * 8000).piped()), preexec_fn=capped())
    (stack,) = folded(tmp_path / "capture")
    assert (stack.stop, len(stack.frames[1:])) == ("too-deep", 1024)


@pytest.fixture
def perf_map():
    path = Path(f"/tmp/perf-{6_000_000 + os.getpid()}.map")
    yield path, int(path.stem.removeprefix("perf-"))
    path.unlink()


def test_of_a_terabyte_of_perf_map_only_the_end_is_read(importing, tmp_path, perf_map):
    path, pid = perf_map
    with path.open("w") as file:
        file.write(f"{BASE:x} 10 early\n")
        file.seek(1 << 40)
        file.write(f"\n{BASE + 0x10:x} 10 {'late' * 10_000}\n")
    unspool(*importing(one_sample(pid, BASE + 0x18, BASE + 8).piped()), preexec_fn=capped())
    caller, leaf = folded(tmp_path / "capture")[0].frames[-2:]
    assert "unknown JIT code" in caller
    assert leaf.startswith("latelate")
    assert len(leaf) < 1024


def test_a_perf_map_whose_lines_all_cover_everything_gives_no_names(importing, tmp_path, perf_map):
    path, pid = perf_map
    path.write_text(f"{BASE:x} 100000 everything\n" * 100_000)
    data = one_sample(pid, *range(BASE + 1, BASE + 1001))
    unspool(*importing(data.piped()), preexec_fn=capped())
    assert "everything" not in "".join(folded(tmp_path / "capture")[0].frames)


def test_an_endless_line_of_addresses_is_refused(shared_cache):
    command = ["addr2line", "--cache-dir", shared_cache, "-e", program("chain")]
    with (
        open("/dev/zero", "rb") as zeros,
        running("tr", "\\0", "1", stdin=zeros, stdout=subprocess.PIPE) as ones,
    ):
        assert "too long" in refusal(*command, stdin=ones.stdout, preexec_fn=capped())


def look_up(path, address, complaint=""):
    command = ["addr2line", "--cache-dir", path.parent / "cache", "-e", path, hex(address)]
    result = unspool(*command, preexec_fn=capped())
    assert complaint in result.stderr if complaint else result.stderr == "", result.stderr
    return parse_answers(result.stdout)[0]


# One function, with room for more attributes, for what is inlined in it, and for its source files.
DWARF = """
.text
.type outer, %function
outer: .skip 16
.size outer, 16

.section .debug_abbrev
.byte 1, 0x11, 1, 0x11, 1, 0x12, 0x0b, 0x10, 0x17, 0, 0  // the unit: code and lines
.byte 2, 0x2e, 1, 0x11, 1, 0x12, 0x0b  // a function
.fill {attributes}, 2, 0x193f  // DW_AT_external, which takes no bytes
.byte 0, 0
.byte 3, 0x1d, 1, 0x11, 1, 0x12, 0x0b, 3, 8, 0x31, 0x13, 0, 0  // a call: code, name and origin
.byte 0

.section .debug_info
unit: .long 1f - 0f
0: .byte 5, 0, 1, 8, 0, 0, 0, 0
.byte 1; .quad outer; .byte 16; .long 0
.byte 2; .quad outer; .byte 16
call:
.rept {depth}
.byte 3; .quad outer; .byte 16; .asciz "inner"; .long call - unit
.endr
1:

.section .debug_line
.long 3f - 0f
0: .byte 5, 0, 8, 0; .long 2f - 1f
1: .byte 1, 1, 1, 0, 1, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1
.byte 0, 0  // no folders
.byte 1, 1, 8; .uleb128 {files}; .asciz "a.c", "a.c"
2: .byte 0, 9, 2; .quad outer; .byte 1, 2, 16, 0, 1, 1
3:

.section .debug_str
.skip {padding}
"""


def assemble_dwarf(folder, attributes=0, depth=1, files=2, padding=0):
    """The library, and its function's address. The first call is its own origin."""
    source = DWARF.format(attributes=attributes, depth=depth, files=files, padding=padding)
    flags = ["-shared", "-nostdlib", "-Wl,--compress-debug-sections=zlib", "-o", folder / "lib.so"]
    run("gcc", "-x", "assembler-with-cpp", "-", *flags, input=source)
    return folder / "lib.so", functions(folder / "lib.so")["outer"].start


@pytest.mark.parametrize(
    ("excess", "depth", "place"),
    [
        ({}, 2, "a.c:1"),
        ({"depth": 50_000}, 256, "a.c:1"),
        ({"files": BILLION}, 2, "??:1"),
        ({"attributes": 100_000}, 1, "a.c:1"),
    ],
    ids=str,
)
def test_a_unit_past_a_limit_gives_fewer_answers(tmp_path, excess, depth, place):
    frames = look_up(*assemble_dwarf(tmp_path, **excess))
    assert [name for name, _ in frames] == ["inner"] * (depth - 1) + ["outer"]
    assert frames[0][1] == place


def test_a_bomb_of_debug_information_costs_only_the_lines(tmp_path):
    bomb = assemble_dwarf(tmp_path, padding=32 << 20)
    assert look_up(*bomb, "would inflate to over 64 times") == [("outer", "??:0")]


def test_a_bomb_of_mini_debug_info_is_ignored(tmp_path):
    source = "static void __attribute__((used)) hidden(void) {}"
    path = build_c(tmp_path / "lib.so", source, "-shared")
    address = functions(path)["hidden"].start
    (tmp_path / "mini").write_bytes(lzma.compress(path.read_bytes() + bytes(128 << 20), preset=0))
    run("objcopy", "--strip-all", "--add-section", f".gnu_debugdata={tmp_path}/mini", path)
    assert look_up(path, address) == [("??", "??:0")]


def test_a_go_table_that_claims_a_billion_functions_is_ignored(tmp_path):
    tool("go")
    content = bytearray(program("gostacks").read_bytes())
    path = tmp_path / "gostacks"
    header = re.search(rb"[\xf0\xf1]\xff\xff\xff\0\0[\1\4]\x08.{4}\0{4}", content, re.DOTALL)
    middle = functions(program("gostacks"))["crosscall2"].start
    path.write_bytes(content)
    assert ".s:" in look_up(path, middle)[0][1]
    struct.pack_into("<Q", content, header.start() + 8, BILLION)
    path.write_bytes(content)
    assert look_up(path, middle) == [("crosscall2", "??:0")]
    unspool("table", "--cache-dir", tmp_path / "cache", path, preexec_fn=capped())
