"""Labels with any key, and every sample type: splitting, selecting and keeping them."""

import re
import subprocess
from collections import Counter

import pytest
from harness import folded, refusal, tool, unspool, weight
from pprof_files import HOSTILE_NAMES, START_NS, Pprof, server

HEAP_TYPES = (
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
)


@pytest.fixture
def heap(tmp_path):
    """Another program's file. 7,000 bytes are in use, and all that `drop` allocated is free."""
    profile = Pprof(HEAP_TYPES, ours=False)
    profile.add("main keep", 4, 4000, 1, 1000, tenant="a", size=(1000, "bytes"), tag=["y", "x"])
    profile.add("main keep", 3, 6000, 1, 2000, tenant="ab", size=(2000, "bytes"), tag="x")
    profile.add("main grow", 1, 4000, 1, 4000, depth=[-3, 7], stop="soon", time=12, trace_id="t")
    profile.add("main drop", 5, -500, 0, 0, tenant="gone", size=(0, "bytes"))
    return profile.save(tmp_path / "heap.pprof")


def groups(capture, key, *options):
    found = Counter()
    for stack in folded(capture, "--by", key, *options):
        found[stack.process] += stack.weight
    return found


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("tenant", {"a": 1000, "ab": 2000, "(none)": 4000}),
        ("size", {"1000 bytes": 1000, "2000 bytes": 2000, "(none)": 4000}),
        ("tag", {"y,x": 1000, "x": 2000, "(none)": 4000}),
        ("depth", {"-3,7": 4000, "(none)": 3000}),
        ("time", {"12": 4000, "(none)": 3000}),
    ],
)
def test_by_takes_any_key_and_counts_each_sample_once(heap, key, expected):
    assert groups(heap, key) == expected


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["tenant=a"], 1000),
        (["tag=x"], 3000),
        (["tag=x", "tag=y"], 1000),
        (["tag=x", "tenant=ab"], 2000),
        (["size=2000"], 2000),
        (["size=2000 bytes"], 2000),
        (["depth=-3"], 4000),
    ],
)
def test_where_matches_whole_values(heap, conditions, expected):
    options = [f"--where={condition}" for condition in conditions]
    assert weight(folded(heap, *options)) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--by", "pod"], "no pod labels, only trace_id, stop, depth, size, tag, tenant, time"),
        (["--by", "unit"], "has no unit labels, only"),
        (["--where", "pod=a"], "has no pod labels, only"),
        (["--where", "tenant=b"], "--where tenant=b; the capture has ab, a"),
        (["--where", "size=200"], "the capture has 2000 bytes, 1000 bytes"),
        (["--where", "tenant=a", "--where", "size=2000"], "all of the filters at once"),
        (["--where", "tenant"], "takes KEY=VALUE"),
        (["--where", "tenant="], "takes KEY=VALUE"),
    ],
)
def test_what_matches_nothing_is_an_error_that_says_what_there_is(heap, options, cause):
    assert cause in refusal("report", heap, *options)
    assert cause in refusal("diff", heap, heap, *options)


def test_labels_lists_the_keys_and_counts_their_values(tmp_path):
    listed = unspool("report", server().save(tmp_path / "a.pb.gz"), "--labels").stdout
    assert re.search(r"^ +3  pid +The process ID$", listed, re.M)
    assert "state" not in listed


def test_by_binary_goes_by_the_leaf(tmp_path):
    capture = server().save(tmp_path / "a.pb.gz")
    assert groups(capture, "binary") == {"app": 75, "[kernel]": 20, "[jit]": 5}
    assert groups(capture, "binary", "--no-kernel") == {"app": 90, "[kernel]": 5, "[jit]": 5}
    assert unspool("report", capture, "--by", "binary").stdout.count("a.pb.gz: binary ") == 3


def test_by_binary_charges_a_wait_to_the_code_that_waited(tmp_path):
    profile = Pprof().add("main schedule_[k]", 3, state="asleep")
    profile.add("main schedule_[k]", 2, state="running")
    assert groups(profile.save(tmp_path / "a.pb.gz"), "binary") == {"app": 3, "[kernel]": 2}


@pytest.mark.parametrize("times", [{}, {"time": START_NS}], ids=["merged", "timeline"])
def test_traces_split_and_select_and_otherwise_merge(tmp_path, times):
    profile = Pprof().add("main", 8, **times)
    for count, trace, span in (1, "t1", "s1"), (2, "t1", "s2"), (4, "t2", "s1"):
        profile.add("main", count, trace_id=trace, span_id=span, **times)
    capture = tmp_path / "again.pb.gz"
    unspool("report", profile.save(tmp_path / "a.pb.gz"), "-o", capture)
    assert groups(capture, "trace_id") == {"t1": 3, "t2": 4, "(none)": 8}
    assert groups(capture, "span_id", "--where", "trace_id=t1") == {"s1": 1, "s2": 2}
    assert weight(folded(capture, "--where", "span_id=s1", "--where", "process=app")) == 5
    assert [stack.weight for stack in folded(capture)] == [15]


