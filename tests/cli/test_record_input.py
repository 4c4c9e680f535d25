"""Bad input to record, top and check is refused before any privilege is needed."""

import os
import subprocess
import threading

import pytest
from harness import UNSPOOL, refusal, running, unspool, wait_until


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "say what to record"),
        (["--"], "say what to record"),
        (["--nonsense", "true"], "--nonsense"),
        (["-p", "1", "true"], "only one of"),
        (["-p", "1,x"], "not 'x'"),
        (["-p", "0"], "not '0'"),
        (["-p", ""], "no process ID"),
        (["-F", "0", "true"], "-F takes"),
        (["-F", "1e9", "true"], "-F takes"),
        (["-d", "0", "true"], "-d takes"),
        (["-d", "nan", "true"], "-d takes"),
        (["-d", "1,5", "true"], "-d takes"),
        (["-d", "6M", "true"], "-d takes"),
        (["--delay", "-1", "true"], "--delay takes"),
        (["--wakers", "--mode", "cpu", "true"], "--wakers goes only with"),
        (["--mode", "idle", "true"], "not 'idle'"),
        (["--mode", "wall", "-e", "cycles", "true"], "only one of"),
        (["--table-memory", "lots", "true"], "not a size"),
        (["--table-memory", "64B", "true"], "holds no table"),
        (["--table-memory", "8192", "true"], "add the unit"),
        (["--user", "no such user", "true"], "no user"),
        (["--user", "root", "-p", "1"], "only to a command"),
        (["-o", "-", "true"], "would mix"),
        (["-o", "x", "--stats", "./x", "true"], "same file"),
    ],
)
def test_a_bad_command_line_gives_one_line_and_status_2(arguments, cause, tmp_path):
    assert cause in refusal("record", *arguments, status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_command_that_cannot_run_has_a_shells_status(tmp_path):
    (tmp_path / "text").write_text("")
    assert "not found" in refusal("record", "--", "no-such-command", status=127, cwd=tmp_path)
    assert "denied" in refusal("record", "--", "./text", status=126, cwd=tmp_path)
    assert "directory" in refusal("record", "--", tmp_path, status=126, cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["text"]


def test_a_pid_must_be_a_living_process(tmp_path):
    with running("true") as process:
        wait_until(lambda: os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT), "its end")
        assert "has ended" in refusal("record", "-p", process.pid, cwd=tmp_path)
    assert f"no process {process.pid}" in refusal("record", "-p", process.pid, cwd=tmp_path)

    done = threading.Event()
    thread = threading.Thread(target=done.wait, daemon=True)
    thread.start()
    assert "is a thread" in refusal("record", "-p", thread.native_id, cwd=tmp_path)
    done.set()


def test_a_folder_that_is_no_cgroup_is_refused(tmp_path):
    assert "cgroup" in refusal("record", "--cgroup", tmp_path, cwd=tmp_path)


@pytest.mark.parametrize("flag", ["-o", "--stats"])
@pytest.mark.parametrize("path", ["missing/file", ".", "new/", ""])
def test_an_unwritable_output_fails_before_the_command_runs(flag, path, tmp_path):
    assert "cannot write" in refusal("record", flag, path, "touch", "ran", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("verb", [["record", "true"], ["import", "/dev/null"]])
def test_the_totals_cannot_replace_the_capture_through_a_link(tmp_path, verb):
    (tmp_path / "capture").write_text("earlier")
    (tmp_path / "link").symlink_to("capture")
    paths = ["-o", tmp_path / "capture", "--stats", tmp_path / "link"]
    assert "same file" in refusal(verb[0], *paths, verb[1], status=2)
    assert (tmp_path / "capture").read_text() == "earlier"


def test_help_takes_the_name_of_a_command():
    assert unspool("help", "record").stdout == unspool("record", "--help").stdout


def test_top_needs_a_terminal():
    assert "terminal" in refusal("top", "--", "true")


def test_without_privileges_check_and_record_give_the_same_advice(tmp_path):
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []

    def run(*arguments):
        return subprocess.run(
            [*drop, UNSPOOL, *arguments], capture_output=True, text=True, cwd=tmp_path, check=False
        )

    check, record = run("check"), run("record", "--cache-dir", tmp_path / "cache", "touch", "ran")
    assert (check.returncode, record.returncode) == (1, 1)
    assert record.stderr.count("\n") == 1
    assert record.stderr.removeprefix("unspool: ") in check.stdout
    assert "FAILED   privileges" in check.stdout
    assert not (tmp_path / "ran").exists()
    unspool("check", "extra", status=2)


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("record -e page-faults -e major-faults true", "-e/--event"),
        ("record -qe page-faults --event=major-faults true", "-e/--event"),
        ("record --cgroup a --cgroup b", "--cgroup"),
        ("agent --check --cgroup a --cgroup b", "--cgroup"),
        ("top --mode cpu --mode off-cpu", "--mode"),
        ("import perf.data -ecycles -einstructions -o x", "-e/--event"),
        ("report --focus a --focus b", "--focus"),
        ("report --pid 1 --pid 2", "--pid"),
        ("report -o a.html -o b.svg", "-o/--output"),
        ("diff a b --by process --by thread", "--by"),
        ("query --unit a --unit b -o x", "--unit"),
    ],
)
def test_a_second_choice_does_not_silently_replace_the_first(arguments, option, tmp_path):
    assert f"{option} was given twice" in refusal(*arguments.split(), status=2, cwd=tmp_path)


@pytest.mark.parametrize("options", ["-F 1 -F 2", "-e x -e x", "-e x"])
def test_a_setting_may_be_overridden_and_the_command_has_its_own_options(options, tmp_path):
    refusal(
        "record",
        *options.split(),
        "no-such-command",
        "-e",
        "a",
        "-e",
        "b",
        status=127,
        cwd=tmp_path,
    )


@pytest.mark.parametrize("name", ["x.html", "x.SVG", "x.folded", "x.json"])
@pytest.mark.parametrize("verb", ["record touch ran", "import /dev/null", "symbolize /dev/null"])
def test_a_capture_is_not_written_under_a_report_s_name(verb, name, tmp_path):
    verb, *operands = verb.split()
    message = refusal(verb, "-o", name, *operands, status=2, cwd=tmp_path)
    assert f"unspool report NAME.pb.gz -o {name}" in message
    assert not list(tmp_path.iterdir())
