"""For CI: `diff --fail-above`, folders of repeated runs, and JSON."""

import json
import random
import statistics

import pytest
from harness import refusal, unspool
from pprof_files import MS, Pprof, hostile, server


@pytest.fixture
def runs(tmp_path):
    """Saves a folder with a capture for each of `hash`'s times. `draw` always takes 100 ms."""

    def save(name, times):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "notes.txt").write_text("no capture")
        for number, time in enumerate(times):
            profile = Pprof().add("main hash", time).add("main draw", 100, process="ui")
            profile.save(tmp_path / name / f"{number}.pb.gz")
        return tmp_path / name

    return save


def status(*words):
    return unspool("diff", *words, status=None).returncode


def test_the_gate_fails_only_on_growth_past_the_limit_and_beyond_noise(runs):
    before, after = runs("a", [9900]) / "0.pb.gz", runs("b", [11100]) / "0.pb.gz"
    assert status(before, after, "--fail-above", 10) == 3
    assert status(before, after, "--fail-above", "13%") == 0
    assert status(after, before, "--fail-above", 10) == 0
    assert status(before, after, "--fail-above", 10, "--focus", "draw") == 0
    assert status(before, after, "--fail-above", 10, "--process", "ui") == 0
    few, more = runs("c", [10]) / "0.pb.gz", runs("d", [30]) / "0.pb.gz"
    assert status(few, more, "--fail-above", 10) == 0


def test_noise_is_students_t_on_the_spread_between_runs(runs):
    before, after = [900, 1000, 1100, 950, 1050], [1200, 1300, 1150, 1250, 1100]
    words = runs("a", before), runs("b", after), "-f", "json", "--fail-above", 5
    found = json.loads(unspool("diff", *words, status=3).stdout)
    pooled = (statistics.variance(before) + statistics.variance(after)) / 2
    noise = pytest.approx(2.896 * (pooled * 2 / 5) ** 0.5 * MS, rel=1e-6)
    hashing = {"before": 1000 * MS, "after": 1200 * MS, "change": 200 * MS}
    assert found["functions"][0]["name"] == "hash"
    assert found["functions"][0]["self"] == {**hashing, "noise": noise, "beyond_noise": True}
    assert found["total"]["noise"] == noise
    assert found["gate"] == {"fail_above": 5, "failed": True}
    assert (found["before"]["runs"], found["before"]["duration_ns"]) == (5, 10**9)


def test_runs_that_vary_widely_hide_a_change_in_every_format(runs):
    sides = runs("a", [5000, 10000, 15000]), runs("b", [7000, 12000, 17000])
    assert status(*sides, "--fail-above", 5) == 0
    for form in ("top", "tree"):
        lines = unspool("diff", *sides, "-f", form).stdout.splitlines()
        assert next(line for line in lines if line.endswith("hash")).split()[0] == "+2.00s~"


def test_the_gate_passes_unchanged_code_and_catches_a_regression(runs):
    generator = random.Random(1)

    def failures(mean):
        def draw(name, mean):
            return runs(name, [round(generator.gauss(mean, 30)) for _ in range(5)])

        return [status(draw("a", 900), draw("b", mean), "--fail-above", 5) for _ in range(20)]

    assert set(failures(900)) == {0}
    assert set(failures(1050)) == {3}


def test_the_mean_of_small_counts_is_not_rounded_away(tmp_path):
    for run in range(5):
        profile = Pprof((("samples", "count"), ("calls", "count")), period=1)
        profile.add("main f", 1).add("main g", 2).save(tmp_path / f"{run}.pb.gz")
    found = json.loads(unspool("diff", tmp_path, tmp_path / "0.pb.gz", "-f", "json").stdout)
    means = {each["name"]: each["total"]["before"] for each in found["functions"]}
    assert means == {"main": 3, "f": 1, "g": 2}


def test_bad_runs_and_limits_are_refused_by_name(runs, tmp_path):
    good = runs("a", [1, 2])
    assert "no capture" in refusal("diff", good, runs("empty", []))
    assert "takes a percentage" in refusal("diff", good, good, "--fail-above", "five", status=2)
    assert "nobody" in refusal("diff", good, good, "--process", "nobody", "--fail-above", 5)
    gate = "--fail-above", 5
    assert "--focus or --ignore" in refusal("diff", good, good, *gate, "--normalize", "total")
    assert status(good, good, *gate, "--focus", "typo", "--by", "process") == 1
    assert status(good, Pprof().save(tmp_path / "died.pb.gz"), *gate) == 1
    (good / "cut.pb.gz").write_bytes((good / "0.pb.gz").read_bytes()[:20])
    assert "cut.pb.gz" in refusal("diff", good, good)


def test_a_reports_json_has_each_functions_time(tmp_path):
    capture = server().save(tmp_path / "a.pb.gz")
    found = json.loads(unspool("report", capture, "-f", "json").stdout)
    assert (found["type"], found["unit"], found["total"]) == ("cpu", "nanoseconds", 100 * MS)
    compare = {"name": "compare", "binary": "app", "kind": "native"}
    assert found["functions"][0] == {**compare, "self": 35 * MS, "total": 35 * MS}
    groups = json.loads(unspool("report", capture, "-f", "json", "--by", "process").stdout)
    assert [(each["group"], each["total"]) for each in groups] == [
        ("web", 60 * MS),
        ("db", 40 * MS),
    ]


def test_hostile_names_stay_json(tmp_path):
    text = unspool("report", hostile().save(tmp_path / "a"), "-f", "json", "--by", "thread").stdout
    assert 'quote" back\\slash\\' in [group["group"] for group in json.loads(text)]
