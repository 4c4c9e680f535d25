"""The page's URL, origin, source lines, kinds of profile and comparisons."""

import base64
import gzip
import os
import random
import re

import pytest
from harness import refusal, unspool
from pages import PHONE
from pprof_files import HOSTILE_NAMES, MS, START_NS, Pprof, scripts, server

HEAP = [
    (f"{when}_{what}", unit)
    for when in ("alloc", "inuse")
    for what, unit in (("objects", "count"), ("space", "bytes"))
]


def test_a_view_can_be_sent_and_back_undoes_each_step(show):
    def seen():
        controls = "[...it.querySelectorAll('nav :is(input, select, button)')]"
        state = page.of("body", f"{controls}.map((each) => [each.value, each.ariaPressed])")
        return state, page.text("scope"), page.text("selected"), page.table("functions")

    page, history = show(server()), []
    steps = [
        lambda: page.choose("pick-process", "web"),
        lambda: page.press("i"),
        lambda: page.click(*page.flame_point(0.2, 1)),
        lambda: page.select("serve"),
        lambda: page.press("/", *"ser"),
    ]
    for step in steps:
        history.append(seen())
        step()
    last, fragment = seen(), page.fragment()
    for expected in reversed(history):
        assert seen() != expected
        page.back()
        assert seen() == expected
    page = show(server(), fragment=fragment)
    assert seen() == last


def test_a_damaged_url_shows_the_whole_profile(show):
    fields = "frames=x&type=y&where=a&where=b=c&range=2-1&axis=z&merge=q&zoom=_..&function=%ff"
    page = show(server(), fragment=f"#{fields}&tab=__proto__&only=constructor")
    assert page.text("status").startswith("all · Total 100 ms (100.00%)")
    assert page.costs()["compare"] == (35, 35)


def test_a_page_says_where_it_is_from_and_which_filters_made_it(show, tmp_path):
    profile = server()
    profile.comments = ("#unspool-kernel 6.1.0-9", "#unspool-cpu 4 × <b>", "#unspool-version 0.1.9")
    unspool("report", profile.save(tmp_path / "a.pb.gz"), "-o", tmp_path / "copy.pb.gz")
    flags = ["--process", "web", "--where", "pid=10", "--focus", "parse|write", "--no-kernel"]
    page = show(tmp_path / "copy.pb.gz", flags=flags)
    assert "Linux 6.1.0-9 · 4 × <b> · recorded by unspool 0.1.9" in page.text("origin")
    assert page.text("filters") == (
        "Made with --where pid=10 --process web --focus 'parse|write' --no-kernel"
    )


def with_source(folder):
    folder.mkdir()
    lines = [f"statement_{n};" for n in range(1, 101)]
    lines[20] = HOSTILE_NAMES[0]
    (folder / "app.c").write_text("\n".join(lines))
    os.utime(folder / "app.c", ns=(START_NS, START_NS))
    profile = Pprof().add("main@3 work@20", 30).add(["main@3", ("work@22", "add@60")], 50)
    return profile.add("main@4 work@22 work@22", 5).add("main@5 secret@90", 15)


def test_a_function_shows_its_file_and_hot_lines_and_on_request_their_text(show, tmp_path):
    profile = with_source(tmp_path / "src")
    page = show(profile)
    page.select("work")
    assert page.text("place") == "app · app.c"
    page.tap("#lines-tab")
    heading, *rows = page.table("lines")
    assert "--source DIR" in heading[0]
    assert rows == [["5.00 ms", "55.0 ms", "22", ""], ["30.0 ms", "30.0 ms", "20", ""]]

    page = show(profile, flags=["--source", tmp_path / "src"], fragment=page.fragment())
    heading, *rows = page.table("lines")
    assert heading == ["app.c"]
    assert [row[2] for row in rows] == [str(line) for line in range(16, 27)]
    assert rows[4:6] == [
        ["30.0 ms", "30.0 ms", "20", "statement_20;"],
        ["", "", "21", HOSTILE_NAMES[0]],
    ]

    os.utime(tmp_path / "src/app.c", ns=(START_NS + 10**9,) * 2)
    page = show(profile, flags=["--source", tmp_path / "src"], fragment=page.fragment())
    assert "newer than the recording" in page.table("lines")[0][0]


def test_a_page_holds_source_only_when_asked_and_only_near_its_own_lines(tmp_path):
    def held(*flags):
        result = unspool("report", capture, "-f", "html", *flags, cwd=tmp_path / "src")
        blocks = re.findall('type="text/plain">(.*?)<', result.stdout)
        content = b"".join(gzip.decompress(base64.b64decode(block)) for block in blocks)
        return {int(line) for line in re.findall(rb"statement_(\d+)", content)}, result.stderr

    capture = with_source(tmp_path / "src").save(tmp_path / "a.pb.gz")
    assert held() == (set(), "")
    near = {*range(1, 9), *range(16, 27), *range(56, 65)} - {21}
    assert held("--source", ".", "--ignore", "secret") == (near, "")

    (tmp_path / "other").mkdir()
    (tmp_path / "other/app.c").symlink_to(tmp_path / "src/app.c")
    lines, message = held("--source", "../other")
    assert not lines
    assert "none of the page's source files" in message
    (tmp_path / "src/app.c").write_text("statement_1;\n" * 50)
    assert held("--source", ".") == (set(), "")
    assert "--source is for the page" in refusal("report", capture, "--source", tmp_path)
    assert "absent" in refusal("report", capture, "-f", "html", "--source", tmp_path / "absent")


