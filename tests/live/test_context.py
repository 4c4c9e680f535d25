"""--context: the traces and labels that applications publish."""

import os
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from agents import Agent
from contexts import emitter, judge_requests, labelled_share, process_context, samples
from harness import (
    BUILD,
    IN_GUEST,
    ROOT,
    TIMEOUT_SECONDS,
    UNSPOOL,
    folded,
    in_cgroup,
    running,
    unspool,
    wait_until,
    weight,
)
from leaks import is_sampling
from pprof_files import HOSTILE_NAMES

RATE = 499 if IN_GUEST else 4999
SECONDS = 0.4 if IN_GUEST else 0.1
# A library that is loaded late is read while the program runs, which on a busy machine takes long.
MOST = 0.3


def cpu_ns(pid):
    """Of the main thread."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


@pytest.mark.guest
def test_running_and_waiting_threads_have_their_own_span_in_every_model(tmp_path, shared_cache):
    capture = tmp_path / "capture.pb.gz"
    models = ("static", "descriptor", "large", "general", "initial", "symbolic")
    commands = {model: emitter(tmp_path, 1000, model) for model in models}
    with ExitStack() as stack:
        pids = {model: stack.enter_context(running(*commands[model])).pid for model in models}
        wait_until(
            lambda: all(len(os.listdir(f"/proc/{pid}/task")) == 3 for pid in pids.values()),
            "the threads",
        )
        # Or they would starve the recorder as it starts.
        for pid in pids.values():
            os.kill(pid, signal.SIGSTOP)
        options = ["--context", "--mode", "wall", "-F", RATE, "--cache-dir", shared_cache]
        options += ["-o", capture, "-p", ",".join(map(str, pids.values()))]
        recorder = stack.enter_context(running(UNSPOOL, "record", *options))
        wait_until(lambda: is_sampling(recorder.pid), "the recording")
        for pid in pids.values():
            os.kill(pid, signal.SIGCONT)
            until_ns = cpu_ns(pid) + SECONDS / 4 * 1e9
            wait_until(lambda pid=pid, until_ns=until_ns: cpu_ns(pid) > until_ns, "some work")
            os.kill(pid, signal.SIGSTOP)
        recorder.send_signal(signal.SIGINT)
        recorder.wait(TIMEOUT_SECONDS)
    found = list(samples(capture))
    for model, pid in pids.items():
        counts = judge_requests(each for each in found if each[1]["pid"] == pid)
        assert labelled_share(counts, "running") > 0.9, model
        assert labelled_share(counts, "waiting") > 0.9, model
        assert counts["idle", "running", False], model
        assert counts["hang", "waiting", True], model


def test_a_library_that_is_loaded_late_is_found_and_reports_select_a_trace(record, tmp_path):
    command = emitter(tmp_path, 2 * SECONDS, "descriptor")
    capture = record("--context", "-F", RATE, "--", *command).capture
    assert labelled_share(judge_requests(samples(capture)), "running") > MOST

    traces = Counter()
    for _, labels, values in samples(capture):
        traces[labels.get("trace_id")] += values[0]
    del traces[None]
    trace, count = traces.most_common(1)[0]
    assert weight(folded(capture, "--where", f"trace_id={trace}")) == count
    assert weight(folded(capture, "--by", "trace_id"), lambda s: trace in s.process) == count
    odd = folded(capture, "--no-inline", "--where", "parity=odd", "--where", "service.name=shop")
    assert any("odd" in stack.frames for stack in odd)
    assert not any("even" in stack.frames for stack in odd)


def test_nothing_is_kept_unless_asked(record, tmp_path):
    capture = record("-F", RATE, "--", *emitter(tmp_path, 0.03)).capture
    keys = {key for _, labels, _ in samples(capture) for key in labels}
    assert "pid" in keys
    assert not keys & {"trace_id", "span_id", "parity", "service.name"}


def labels_in_requests(record, tmp_path, **published):
    capture = record("--context", "-F", RATE, "--", *emitter(tmp_path, 0.03, **published)).capture
    judge_requests(samples(capture))
    found = [labels for functions, labels, _ in samples(capture) if "odd" in functions]
    return capture, max(found, key=len)


def test_an_application_cannot_pass_for_another_or_leak_its_arguments(record, tmp_path):
    hostile = [name if isinstance(name, bytes) else name.encode() for name in HOSTILE_NAMES]
    resource = {b"pod": b"theirs", b"PID": 1, b"trace_id": b"f", b"process.command_line": b"secret"}
    resource |= {b"a=b": b"x" * 1000, b"time": 5, **{name: name for name in hostile}}
    keys = [b"parity", b"process", b"service.name", b"route", b"stop"]
    entries = b"\1\4init" b"\2\1x" b"\3\3old" b"\3\3new" b"\x09\1?" b"\4\x09cut"  # fmt: skip
    capture, labels = labels_in_requests(
        record, tmp_path, payload=process_context(resource, keys), attributes=entries
    )
    assert labels["process"] == "emitter_with_a_"
    assert not {"pod", "time", "stop", "app.stop", "service.name"} & labels.keys()
    assert "secret" not in labels.values()
    expected = {"app.pod": "theirs", "app.PID": "1", "app.trace_id": "f", "app.process": "init"}
    expected |= {"a_b": "x" * 255, "route": "new", "app.service.name": "x"}
    expected |= {name.replace("=", "_"): name for name in HOSTILE_NAMES if isinstance(name, str)}
    assert expected.items() <= labels.items()
    assert "\x1b" not in unspool("report", capture, "--by", HOSTILE_NAMES[7]).stdout


def test_too_much_context_is_left_out_and_the_trace_stays(record, tmp_path):
    resource = {b"key%d" % i: b"v" * 90 for i in range(100)}
    keys = [b"parity", *(b"own%d" % i for i in range(1, 100))]
    entries = b"".join(bytes([i, 1, 65]) for i in range(1, 100))
    _, labels = labels_in_requests(
        record, tmp_path, payload=process_context(resource, keys), attributes=entries
    )
    assert Counter(key[:3] for key in labels if key[:3] in ("key", "own")) == {"key": 32, "own": 15}

    for published in ({"payload": b"\xff" * 100}, {"payload": bytes(20000)}):
        _, labels = labels_in_requests(record, tmp_path, attributes=bytes(2000), **published)
        assert "trace_id" in labels
        assert "parity" not in labels


def go_program(name):
    path = BUILD / "tests/programs" / name
    if not path.exists():
        pytest.skip("Go is not installed")
    release = subprocess.check_output([path, "0"], text=True)
    if int(release.split(".")[1]) < 24:
        pytest.skip(f"labels are read from Go 1.24 on, and this is {release}")
    return path


@pytest.mark.guest
@pytest.mark.parametrize("name", ["golabels", "golabels_cgo"])
def test_go_labels_follow_their_goroutine_in_a_stripped_program(record, name):
    rounds = 20 if IN_GUEST else 60
    options = ("--context", "--mode", "wall", "-F", RATE)
    capture = record(*options, "--", go_program(name), rounds).capture
    labelled, all_in = Counter(), Counter()
    for functions, labels, values in samples(capture):
        for tenant in ("large", "small", "unlabelled", "asleep"):
            if f"main.{tenant}" in functions:
                assert labels.get("tenant") in (None, tenant)
                assert labels["pid"] != "1"
                all_in[tenant] += values[0]
                labelled[tenant] += values[0] * ("tenant" in labels)
        if labels.get("tenant") == "large":
            assert (labels["app.pid"], labels["span_id"]) == ("1", "00000000000000aa")
    assert all_in["unlabelled"]
    for tenant in ("large", "small", "asleep"):
        assert labelled[tenant] > 0.95 * all_in[tenant], tenant


def unit_capabilities():
    unit = next(ROOT.glob("tools/packaging/unspool.service*")).read_text()
    lines = [line for line in unit.splitlines() if line.startswith("CapabilityBoundingSet=")]
    return [word[4:].lower() for line in lines for word in line.partition("=")[2].split()]


def test_the_agent_finds_a_library_that_no_sample_is_in(tmp_path, cgroup, shared_cache):
    agent = Agent(tmp_path, cgroup, shared_cache)
    agent.configure("context = yes\noff-cpu = yes\ninterval = 0.2")
    bounded = ["setpriv", "--bounding-set=-all,+" + ",+".join(unit_capabilities())]
    stranger = ["setpriv", "--reuid=12345", "--regid=12345", "--clear-groups"]
    stranger += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    hung = f"trace_id={0xAB:016x}{1:016x}"

    def has_trace():
        options = ("--mode", "off-cpu", "--where", hung, "--list")
        return unspool("query", "--state-dir", agent.state, *options, status=None).stdout

    with (
        agent.log.open("w") as log,
        running(*bounded, UNSPOOL, *agent.arguments(), "-F", 499, stderr=log) as agent.process,
    ):
        agent.wait_for_log("sampling ")
        with running(*in_cgroup(cgroup, *stranger, *emitter(tmp_path, 1000, "general"))):
            agent.wait_for_intervals(2)
            agent.wait(has_trace, "the trace of the thread that hangs")
            agent.wait_for_intervals(2)
        agent.stop()
    assert all("hang" in stack.frames for stack in agent.query("--mode=off-cpu", "--where", hung))
    agent.query("--where", "service.name=shop")
    assert judge_requests(samples(tmp_path / "query.pb.gz"))["odd", "running", True]
