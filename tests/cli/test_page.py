"""The HTML report, used in headless Chromium as a person would use it."""

import random
import sys
from collections import Counter
from itertools import pairwise

import pytest
from harness import ROOT, tool, unspool
from pprof_files import HOSTILE_NAMES, Pprof, hostile, random_profile, server, waits

sys.path.append(str(ROOT / "tools"))
from benchmarks.browser import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium(tool("chromium")) as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of one profile, or the diff of two."""

    def run(*profiles):
        paths = [profile.save(tmp_path / f"{i}.pb.gz") for i, profile in enumerate(profiles)]
        unspool("diff" if paths[1:] else "report", *paths, "-o", tmp_path / "page.html")
        browser.open(tmp_path / "page.html")
        return browser

    browser.errors.clear()
    yield run
    assert browser.errors == []


def text(tab, element_id):
    return tab.evaluate(f"document.getElementById('{element_id}').textContent")


def table(tab, table_id):
    rows = f"[...document.querySelectorAll('#{table_id} tbody tr')]"
    return tab.evaluate(f"{rows}.map((row) => [...row.cells].map((cell) => cell.textContent))")


def centre(tab, selector):
    box = tab.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def flame_point(tab, fraction, row):
    box = tab.evaluate("document.querySelector('canvas').getBoundingClientRect().toJSON()")
    return box["x"] + fraction * box["width"], box["y"] + 15 + 18 * row


def pixel(tab, fraction, row):
    """The colour near the top of a box, above its text."""
    tab.painted()
    canvas = "document.querySelector('canvas')"
    point = f"{fraction} * {canvas}.width, {8 + 18 * row}, 1, 1"
    return tuple(tab.evaluate(f"[...{canvas}.getContext('2d').getImageData({point}).data]"))


def test_the_table_gives_a_wait_to_the_function_that_waited(show):
    rows = table(show(waits()), "functions")
    assert [row[-2] for row in rows[:4]] == ["lock", "read_zero", "schedule", "read"]


def test_the_table_agrees_with_the_stacks_and_sorts(show):
    profile, stacks = random_profile(random.Random(2))
    own, total, callers = Counter(), Counter(), Counter()
    for names, count in stacks:
        own[names[-1]] += count
        total.update(dict.fromkeys(names, count))
        callers.update({a: count for a, b in pairwise(names) if b == "f0"})

    def ms(cell):
        return float(cell.split()[0])

    tab = show(profile)
    rows = table(tab, "functions")
    assert {row[4]: (ms(row[0]), ms(row[2])) for row in rows} == {
        f: (own[f], total[f]) for f in total
    }
    assert [ms(row[0]) for row in rows] == sorted(own.values(), reverse=True)

    tab.click(*centre(tab, "#functions th.name button"))
    assert [row[4] for row in table(tab, "functions")] == sorted(total)
    tab.click(*centre(tab, "#functions tbody tr"))
    assert {row[2]: ms(row[0]) for row in table(tab, "callers") if row[2] in total} == callers


def test_a_click_zooms_and_escape_zooms_out(show):
    tab = show(server())
    tab.click(*flame_point(tab, 0.5, 4))
    assert text(tab, "selected") == "write"
    assert table(tab, "callees") == [["15.0 ms", "15.00%", "vfs_write"]]
    tab.hover(*flame_point(tab, 0.9, 5))
    assert text(tab, "tooltip").startswith("vfs_writeTotal 15.0 ms (15.00%), 15 samples")
    tab.press("Escape")
    tab.hover(*flame_point(tab, 0.7, 5))
    assert text(tab, "tooltip").startswith("sort")


def test_the_keyboard_moves_inverts_and_merges(show):
    tab = show(server())
    tab.press("ArrowDown", "ArrowRight")
    assert text(tab, "status").startswith("db · Total 40.0 ms (40.00%)")
    tab.press("i", "ArrowDown")
    assert text(tab, "status").startswith("compare · Total 35.0 ms")
    tab.press("ArrowDown", "Enter", "i", "m")
    assert text(tab, "status").startswith("sort · Total 25.0 ms")
    tab.press(*["ArrowDown"] * 3)
    assert text(tab, "status").startswith(
        "compare · Total 25.0 ms (25.00%), 25 samples · Self 25.0"
    )


def test_search_gives_the_matched_share_with_each_stack_counted_once(show):
    tab = show(server())
    tab.press("/", *"SORT|compare")
    assert text(tab, "matched") == "35.0 ms (35.00%) in 2 functions"
    assert [row[4] for row in table(tab, "functions")] == ["compare", "sort"]
    tab.press("Enter")
    assert text(tab, "status").startswith("sort")
    tab.press("/", "(")
    assert text(tab, "matched") == "0 (0.00%) in 0 functions"


def test_pickers_narrow_the_profile_and_each_other(show):
    def options(grouping):
        return tab.evaluate(f"[...document.getElementById('pick-{grouping}')].map((o) => o.text)")

    tab = show(server())
    assert options("process") == ["Any process (2)", "web · 60.0%", "db · 40.0%"]
    tab.evaluate("document.getElementById('pick-process').focus()")
    tab.press("d")
    assert options("title")[1:] == ["db: writer · 62.5%", "db: checkpointer · 37.5%"]
    assert options("cgroup")[1:] == ["/system.slice/db.service · 100.0%"]
    assert table(tab, "functions")[0][:2] == ["35.0 ms", "87.50%"]


def test_any_label_gets_a_picker_and_its_key_stays_text(show):
    key, profile = HOSTILE_NAMES[0], Pprof()
    for tid, value in enumerate("aab", 1):
        profile.add("main", 1, thread="io", tid=tid, trace_id=f"t{tid}", **{key: value})
    listed = "[...document.querySelectorAll('#pickers select')].map((picker) => picker[0].text)"
    offered = ["process (1)", "thread (1)", "tid (3)", f"{key} (2)"]
    assert show(profile).evaluate(listed) == [f"Any {each}" for each in offered]


def test_kinds_of_frame_look_different_in_both_themes(show):
    profile = Pprof()
    for i, leaf in enumerate(["f", "f_[k]", "f_[j]"]):
        profile.add(["main", leaf], 23 - i)
    tab = show(profile.add([("main", "f")], 19).add("f", 15, stop="no-cfi"))
    seen = set()
    for _ in "light", "dark":
        seen |= {pixel(tab, x, 3) for x in (0.1, 0.35, 0.55, 0.75)} | {pixel(tab, 0.9, 2)}
        tab.press("t")
    assert len(seen) == 10


def test_a_deep_stack_opens_where_it_branches(show):
    chain = [f"link{i}" for i in range(1000)]
    tab = show(Pprof().add([*chain, "a"], 3).add([*chain, "b"], 2))
    assert text(tab, "status").startswith("link999")
    tab.press("ArrowDown", "ArrowRight", "Enter")
    assert text(tab, "selected") == "b"
    assert tab.evaluate("document.getElementById('flame').scrollTop") > 1000 * 18 - 600


def test_hostile_names_stay_text(show):
    tab = show(hostile())
    plain = {name for name in HOSTILE_NAMES if isinstance(name, str) and name.isprintable()}
    cells = "[...document.querySelectorAll('#functions td.name')]"
    assert plain <= set(tab.evaluate(f"{cells}.map((cell) => cell.title)"))
    for i in range(len(HOSTILE_NAMES)):
        tab.hover(*flame_point(tab, (i + 0.5) / len(HOSTILE_NAMES), 3))
    assert tab.evaluate("document.querySelectorAll('script, img, b').length") == 3


def test_a_diff_shows_changes_and_marks_noise(show):
    before = Pprof().add("main hash", 600).add("main draw", 300)
    tab = show(before, Pprof().add("main hash", 100).add("main draw", 310))
    changes = [(row[-1], row[0]) for row in table(tab, "functions")]
    assert changes == [("hash", "−500 ms"), ("main", "−490 ms"), ("draw", "~ +10.0 ms")]
    red, _, blue, _ = pixel(tab, 0.3, 2)
    assert blue > red + 50


def test_an_empty_profile_opens(show):
    tab = show(Pprof())
    tab.press("ArrowDown", "i", "m", "Enter")
    assert text(tab, "status") == "all · Total 0 (0.00%)"
