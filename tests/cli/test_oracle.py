"""The host's walker against the true stack, at every instruction of short programs."""

import subprocess
from collections import Counter

import harness
import pytest
from elves import function


def verdicts(tmp_path, name, *arguments, unjudged=None):
    subject, results = harness.BUILD / "tests/programs" / name, tmp_path / "results"
    if not subject.exists():
        pytest.skip(f"{name} cannot be built for this machine")
    command = [harness.BUILD / "oracle", results, subject, *arguments]
    subprocess.run(command, check=True, timeout=harness.TIMEOUT_SECONDS, env={})
    counts, skipped = Counter(), function(subject, unjudged) if unjudged else ()
    for line in results.read_text().splitlines():
        verdict, count, *place = line.split("\t")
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
