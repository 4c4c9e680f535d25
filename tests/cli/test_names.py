"""Function names from symbol tables, the PLT and MiniDebugInfo."""

import lzma
import re
import struct

import pytest
from elves import build_c, functions, names, run

LIBRARY = """
__attribute__((noipa)) static int hidden(int x) { return x * x + 3; }
int before(int x) { return x + 1; }
int exported(int x) { return hidden(x) + 2; }
"""
SHARED = ["-shared", "-fPIC", "-nostdlib", "-fno-toplevel-reorder"]


def library_of_symbols(path, symbols):
    """A function for each symbol. Returns their addresses."""
    text = ""
    for symbol in symbols:
        text += f'.type "{symbol}", %function\n"{symbol}": nop\n.size "{symbol}", . - "{symbol}"\n'
    run("gcc", "-x", "assembler", "-", "-o", path, *SHARED, input=text)
    return sorted(span.start for span in functions(path).values())


def call_targets(path):
    code = run("llvm-objdump", "--disassemble-symbols=caller", path)
    return [int(target, 16) for target in re.findall(r"\t(?:callq|bl)\t0x(\w+)", code)]


def test_code_outside_every_symbol_is_never_given_the_nearest(tmp_path):
    source = "int first(void) { return 1; }" + LIBRARY
    path = build_c(tmp_path / "lib.so", source, *SHARED)
    spans = functions(path)
    assert spans["first"].start < spans["hidden"].start
    run("strip", path)
    assert set(names(path, spans["hidden"])) == {"??"}
    assert set(names(path, spans["first"])) == {"first"}


def test_a_label_with_no_size_reaches_the_next_symbol_only_if_none_was_stripped(tmp_path):
    source = '__asm__(".text; .globl label; label: .fill 40, 1, 0x90");' + LIBRARY
    path = build_c(tmp_path / "lib.so", source, *SHARED)
    inside = [functions(path)["hidden"].start - 20]
    assert names(path, inside) == ["label"]
    run("strip", "--discard-all", path)
    assert names(path, inside) == ["??"]


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_exports_are_named_without_section_headers(tmp_path, hash_style):
    path = build_c(tmp_path / "lib.so", LIBRARY, *SHARED, f"-Wl,--hash-style={hash_style}")
    spans = functions(path)
    image = bytearray(path.read_bytes())
    struct.pack_into("<Q", image, 0x28, 0)
    struct.pack_into("<HH", image, 0x3C, 0, 0)
    path.write_bytes(image)
    wanted = ["before", "exported", "hidden"]
    assert names(path, [spans[name][-1] for name in wanted]) == ["before", "exported", "??"]


def test_mini_debug_info_names_what_was_stripped(tmp_path):
    path = build_c(tmp_path / "lib.so", LIBRARY, *SHARED)
    spans = functions(path)
    mini = tmp_path / "mini"
    run("objcopy", "--only-keep-debug", "--strip-all", "--keep-symbol=hidden", path, mini)
    mini.write_bytes(lzma.compress(mini.read_bytes()))
    run("objcopy", "--strip-all", "--add-section", f".gnu_debugdata={mini}", path)
    assert names(path, [spans["hidden"][1], spans["exported"][1]]) == ["hidden", "exported"]


def test_a_32_bit_file_has_names(tmp_path):
    path = tmp_path / "lib.so"
    build_c(
        path,
        LIBRARY,
        *SHARED[:3],
        "-g",
        "--target=i386-linux-gnu",
        "-fuse-ld=lld",
        compiler="clang",
    )
    assert names(path, [functions(path)["before"][1]]) == ["before"]


@pytest.mark.parametrize(
    "command",
    [
        "x86_64-linux-gnu-gcc",
        "x86_64-linux-gnu-gcc -fcf-protection -Wl,-z,ibtplt",
        "x86_64-linux-gnu-gcc -Wl,-z,now",
        "x86_64-linux-gnu-gcc -fuse-ld=mold",
        "clang --target=x86_64-linux-gnu -fuse-ld=lld",
        "aarch64-linux-gnu-gcc",
        "clang --target=aarch64-linux-gnu -fuse-ld=lld -Wl,-z,force-bti,-z,pac-plt",
    ],
)
def test_a_call_through_the_plt_lands_in_name_at_plt(tmp_path, command):
    compiler, *flags = command.split()
    # Taking an address moves that stub to .plt.got.
    source = """void alpha(void), beta(void), _Z5gammai(void);
    void *caller(void) { alpha(); beta(); _Z5gammai(); return beta; }"""
    path = build_c(tmp_path / "lib.so", source, *SHARED[:3], *flags, compiler=compiler)
    targets = call_targets(path)
    wanted = ["alpha@plt", "beta@plt", "gamma(int)@plt"]
    assert names(path, targets) == wanted
    assert names(path, [target + 5 for target in targets]) == wanted


