"""`unspool report`: its formats, filters and splitting."""

import base64
import gzip
import json
import os
import pty
import random
import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest
from harness import UNSPOOL, folded, refusal, tool, unspool, weight
from pprof_files import HOSTILE_NAMES, MS, START_NS, Pprof, hostile, random_profile, server, waits

SVG = "{http://www.w3.org/2000/svg}"
TEXT_FORMATS = ["top", "tree", "folded", "html", "svg", "dot", "speedscope", "perf-script"]


@pytest.fixture
def capture(tmp_path):
    return server().save(tmp_path / "server.pb.gz")


@pytest.fixture
def timeline(tmp_path):
    profile = Pprof()
    for ms, leaf in [(300, "last"), (100, "first"), (200, "app+0x40")]:
        stack = ["(anonymous namespace)::run", leaf]
        profile.add(stack, 1, thread="io pool", pid=7, tid=8, time=START_NS + ms * MS)
    return profile.save(tmp_path / "timeline.pb.gz")


def report(capture, format_name, *options):
    return unspool("report", capture, "--format", format_name, *options).stdout


def top(capture, *options):
    """{function: (self, self%, total, total%)}, in the order printed."""
    rows = (line.split(None, 5) for line in report(capture, "top", *options).splitlines()[4:])
    return {row[5]: tuple(row[:4]) for row in rows}


def test_folded_marks_each_kind_of_frame(capture):
    assert report(capture, "folded").splitlines() == [
        "db;[no-cfi];compare 10",
        "db;kthread_[k] 5",
        "db;main;sort;sort;sort;compare 25",
        "web;main;serve;parse 10",
        "web;main;serve;parse;next_[i] 30",
        "web;main;serve;write;vfs_write_[k] 15",
        "web;main;serve_[?];script_[j] 5",
    ]


def test_folded_counts_events_where_samples_stand_for_unequal_numbers(tmp_path):
    profile = Pprof((("samples", "count"), ("page-faults", "count")), period=26)
    profile.add("burst", 10, 500).add("trickle", 10, 10)
    stacks = folded(profile.save(tmp_path / "faults.pb.gz"))
    assert {stack.frames[-1]: stack.weight for stack in stacks} == {"burst": 500, "trickle": 10}


def test_a_wait_s_self_time_goes_to_the_function_that_waited(tmp_path):
    rows = top(waits().save(tmp_path / "waits.pb.gz"))
    own = {name: row[0] for name, row in rows.items() if row[0] != "0"}
    assert own == {"lock": "4.00ms", "read_zero": "3.00ms", "schedule": "2.00ms", "read": "1.00ms"}
    assert rows["schedule"][2] == "7.00ms"


def test_a_wait_is_not_given_to_the_c_librarys_way_into_the_kernel(tmp_path):
    stack = (
        "main read __syscall_cancel __internal_syscall_cancel __syscall_cancel_arch schedule_[k]"
    )
    rows = top(Pprof().add(stack, 3, state="asleep").save(tmp_path / "waits.pb.gz"))
    assert [name for name, row in rows.items() if row[0] != "0"] == ["read"]


def test_top_gives_self_and_total_with_recursion_counted_once(capture):
    rows = top(capture)
    assert list(rows)[:3] == ["compare", "next", "vfs_write"]
    assert rows["compare"] == ("35.0ms", "35.00%", "35.0ms", "35.00%")
    assert rows["parse"] == ("10.0ms", "10.00%", "40.0ms", "40.00%")
    assert rows["sort"] == ("0", "0.00%", "25.0ms", "25.00%")
    assert "10.00% in incomplete stacks" in report(capture, "top")
    assert next(iter(top(capture, "--sort", "total"))) == "main"


def test_go_pprof_finds_the_same_figures_in_a_capture_that_we_wrote(tmp_path):
    profile, _ = random_profile(random.Random(1))
    ours = tmp_path / "ours.pb.gz"
    unspool("report", profile.save(tmp_path / "made.pb.gz"), "-o", ours)
    command = [tool("go"), "tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", ours]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    assert "Type: cpu" in result.stdout

    def ms(text):
        return float(text.removesuffix("ms"))

    rows = [line.split() for line in result.stdout.partition("cum%\n")[2].splitlines()]
    theirs = {row[5]: (ms(row[0]), ms(row[3])) for row in rows}
    assert len(theirs) == 12
    assert {name: (ms(row[0]), ms(row[2])) for name, row in top(ours).items()} == theirs


