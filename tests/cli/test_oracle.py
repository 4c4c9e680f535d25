"""The host's walker against the true stack, at every instruction of short programs."""

import subprocess
from collections import Counter

import harness
import pytest
from elves import function


def findings(tmp_path, name, *arguments, options=()):
    """The oracle's rows, and how many steps ptrace made."""
    subject, results = harness.BUILD / "tests/programs" / name, tmp_path / "results"
    if not subject.exists():
        pytest.skip(f"{name} cannot be built for this machine")
    command = [harness.BUILD / "oracle", *options, results, subject, *arguments]
    subprocess.run(command, check=True, timeout=harness.TIMEOUT_SECONDS, env={})
    *rows, (_, steps) = (line.split("\t") for line in results.read_text().splitlines())
    return rows, int(steps)


def verdicts(tmp_path, name, *arguments, unjudged=None):
    rows, _ = findings(tmp_path, name, *arguments)
    counts, skipped = Counter(), function(harness.program(name), unjudged) if unjudged else ()
    for verdict, count, *place in rows:
        if not (place[1:] and int(place[1], 16) in skipped):
            counts[verdict] += int(count)
    return counts


def whole_share(counts):
    return (counts["right"] + counts["right-guessed"] + counts["in-flight"]) / counts.total()


def test_no_frame_is_wrong_from_the_loaders_first_instruction_to_exit(tmp_path):
    counts = verdicts(tmp_path, "gauntlet")
    assert counts["wrong"] == counts["modes-differ"] == 0
    assert counts["right"] > 50_000
    assert whole_share(counts) >= 0.999


@pytest.mark.parametrize("name", ["gauntlet_musl", "gauntlet_vast"], ids=["at once", "on demand"])
def test_a_c_library_without_cfi_is_followed_by_guesses_that_hold(tmp_path, name):
    # musl's sigsetjmp pops its return address and later puts it back, which the oracle cannot see.
    counts = verdicts(tmp_path, name, "1", "spawn", unjudged="__sigsetjmp_tail")
    assert counts["wrong"] == counts["wrong-guessed"] == counts["modes-differ"] == 0
    assert counts["right-guessed"] > 5000
    assert whole_share(counts) >= 0.99


def test_a_throw_in_flight_gives_no_wrong_frame(tmp_path):
    counts = verdicts(tmp_path, "throws", "1", "0")
    assert counts["wrong"] == counts["wrong-guessed"] == counts["modes-differ"] == 0
    assert whole_share(counts) >= 0.98


def test_throws_from_the_shared_library_and_nested_ones_give_no_wrong_frame(tmp_path):
    counts = verdicts(tmp_path, "requests", "3", "1")
    assert counts["wrong"] == counts["wrong-guessed"] == counts["modes-differ"] == 0
    assert whole_share(counts) >= 0.99


def test_fibers_that_switch_to_each_other_give_no_unmarked_wrong_frame(tmp_path):
    counts = verdicts(tmp_path, "fibers", "40")
    assert counts["wrong"] == counts["modes-differ"] == 0
    assert whole_share(counts) >= 0.99


@pytest.mark.parametrize("subject", [("throws", "1", "0"), ("fibers", "2")], ids=lambda s: s[0])
def test_running_by_proxy_finds_what_stepping_finds(tmp_path, subject):
    by_proxy, few_steps = findings(tmp_path, *subject)
    stepped, all_steps = findings(tmp_path, *subject, options=["--step"])
    assert by_proxy == stepped
    assert few_steps < all_steps / 20
    assert all_steps >= sum(int(row[1]) for row in stepped)
