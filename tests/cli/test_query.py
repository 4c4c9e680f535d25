"""`unspool query` on state folders made by hand, in version 1 of their layout."""

import gzip
import os

import pytest
from harness import folded, refusal, unspool, weight
from pprof_files import START_NS, Pprof, server


def interval(state, sequence, start):
    (state / "intervals").mkdir(parents=True, exist_ok=True)
    (state / "version").write_text("1\n")
    return state / f"intervals/{sequence:010}_{start}.000Z_60000ms.pb.gz"


@pytest.fixture
def state(tmp_path):
    """Forty minutes from 03:00 UTC. Minute N has N + 1 samples in a function of its own."""
    for minute in range(40):
        profile = Pprof().add(f"main minute{minute}", minute + 1).add("main always", 1)
        profile.save(interval(tmp_path / "state", minute + 1, f"20250102T03{minute:02}00"))
    return tmp_path / "state"


def query(state, *flags, **options):
    capture = state.parent / "merged.pb.gz"
    unspool("query", "--state-dir", state, "-o", capture, *flags, **options)
    return folded(capture)


def leaves(stacks):
    return {stack.frames[-1]: stack.weight for stack in stacks}


@pytest.mark.parametrize(
    ("flags", "minutes"),
    [
        ((), range(40)),
        (("--since", "2025-01-02T03:10:00Z", "--until", "2025-01-02T03:12:00Z"), (10, 11)),
        (("--since", "2025-01-02T04:37:10+01:00"), (37, 38, 39)),
        (("--until", "2025-01-01 22:02"), (0, 1)),
        (("--since", "2025-01-02T03:10:05Z", "--until", "2025-01-02T03:10:06Z"), (10,)),
        (("--since", "5200w", "--until", "1m"), range(40)),
    ],
)
def test_a_range_is_the_sum_of_its_intervals(state, flags, minutes):
    expected = {f"minute{minute}": minute + 1 for minute in minutes} | {"always": len(minutes)}
    assert leaves(query(state, *flags, env={**os.environ, "TZ": "EST5"})) == expected


def test_intervals_of_two_rates_are_folded_as_time(state):
    Pprof(period=50_000_000).add("main slow", 1).save(interval(state, 41, "20250102T034000"))
    found = leaves(query(state, "--since", "2025-01-02T03:39:30Z"))
    assert found == {"minute39": 40_000, "always": 1_000, "slow": 50_000}


def test_intervals_that_share_a_date_are_all_kept(state):
    Pprof().add("main after_the_jump", 7).save(interval(state, 41, "20250102T030000"))
    found = leaves(query(state, "--until", "2025-01-02T03:01:00Z"))
    assert found == {"minute0": 1, "always": 1, "after_the_jump": 7}


@pytest.mark.parametrize(
    ("flags", "samples"),
    [
        (("--process", "web"), 120),
        (("--unit", "web"), 120),
        (("--container", "c0ffee"), 80),
        (("--cgroup", "/system.slice"), 200),
        (("--cgroup", "/system.slice/db.service", "--process", "web"), 0),
    ],
)
def test_filters_select_by_label(tmp_path, flags, samples):
    for sequence in (1, 2):
        server().save(interval(tmp_path / "state", sequence, f"20250102T030{sequence}00"))
    assert weight(query(tmp_path / "state", *flags)) == samples


def test_damaged_and_unfinished_files_cost_only_themselves(state):
    damaged = interval(state, 1, "20250102T030000")
    damaged.write_bytes(damaged.read_bytes()[:50])
    Pprof().add("main draft", 1).save(damaged.with_name(damaged.name + ".draft"))
    result = unspool("query", "--state-dir", state, "-o", state.parent / "merged.pb.gz")
    assert damaged.name in result.stderr
    assert leaves(folded(state.parent / "merged.pb.gz")).keys() == {
        "always",
        *(f"minute{minute}" for minute in range(1, 40)),
    }


def test_the_list_gives_start_length_and_file(state):
    arguments = ("query", "--state-dir", state, "--list", "--since", "2025-01-02T03:39:00Z")
    line = unspool(*arguments, env={"TZ": "UTC"}).stdout
    assert line == f"2025-01-02T03:39:00Z\t60.000\t{interval(state, 40, '20250102T033900')}\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--since", "1m"), "the history runs from 2025-01-0"),
        (("--since", "1m", "--until", "2m"), "is after --until"),
        (("--since", "yesterday-ish"), "--since: 'yesterday-ish' is not a time"),
        (("--container", ""), "is empty"),
        (("--unit", "web"), "has no unit labels"),
        (("--state-dir", "/absent"), "no history in /absent; the agent keeps one"),
    ],
)
def test_a_failed_query_says_why_and_writes_nothing(state, flags, cause):
    capture = state.parent / "merged.pb.gz"
    assert cause in refusal("query", "--state-dir", state, "-o", capture, *flags)
    assert not capture.exists()


def test_the_list_keeps_to_the_intervals_that_a_selector_matches(state):
    web = server().save(interval(state, 41, "20250102T034000"))
    listing = ("query", "--state-dir", state, "--list", "--unit")
    assert unspool(*listing, "web").stdout.split()[2:] == [str(web)]
    assert "has web.service" in refusal(*listing, "wbe")