def test_tree_indents_where_it_branches(capture):
    lines = report(capture, "tree", "--process", "web", "--min-percent", 10).splitlines()[4:]
    assert [(line.split()[0], line[35:]) for line in lines] == [
        ("60.0ms", "web"),
        ("60.0ms", "main"),
        ("55.0ms", "serve"),
        ("40.0ms", "├ parse"),
        ("30.0ms", "│ next_[i]"),
        ("15.0ms", "└ write"),
        ("15.0ms", "  vfs_write_[k]"),
    ]


def test_inverting_starts_from_the_leaves(capture):
    assert "db;compare;sort;sort;sort;main 25" in report(capture, "folded", "--invert")
    assert "tree, folded, svg" in refusal("report", capture, "--invert")


def test_svg_boxes_are_as_wide_as_their_weight_and_lie_under_their_callers(capture):
    boxes = {
        group.find(f"{SVG}title").text: {
            key: float(group.find(f"{SVG}rect").get(key)) for key in ("x", "y", "width")
        }
        for group in ElementTree.fromstring(report(capture, "svg")).iter(f"{SVG}g")
    }
    web, serve = boxes["web\n60.0ms (60.00%)"], boxes["serve\n55.0ms (55.00%)"]
    parse, write = boxes["parse\n40.0ms (40.00%)"], boxes["write\n15.0ms (15.00%)"]
    assert parse["width"] / web["width"] == pytest.approx(40 / 60, abs=0.01)
    assert parse["x"] == serve["x"]
    assert write["x"] == pytest.approx(parse["x"] + parse["width"], abs=1)
    assert write["y"] == parse["y"] > serve["y"]