def test_diff_takes_a_key_that_only_one_side_has(tmp_path):
    before = Pprof().add("main", 1).save(tmp_path / "before.pb.gz")
    after = Pprof().add("main", 2, route="/a=b").save(tmp_path / "after.pb.gz")
    compare = "diff", before, after, "-f", "folded"
    assert unspool(*compare, "--by", "route").stdout == "(none);main 1000 0\n/a=b;main 0 2000\n"
    assert unspool(*compare, "--where", "route=/a=b").stdout == "main 0 2000\n"


def as_pprof_reads_it(path):
    """The sample types, the period, and each sample's values and labels."""
    command = [tool("go"), "tool", "pprof", "-raw", "-symbolize=none", path]
    raw = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    types, samples = re.search(r"^Samples:\n(.*?)\n(.*)^Locations", raw, re.M | re.S).groups()
    without_stacks = re.sub(r": [\d ]+$", "", samples, flags=re.M)
    return types.replace("[dflt]", ""), re.findall(r"^Period.*", raw, re.M), without_stacks


@pytest.mark.parametrize(
    "command", [["symbolize"], ["report"], ["report", "--sample-type", "alloc_objects"]]
)
def test_a_rewritten_file_keeps_every_sample_type_and_label(heap, tmp_path, command):
    once, twice = tmp_path / "once.pb.gz", tmp_path / "twice.pb.gz"
    unspool(*command, heap, "-o", once, "--cache-dir", tmp_path)
    unspool(*command, once, "-o", twice, "--cache-dir", tmp_path)
    expected = as_pprof_reads_it(heap)
    assert "tag:[y x]" in expected[2]
    assert as_pprof_reads_it(twice) == expected
    in_use = unspool("report", twice, "-f", "folded", "--sample-type", "inuse_space").stdout
    assert in_use == "main;grow 4000\nmain;keep 3000\n"


@pytest.mark.parametrize("form", ["top", "tree", "folded", "svg", "dot", "speedscope"])
def test_hostile_keys_and_values_stay_text(tmp_path, form):
    key = "<b>\x1b[2J\n../"
    profile = Pprof()
    for name in HOSTILE_NAMES:
        profile.add("main", 1, **{key: name})
    capture = profile.save(tmp_path / "a.pb.gz")
    unspool("report", capture, "--by", key, "-f", form, "-o", f"{tmp_path}/out/")
    texts = [path.read_text() for path in (tmp_path / "out").iterdir()]
    assert len(texts) == len(HOSTILE_NAMES)
    texts += [unspool("report", capture, "--by", key, "-f", form).stdout]
    texts += [unspool("report", capture, "--labels").stdout, refusal("report", capture, "--by=x")]
    assert not re.search("[\x1b\x07\x9b\r\u202e]", "".join(texts))
    if form == "svg":
        assert not re.search("<b>|<script|<img", "".join(texts[:-2]))


def test_too_many_labels_or_sample_types_are_refused(tmp_path):
    wide = Pprof(tuple((f"t{i}", "count") for i in range(257))).save(tmp_path / "a.pb.gz")
    assert "more than 256 sample types" in refusal("report", wide)
    long = Pprof().add("main", 1, tag=["x"] * 1024).save(tmp_path / "b.pb.gz")
    assert "more than 1024 labels" in refusal("report", long)


def test_an_applications_label_called_time_is_not_the_timelines(tmp_path):
    profile = Pprof().add("main early", 1, time=[START_NS, "day"])
    profile.add("main late", 2, time=[START_NS + 10**8, "night"])
    capture, copy = profile.save(tmp_path / "timed.pb.gz"), tmp_path / "copy.pb.gz"
    unspool("report", capture, "-o", copy)
    assert groups(copy, "time") == {"day": 1, "night": 2}
    assert groups(copy, "time", "--from", "50ms") == {"night": 2}


def test_titles_are_grouped_by_role_or_by_activity_and_never_by_client(tmp_path):
    titles = ["app shop 10.0.0.7(51234) UPDATE", "app shop ::1(40000) idle", "checkpointer"]
    titles += ["app shop [local] UPDATE", "parallel worker for PID 77"]
    profile = Pprof().add("main", 1, title=" [local]")
    for title in titles:
        profile.add("main", 1, title=f"postgres: {title}")
    capture = profile.save(tmp_path / "a.pb.gz")

    def groups(key):
        stacks = folded(capture, "--by", key)
        return {stack.process.removeprefix("postgres: "): stack.weight for stack in stacks}

    others = {"checkpointer": 1, "parallel worker": 1, "(none)": 1}
    assert groups("title") == {"app shop": 3, **others}
    assert groups("activity") == {"app shop UPDATE": 2, "app shop idle": 1, **others}
