"""The page's graph, tables, search and keys, used in a browser as a person would use them."""

import random
from collections import Counter
from itertools import pairwise

from pages import PHONE, ms
from pprof_files import HOSTILE_NAMES, Pprof, hostile, random_profile, server, waits

TEMPLATE = (
    "std::vector<std::pair<std::basic_string<char, std::char_traits<char> >, unsigned long> > "
    "storage::engine::detail::compaction::scheduler::merge_runs<std::less<int> >(int, char const*)"
)


def test_a_wait_is_the_self_of_the_function_that_waited(show):
    page = show(waits())
    assert list(page.costs())[:4] == ["lock", "read_zero", "schedule", "read"]
    page.search("lock")
    page.press("Enter")
    assert "Self 4.00 ms" in page.text("status")


def test_the_table_agrees_with_the_stacks_and_sorts(show):
    profile, stacks = random_profile(random.Random(2))
    own, total, callers = Counter(), Counter(), Counter()
    for names, count in stacks:
        own[names[-1]] += count
        total.update(dict.fromkeys(names, count))
        callers.update({a: count for a, b in pairwise(names) if b == "f0"})

    page = show(profile)
    assert page.costs() == {f: (own[f], total[f]) for f in total}
    assert [cost for cost, _ in page.costs().values()] == sorted(own.values(), reverse=True)
    page.tap("#functions th.name button")
    assert list(page.costs()) == sorted(total)
    page.select("f0")
    assert {row[2]: ms(row[0]) for row in page.table("callers") if row[2] in total} == callers


def test_the_table_and_the_callers_follow_the_zoom_and_say_so(show):
    profile = Pprof().add("main deflate copy", 60, process="gzip")
    page = show(profile.add("main parse copy", 30, process="node").add("main", 10, process="node"))
    page.click(*page.flame_point(0.8, 1))
    assert page.costs() == {"copy": (30, 30), "main": (10, 40), "parse": (0, 30)}
    assert page.text("scope").startswith("Only the zoom: node 40.0 ms (40.00%)")
    page.select("copy")
    assert page.table("callers") == [["30.0 ms", "30.00%", "parse"]]
    page.tap("#widen")
    assert [row[2] for row in page.table("callers")] == ["deflate", "parse"]


def test_a_click_zooms_and_escape_goes_back_one_level(show):
    page = show(server())
    page.click(*page.flame_point(0.3, 1))
    page.click(*page.flame_point(0.8, 4))
    assert page.text("selected") == "write"
    assert page.table("callees") == [["15.0 ms", "15.00%", "vfs_write"]]
    page.hover(*page.flame_point(0.9, 5))
    assert page.text("tooltip").startswith("vfs_writeTotal 15.0 ms (15.00%), 15 samples")
    page.press("Escape")
    assert page.text("scope").startswith("Only the zoom: web")
    page.press("Escape")
    page.hover(*page.flame_point(0.7, 5))
    assert page.text("tooltip").startswith("sort")


def test_escape_from_a_deep_zoom_leaves_a_graph_to_see(show):
    deep = [f"link{i}" for i in range(200)]
    page = show(Pprof().add("main a b", 50000).add("main c", 40000).add(["main", "rare", *deep], 1))
    page.search("link199")
    page.press("Enter", "Escape")
    assert page.of("#flame", "it.scrollTop") > 2000
    page.press("Escape")
    assert page.text("scope") == "All stacks"
    assert page.colour(0.5, 2)[3] == 255


def test_a_tooltip_follows_the_scrolling(show):
    page = show(Pprof().add([f"a{i}" for i in range(99)], 1).add([f"b{i}" for i in range(99)], 2))
    page.hover(*page.flame_point(0.3, 4))
    assert page.text("tooltip").startswith("b2Total")
    page.of("#flame", "it.scrollTop += 10 * 18")
    page.painted()
    assert page.text("tooltip").startswith("b12Total")