def graphviz(source, output_format):
    command = [tool("dot"), f"-T{output_format}"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    return result.stdout


def call_graph(capture, *options):
    """As Graphviz reads it: {function: label} and {(caller, callee): edge}."""
    graph = json.loads(graphviz(report(capture, "dot", *options), "json0"))
    names = [node["label"].split("\\n")[0] for node in graph["objects"]]
    edges = {(names[edge["tail"]], names[edge["head"]]): edge for edge in graph["edges"]}
    return dict(zip(names, (node["label"] for node in graph["objects"]), strict=True)), edges


def test_the_call_graph_counts_recursion_once(capture):
    nodes, edges = call_graph(capture)
    assert nodes["parse"] == "parse\\ntotal 40.0ms (40.00%)\\nself 10.0ms (10.00%)"
    assert edges["sort", "sort"]["label"].strip() == "25.0ms (25.00%)"
    assert edges["main", "serve"]["label"].strip() == "60.0ms (60.00%)"


def test_the_call_graph_bridges_what_it_prunes(tmp_path):
    profile = Pprof().add("main rare hot", 1).add("main other hot", 1).add("main idle", 2)
    nodes, edges = call_graph(profile.save(tmp_path / "a.pb.gz"), "--min-percent", 30)
    assert set(nodes) == {"main", "hot", "idle"}
    assert edges["main", "hot"]["style"] == "dashed"
    assert "style" not in edges["main", "idle"]


def test_the_call_graph_prefers_the_work_to_the_chain_that_leads_there(tmp_path):
    chain = [f"link{i}" for i in range(30)]
    profile = Pprof().add([*chain, "a"], 5).add([*chain, "b"], 3)
    nodes, _ = call_graph(profile.save(tmp_path / "a.pb.gz"), "-n", 4)
    assert set(nodes) == {"link0", "link29", "a", "b"}


def speedscope_lanes(capture):
    file = json.loads(report(capture, "speedscope"))
    names = [frame["name"] for frame in file["shared"]["frames"]]
    return {
        lane["name"]: [
            ([names[frame] for frame in stack], value)
            for stack, value in zip(lane["samples"], lane["weights"], strict=True)
        ]
        for lane in file["profiles"]
    }


def test_speedscope_gets_a_profile_for_each_process(capture):
    lanes = speedscope_lanes(capture)
    assert list(lanes) == ["web", "db"]
    assert (["main", "sort", "sort", "sort", "compare"], 25 * MS) in lanes["db"]


def test_speedscope_gets_a_timeline_in_order_for_each_thread(timeline):
    leaves = [stack[-1] for stack, _ in speedscope_lanes(timeline)["io pool (8)"]]
    assert leaves == ["first", "app+0x40", "last"]


def test_perf_script_keeps_names_whole_for_readers_that_cut_offsets(timeline):
    assert report(timeline, "perf-script").split("\n\n")[1].splitlines() == [
        "io pool 7/8 [000] 1800000000.200000: 1000000 cpu-clock:",
        f"\t{0:16} app+0x40+0x0 (/usr/bin/app)",
        f"\t{0:16} ::(anonymous namespace)::run+0x0 (/usr/bin/app)",
    ]


@pytest.mark.parametrize(
    ("options", "leaves"),
    [
        (["--from", "0.2"], {"app+0x40", "last"}),
        (["--to", "200ms"], {"first"}),
        (["--from", "2027-01-15T08:00:00.150Z", "--to", "0.25s"], {"app+0x40"}),
    ],
)
def test_a_time_range_selects_from_a_timeline(timeline, options, leaves):
    assert {stack.frames[-1] for stack in folded(timeline, *options)} == leaves


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        (["--process", "db"], 40),
        (["--process", "db: writer"], 25),
        (["--process", "db:"], 40),
        (["--pid", 21], 15),
        (["--thread", "worker"], 30),
        (["--cgroup", "/system.slice"], 100),
        (["--cgroup", "/sys/fs/cgroup/system.slice/db.service/"], 40),
        (["--unit", "web"], 60),
        (["--container", "c0ff"], 40),
        (["--focus", "^(parse|sort)$"], 65),
        (["--ignore", "serve"], 40),
        (["--focus", "serve", "--ignore", "next", "--no-inline"], 30),
    ],
)
def test_filters_select_samples(capture, options, samples):
    assert weight(folded(capture, *options)) == samples


def test_a_pasted_name_matches_its_own_function(tmp_path):
    capture = Pprof().add("main parse(char*)", 2).add("main parse(int)", 1).save(tmp_path / "c")
    assert weight(folded(capture, "--focus", "parse(char*)")) == 2
    assert weight(folded(capture, "--ignore", "parse(char*)")) == 1
    assert weight(folded(capture, "--focus", "(?i)PARSE")) == 3


def test_shares_are_of_the_chosen_process_but_ignore_the_focus(capture):
    assert top(capture, "--process", "db")["sort"][3] == "62.50%"
    assert top(capture, "--focus", "sort")["sort"][3] == "25.00%"


def test_no_inline_gives_inlined_time_to_its_host(capture):
    rows = top(capture, "--no-inline")
    assert "next" not in rows
    assert rows["parse"][0] == "40.0ms"


def test_no_kernel_gives_kernel_time_to_the_caller_if_there_is_one(capture):
    rows = top(capture, "--no-kernel")
    assert "vfs_write" not in rows
    assert (rows["write"][0], rows["kthread"][0]) == ("15.0ms", "5.00ms")


def test_a_time_range_takes_only_its_part_of_a_long_wait(tmp_path):
    profile = Pprof((("samples", "count"), ("wall", "nanoseconds")))
    profile.add("lock", 1, 900 * MS, state="asleep", time=START_NS)
    profile.add("early", 1, 50 * MS, state="asleep", time=START_NS)
    profile.add("disk", 1, 500 * MS, state="uninterruptible", time=START_NS + 280 * MS)
    stacks = folded(profile.save(tmp_path / "a.pb.gz"), "--from", "0.1", "--to", "0.3")
    assert {stack.frames[0]: stack.weight for stack in stacks} == {"lock": 200_000, "disk": 20_000}


def test_lines_are_kept_apart_on_request(capture):
    rows = top(capture, "--lines")
    assert (rows["parse app.c:5"][2], rows["parse app.c:6"][2]) == ("30.0ms", "10.0ms")


