"""--frames: language frames, the frames that ran them, and the native frames between."""

import gzip
import json
from collections import Counter

import pytest
from harness import folded, refusal, unspool
from pprof_files import START_NS, Pprof, scripts

MIXED = {
    "main;run a.py:1_[j];work a.py:5_[j]": 60,
    "main;run a.py:1_[j];sorted;key a.py:9_[j];read;vfs_read_[k]": 30,
    "main;start_up": 7,
    "main;handler_[j]": 3,
}
LANGUAGE = {
    "run a.py:1_[j];work a.py:5_[j]": 60,
    "run a.py:1_[j];key a.py:9_[j]": 30,
    "main;start_up": 7,
    "main;handler_[j]": 3,
}
NATIVE = {
    "main;eval;add_[i]": 40,
    "main;eval;trampoline_[j]": 20,
    "main;eval;sorted;eval;read;vfs_read_[k]": 30,
    "main;start_up": 7,
    "main;handler_[j]": 3,
}
VIEWS = {"mixed": MIXED, "language": LANGUAGE, "native": NATIVE}


@pytest.fixture
def capture(tmp_path):
    return scripts().save(tmp_path / "scripts.pb.gz")


def paths(capture, *options):
    return {";".join(stack.frames): stack.weight for stack in folded(capture, *options)}


def views(capture):
    return {name: paths(capture, "--frames", name) for name in VIEWS}


def self_shares(capture, *options):
    rows = (row.split(None, 5) for row in unspool("report", capture, *options).stdout.splitlines())
    return {row[5]: float(row[1][:-1]) for row in list(rows)[4:] if float(row[1][:-1])}


def test_each_choice_shows_its_frames_and_mixed_is_the_default(capture):
    assert views(capture) == VIEWS
    assert paths(capture) == MIXED


@pytest.mark.parametrize("name", ["top", "tree", "svg", "dot", "speedscope", "perf-script"])
def test_every_format_hides_the_interpreter_unless_asked(tmp_path, name):
    stack = ["main", "the_loop_[interpreter]", "the_script_[ruby]"]
    capture = Pprof().add(stack, 1, time=START_NS).save(tmp_path / "timed.pb.gz")
    mixed = unspool("report", capture, "-f", name).stdout
    native = unspool("report", capture, "-f", name, "--frames", "native").stdout
    assert ("the_script" in mixed, "the_loop" in mixed) == (True, False)
    assert ("the_script" in native, "the_loop" in native) == (False, True)


def test_the_running_function_has_the_interpreters_self_time(capture):
    shares = self_shares(capture)
    assert shares == {"work a.py:5": 60, "vfs_read": 30, "start_up": 7, "handler": 3}


@pytest.mark.parametrize(
    ("choice", "waiter"), [("mixed", "nap"), ("language", "nap"), ("native", "eval")]
)
def test_a_wait_belongs_to_the_innermost_user_frame_that_is_shown(tmp_path, choice, waiter):
    profile = Pprof((("samples", "count"), ("wall", "nanoseconds")))
    profile.add("main eval_[interpreter] nap_[php] schedule_[k]", 1, state="asleep")
    capture = profile.save(tmp_path / "wall.pb.gz")
    assert self_shares(capture, "--frames", choice) == {waiter: 100}


def test_lines_are_those_that_were_running(capture):
    found = paths(capture, "--lines", "--frames", "language", "--focus", "work")
    assert found == {
        "run a.py:1 a.py:2_[j];work a.py:5 a.py:6_[j]": 40,
        "run a.py:1 a.py:2_[j];work a.py:5 a.py:7_[j]": 20,
    }


def test_filters_and_groups_see_only_the_frames_that_are_shown(capture):
    assert paths(capture, "--ignore", "eval") == MIXED
    for choice, expected in [
        ("mixed", {"[python]": 60, "[kernel]": 30, "app": 7, "[jit]": 3}),
        ("native", {"app": 47, "[kernel]": 30, "[jit]": 23}),
    ]:
        found = Counter()
        for stack in folded(capture, "--by", "binary", "--frames", choice):
            found[stack.process] += stack.weight
        assert found == expected


