"""The page's strip of activity, its ranges and its lists of waits and bursts."""

import random
from collections import Counter

import pytest
from harness import unspool, wait_until
from pages import ms
from pprof_files import MS, START_NS, Pprof, message
from test_query import interval

WALL = (("samples", "count"), ("wall", "nanoseconds"))


def spike():
    """Requests of 3 ms, a third of it on a CPU. One computes for 150 ms, and one waits as long."""
    profile, now = Pprof(WALL, duration_ns=2400 * MS), 0

    def add(stack, length, state):
        nonlocal now
        labels = {"state": state, "thread": "worker", "tid": 7, "time": START_NS + now * MS}
        profile.add(stack, 1, length * MS, **labels)
        now += length

    for request in range(700):
        add("main normal spin", 1, "running")
        for _ in range(150 * (request == 200)):
            add("main rehash spin", 1, "running")
        slow = request == 500
        add(f"main {'fetch' if slow else 'io'} sleep schedule_[k]", 150 if slow else 2, "asleep")
    for tick in range(0, 2400, 100):
        labels = {"state": "running", "thread": "timer", "tid": 8, "time": START_NS + tick * MS}
        profile.add("timer tick", 1, MS, **labels)
    return profile


def test_a_rare_wait_and_a_rare_computation_each_take_one_click(show):
    page = show(spike())
    waits = page.table("waits")
    assert waits[0] == ["150 ms", "1.651 s", "sleep ← fetch ← main", "asleep", "worker (7)"]
    assert waits[1][0] == "≤ 2.00 ms"
    length, start, stack, _ = page.table("bursts")[0]
    assert (ms(length), start, stack) == (151, "0.600 s", "spin ← rehash ← main")

    page.tap("#waits tbody tr .name")
    assert page.costs() == {"sleep": (150, 150), "schedule": (0, 150), "main": (0, 150)} | {
        "fetch": (0, 150)
    }
    page.tap("#bursts tbody tr .name")
    assert page.costs()["rehash"] == (0, 150)
    assert "tick" not in page.costs()


def test_a_spike_shows_in_the_strip_and_a_click_takes_it_whole(show):
    page = show(spike())
    assert [page.pixel(x, 10, "#strip canvas")[3] for x in (0.1, 0.28, 0.5)] == [0, 255, 0]
    page.click(*page.strip_point(0.28))
    assert page.costs()["rehash"] == (0, 150)
    page.click(*page.strip_point(0.72))
    assert page.text("range").startswith("1.651 s to 1.801 s (150 ms)")
    page.tap("#all-time")
    usual = page.pixel(0.5, 24, "#strip canvas")
    page.select("rehash")
    assert page.pixel(0.28, 24, "#strip canvas") != usual == page.pixel(0.5, 24, "#strip canvas")


def test_a_drag_chooses_a_range_which_can_be_moved_and_magnified(show):
    def chosen():
        return [float(end) for end in page.fragment().split("range=")[1].split("&")[0].split("-")]

    page = show(spike())
    page.drag(page.strip_point(0.5), page.strip_point(0.25))
    assert chosen() == pytest.approx([0.6, 1.2], abs=0.01)
    assert "fetch" not in page.costs()
    page.press("]")
    assert chosen() == pytest.approx([1.2, 1.8], abs=0.02)
    assert "rehash" not in page.costs()
    page.tap("#magnify")
    page.drag(page.strip_point(0.25), page.strip_point(0.5))
    assert chosen() == pytest.approx([1.35, 1.5], abs=0.02)
    for _ in range(4):
        page.back()
    assert page.fragment() == ""


def test_each_thread_has_a_lane_on_demand_whose_name_picks_it(show):
    page = show(spike())
    page.tap("#lanes")
    page.tap("#strip canvas", 0.03, 0.75)
    assert page.costs() == {"tick": (24, 24), "timer": (0, 24)}
    page.tap("#strip canvas", 0.03, 0.75)
    assert "rehash" in page.costs()


def test_every_figure_of_a_range_is_that_of_its_samples(show):
    rng, samples = random.Random(5), []
    profile = Pprof(WALL, duration_ns=100 * MS)
    for _ in range(120):
        start, waits = rng.randrange(90), rng.random() < 0.4
        length = rng.randint(1, 10) if waits else 1
        leaf, line, process = rng.choice("fg"), rng.randint(1, 3), rng.choice("ab")
        labels = {"state": "asleep" if waits else "running", "process": process}
        profile.add(f"main {leaf}@{line}", 1, length * MS, time=START_NS + start * MS, **labels)
        samples.append((start, length, leaf, line, process))

    page = show(profile)
    for _ in range(4):
        low, high = rng.randrange(40), rng.randrange(50, 100)
        leaves, lines, processes = Counter(), Counter(), Counter()
        for start, length, leaf, line, process in samples:
            part = max(min(start + length, high) - max(start, low), 0)
            leaves[leaf] += part
            lines[str(line)] += part * (leaf == "f")
            processes[process] += part
        page.go(f"range={low / 1000}-{high / 1000}&function=f&tab=lines")
        whole = leaves.total()
        assert page.costs() == {"main": (0, whole)} | {f: (n, n) for f, n in leaves.items()}
        assert {row[2]: ms(row[0]) for row in page.table("lines")[1:]} == lines
        shares = page.of("#pick-process", "[...it].slice(1).map(({ text }) => text.split(' · '))")
        assert {name: float(share[:-1]) for name, share in shares} == pytest.approx(
            {name: 100 * part / whole for name, part in processes.items()}, abs=0.051
        )


def test_the_lists_of_a_large_timeline_follow_the_range_too(show, tmp_path):
    # Protobuf messages merge when concatenated, so this is 200,000 more waits of a nanosecond.
    idle = spike().add("main idle", 1, 1, state="asleep", time=START_NS)
    (tmp_path / "large.pb").write_bytes(idle.encode() + message(idle.samples[-1]) * 200_000)
    page = show(tmp_path / "large.pb")
    for fragment, longest in ("range=0-2", "150 ms"), ("range=1.7-2", "101 ms"):
        page.go(fragment)
        wait_until(lambda: not page.of("#longest-pane", "it.inert"), "the lists")
        assert page.table("waits")[0][0] == longest


def test_a_result_of_query_has_a_strip_by_interval(show, tmp_path):
    for minute in 0, 1, 2, 4:
        profile = Pprof().add(f"main minute{minute}", 10 * (minute + 1), unit="web.service")
        profile.save(interval(tmp_path, minute + 1, f"20250102T03{minute:02}00"))
    unspool("query", "--state-dir", tmp_path, "--unit", "web", "-o", tmp_path / "q.pb.gz")
    page = show(tmp_path / "q.pb.gz")
    assert "query --unit web" in page.text("origin")
    assert [page.pixel(x, 48, "#strip canvas")[3] for x in (0.5, 0.7, 0.9)] == [255, 0, 255]
    page.click(*page.strip_point(0.5))
    assert page.costs() == {"minute2": (30, 30), "main": (0, 30)}
    page.press("]")
    assert page.costs()["minute4"] == (50, 50)
    page.drag(page.strip_point(0.1), page.strip_point(0.3))
    assert page.costs() == {"minute1": (20, 20), "minute0": (10, 10), "main": (0, 30)}
