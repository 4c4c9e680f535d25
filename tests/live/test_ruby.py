"""Ruby's methods and blocks, on Debian's Ruby, which is stripped."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
from agents import Agent
from harness import folded, in_cgroup, program, running, tool, weight
from rubies import RATE, EveryRuby, Ruby, index_of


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


class TestDebians(EveryRuby):
    pass


@pytest.mark.guest
def test_functions_and_lines_are_right_on_each_kernel(record, ruby):
    scenarios = ("calls", "callbacks", "fibers", "threads", "churn")
    ruby.check(record("-F", 199, "--", *ruby.stacks(1, *scenarios)).capture, 0.95)


def test_a_probe_has_the_methods_that_led_to_it(record, ruby, library):
    command = ruby.stacks(0, *["probed"] * 50)
    run = record("--probe", f"{library}:rb_thread_wait_for", "--", *command)
    assert ruby.judge(run.capture).whole_and_right == 50


def test_the_agent_names_methods_after_its_first_interval(ruby, tmp_path, cgroup, shared_cache):
    @cache
    def has_method(interval):
        return any(index_of(stack, "größe") >= 0 for stack in folded(interval))

    agent = Agent(tmp_path, cgroup, shared_cache)
    with running(*in_cgroup(cgroup, *ruby.stacks(600, "deep"))), agent.run("--interval", 1):
        agent.wait(lambda: sum(map(has_method, agent.intervals())) >= 2, "two intervals with names")


def test_a_forger_spoils_only_its_own_stacks(record, ruby):
    environment = os.environ | {"FORGER": str(program("libruby_forger.so"))}
    run = record(*RATE, "--", *ruby.stacks(0, "forged"), env=environment)
    ruby.check(run.capture)
    stops = {stack.stop for stack in run.stacks if stack.process == "forger"}
    assert {"too-deep", "language-unreadable", "language-bad-frame"} <= stops


@pytest.mark.parametrize("version", [b"3.1.9", b"9.1.2"])
def test_a_future_release_is_not_read(record, ruby, library, version):
    library.write_bytes(library.read_bytes().replace(b"\x003.1.2\0", b"\0" + version + b"\0"))
    run = record("--", ruby.path, "--disable-gems", "-e", "i = 0; i += 1 while i < 20_000_000")
    assert not weight(run.stacks, lambda stack: index_of(stack, "<main>") >= 0)
    assert weight(run.stacks, lambda stack: stack.stop == "runtime-unknown")