def test_the_keyboard_moves_inverts_and_merges(show):
    page = show(server())
    page.press("ArrowDown", "ArrowRight")
    assert page.text("status").startswith("db · Total 40.0 ms (40.00%)")
    page.press("i", "ArrowDown")
    assert page.text("status").startswith("compare · Total 35.0 ms")
    page.press("ArrowDown", "Enter", "i", "m")
    assert page.text("status").startswith("sort · Total 25.0 ms")
    page.press(*["ArrowDown"] * 3)
    assert page.text("status").startswith(
        "compare · Total 25.0 ms (25.00%), 25 samples · Self 25.0"
    )


def test_a_merged_recursive_function_has_the_figures_of_its_row(show):
    page = show(Pprof().add(["main", *["walk"] * 40, "leaf"], 182).add("main other walk", 39))
    page.select("walk")
    page.tap("#merge")
    assert page.text("status").startswith("walk · Total 221 ms")
    page.select("leaf")
    assert page.of("#merge", "it.ariaPressed") == "true"
    page.tap("#merge")
    assert page.of("#merge", "it.ariaPressed") == "false"
    assert page.text("scope") == "All stacks"


def test_keys_work_after_a_picker_or_a_button(show):
    page = show(server())
    page.choose("pick-process", "db")
    page.press("ArrowDown", "ArrowDown")
    assert page.text("status").startswith("main · Total 25.0 ms")
    page.tap("#invert")
    page.press("ArrowDown", "Enter")
    assert page.text("selected") == "compare"
    page.tap("#reset")
    page.press("i")
    assert page.of("#invert", "it.ariaPressed") == "false"
    page.of("#pick-thread", "it.focus()")
    page.press("i")
    assert page.of("#invert", "it.ariaPressed") == "true"


def test_c_copies_a_name_and_nothing_else(show):
    page = show(Pprof().add(["main", TEMPLATE], 1))
    page.evaluate("(window.copied = [], navigator.clipboard.writeText = (t) => copied.push(t), 0)")
    page.press("c")
    assert page.text("status") == "Select a function to copy its name"
    page.tap("#functions tbody tr .name")
    page.press("c")
    assert page.evaluate("copied") == [TEMPLATE]


def test_search_gives_the_matched_share_with_each_stack_counted_once(show):
    page = show(server())
    page.press("/", *"SORT|compare")
    assert page.text("matched") == "35.0 ms (35.00%) in 2 functions"
    assert list(page.costs()) == ["compare", "sort"]


def test_enter_reaches_each_match_however_deep_or_narrow(show):
    chain = [f"link{i}" for i in range(150)]
    profile = Pprof().add("main hit_wide", 60000).add("main idle", 9000)
    page = show(profile.add(["main", *chain, "hit_deep"], 30000).add("main idle rare hit_thin", 1))
    page.press("/", *"hit_")
    for number, name in enumerate(["hit_wide", "hit_deep", "hit_thin", "hit_wide"]):
        page.press("Enter")
        assert page.text("status").startswith(name)
        assert page.text("matched").endswith(f"in 3 functions · match {number % 3 + 1} of 3")
        assert (page.text("scope") != "All stacks") == (name == "hit_thin")
        # It is on the screen: only a match has this colour.
        pixels = "it.getContext('2d').getImageData(0, 0, it.width, it.height).data.buffer"
        lit = f"new Uint32Array({pixels}).filter((each) => each === 0xffffa6d2).length"
        assert page.of("#flame canvas", lit) > 100


def test_search_takes_what_people_paste_and_explains_a_bad_pattern(show):
    profile = Pprof().add(["main", TEMPLATE], 1).add("main ParseJSON", 2).add("main hot_[j]", 4)
    page = show(profile.add("main init", 8))
    [shortened] = [name for name in page.costs() if "merge_runs" in name]
    assert "…" in shortened
    found = {TEMPLATE: 1, shortened: 1, "(?i)json": 2, "(?i)^p.*n$": 2, "[jit]": 4, "hot_[j]": 4}
    for query, weight in found.items():
        assert page.search(query).startswith(f"{weight}.00 ms"), query
    assert page.search("[python]") == "0 (0.00%) in 0 functions"
    assert "as a pattern it is invalid" in page.search("json(")


