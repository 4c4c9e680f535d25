"""`unspool diff`."""

import os
import random
import subprocess
from xml.etree import ElementTree

import pytest
from harness import refusal, tool, unspool
from pprof_files import MS, START_NS, Pprof


@pytest.fixture
def diff(tmp_path):
    def run(before, after, *options):
        paths = before.save(tmp_path / "before.pb.gz"), after.save(tmp_path / "after.pb.gz")
        return unspool("diff", *paths, *options).stdout

    return run


def rows(table):
    """{function: the ten figures}, in the order printed."""
    lines = table.partition("Function\n")[2].splitlines()
    return {row[10]: row[:10] for row in (line.split(None, 10) for line in lines)}


def patched():
    """A patch makes `hash` cheaper and touches nothing else."""
    before = Pprof().add("main lookup hash", 600).add("main lookup", 100).add("main draw", 300)
    after = Pprof().add("main lookup hash", 100).add("main lookup", 100).add("main draw", 310)
    return before, after


def test_an_unchanged_function_does_not_look_slower_because_another_got_faster(diff):
    table = rows(diff(*patched()))
    assert list(table) == ["hash", "lookup", "main", "draw"]
    assert table["lookup"][:5] == ["-500ms", "700ms", "70.00%", "200ms", "39.22%"]
    assert table["lookup"][5:] == ["0", "100ms", "10.00%", "100ms", "19.61%"]
    assert table["draw"][0] == "+10.0ms~"


def test_the_function_that_changed_comes_before_its_callers(diff):
    before = Pprof().add("_start main lookup", 500).add("_start main zip", 500)
    after = Pprof().add("_start main lookup", 700).add("_start main zip", 800)
    assert list(rows(diff(before, after)))[:2] == ["zip", "lookup"]


def test_two_samplings_of_one_workload_differ_only_by_noise(diff):
    generator = random.Random(1)
    names = [f"f{i}" for i in range(100)]
    sides = Pprof(), Pprof(period=10 * MS)
    for profile, count in zip(sides, (50_000, 5_000), strict=True):
        drawn = generator.choices(names, range(20, 120), k=count)
        for name in names:
            profile.add(["main", name], drawn.count(name))
    changes = [row[0] for row in rows(diff(*sides)).values()]
    assert len(changes) == 101
    assert sum(change != "0" and not change.endswith("~") for change in changes) <= 2


def test_exact_counts_have_no_noise(diff):
    types = ("samples", "count"), ("calls", "count")
    before, after = (Pprof(types, period=1).add("main", count) for count in (1000, 1001))
    assert rows(diff(before, after))["main"][0] == "+1"


def test_functions_match_across_rates_renames_and_rebuilds(diff):
    before = Pprof(binary="/bin/old", build_id="ab12")
    before.add(["main", "old+0x40", "a::f::h0123456789abcdef", "g.llvm.123"], 100, process="old")
    after = Pprof(binary="/bin/new", build_id="ab12", period=10 * MS)
    after.add(["main", "new+0x40", ("a::f::hfedcba9876543210", "g")], 10, process="new")
    assert diff(before, after, "-f", "folded") == "main;old+0x40;a::f;g 100000 100000\n"


def test_a_name_that_is_only_a_build_suffix_is_no_other_function(diff):
    profile = Pprof(binary="").add("main work .isra.0", 3)
    assert diff(profile, profile, "-f", "folded") == "main;work; 3000 3000\n"


def test_a_missing_capture_is_refused_without_waiting_for_the_other(tmp_path):
    reader, writer = os.pipe()
    with open(reader), open(writer, "w"):
        assert "cannot open" in refusal("diff", tmp_path / "missing", "-", stdin=reader)


def test_functions_that_come_and_go_are_listed(diff):
    table = rows(diff(Pprof().add("main gone", 100), Pprof().add("main new", 200)))
    assert (table["new"][0], table["gone"][0]) == ("+200ms", "-100ms")


@pytest.mark.parametrize(("basis", "after"), [("duration", 100_000), ("total", 50_000)])
def test_normalizing_scales_the_second_capture(diff, basis, after):
    longer = Pprof(duration_ns=3 * 10**9).add("a", 300).add("b", 300)
    output = diff(Pprof().add("a", 100), longer, "--normalize", basis, "-f", "folded")
    assert output == f"a 100000 {after}\nb 0 {after}\n"