def test_hiding_a_guessed_frame_marks_the_native_frame_that_was_found_from_it(tmp_path):
    profile = Pprof().add("main call outer_[ruby] eval_[?]_[interpreter] inner_[ruby]", 2)
    profile.add("main call eval_[interpreter] other_[ruby]_[?]", 1)
    capture = profile.save(tmp_path / "guess.pb.gz")
    assert paths(capture) == {
        "main;call_[?];outer_[j];inner_[j]": 2,
        "main;call;other_[j]_[?]": 1,
    }
    assert paths(capture, "--frames", "native") == {"main;call;eval_[?]": 2, "main;call;eval": 1}


@pytest.mark.parametrize("choice", VIEWS)
def test_diff_chooses_on_both_sides(capture, choice):
    flags = () if choice == "mixed" else ("--frames", choice)
    lines = unspool("diff", capture, capture, "-f", "folded", *flags).stdout.splitlines()
    assert sorted(lines) == sorted(
        f"{path.replace('_[i]', '')} {count}000 {count}000" for path, count in VIEWS[choice].items()
    )


def writers(capture):
    """The commands that make a capture of `capture`, each without its -o."""
    state = capture.parent / "state"
    (state / "intervals").mkdir(parents=True)
    (state / "version").write_text("1\n")
    (state / "intervals/0000000001_20250102T030000.000Z_60000ms.pb.gz").hardlink_to(capture)
    return [("report", capture), ("query", "--state-dir", state)]


def test_a_capture_that_is_written_again_keeps_every_frame(capture, tmp_path):
    for number, command in enumerate([*writers(capture), ("symbolize", capture)]):
        copy = tmp_path / f"{number}.pb.gz"
        unspool(*command, "-o", copy)
        assert views(copy) == VIEWS, command


@pytest.mark.parametrize(
    ("choice", "gone"), [("mixed", b"eval"), ("language", b"sorted"), ("native", b"a.py")]
)
def test_a_capture_that_is_written_with_a_choice_has_only_those(capture, tmp_path, choice, gone):
    for number, command in enumerate(writers(capture)):
        copy = tmp_path / f"{number}.pb.gz"
        unspool(*command, "--frames", choice, "-o", copy)
        assert paths(copy) == VIEWS[choice], command
        assert gone not in gzip.decompress(copy.read_bytes()), command


def test_an_unknown_choice_is_refused(capture, tmp_path):
    for command in [*writers(capture), ("diff", capture, capture)]:
        said = refusal(*command, "--frames", "python", "-o", tmp_path / "out.txt", status=2)
        assert "mixed, language or native, not 'python'" in said


def test_a_hidden_functions_time_goes_to_its_caller(tmp_path):
    profile = Pprof().add(["main", "wrap", ("work", "wrap"), "wrap"], 3)
    profile.add(["main", ("wrap", "work")], 4).add("wrap", 1)
    stacks = folded(profile.save(tmp_path / "a.pb.gz"), "--hide", "^wrap$")
    assert {stack.frames: stack.weight for stack in stacks} == {("main", "work"): 7, (): 1}


def test_diff_follows_a_function_that_a_patch_moved_unless_it_could_be_another(tmp_path):
    def save(name, functions):
        profile = Pprof()
        for function in functions:
            profile.add([f"{function}_[python]"], 10)
        return profile.save(tmp_path / name)

    apart = ["<lambda> a.py:{}", "init a.py:{}0", "init a.py:{}5", "load {}.py:1"]
    before = save("before.pb.gz", ["save a.py:7", *(each.format(1) for each in apart)])
    after = save("after.pb.gz", ["save a.py:9", *(each.format(2) for each in apart)])
    rows = json.loads(unspool("diff", before, after, "-f", "json").stdout)["functions"]
    both = [row["name"] for row in rows if row["self"]["before"] and row["self"]["after"]]
    assert both == ["save a.py:9"]
    assert len(rows) == 1 + 2 * len(apart)
