"""Ruby's methods and blocks, on Debian's Ruby, which is stripped."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import IN_GUEST, program, tool, weight
from rubies import CALLS, CHURN, RATE, EveryRuby, Ruby, index_of


@pytest.fixture
def ruby(tmp_path):
    return Ruby(Path(tool("ruby")), tmp_path / "truths")


@pytest.fixture
def library(ruby, tmp_path, monkeypatch):
    """The copy of libruby that this test's programs load."""
    script = "puts File.read('/proc/self/maps')[%r{/\\S*libruby\\S*}]"
    path = Path(subprocess.check_output([ruby.path, "-e", script], text=True).strip())
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    return Path(shutil.copy(path, tmp_path / path.stem))


def version_of(ruby):
    return subprocess.check_output([ruby.path, "--disable-gems", "-e", "print RUBY_VERSION"])


class TestDebians(EveryRuby):
    pass


@pytest.mark.guest("6.1", "arm64")
def test_functions_and_lines_are_right_on_each_kernel(record, ruby):
    if IN_GUEST:
        scenarios = ("calls", "callbacks", "fibers", "threads", "churn")
        ruby.check(record("-F", 199, "--", *ruby.stacks(1, *scenarios)).capture, 0.95)
    else:
        ruby.check(record(*RATE, "--", *ruby.stacks(1.5, *CALLS, *CHURN)).capture, 0.95)


def test_a_probe_has_the_methods_that_led_to_it(record, ruby, library):
    command = ruby.stacks(0, *["probed"] * 50)
    run = record("--probe", f"{library}:rb_thread_wait_for", "--", *command)
    assert ruby.judge(run.capture).whole_and_right == 50


def test_a_forger_spoils_only_its_own_stacks(record, ruby):
    if not version_of(ruby).startswith(b"3.1."):
        pytest.skip("the forger knows only Ruby 3.1's structures")
    environment = os.environ | {"FORGER": str(program("libruby_forger.so"))}
    run = record(*RATE, "--", *ruby.stacks(0, "forged"), env=environment)
    ruby.check(run.capture)
    stops = {stack.stop for stack in run.stacks if stack.process == "forger"}
    assert {"too-deep", "language-unreadable", "language-bad-frame"} <= stops


def test_a_future_release_is_not_read(record, ruby, library):
    known = version_of(ruby)
    # The name must keep its length, and of the later releases, 3.3.9 exists.
    future = (known[:4] if known.startswith(b"3.1.") else b"3.9.").ljust(len(known), b"9")
    library.write_bytes(library.read_bytes().replace(b"\0%s\0" % known, b"\0%s\0" % future))
    run = record("--", ruby.path, "--disable-gems", "-e", "i = 0; i += 1 while i < 20_000_000")
    assert not weight(run.stacks, lambda stack: index_of(stack, "<main>") >= 0)
    assert weight(run.stacks, lambda stack: stack.stop == "runtime-unknown")
