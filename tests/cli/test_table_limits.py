"""Files that claim or expand to far too much, under a cap on memory and CPU time."""

import os
import struct
import zlib

import pytest
from elves import run
from harness import capped, refusal, unspool

SECTION_HEADER = struct.Struct("<IIQQQQ24s")
SHF_COMPRESSED = 0x800
BILLION = 10**9
SOURCE = """
.globl _start
_start: .cfi_startproc
.skip 1000
.cfi_endproc
.section .plt, "ax"
.rept 10000
jmp *0(%rip)
.endr
"""


class Program:
    """A small x86-64 program whose section headers can be rewritten."""

    def __init__(self, folder):
        self.path = folder / "program"
        flags = ["--target=x86_64-linux-gnu", "-nostdlib", "-static", "-fuse-ld=lld"]
        source = ".cfi_sections .eh_frame, .debug_frame" + SOURCE
        run("clang", *flags, "-x", "assembler", "-", "-o", self.path, input=source)
        self.bytes = bytearray(self.path.read_bytes())
        (offset,) = struct.unpack_from("<Q", self.bytes, 40)
        self.headers = list(SECTION_HEADER.iter_unpack(self.bytes[offset:]))
        self.names_offset = self.headers[struct.unpack_from("<H", self.bytes, 62)[0]][4]

    def index(self, name):
        starts = (self.names_offset + header[0] for header in self.headers)
        return [self.bytes[start:].split(b"\0")[0].decode() for start in starts].index(name)

    def replace(self, name, contents, flags=0, size=None):
        """With a size, the section goes on into a hole at the end of the file."""
        old = self.headers[self.index(name)]
        place = len(self.bytes), size or len(contents)
        self.headers[self.index(name)] = (*old[:2], old[2] | flags, old[3], *place, old[6])
        self.bytes += contents + bytes(-len(contents) % 8)

    def table_arguments(self):
        struct.pack_into("<Q", self.bytes, 40, len(self.bytes))
        struct.pack_into("<H", self.bytes, 60, len(self.headers))
        self.bytes += b"".join(SECTION_HEADER.pack(*header) for header in self.headers)
        self.path.write_bytes(self.bytes)
        os.truncate(self.path, max(len(self.bytes), *(sum(each[4:6]) for each in self.headers)))
        return "table", "--cache-dir", self.path.parent / "cache", self.path


def debug_frame_start(start, rows):
    """A CIE, and an FDE up to its instructions."""
    cie = struct.pack("<Ii8B", 12, -1, 1, 0, 1, 0x78, 16, 0x0C, 7, 8)
    return cie + struct.pack("<IIQQ", 20 + rows, 0, start, 1)


@pytest.mark.parametrize(
    ("claimed", "cause"), [(BILLION, "512 MiB of .debug_frame"), (0, "67 million unwind rows")]
)
def test_a_small_section_that_inflates_to_too_many_rows_is_refused(tmp_path, claimed, cause):
    program, rows = Program(tmp_path), 68_000_000
    # Each byte is DW_CFA_advance_loc 1. No other FDE covers the PLT.
    contents = debug_frame_start(program.headers[program.index(".plt")][3], rows) + b"\x41" * rows
    header = struct.pack("<3Q", 1, claimed or len(contents), 8)
    program.replace(".debug_frame", header + zlib.compress(contents, 1), SHF_COMPRESSED)
    assert cause in refusal(*program.table_arguments(), preexec_fn=capped(256))


def test_an_eh_frame_with_room_for_a_billion_rows_is_refused(tmp_path):
    program = Program(tmp_path)
    program.replace(".eh_frame", b"", size=BILLION)
    assert "512 MiB of .eh_frame" in refusal(*program.table_arguments(), preexec_fn=capped(256))


def test_code_that_thousands_of_sections_claim_is_read_once(tmp_path):
    program = Program(tmp_path)
    program.headers += [program.headers[program.index(".plt")]] * 60_000
    lines = unspool(*program.table_arguments(), preexec_fn=capped(256)).stdout.splitlines()
    assert ["functions", "10001"] in [line.split() for line in lines]