def test_threads_are_matched_by_name_not_by_id(diff):
    before, after = (Pprof().add("main", 5, thread="io", tid=tid) for tid in (1, 2))
    assert diff(before, after, "--by", "thread", "-f", "folded") == "io;main 5000 5000\n"
    assert diff(before, after, "--by", "thread").count("Before:") == 1


def test_the_flame_graph_is_blue_for_less_red_for_more_and_grey_for_noise(diff):
    def colours(before, after):
        groups = ElementTree.fromstring(diff(before, after, "-f", "svg")).findall("{*}g")
        return {
            group.find("{*}title").text.split()[0]: bytes.fromhex(group[1].get("fill")[1:])
            for group in groups
        }

    faster, slower = colours(*patched()), colours(*reversed(patched()))
    assert faster["hash"][2] > faster["hash"][0] + 50
    assert slower["hash"][0] > slower["hash"][2] + 50
    assert max(faster["draw"]) - min(faster["draw"]) < 10


def test_the_call_graph_renders_with_both_sides(diff):
    source = diff(*patched(), "-f", "dot")
    plain = subprocess.check_output([tool("dot"), "-Tplain"], input=source, text=True)
    assert "total 600ms (60.00%) → 100ms (19.61%): -500ms" in plain
    assert "+10.0ms, within noise" in plain


def test_unlike_profiles_are_refused(tmp_path):
    cpu = Pprof().add("main", 1).save(tmp_path / "cpu.pb.gz")
    waits = Pprof((("samples", "count"), ("off-cpu", "nanoseconds"))).add("main", 1)
    message = refusal("diff", cpu, waits.save(tmp_path / "waits.pb.gz"))
    assert "cpu (nanoseconds) and off-cpu (nanoseconds)" in message
    assert "two captures" in refusal("diff", cpu, status=2)
    assert "not 'speedscope'" in refusal("diff", cpu, cpu, "-f", "speedscope", status=2)


@pytest.mark.parametrize("excerpts", [0, 1, 2])
def test_only_two_excerpts_of_unlike_length_get_the_advice_to_normalize(tmp_path, excerpts):
    paths = []
    for side, seconds in enumerate((1, 2)):
        profile = Pprof(
            duration_ns=seconds * 10**9, comments=["#unspool-excerpt"] * (side < excerpts)
        )
        paths.append(profile.add("main", 1000 * seconds).save(tmp_path / f"{side}.pb.gz"))
    assert ("--normalize" in unspool("diff", *paths).stderr) == (excerpts == 2)


def test_a_duration_is_that_of_the_selected_time(diff):
    sides = [Pprof(duration_ns=seconds * 1000 * MS) for seconds in (1, 3)]
    for profile in sides:
        profile.add("main", 1, time=START_NS + MS)
    options = "--to", "0.5", "--normalize", "duration", "-f", "folded"
    assert diff(*sides, *options) == "main 1000 1000\n"


def test_a_file_with_negative_values_is_reported_as_the_difference_that_it_is(tmp_path):
    generator = random.Random(1)
    changes = {f"f{i}": generator.choice([-1, 1]) * generator.randint(1, 999) for i in range(30)}
    heap = Pprof((("alloc_space", "bytes"), ("inuse_space", "bytes")), ours=False)
    for name, change in changes.items():
        heap.add(["main", name], 5, change)
    path = heap.save(tmp_path / "delta.pb.gz")

    unspool("report", path, "-o", tmp_path / "copy.pb.gz")
    for each in path, tmp_path / "copy.pb.gz":
        shown = unspool("report", each, "--format", "folded")
        assert "is a difference" in shown.stderr
        assert set(shown.stdout.splitlines()) == {
            f"main;{name} {max(-change, 0)} {max(change, 0)}" for name, change in changes.items()
        }
    grown = unspool("report", path, "--format", "folded", "--sample-type", "alloc_space")
    assert set(grown.stdout.splitlines()) == {f"main;{name} 5" for name in changes}
    assert "cannot show" in refusal("report", path, "--format", "speedscope")
    assert "a difference already" in refusal("diff", path, path)