def test_a_stub_for_a_local_ifunc_has_the_functions_name(tmp_path):
    source = """static void plain(void) {}
    static void *pick(void) { return plain; }
    __attribute__((visibility("hidden"), ifunc("pick"))) void copy(void);
    int caller(void) { copy(); return 1; }"""
    path = build_c(tmp_path / "lib.so", source, *SHARED)
    assert names(path, call_targets(path)) == ["copy@plt"]


def test_of_several_aliases_the_public_one_is_shown(tmp_path):
    source = """
    void *__libc_malloc(long size) { return (void *)size; }
    void *malloc(long) __attribute__((weak, alias("__libc_malloc")));
    static void *m(long) __attribute__((used, alias("__libc_malloc")));
    void part(void) __asm__("__libc_malloc.cold");
    void part(void) { __builtin_trap(); }
    void release(void *block) { *(volatile char *)block = 0; }
    __asm__(".symver release, old@V1");
    """
    (tmp_path / "versions").write_text("V1 { }; V2 { global: release; malloc; __libc_*; } V1;")
    script = f"-Wl,--version-script={tmp_path}/versions"
    path = build_c(tmp_path / "lib.so", source, *SHARED, "-fno-builtin", script)
    addresses = [functions(path)[name].start for name in ("m", "release")]
    assert names(path, addresses) == ["malloc", "release"]
    assert names(path, functions(path)["__libc_malloc.cold"][:1]) == ["malloc"]
    run("strip", path)
    assert names(path, addresses) == ["malloc", "release"]


def test_symbols_are_shown_as_a_person_would_search_for_them(tmp_path):
    long_name = "n" * 3000
    cases = {
        "parse.cold": "parse",
        "parse.isra.0.constprop.2.cold": "parse",
        "parse.llvm.123456": "parse",
        "parse.colder": "parse.colder",
        "_ZN2ns3Box4fillEi.part.0": "ns::Box::fill(int)",
        f"_Z3000{long_name}v": f"{long_name}()",
        "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
        "_ZN18$LT$a..part..B$GT$3new17h0123456789abcdefE": "<a::part::B>::new",
        "_RNvNtCs1234_7mycrate3foo3bar": "mycrate::foo::bar",
        "_Znot_mangled": "_Znot_mangled",
        "leaf.__part.4": "leaf",
        "_ZN2ns3Box4fillEi.eh": "ns::Box::fill(int)",
        "_D4work4leafFiZv": "work.leaf(int)",
        "_Dmain": "D main",
        "_D9broken": "_D9broken",
        "_DYNAMIC_call": "_DYNAMIC_call",
        "camlM__leaf_81": "M.leaf",
        "camlStdlib__List.rev_append_312": "Stdlib.List.rev_append",
        "camlLib__Sum$add_7": "Lib.Sum.add",
        "camlM___own__name_9": "M._own__name",
        "camlM.$3e$3e$3d_40": "M.>>=",
        "camlM$$$2b_41": "M.+",
        "camlM.fun_55": "M.fun_55",
        "camlM.funnel_56": "M.funnel",
        "camlM.entry": "M.entry",
        "caml_apply2": "caml_apply2",
        "camlCase_1": "camlCase_1",
    }
    path = tmp_path / "lib.so"
    addresses = library_of_symbols(path, cases)
    assert names(path, addresses) == list(cases.values())


def doubling_types(levels, first=0):
    """p<int, int>, then a p of two of the last type, and so on. p is substitution `first`."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    ids = ["S_"] + [f"S{digits[i // 36].lstrip('0')}{digits[i % 36]}_" for i in range(levels)]
    return "1pIiiE" + "".join(f"{ids[first]}I{last}{last}E" for last in ids[first + 1 :])


def doubling_d_types(levels):
    """int[int], then an associative array of the last type by itself, which is referred back to."""
    text = "i"
    for _ in range(levels):
        back = len(text)
        digits = (chr(ord("A") + back // 26) if back >= 26 else "") + chr(ord("a") + back % 26)
        text = f"H{text}Q{digits}"
    return text


def test_pathological_names_stay_mangled_and_spare_the_others(tmp_path):
    symbols = [
        "_Z1f" + doubling_types(60),  # exponential text
        "_Z1fDp1qI" + doubling_types(60, first=1) + "E",  # exponential search
        "_Z1f" + "P" * 16000 + "i",  # deep
        "_Z1f" + "P" * 60000 + "i",
        "_RINvC1a1b" + "R" * 10000 + "lE",
        "_D1fF" + doubling_d_types(60) + "Zv",
    ]
    path = tmp_path / "lib.so"
    addresses = library_of_symbols(path, [*symbols, "_Z4lastv"])
    assert names(path, addresses) == [*symbols, "last()"]


def test_control_characters_and_bad_utf8_never_reach_the_terminal(tmp_path):
    path = tmp_path / "lib.so"
    addresses = library_of_symbols(path, ["placeholder_"])
    path.write_bytes(path.read_bytes().replace(b"placeholder_", b"a\nb\x1b[2J\xff<i>;"))
    assert names(path, addresses) == ["a?b?[2J\N{REPLACEMENT CHARACTER}<i>;"]
