"""`unspool table`: rules against what the source declares, readelf, and the disassembler."""

import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, program, refusal, tool, unspool

PROGRAMS = ROOT / "tests/programs"
COMPARER = BUILD / "compare-table"
BARE = ("-nostdlib", "-fuse-ld=lld")


def run(name, *arguments, **options):
    command = [tool(name), *map(str, arguments)]
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


class Dump:
    """A table's rows: start, end, whether a function starts there, and the rule."""

    def __init__(self, path):
        text = unspool("table", "--dump", "--cache-dir", path.parent / "cache", path).stdout
        found = re.findall(r"(?m)^(\w+)-(\w+) (.) (.*)$", text)
        self.rows = [(int(a, 16), int(b, 16), mark == ">", rule) for a, b, mark, rule in found]

    def rule_at(self, address):
        return next((rule for start, end, _, rule in self.rows if start <= address < end), "none")

    def declared(self):
        return [row for row in self.rows if not re.search("guessed|outermost", row[3])]


def figures(path, cache):
    lines = unspool("table", "--cache-dir", cache, path).stdout.splitlines()
    return {line[:11].strip(): line[11:] for line in lines}


def symbols(path):
    found = re.findall(r"(?m)^(\w+) \w (\S+)$", run("llvm-nm", path))
    return {name: int(address, 16) for address, name in found}


def assemble(folder, arch, *flags, preamble="", name="rules"):
    """Links NAME_ARCH.s, and returns the file and each address's expected rule."""
    rules, lines = [], [preamble]
    for line in (PROGRAMS / f"{name}_{arch}.s").read_text().splitlines():
        expected = re.search(r" expect (.*)", line)
        lines.append(f"at_{len(rules)}: {line}" if expected else line)
        rules += expected.groups() if expected else []
    path = folder / "rules"
    target = f"--target={arch}-linux-gnu"
    source = "\n".join(lines) + "\n"
    run("clang", target, *BARE, *flags, "-x", "assembler", "-", "-o", path, input=source)
    addresses = symbols(path)
    assert rules
    return path, {addresses[f"at_{number}"]: rule for number, rule in enumerate(rules)}


def assert_rules(path, expected):
    dump = Dump(path)
    assert {address: dump.rule_at(address) for address in expected} == expected


def census(*paths):
    text = run(ROOT / "tools/census", "--no-build", *paths)
    return {name: int(count) for name, count in re.findall(r"(?m)^([a-z-]+) +(\d+)$", text)}


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("layout", ["-static", "-shared"])
def test_each_form_of_rule_is_what_the_source_declares(tmp_path, arch, layout):
    assert_rules(*assemble(tmp_path, arch, layout))


@pytest.mark.parametrize("header", ["--eh-frame-hdr", "--no-eh-frame-hdr"])
def test_a_file_without_section_headers_has_the_same_rules(tmp_path, header):
    path, expected = assemble(tmp_path, "x86_64", "-static", f"-Wl,{header}")
    assert ("GNU_EH_FRAME" in run("readelf", "-l", path)) == (header == "--eh-frame-hdr")
    run("llvm-objcopy", "--strip-sections", path)
    assert_rules(path, expected)


@pytest.mark.parametrize("compression", ["none", "zlib", "zstd"])
def test_debug_frame_serves_where_there_is_no_eh_frame(tmp_path, compression):
    path = tmp_path / "library.so"
    source = "".join(f"void f{i}(void (*g)(void)) {{ g(); g(); }}\n" for i in range(50))
    common = ("-O2", "-g", "-shared", *BARE, "-x", "c", "-", "-o", path)
    run("clang", *common, "-fno-asynchronous-unwind-tables", input=source)
    run("objcopy", f"--compress-debug-sections={compression}", path)
    flags = re.search(r"\.debug_frame.* 00 +(C?)", run("readelf", "-SW", path))
    assert bool(flags[1]) == (compression != "none")
    dump, start = Dump(path), symbols(path)["f7"]
    assert dump.rule_at(start + 4).startswith(("cfa=rsp+16 ra=[cfa-8] rbx=[cfa-16]", "cfa=sp+32"))
    assert len([row for row in dump.declared() if row[2]]) == 50


