"""`unspool annotate`, and the counts by instruction that `--format profgen` gives."""

import os
import re
import subprocess

import pytest
from elves import run
from harness import refusal, tool, unspool
from pprof_files import HOSTILE_NAMES, START_NS, Pprof, scripts, waits

SOURCE = "".join(f"text {number}\n" for number in range(1, 101))


def rows(listing):
    """(self, total, the rest) of each row that has time."""
    found = re.findall(r"^(.{8}) (.{8}) +[\d.]+%  (.*)", listing, re.MULTILINE)
    return [(own.strip(), total.strip(), " ".join(rest.split())) for own, total, rest in found]


@pytest.fixture
def annotate(tmp_path):
    def list_function(profile, *words, source=SOURCE, run=unspool):
        (tmp_path / "app.c").write_bytes(source.encode())
        os.utime(tmp_path / "app.c", ns=(START_NS, START_NS))
        return run("annotate", *words, profile.save(tmp_path / "a.pb.gz"), cwd=tmp_path)

    return list_function


def parser():
    return (
        Pprof()
        .add(["main@90", ("parse(char*)@5", "next@70")], 30)
        .add("main@90 parse(char*)@6", 10)
        .add("main@90 parse(char*)@40 parse(char*)@40 parse(char*)@6", 5)
        .add("main@91 parse_all@50 read_[k]", 55, process="other")
    )


def test_lines_have_their_own_time_and_that_of_what_they_call_or_inline(annotate):
    result = annotate(parser(), "parse")
    assert "Self 15.0ms (15.00%), total 45.0ms (45.00%)" in result.stdout
    assert rows(result.stdout) == [
        ("", "30.0ms", "5 text 5"),
        ("30.0ms", "30.0ms", "└ next app.c:70 text 70"),
        ("15.0ms", "15.0ms", "6 text 6"),
        ("", "5.00ms", "40 text 40"),
    ]
    assert "text 10\n" in result.stdout
    assert "text 20\n" not in result.stdout
    assert result.stderr == ""


def test_an_inlined_function_and_a_scripts_are_listed(annotate):
    assert rows(annotate(parser(), "next").stdout) == [("30.0ms", "30.0ms", "70 text 70")]
    profile = Pprof().add(["eval_[interpreter]", "work app.c:5@7_[python]"], 20)
    assert rows(annotate(profile, "work").stdout) == [("20.0ms", "20.0ms", "7 text 7")]


def test_a_wait_is_the_own_time_of_the_line_that_waited(annotate):
    profile = Pprof(waits().types).add("lock@3 futex_[k]", 4, state="asleep")
    assert rows(annotate(profile, "lock").stdout) == [("4.00ms", "4.00ms", "3 text 3")]


def test_selectors_narrow_the_samples(annotate):
    listing = annotate(parser(), "--process", "other", "main").stdout
    assert rows(listing) == [("", "55.0ms", "91 text 91")]


def test_a_name_that_is_unknown_or_ambiguous_is_refused_with_the_choices(annotate):
    assert "'parse_all', 'parse(char*)'" in annotate(parser(), "pars", run=refusal)
    assert "no sample is in a function called 'draw'" in annotate(parser(), "draw", run=refusal)
    assert "no source lines for start_up" in annotate(scripts(), "start_up", run=refusal)


def test_source_as_windows_saves_it_is_listed_alike(annotate):
    clean = annotate(parser(), "parse").stdout
    assert (
        annotate(parser(), "parse", source="\ufeff" + SOURCE.replace("\n", "\r\n")).stdout == clean
    )


def test_a_file_that_cannot_be_the_one_that_ran_is_not_shown(annotate):
    profile = parser().add([("parse(char*)@5", "near@2")], 1)
    result = annotate(profile, "parse", source="another\n" * 20)
    assert "another" not in result.stdout
    assert "app.c has no line 40" in result.stderr


def test_source_and_names_stay_text(annotate):
    name = next(name for name in HOSTILE_NAMES if "\x1b" in name)
    profile = Pprof().add([("main@1", f"{name}@1")], 1)
    assert not re.search("[\x1b\x07\x9b]", annotate(profile, "main", source=name).stdout)


@pytest.mark.parametrize("path", ["../secret", "{}/secret", "link", "fifo"])
def test_no_file_outside_the_source_folder_is_read(tmp_path, path):
    (tmp_path / "secret").write_text("password\n")
    (tmp_path / "src").mkdir()
    (tmp_path / "src/link").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "src/fifo")
    profile = Pprof().add("main@1", 1)
    profile.strings = {
        path.format(tmp_path).encode() if text == b"app.c" else text: number
        for text, number in profile.strings.items()
    }
    capture = profile.save(tmp_path / "a.pb.gz")
    result = unspool("annotate", "main", capture, "--source", tmp_path / "src")
    assert "password" not in result.stdout
    assert "is not under the source folder" in result.stderr


@pytest.fixture(params=["", "aarch64-linux-gnu-"], ids=["native", "arm64"])
def sampled(request, tmp_path):
    """A capture with N samples on the Nth instruction of `work`, and objdump's list of them."""
    app, prefix = tmp_path / "app", request.param
    source = "int work(int a, int b) { return a * b + 7; } int main(void) {}"
    build = [tool(prefix + "gcc"), "-O1", "-xc", "-", "-o", app]
    subprocess.run(build, input=source, text=True, check=True)
    listing = run(tool(prefix + "objdump"), "--disassemble=work", "--no-show-raw-insn", app)
    code = re.findall(r"^ +(\w+):\t(\w+)", listing, re.MULTILINE)
    profile = Pprof(binary=str(app), build_id=run("readelf", "-n", app).split("ID: ")[1].split()[0])
    for count, (address, _) in enumerate(code, 1):
        place = (2, profile.mapping()), (3, int(address, 16))
        profile.add([profile.entry(4, *place, profile.line("work@1"))], count)
    return app, profile.save(tmp_path / "a.pb.gz"), code


def test_instructions_are_objdumps_and_have_their_samples(sampled, shared_cache):
    _, capture, code = sampled
    listing = unspool("annotate", "work", capture, "--asm", "--cache-dir", shared_cache).stdout
    assert [(own, *rest.split()[:2]) for own, _, rest in rows(listing)] == [
        (f"{count}.00ms", *instruction) for count, instruction in enumerate(code, 1)
    ]


def test_profgen_counts_each_instruction_of_the_one_binary(sampled, shared_cache):
    app, capture, code = sampled
    words = "report", capture, "-f", "profgen", "--binary", app, "--cache-dir", shared_cache
    counts = [f"{address}-{address}:{count}" for count, (address, _) in enumerate(code, 1)]
    assert unspool(*words).stdout.split() == [str(len(code)), *counts, "0"]


def test_another_build_is_refused(sampled, shared_cache):
    app, capture, _ = sampled
    subprocess.run([tool("gcc"), "-xc", "-", "-o", app], input=b"int main(void) {}", check=True)
    for words in (["annotate", "work", "--asm"], ["report", "-f", "profgen", "--binary", app]):
        said = refusal(*words, capture, "--cache-dir", shared_cache)
        assert "is not the build that was recorded" in said
