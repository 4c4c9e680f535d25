"""`top` and record's progress line, in a real terminal."""

import re
import shutil
import subprocess

import pytest
from harness import UNSPOOL, program, running


def test_top_shows_processes_functions_and_callers(terminal, shared_cache, tmp_path):
    hostile = shutil.copy(program("chain"), tmp_path / "a\033[2Jb")
    with running(hostile, 60) as chain, running(program("callbacks"), 60) as callbacks:
        terminal.run(
            UNSPOOL, "top", "--cache-dir", shared_cache, "-p", f"{chain.pid},{callbacks.pid}"
        )
        terminal.await_text(r"Function\n +\d+\.\d% +\d+\.\d% .* spin$")
        terminal.await_text(rf"% .* a\?\[2Jb \({chain.pid}\)$")

        terminal.press("Space", "Enter")
        terminal.await_text(r"Callers of spin\n.* (compare\n.* inner|inner\n.* compare)$")
        assert "PAUSED" in terminal.text()

        rows = re.findall(r"% .*\((\d+)\)$", terminal.text(), re.M)
        terminal.press("Tab", *["Down"] * (1 + rows.index(str(chain.pid))))
        terminal.await_text(r"Callers of spin\n.* inner\n\n")
        terminal.press("Tab", "Enter")
        terminal.await_text(r"Callers of inner\n.* middle\n\n")

        terminal.tmux("resize-window", "-x", 12, "-y", 3)
        terminal.press("Left", "Left", "s", "End")
        terminal.tmux("resize-window", "-x", 100, "-y", 24)
        terminal.await_text(r"\*Total .* Function$")
        terminal.press("q")
        terminal.await_text("status 0$")


def test_top_shows_a_scripts_functions_in_place_of_the_interpreters(terminal, shared_cache):
    script = "def spin():\n while True: pass\nspin()"
    with running("/usr/bin/python3", "-Sc", script) as python:
        terminal.run(UNSPOOL, "top", "--cache-dir", shared_cache, "-p", python.pid)
        terminal.await_text(r"Function\n .* spin <string>:1$")
        terminal.press("Space", "Enter")
        terminal.await_text(r"Callers of spin <string>:1\n.* <module> <string>:1$")
        terminal.press("Left", "s")
        terminal.await_text(r"\*Total .* Function$")
        assert "_PyEval_EvalFrameDefault" not in terminal.text()
        terminal.press("q")
        terminal.await_text("status 0$")


def test_top_keeps_the_figures_of_a_command_that_has_ended(terminal, shared_cache):
    script = f"{program('chain')} 0.1; exit 3"
    terminal.run(UNSPOOL, "top", "--cache-dir", shared_cache, "sh", "-c", script)
    terminal.await_text("^TARGET ENDED")
    assert re.search(r"% .* spin$", terminal.text(), re.M)
    terminal.press("q")
    terminal.await_text("status 3$")


def test_progress_stays_out_of_a_commands_output_and_ctrl_c_saves(terminal, shared_cache, tmp_path):
    script = f"seq 30; printf partial; read go; echo ' line'; exec {program('chain')} 60"
    options = ["--names-only", "--cache-dir", shared_cache, "-o", tmp_path / "capture"]
    terminal.run(UNSPOOL, "record", *options, "sh", "-c", "stty -echo; " + script)
    terminal.await_text(r"^30\npartial\nunspool: \d+ s, \d+ samples")
    terminal.press("Enter")
    terminal.await_text(r"^30\npartial line\n\nunspool: \d+ s, \d+ samples")
    terminal.press("C-c")
    terminal.await_text("status 130$")
    assert "Ctrl-C stops" not in terminal.text()
    assert (tmp_path / "capture").exists()


@pytest.mark.alone
def test_top_shows_one_second_a_second_for_each_blocked_thread(terminal, shared_cache):
    with running(program("hung"), 1, stdout=subprocess.PIPE) as deadlocked:
        deadlocked.stdout.readline()
        with running("sleep", 600) as sleeper:
            pids = f"{deadlocked.pid},{sleeper.pid}"
            terminal.run(UNSPOOL, "top", "--mode=wall", "--cache-dir", shared_cache, "-p", pids)
            terminal.await_text("last 2 s")
            rates = dict(
                reversed(row) for row in re.findall(r"% +(\S+) +(\w+) \(", terminal.text())
            )
    microseconds = {name: parse_time(rate) for name, rate in rates.items()}
    assert microseconds == pytest.approx({"hung": 2e6, "sleep": 1e6}, rel=0.03)


def parse_time(text):
    return float(text[:-2]) * 1e3 if text.endswith("ms") else float(text[:-1]) * 1e6