def test_pickers_narrow_the_profile_and_each_other(show):
    def options(grouping):
        return page.of(f"#pick-{grouping}", "[...it].map((option) => option.text)")

    page = show(server())
    assert options("process") == ["Any process (2)", "web · 60.0%", "db · 40.0%"]
    page.of("#pick-process", "it.focus()")
    page.press("d")
    assert options("title")[1:] == ["db: writer · 62.5%", "db: checkpointer · 37.5%"]
    assert options("cgroup")[1:] == ["/system.slice/db.service · 100.0%"]
    assert page.table("functions")[0][:2] == ["35.0 ms", "87.50%"]


def test_any_label_gets_a_picker_and_its_key_stays_text(show):
    key, profile = HOSTILE_NAMES[2], Pprof()
    for tid, value in enumerate(["a", "a", "b=c"], 1):
        profile.add("main", 1, thread="io", tid=tid, trace_id=f"t{tid}", **{key: value})
    page = show(profile)
    listed = "[...it.querySelectorAll('select:not([hidden])')].map((picker) => picker[0].text)"
    offered = ["process (1)", "thread (1)", "tid (3)", f"{key} (2)"]
    assert page.of("#pickers", listed) == [f"Any {each}" for each in offered]
    page.choose("pickers select:last-child", "b=c")
    assert show(profile, fragment=page.fragment()).costs() == {"main": (1, 1)}


def test_kinds_of_frame_look_different_in_both_themes(show):
    profile = Pprof()
    for i, leaf in enumerate(["f", "f_[k]", "f_[j]"]):
        profile.add(["main", leaf], 23 - i)
    page = show(profile.add([("main", "f")], 19).add("f", 15, stop="no-cfi"))
    seen = set()
    for _ in "light", "dark":
        seen |= {page.colour(x, 3) for x in (0.1, 0.35, 0.55, 0.75)} | {page.colour(0.9, 2)}
        page.press("t")
    assert len(seen) == 10


def test_a_deep_stack_opens_where_it_branches(show):
    chain = [f"link{i}" for i in range(1000)]
    page = show(Pprof().add([*chain, "a"], 3).add([*chain, "b"], 2))
    assert page.text("status").startswith("link999")
    page.press("ArrowDown", "ArrowRight", "Enter")
    assert page.text("selected") == "b"
    assert page.of("#flame", "it.scrollTop") > 1000 * 18 - 600


def test_hostile_names_stay_text(show):
    page = show(hostile(), flags=["--ignore", "<img src=y>"])
    plain = {name for name in HOSTILE_NAMES if isinstance(name, str) and name.isprintable()}
    titles = "[...it.querySelectorAll('.fitted')].map((name) => name.title)"
    assert plain <= set(page.of("#functions", titles))
    x, y = page.flame_point(1, 3)
    page.mouse(*(("move", (x * (i + 0.5) / 11, y)) for i in range(11)))
    page.press("b")
    page.select(HOSTILE_NAMES[2])
    assert page.evaluate("document.querySelectorAll('script:not([type]), img, b').length") == 1


def test_on_a_phone_callers_have_rows_and_a_long_name_shows_the_function(show):
    page = show(Pprof().add(["main", TEMPLATE, "leaf"], 1), size=PHONE)
    page.tap("#functions tbody tr .name")
    page.tap("#callers tbody tr .name")
    assert page.of("html", "it.scrollWidth") <= PHONE[0]
    for table in "callers", "callees":
        assert page.box(f"section:has(#{table})")["height"] > 4 * 22
    for name in "#selected span span:last-child", "#functions [aria-current=true] .outer + span":
        assert page.of(name, "it.textContent") == "merge_runs<…>(…)"
        assert page.of(name, "it.scrollWidth <= it.clientWidth + 1")
        assert page.box(name)["right"] <= PHONE[0]
    page.click(*page.flame_point(0.5, 3))
    assert "merge_runs<…> · Total" in page.text("status")


def test_an_empty_profile_opens(show):
    page = show(Pprof())
    page.press("ArrowDown", "i", "m", "Enter", "]", "z", "b")
    assert page.text("status") == "all · Total 0 (0.00%)"