def test_a_line_that_is_a_guess_is_marked_only_where_it_is_shown(tmp_path):
    capture = Pprof().add("main work@7_[line?]", 2).add("main work@7", 1).save(tmp_path / "a.pb.gz")
    assert [(stack.frames, stack.weight) for stack in folded(capture)] == [(("main", "work"), 3)]
    leaves = {stack.frames[-1]: stack.weight for stack in folded(capture, "--lines")}
    assert leaves == {"work app.c:7_[?]": 2, "work app.c:7": 1}


@pytest.mark.parametrize(
    ("by", "groups"),
    [
        ("title", {"web": 60, "db: writer": 25, "db: checkpointer": 15}),
        ("pid", {"web (10)": 60, "db (20)": 25, "db (21)": 15}),
        ("thread", {"accept": 30, "worker": 30, "db": 40}),
        ("STATE", {"(none)": 100}),
        ("tid", {"accept (10)": 30, "worker (11)": 30, "db (20)": 25, "db (21)": 15}),
        ("unit", {"web.service": 60, "(none)": 40}),
    ],
)
def test_by_makes_the_group_the_first_frame(capture, by, groups):
    found = Counter()
    for stack in folded(capture, "--by", by):
        found[stack.process] += stack.weight
    assert found == groups


def test_by_gives_top_a_section_for_each_group(capture):
    titles = re.findall(
        r"^server.pb.gz: (.*)\n(\S+)", report(capture, "top", "--by", "process"), re.M
    )
    assert titles == [("process web", "60.0ms"), ("process db", "40.0ms")]


def test_by_with_a_folder_writes_a_report_for_each_group(capture, tmp_path):
    unspool("report", capture, "--by", "title", "--format", "pprof", "-o", f"{tmp_path}/roles/")
    parts = {path.name: weight(folded(path)) for path in (tmp_path / "roles").iterdir()}
    assert parts == {"web.pb.gz": 60, "db-writer.pb.gz": 25, "db-checkpointer.pb.gz": 15}


def test_group_names_cannot_leave_the_folder_or_overwrite_each_other(tmp_path):
    names = ["../up", "/up", "UP", "..", "-", "x" * 300, "x" * 301]
    profile = Pprof()
    for name in names:
        profile.add("main", 1, process=name)
    capture = profile.save(tmp_path / "a.pb.gz")
    unspool("report", capture, "--by", "process", "-f", "folded", "-o", f"{tmp_path}/out/")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.pb.gz", "out"]
    written = [path.read_text().partition(";")[0] for path in (tmp_path / "out").iterdir()]
    assert sorted(written) == sorted(names)


@pytest.mark.parametrize(
    ("types", "values", "shown", "folded_weight"),
    [
        (("off-cpu", "nanoseconds"), (2, 1500 * MS), "1.50s of off-cpu time", 1_500_000),
        (("wall", "nanoseconds"), (2, 2500), "2.50us of wall time", 2),
        (("page-faults", "count"), (3, 123_456_789), "123456789 × page-faults", 3),
    ],
)
def test_each_kind_of_profile_has_its_unit(tmp_path, types, values, shown, folded_weight):
    capture = Pprof((("samples", "count"), types)).add("main", *values).save(tmp_path / "a.pb.gz")
    assert shown in report(capture, "top")
    assert weight(folded(capture)) == folded_weight


@pytest.mark.parametrize("format_name", TEXT_FORMATS)
def test_hostile_names_leave_no_control_character_in_any_format(tmp_path, format_name):
    text = report(hostile().save(tmp_path / "\x1b[0m<i>.pb.gz"), format_name)
    if format_name == "html":
        text += gzip.decompress(
            base64.b64decode(re.search('id="names".*?>(.*?)<', text)[1])
        ).decode()
    assert "right-to-left" in text
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u202e\uffff]", text)