def test_debug_frame_is_read_from_a_separate_debug_file(tmp_path):
    path, debug = tmp_path / "chain", tmp_path / "chain.debug"
    flags = ("-O2", "-g", "-D_GNU_SOURCE", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    run("clang", *flags, PROGRAMS / "chain.c", "-o", path)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", path, debug)
    run("strip", path)
    assert ".debug_frame" not in run("readelf", "-SW", path)
    findings = dict(line.split("\t", 1) for line in run(COMPARER, path, debug).splitlines())
    assert int(findings["rows"]) > 5
    assert "disagrees" not in findings


def test_code_in_several_segments_keeps_its_addresses(tmp_path):
    far = '.section .far,"ax"\nfar: .cfi_startproc\n.cfi_def_cfa_offset 40\nnop\n.cfi_endproc'
    script = tmp_path / "script"
    script.write_text("""PHDRS { near PT_LOAD; far PT_LOAD; }
        SECTIONS { . = 0x400000; .text : {} :near .eh_frame : {} . = 0x9000000; .far : {} :far }""")
    path, expected = assemble(tmp_path, "x86_64", "-static", "-T", script, preamble=far)
    assert run("readelf", "-lW", path).count(" R E ") == 2
    assert_rules(path, {**expected, 0x9000000: "cfa=rsp+40 ra=[cfa-8]"})


def plt_depths(path):
    """Follows each PLT path through the disassembly: address -> bytes pushed since the call."""
    sections = [f"--section={name}" for name in (".plt", ".plt.sec", ".plt.got", ".iplt")]
    text = run("llvm-objdump", "-d", "--no-show-raw-insn", *sections, path, stderr=subprocess.PIPE)
    code = [(int(a, 16), rest) for a, rest in re.findall(r"(?m)^ +(\w+):\s+(.*)$", text)]
    code = [(address, rest) for address, rest in code if not re.match("nop|int3|brk|udf", rest)]
    depths, depth, on_entry = {}, 0, {}
    for address, instruction in code + code:
        depth = depths[address] = on_entry.get(address, depth)
        depth += 8 * instruction.startswith("push") + 16 * instruction.endswith("]!")
        if direct := re.match(r"jmp\s+0x(\w+)", instruction):
            on_entry[int(direct[1], 16)] = depth
        if re.match(r"jmp|br\b", instruction):
            depth = 0
    return depths


@pytest.mark.parametrize(
    ("arch", "linker"),
    [
        ("x86_64", ["-fuse-ld=lld"]),
        ("x86_64", ["-fuse-ld=lld", "-fcf-protection", "-Wl,-z,force-ibt"]),
        ("x86_64", ["-fuse-ld=mold"]),
        ("aarch64", ["-fuse-ld=lld"]),
        ("aarch64", ["-fuse-ld=lld", "-mbranch-protection=standard", "-Wl,-z,pac-plt"]),
        ("aarch64", ["-fuse-ld=mold"]),
    ],
    ids=str,
)
def test_a_plt_without_cfi_has_exact_rules(tmp_path, arch, linker):
    tool("mold")
    source = """void a(void), b(void), c(void);
        static void *pick(void) { return c; }
        static void chosen(void) __attribute__((ifunc("pick")));
        void f(void) { a(); b(); c(); chosen(); }"""
    path = tmp_path / "library.so"
    flags = (f"--target={arch}-linux-gnu", "-fPIC", "-shared", "-nostdlib", *linker)
    run("clang", *flags, "-x", "c", "-", "-o", path, input=source, stderr=subprocess.PIPE)
    depths = plt_depths(path)
    assert len(depths) > 8
    assert max(depths.values()) == 16
    form = "cfa=sp+{0}" if arch == "aarch64" else "cfa=rsp+{1} ra=[cfa-8]"
    assert_rules(path, {at: form.format(depth, depth + 8) for at, depth in depths.items()})


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_code_without_cfi_has_the_rules_that_its_instructions_imply(tmp_path, arch):
    assert_rules(*assemble(tmp_path, arch, "-static", name="inferred"))


@pytest.mark.parametrize("kind", ["program", "loader", "library", "perf inject"])
def test_an_entry_point_is_outermost_only_where_a_process_can_start(tmp_path, kind):
    """The code shows no return, so only the kind of file can tell."""
    path, needed = tmp_path / "file", tmp_path / "needed.so"
    link = ["clang", "--target=x86_64-linux-gnu", *BARE, "-x", "assembler", "-", "-x", "none"]
    run(*link, "-shared", "-o", needed, input="")
    flags = {"program": ["-static"], "library": ["-shared", needed]}.get(kind, ["-shared"])
    source = ".globl start\nstart: push %rbp; mov %rsp, %rbp; call *%rax; jmp *%rcx\n"
    run(*link, *flags, "-Wl,--entry=start", "-o", path, input=source)
    if kind == "perf inject":
        # Its files have no dynamic segment.
        dynamic, unused = struct.pack("<II", 2, 6), struct.pack("<II", 0, 6)
        path.write_bytes(path.read_bytes().replace(dynamic, unused, 1))
    rule = Dump(path).rule_at(symbols(path)["start"] + 4)
    assert ("outermost" in rule) == (kind in ("program", "loader")), rule


def test_a_32_bit_program_has_function_starts_and_no_rules(tmp_path):
    path = tmp_path / "program"
    flags = ("--target=i386-linux-gnu", "-static", "-funwind-tables", *BARE)
    source = "void leaf(void) {} void _start(void) { leaf(); }"
    run("clang", *flags, "-x", "c", "-", "-o", path, input=source)
    rows, named = Dump(path).rows, symbols(path)
    assert [(start, rule) for start, _, _, rule in rows] == [
        (named["leaf"], "unsupported"),
        (named["_start"], "unsupported"),
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        "lib/*-linux-gnu/libc.so.6",
        "lib/*-linux-gnu/libstdc++.so.6",
        "lib/*-linux-gnu/libcrypto.so.3",
        "lib/*-linux-gnu/libLLVM-16.so.1",
        "aarch64-linux-gnu/lib/libc.so.6",
    ],
)
def test_every_row_of_a_system_library_agrees_with_readelf(pattern):
    tool("readelf")
    path = next(Path("/usr").glob(pattern), None) or pytest.skip(f"there is no /usr/{pattern}")
    totals = census(path)
    assert totals["rows"] == totals["raw-rows"] > 10000
    assert totals["disagrees"] == totals["inexpressible"] == totals["loses-register"] == 0