def test_a_folder_from_a_later_release_is_refused(state):
    (state / "version").write_text("2\n")
    assert "later release" in refusal("query", "--state-dir", state, "--list")


def test_time_when_no_agent_ran_does_not_dilute_a_rate(tmp_path):
    for name, minutes in (("short", [0]), ("gapped", [0, 30])):
        for minute in minutes:
            profile = Pprof(duration_ns=60 * 10**9, start_ns=START_NS + minute * 60 * 10**9)
            profile.add("main", 100).save(
                interval(tmp_path / name, minute + 1, f"20250102T03{minute:02}00")
            )
        unspool("query", "--state-dir", tmp_path / name, "-o", tmp_path / f"{name}.pb.gz")
    diff = ("diff", tmp_path / "short.pb.gz", tmp_path / "gapped.pb.gz", "-f", "folded")
    assert "--normalize duration" in unspool(*diff).stderr
    assert unspool(*diff, "--normalize", "duration").stdout == "main 100000 100000\n"


@pytest.mark.parametrize(
    ("flags", "listed"),
    [
        (("--unit", "wbe"), "--unit wbe; that range has web.service"),
        (("--process", "web", "--container", "dead"), "--container dead; that range has c0ffee12"),
        (("--process", "nginx"), "that range has web, "),
        (("--cgroup", "/sytem.slice"), "has /system.slice/web.service, /system.slice/db.service"),
    ],
)
def test_a_name_that_matches_nothing_fails_with_those_that_exist(tmp_path, flags, listed):
    server().save(interval(tmp_path, 1, "20250102T030000"))
    assert listed in refusal("query", "--state-dir", tmp_path, "-o", tmp_path / "x", *flags)
    assert not (tmp_path / "x").exists()


def test_among_many_names_a_near_miss_is_listed_first(tmp_path):
    profile = Pprof().add("main", 1, unit="postgresql.service")
    for number in range(20):
        profile.add("main", 100, unit=f"busy{number}.service")
    profile.save(interval(tmp_path, 1, "20250102T030000"))
    message = refusal(
        "query", "--state-dir", tmp_path, "-o", tmp_path / "x", "--unit", "postgersql"
    )
    assert "has postgresql.service, busy" in message
    assert message.endswith("and 13 more")


def test_where_selects_by_any_label_and_the_rest_survive_the_merge(state):
    for sequence, tenant in (41, "a"), (42, "ab"), (43, "a"):
        profile = Pprof().add("main serve", sequence, tenant=tenant, trace_id=f"t{sequence}")
        profile.save(interval(state, sequence, f"20250102T03{sequence}00"))
    assert leaves(query(state, "--where", "tenant=a")) == {"serve": 41 + 43}
    assert weight(folded(state.parent / "merged.pb.gz", "--where", "trace_id=t43")) == 43
    listing = "query", "--state-dir", state, "--list", "--where"
    assert len(unspool(*listing, "tenant=ab").stdout.splitlines()) == 1
    assert "no pod labels, only trace_id, process, interval, tenant" in refusal(*listing, "pod=a")
    assert "KEY=VALUE" in refusal(*listing, "tenant=")


@pytest.mark.parametrize(("minutes", "sharing"), [(3, 1), (60, 1), (130, 3)])
def test_samples_say_which_interval_they_are_from(tmp_path, minutes, sharing):
    def moment(minute):
        return f"2025-01-02T{minute // 60:02}:{minute % 60:02}:00"

    for minute in range(minutes):
        start = moment(minute).replace("-", "").replace(":", "")
        Pprof().add("main", minute + 1).save(interval(tmp_path / "state", minute + 1, start))
    query(tmp_path / "state")
    expected = {}
    for first in range(0, minutes, sharing):
        end = min(first + sharing, minutes)
        expected[f"{moment(first)}.000Z/{moment(end)}.000Z"] = sum(range(first + 1, end + 1))
    stacks = folded(tmp_path / "merged.pb.gz", "--by", "interval")
    assert {stack.process: stack.weight for stack in stacks} == expected


def test_a_label_with_a_value_for_each_sample_does_not_stop_a_long_range_from_merging(tmp_path):
    state, capture = tmp_path / "state", tmp_path / "merged.pb.gz"
    profile = Pprof()
    for request in range(1000):
        profile.add("main serve", 1, trace_id=f"t@@@-{request}", tenant=f"t{request % 2}")
    template = profile.encode()
    for minute in range(102):
        start = f"20250102T{3 + minute // 60:02}{minute % 60:02}00"
        encoded = template.replace(b"@@@", b"%03d" % minute)
        interval(state, minute + 1, start).write_bytes(gzip.compress(encoded, 1))

    result = unspool("query", "--state-dir", state, "-o", capture)
    assert "leaving out the label trace_id" in result.stderr
    assert capture.stat().st_size < 10_000
    assert [stack.weight for stack in folded(capture, "--by", "tenant")] == [51_000] * 2
    assert weight(query(state, "--where", "trace_id=t077-5")) == 1
    query(state, "--until", "2025-01-02T03:02:00Z")
    assert len(folded(capture, "--by", "trace_id")) == 2000