def test_hostile_names_come_out_of_each_format_as_the_same_text(tmp_path):
    capture = hostile().save(tmp_path / "a.pb.gz")
    plain = {name for name in HOSTILE_NAMES if isinstance(name, str) and name.isprintable()}
    assert len(plain) == 7

    stacks = folded(capture)
    assert [(len(stack.frames), stack.weight) for stack in stacks] == [(2, 1)] * len(HOSTILE_NAMES)
    assert plain <= {stack[-1] for lane in speedscope_lanes(capture).values() for stack, _ in lane}
    flame = ElementTree.fromstring(report(capture, "svg"))
    assert plain <= {title.text.split("\n")[0] for title in flame.iter(f"{SVG}title")}
    graph = ElementTree.fromstring(graphviz(report(capture, "dot"), "svg"))
    assert plain <= {text.text for text in graph.iter(f"{SVG}text")}


def on_terminal(*arguments, **environment):
    master, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    with open(master, "rb", buffering=0) as screen, open(terminal, "wb") as stdout:
        subprocess.run([UNSPOOL, *arguments], stdout=stdout, env=env, check=True)
        stdout.write(b"END")
        stdout.flush()
        text = b""
        while not text.endswith(b"END"):
            text += screen.read(4096)
    return text.decode()


def test_a_terminal_gets_fitted_names_and_colour_unless_it_declines(tmp_path):
    name = "store::Table<std::basic_string<char>, std::allocator<char>>::find(char const*, int)"
    capture = Pprof().add([name], 1).save(tmp_path / "a.pb.gz")
    assert name in report(capture, "top")
    assert "store::Table<…>::find(…)" in on_terminal("report", capture)
    assert "\x1b[" in on_terminal("report", capture)
    assert "\x1b" not in on_terminal("report", capture, NO_COLOR="1")


def test_a_terminal_drops_a_scripts_folders_before_its_file(tmp_path):
    name = "App::run /srv/" + "vendor/" * 12 + "App.php:12_[php]"
    capture = Pprof().add([name], 1).save(tmp_path / "a.pb.gz")
    assert "App::run …/App.php:12" in on_terminal("report", capture)


def test_the_newest_capture_and_the_outputs_extension_are_the_defaults(capture, tmp_path):
    os.utime(Pprof().add("old", 1).save(tmp_path / "z.pb.gz"), (1, 1))
    assert "server.pb.gz" in unspool("report", "-o", "Flame.SVG", cwd=tmp_path).stderr
    assert "vfs_write" in "".join(ElementTree.parse(tmp_path / "Flame.SVG").getroot().itertext())


@pytest.mark.parametrize("format_name", TEXT_FORMATS)
def test_an_empty_capture_gives_an_empty_report(tmp_path, format_name):
    result = unspool("report", Pprof().save(tmp_path / "a.pb.gz"), "-f", format_name)
    assert "holds no samples" in result.stderr
    assert not re.search(r"\bnan\b|\binf\b", result.stdout)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--format", "png"], "not 'png'"),
        (["-o", "graph.png"], "use --format"),
        (["-o", "server.pb.gz"], "would replace the capture"),
        (["-o", "."], "is a folder"),
        (["--by", "colour"], "--by takes"),
        (["--where", "title=web"], "the capture has db: writer, db: checkpointer"),
        (["--focus", "("], "--focus"),
        (["--state", "asleep"], "has no state labels"),
        (["--focus", "nowhere"], "no stack is left"),
        (["--process", "nginx"], "the capture has web, db"),
        (["--process", "web", "--unit", "wbe"], "--unit wbe; the capture has web.service"),
        (["--process", "db", "--unit", "web"], "all of the filters at once"),
        (["--cgroup", "/system.slice/we"], "no sample passes"),
        (["--from", "1"], "--timeline"),
        (["--format", "perf-script"], "--timeline"),
        (["--min-percent", "nan"], "0 to 100"),
    ],
)
def test_a_bad_option_gets_one_line(capture, options, cause):
    before = capture.read_bytes()
    assert cause in refusal("report", capture, *options, cwd=capture.parent)
    assert [path.read_bytes() for path in capture.parent.iterdir()] == [before]


def test_wakers_cannot_be_shown_of_a_capture_that_has_none(tmp_path):
    assert "not recorded with --wakers" in refusal(
        "report", waits().save(tmp_path / "a"), "--wakers"
    )