def test_the_census_counts_what_a_table_cannot_express(tmp_path):
    totals = census(assemble(tmp_path, "x86_64", "-static")[0])
    assert (totals["inexpressible"], totals["loses-register"], totals["disagrees"]) == (3, 1, 0)


def test_the_census_fails_when_readelf_reads_another_rule(tmp_path):
    (tmp_path / "readelf").write_text(f'#!/bin/sh\n{tool("readelf")} "$@" | sed s/c-16/c-24/\n')
    (tmp_path / "readelf").chmod(0o755)
    command = [ROOT / "tools/census", "--no-build", assemble(tmp_path, "x86_64", "-static")[0]]
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert (
        "CFA=rsp+16 rbp=c-24 ra=c-8  (table: cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16])" in result.stdout
    )


def test_a_go_program_without_section_headers_has_the_same_rules(tmp_path):
    if not (BUILD / "tests/programs/gostacks").exists():
        pytest.skip("Go is not installed")
    run("llvm-objcopy", program("gostacks"), tmp_path / "with")
    run("llvm-objcopy", "--strip-sections", program("gostacks"), tmp_path / "without")
    with_headers = Dump(tmp_path / "with").declared()
    switches = {"go-system-stack", "go-growing-stack", "go-in-c"}
    assert switches <= {rule for *_, rule in with_headers}
    first = next(index for index, row in enumerate(with_headers) if row[3] in switches)
    assert set(with_headers[first:]) <= set(Dump(tmp_path / "without").rows)


def test_a_go_frame_that_is_popped_in_two_steps_has_a_rule_between_them(tmp_path):
    assert_rules(*assemble(tmp_path, "aarch64", "-static", name="go"))


def test_figures_are_printed_and_the_table_is_left_in_the_cache(tmp_path):
    cold, warm = figures(program("chain"), tmp_path), figures(program("chain"), tmp_path)
    assert cold["build time"].endswith("raw rows a second)")
    assert warm["build time"].endswith("in the cache")
    assert all(cold[name] == warm[name] for name in ("rows", "rules", "bytes"))
    assert cold["build ID"] in run("readelf", "-n", program("chain"))
    assert int(cold["raw rows"]) == census(program("chain"))["rows"]
    assert len(list(tmp_path.rglob("*.table"))) == 1


