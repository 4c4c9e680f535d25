"""addr2line's input, output and refusals."""

import os
import subprocess

import pytest
from elves import function, run, source_line
from harness import UNSPOOL, program, refusal, running, unspool


@pytest.fixture
def command(shared_cache):
    return ["addr2line", "--cache-dir", shared_cache, "-e", program("inlined")]


@pytest.fixture
def start():
    return function(program("inlined"), "fill").start


def test_the_layout_is_llvm_symbolizers(command, start):
    lines = unspool(*command, f"{start:x}", "1").stdout.splitlines()
    assert lines[:2] == [f"{start:#x}", "shapes::Box<int>::fill(int)"]
    assert lines[2].startswith(source_line("the hot line").partition(":")[0] + ":")
    assert lines[3:] == ["0x1", "??", "??:0"]


def test_addresses_may_be_typed_and_saved_in_any_usual_way(command, start):
    once = unspool(*command, f"{start:x}").stdout
    text = f"\N{ZERO WIDTH NO-BREAK SPACE}0X{start:X}\r\n\r\n  {start:016x}\t\n\n{start:#x}"
    assert unspool(*command, input=text).stdout == once * 3


def test_a_pipe_is_answered_line_by_line(command):
    with running(UNSPOOL, *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for address in ("0x1", "0x2"):
            print(address, file=process.stdin, flush=True)
            assert [process.stdout.readline() for _ in range(3)] == [
                f"{address}\n",
                "??\n",
                "??:0\n",
            ]


def test_more_addresses_than_one_batch_keep_their_order(command):
    addresses = [f"{address:#x}" for address in range(1 << 30, (1 << 30) - 140_000, -1)]
    assert unspool(*command, input="\n".join(addresses)).stdout.split("\n")[:-1:3] == addresses


def test_a_bad_line_is_named_after_the_earlier_ones_are_answered(command):
    result = unspool(*command, input="1\r\n\r\nmain\r\n2\r\n", status=2)
    assert result.stdout == "0x1\n??\n??:0\n"
    assert result.stderr == "unspool: line 3: 'main' is not an address in hexadecimal\n"


def test_files_that_are_no_programs_are_refused(tmp_path, shared_cache):
    (tmp_path / "text").write_text("hello")
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "fifo")
    run("gcc", "-c", "-x", "c", "-", "-o", tmp_path / "object", input="int f(void) { return 1; }")
    causes = {
        "text": "not an ELF file",
        "empty": "not an ELF file",
        "fifo": "not a regular file",
        "object": "not a program",
        "absent": "No such file",
    }
    for name, cause in causes.items():
        message = refusal("addr2line", "--cache-dir", shared_cache, "-e", tmp_path / name, "1")
        assert name in message
        assert cause in message


def test_bad_options_are_refused(command):
    assert "-e ELF" in refusal("addr2line", "1", status=2)
    assert "/absent" in refusal(*command, "--debug-dir", "/absent", status=2)
    assert "--debug-dir" in refusal(*command, "--debug-file", "/", status=2)
    assert "at least" in refusal(*command, "--symbol-memory", "64K", status=2)
    assert "http://" in refusal(*command, "--debuginfod", "server", status=2)
