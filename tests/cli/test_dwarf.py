"""Lines and inlined frames from every kind of DWARF, against llvm-symbolizer."""

import os
import random
import shutil
import struct

import pytest
from elves import (
    INLINED,
    addr2line,
    build_inlined,
    function,
    functions,
    listing,
    parse_answers,
    run,
    source_line,
)
from harness import program

GOLD = "-fuse-ld=gold"
LLD = "-fuse-ld=lld"


def own_code(path, parts=("Box", "repeat", "Local", "main", "second_unit")):
    found = [span for name, span in functions(path).items() if any(p in name for p in parts)]
    return sorted({address for span in found for address in span})


def expected(path, addresses):
    options = ["--output-style=GNU", "--addresses", "--inlines", "--no-demangle"]
    text = run("llvm-symbolizer", *options, "-e", path, input=listing(addresses))
    # With no row for an address, it falls back on the symbol table's file name.
    answers = [
        [(name, place if "/" in place else "??:0") for name, place in frames]
        for frames in parse_answers(text)
    ]
    assert any(len(frames) >= 3 for frames in answers), "the oracle found no inlining"
    return answers


def answers(path, addresses, *options, **keywords):
    return addr2line(path, addresses, "--no-demangle", *options, **keywords)


@pytest.fixture
def inlined(tmp_path):
    shutil.copy(program("inlined"), tmp_path)
    return tmp_path / "inlined"


def test_inlined_frames_come_innermost_first_with_the_lines_of_their_calls(inlined):
    assert [
        ("shapes::Box<int>::inner(int)", source_line("the hot line")),
        ("shapes::Box<int>::middle(int)", source_line("the call of inner")),
        ("shapes::Box<int>::fill(int)", source_line("the call of middle")),
    ] in addr2line(inlined, function(inlined, "fill"))


@pytest.mark.parametrize(
    "command",
    [
        "g++ -gdwarf-2",
        "g++ -gdwarf-4 -ffunction-sections -Wl,--gc-sections " + GOLD,
        "g++ -gdwarf-5 -gz=zlib",
        "g++ -fdebug-types-section",
        "g++ -flto -flto-partition=max",
        "clang++ -gdwarf-4 -ffunction-sections " + LLD,
        "clang++ -gdwarf-5 -gdwarf64",
        "clang++ -flto " + LLD,
        "aarch64-linux-gnu-gcc -fno-exceptions",
    ],
)
def test_every_address_agrees_with_llvm(tmp_path, command):
    path = build_inlined(tmp_path, *command.split())
    addresses = own_code(path)
    assert answers(path, addresses) == expected(path, addresses)


def test_a_static_function_inlined_into_itself_has_one_name(tmp_path):
    source = """static long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    int main(int count, char **) { return fib(count); }"""
    run("g++", "-O2", "-g", "-x", "c++", "-", "-o", tmp_path / "fib", input=source)
    found = addr2line(tmp_path / "fib", function(tmp_path / "fib", "_ZL3fib"))
    assert any(len(frames) > 1 for frames in found)
    assert {name for frames in found for name, _ in frames} == {"fib(int)"}


def test_rust_agrees_with_llvm(tmp_path):
    source = """#![no_std]
    #[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }
    #[no_mangle] pub fn main(items: &[u32]) -> u32 { items.iter().map(|i| i / 3).sum() }"""
    (tmp_path / "sum.rs").write_text(source)
    run("rustc", "-gO", "-Cpanic=abort", "--crate-type=cdylib", "sum.rs", cwd=tmp_path)
    path = tmp_path / "libsum.so"
    addresses = functions(path)["main"]
    assert answers(path, addresses) == expected(path, addresses)


def test_stripped_go_has_names_lines_and_inlined_frames(tmp_path):
    source, path = INLINED.with_suffix(".go"), tmp_path / "inlined"
    run("go", "build", "-o", path, source)
    addresses = functions(path)["main.cold"]
    run("objcopy", "--strip-all", path)
    assert [
        ("main.inner", source_line("the hot line", source)),
        ("main.middle", source_line("the call of inner", source)),
        ("main.cold", source_line("the call of middle", source)),
    ] in addr2line(path, addresses)
    assert addr2line(path, addresses[:1], "--names-only") == [[("main.cold", "??:0")]]