def test_a_changed_rule_is_not_served_from_the_cache(tmp_path):
    path, expected = assemble(tmp_path, "x86_64", "-static", "-Wl,--build-id=0xabcd1234")
    assert_rules(path, expected)
    path.write_bytes(path.read_bytes().replace(b"\x77\x98\x01\x06", b"\x77\x90\x01\x06"))
    assert_rules(path, {at: rule.replace("152", "144") for at, rule in expected.items()})


def test_changed_code_in_a_gap_of_a_large_program_is_not_served_from_the_cache(tmp_path):
    large = ".cfi_startproc\n.skip 5 << 20\n.cfi_endproc\n.skip 100, 0x90\n"
    preamble = large + "gap: mov $15, %eax\nsyscall"
    path, _ = assemble(tmp_path, "x86_64", "-static", "-Wl,--build-id=0xabcd", preamble=preamble)
    gap = symbols(path)["gap"]
    assert Dump(path).rule_at(gap) == "signal"
    path.write_bytes(path.read_bytes().replace(b"\xb8\x0f\0\0\0", b"\xb8\x0e\0\0\0"))
    assert Dump(path).rule_at(gap) != "signal"


SIGNAL_FDE = ".cfi_startproc\n.cfi_signal_frame\nhere: mov $15, %eax\nsyscall\n.cfi_endproc"
CLONE_FDES = """.cfi_startproc\n.skip 40, 0x90\nsyscall\nhere: test %rax, %rax\njz 1f\nret
.cfi_endproc\n.cfi_startproc\n.cfi_undefined rip\n1: hlt\n.cfi_endproc"""
THROW_FDE = """.cfi_startproc\n.cfi_offset rax, -16\n.cfi_offset rdx, -24
here: call 1f\ncall 2f\nret\n.cfi_endproc
.cfi_startproc\n1: hlt\n2: ret\n.ascii "hook"\n.cfi_endproc"""


@pytest.mark.parametrize(
    ("code", "mark", "genuine", "forged"),
    [
        (SIGNAL_FDE, "signal", b"\xb8\x0f\0\0\0", b"\xb8\x0e\0\0\0"),
        (CLONE_FDES, "clones", b"\x90\x0f\x05", b"\x90\x90\x90"),
        (THROW_FDE, "overwritten", b"\xc3hook", b"\xf4hook"),
    ],
    ids=["signal", "clone", "throw"],
)
def test_a_copy_with_other_code_in_an_fde_shares_no_rows(tmp_path, code, mark, genuine, forged):
    large = ".cfi_startproc\n.skip 5 << 20\n.cfi_endproc\n"
    preamble = f"{large}{code}\n{large}"
    path, _ = assemble(tmp_path, "x86_64", "-static", "-Wl,--eh-frame-hdr", preamble=preamble)
    here = symbols(path)["here"]
    assert mark in Dump(path).rule_at(here)
    path.write_bytes(path.read_bytes().replace(genuine, forged))
    assert mark not in Dump(path).rule_at(here)


def test_bad_input_gets_one_line_that_names_the_cause(tmp_path):
    (tmp_path / "text").write_text("#!/bin/sh\n")
    os.mkfifo(tmp_path / "fifo")
    header = bytearray(program("chain").read_bytes())
    struct.pack_into("<H", header, 56, 300)
    (tmp_path / "headers").write_bytes(header)
    for name, cause in {
        "absent": "No such file",
        "text": "not an ELF",
        "fifo": "not a regular file",
        ".": "not a regular file",
        "headers": "program headers",
    }.items():
        assert cause in refusal("table", "--cache-dir", tmp_path / "cache", tmp_path / name)
    assert "name one ELF file" in refusal("table", status=2)


def test_of_much_code_without_cfi_only_the_entry_point_is_inferred_in_advance(tmp_path):
    path = tmp_path / "program"
    source = ".globl _start\nbefore: .skip 5000000\n_start: call before\nafter: .skip 5000\n"
    flags = "--target=x86_64-linux-gnu", "-static", *BARE
    run("clang", *flags, "-x", "assembler", "-", "-o", path, input=source)
    dump, named = Dump(path), symbols(path)
    rules = [dump.rule_at(named[name]) for name in ("before", "_start", "after")]
    assert rules == ["unread", "outermost", "unread"]