def test_the_frames_switch_gives_what_the_option_does(show, tmp_path):
    page = show(scripts(), flags=["--frames", "native"])
    assert page.of("#frames", "it.value") == "native"
    for choice in "mixed", "language", "native":
        page.choose("frames", choice.title())
        own = {}
        folded = unspool("report", tmp_path / "0.pb.gz", "-f", "folded", "--frames", choice).stdout
        for stack, weight in (line.rsplit(" ", 1) for line in folded.splitlines()):
            *callers, leaf = re.sub(r"_\[.\]", "", stack).split(";")[1:]
            own = dict.fromkeys(callers, 0) | own | {leaf: own.get(leaf, 0) + int(weight)}
        assert {name: cost for name, (cost, _) in page.costs().items()} == own
    page.choose("frames", "Language")
    page.select("work a.py:5")
    page.tap("#lines-tab")
    assert [row[:3:2] for row in page.table("lines")[1:]] == [["40.0 ms", "6"], ["20.0 ms", "7"]]
    assert show(server()).of("#frames", "it.hidden")


def test_a_heap_profile_switches_among_its_sample_types(show):
    profile = Pprof(tuple(HEAP), period=512 << 10)
    profile.add("main cache malloc", 4, 4 << 20, 3, 3 << 20).add(
        "main parse malloc", 900, 9 << 20, 0, 0
    )
    page = show(profile)
    assert page.text("summary").startswith("3.00MiB of inuse_space")
    assert {row[4]: row[2] for row in page.table("functions")} == dict.fromkeys(
        ("main", "cache", "malloc"), "3.00 MiB"
    )
    page.choose("type", "Objects allocated")
    assert page.text("summary") == "904 × alloc_objects"
    assert ["0", "0.00%", "900", "99.56%", "parse", "app"] in page.table("functions")
    page.choose("type", "Bytes allocated")
    assert page.text("status") == "all · Total 13.0 MiB (100.00%)"


def test_a_waker_is_marked_and_each_thread_keeps_its_own_frames(show):
    profile = Pprof((("samples", "count"), ("off-cpu", "nanoseconds")))
    waiter = ["main", "eval_[interpreter]", "get a.py:1_[python]", "read", "schedule_[k]"]
    marker = "[woken by db]_[waker]"
    profile.add([*waiter, marker, "reply", "write"], 30, state="asleep", time=START_NS)
    page = show(profile)
    assert page.table("waits")[0][2] == "[woken by db] read ← get a.py:1 ← main"
    assert page.colour(0.5, 6) not in {page.colour(0.5, row) for row in (2, 3, 4, 5, 7)}
    page.hover(*page.flame_point(0.5, 7))
    assert "in the waker's stack" in page.text("tooltip")
    page.choose("frames", "Language")
    assert set(page.costs()) == {"get a.py:1", "[woken by db]", "reply", "write"}


def compared_rows(page):
    return {row[-1]: (row[0], row[5]) for row in page.table("functions")}


def test_a_diff_shows_changes_and_lists_slower_apart_from_faster(show):
    before = Pprof().add("main hash", 600).add("main draw", 300).add("main log", 20)
    after = Pprof().add("main hash", 100).add("main draw", 310).add("main log", 120)
    page = show(before, after, size=PHONE)
    changes = [(name, own) for name, (own, _) in compared_rows(page).items()]
    assert changes == [
        ("hash", "−500 ms"),
        ("log", "+100 ms"),
        ("draw", "~ +10.0 ms"),
        ("main", "0"),
    ]
    red, _, blue, _ = page.colour(0.3, 2)
    assert blue > red + 50
    for width in 1301, 1001, 801, PHONE[0]:
        page.resize(width, PHONE[1])
        assert page.of("section:has(#functions)", "it.scrollWidth <= it.clientWidth")
        assert page.box("#functions tbody .name")["width"] > 140
    for button, listed in ("#more", ["log"]), ("#less", ["hash"]):
        page.tap(button)
        assert list(compared_rows(page)) == listed


@pytest.mark.parametrize("runs", [1, 4])
def test_a_diff_has_the_noise_marks_of_the_command(show, tmp_path, runs):
    """Whole, where the marks come with the page, and narrowed, where it adds up their terms."""
    rng, sides = random.Random(runs), [tmp_path / "before", tmp_path / "after"]
    for side, folder in enumerate(sides):
        folder.mkdir()
        for run in range(runs):
            profile = Pprof(period=MS + 3009).add("main other", 50, process="b")
            # With one run, these three lie exactly on the limit.
            for name, counts in {"tie0": (0, 9), "tie1": (9, 27), "tie2": (27, 54)}.items():
                for thread in range(counts[side]):
                    profile.add(f"main {name}", 1, process="a", tid=thread + 1)
            for i in range(20):
                profile.add(f"main f{i}", rng.randint(80, 120) + side * 3 * i, process="a")
            profile.save(folder / f"{run}.pb.gz")

    page = show(*sides)
    for flags in [], ["--process", "a"]:
        rows = [line.split() for line in unspool("diff", *sides, *flags).stdout.splitlines()]
        heading = next(row for row in rows if row[-1:] == ["Function"])
        columns = heading.index("+/-Self"), heading.index("+/-Total")
        rows = rows[rows.index(heading) + 1 :]
        expected = {row[-1]: tuple(row[i].endswith("~") for i in columns) for row in rows}
        assert 5 < sum(own for own, _ in expected.values()) < 20
        shown = compared_rows(page)
        assert {f: tuple("~" in cell for cell in shown[f]) for f in shown} == expected
        page.choose("pick-process", "a")