@pytest.mark.parametrize(("method", "mark"), [("zstd", "ZSTD"), ("zlib-gnu", ".zdebug_info")])
def test_compressed_sections_give_the_same_answers(inlined, method, mark):
    addresses = own_code(inlined)
    before = expected(inlined, addresses)
    run("objcopy", f"--compress-debug-sections={method}", inlined)
    assert mark in run("readelf", "--section-details", inlined)
    assert answers(inlined, addresses) == before


@pytest.mark.parametrize("form", [[], ["--dwarf-5"]], ids=["altlink", "debug_sup"])
def test_dwz_supplements_are_found_and_missed_aloud(tmp_path, form):
    path = build_inlined(tmp_path, "g++")
    addresses = own_code(path)
    before = expected(path, addresses)
    run("dwz", *form, "-m", "shared", path, shutil.copy(path, tmp_path / "twin"), cwd=tmp_path)
    assert answers(path, addresses) == before

    (tmp_path / "away").mkdir()
    (tmp_path / "shared").rename(tmp_path / "away/renamed")
    assert answers(path, addresses, complaint="cannot find shared") != before
    assert answers(path, addresses, "--debug-dir", tmp_path / "away") == before


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf_gives_the_answers_of_the_unsplit_build(tmp_path, compiler, version):
    path = build_inlined(tmp_path, compiler, version)
    addresses = own_code(path)
    before = expected(path, addresses)
    build_inlined(tmp_path, compiler, version, "-gsplit-dwarf")
    assert answers(path, addresses) == before

    parts = sorted(tmp_path.glob("*.dwo"))
    run("llvm-dwp", *parts, "-o", tmp_path / "inlined.dwp")
    for part in parts:
        part.unlink()
    assert answers(path, addresses) == before


def test_a_dwo_that_is_a_fifo_costs_only_the_inlined_frames(tmp_path):
    path = build_inlined(tmp_path, "g++", "-gsplit-dwarf")
    (tmp_path / "first.dwo").unlink()
    os.mkfifo(tmp_path / "first.dwo")
    found = addr2line(path, function(path, "IiE4fill"), complaint="cannot find")
    assert [("shapes::Box<int>::fill(int)", source_line("the hot line"))] in found


def test_a_dwo_of_another_build_is_refused_aloud(tmp_path):
    path = build_inlined(tmp_path, "g++", "-gsplit-dwarf")
    shutil.copy(tmp_path / "second.dwo", tmp_path / "first.dwo")
    complaint = f"another build has replaced {tmp_path}/first.dwo"
    found = addr2line(path, function(path, "IiE4fill"), complaint=complaint)
    assert {len(frames) for frames in found} == {1}


def test_the_order_of_addresses_and_the_cache_change_nothing(inlined):
    addresses = own_code(inlined)
    by_address = dict(zip(addresses, addr2line(inlined, addresses), strict=True))
    shuffled = random.Random(5).choices(addresses, k=1000)
    assert addr2line(inlined, shuffled) == [by_address[address] for address in shuffled]

    (entry,) = (inlined.parent / "cache").glob("*.unpacked")
    os.truncate(entry, entry.stat().st_size - 1)
    assert addr2line(inlined, addresses) == list(by_address.values())


def test_a_file_rewritten_in_place_is_not_answered_from_the_cache(inlined):
    start = function(inlined, "fill").start
    assert "fill" in addr2line(inlined, [start])[0][-1][0]
    times = inlined.stat()
    inlined.write_bytes(inlined.read_bytes().replace(b"4fill", b"4pour"))
    os.utime(inlined, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "pour" in addr2line(inlined, [start])[0][-1][0]


@pytest.mark.parametrize(("size", "complaint"), [(1 << 40, "would inflate"), (100, "damaged")])
def test_a_section_that_lies_about_its_size_costs_only_the_lines(inlined, size, complaint):
    run("objcopy", "--compress-debug-sections=zlib", inlined)
    row = run("readelf", "--sections", "--wide", inlined).partition(".debug_info")[2].split()
    with inlined.open("r+b") as file:
        file.seek(int(row[2], 16) + 8)
        file.write(struct.pack("<Q", size))
    found = addr2line(inlined, [function(inlined, "fill").start], complaint=complaint)
    assert found == [[("shapes::Box<int>::fill(int)", "??:0")]]
