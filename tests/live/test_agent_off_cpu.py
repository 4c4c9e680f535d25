"""The agent with `off-cpu = yes`: its history, `query --mode`, and what each store gets."""

import base64
import gzip
import json
import shutil
import subprocess
from collections import Counter

import pytest
from agents import CHAIN, Agent, Store, fields
from harness import ROOT, folded, in_cgroup, program, refusal, running, unspool, weight

OLD_STATE = ROOT / "tests/fixtures/written-by-0.2.0/state"


def first_number(packed):
    return packed[0] if packed[0] < 0x80 else packed[0] & 0x7F | first_number(packed[1:]) << 7


def otlp_totals(request):
    """By sample type, its unit and whether there is a period."""
    message = fields(gzip.decompress(request.body))
    strings, totals = fields(message[2][0])[5], Counter()
    for resource in map(fields, message[1]):
        profile = fields(fields(resource[2][0])[2][0])
        kind = tuple(strings[each[0]].decode() for each in fields(profile[1][0]).values())
        for sample in map(fields, profile[2]):
            totals[*kind, 6 in profile] += first_number(sample[4][0])
    return totals


def pprof_totals(bodies):
    """The sum of the first column, by its type and the number of columns."""
    totals = Counter()
    for body in bodies:
        message = fields(gzip.decompress(body))
        kind = message[6][fields(message[1][0])[1][0]].decode()
        for sample in map(fields, message[2]):
            totals[kind, len(message[1])] += first_number(sample[2][0])
    return totals


@pytest.mark.alone
def test_waits_are_kept_queried_and_uploaded_beside_cpu_time(tmp_path, cgroup, shared_cache):
    agent = Agent(tmp_path, cgroup, shared_cache)
    shutil.copytree(OLD_STATE, agent.state)
    old, old_files = agent.query(), len(agent.intervals())
    asking = ("query", "--state-dir", agent.state, "--mode", "off-cpu")
    assert "off-cpu = yes" in refusal(*asking, "-o", tmp_path / "none.pb.gz")

    with (
        Store().serving() as store,
        running(*in_cgroup(cgroup, program("hung"), 20), stdout=subprocess.PIPE) as hung,
    ):
        hung.stdout.readline()
        pushes = [f"--push={kind}={store.url}" for kind in ("pyroscope", "otlp", "parca")]
        agent.configure("off-cpu = yes")
        with agent.run("-F", 499, "--interval", 0.3, *pushes, "--metrics", agent.port):
            subprocess.run(map(str, in_cgroup(cgroup, program("chain"), 0.1)), check=True)
            agent.wait_for_intervals(2)
            agent.reload("off-cpu = no")
            agent.wait_for_intervals(2)
            agent.wait_for_uploads()
            agent.stop()

    listed = [line.split("\t") for line in unspool(*asking, "--list").stdout.splitlines()]
    assert 2 < len(listed) < len(agent.intervals()) - old_files
    waits = agent.query("--mode", "off-cpu")
    in_main = weight(waits, lambda stack: stack.has("main", "pause"))
    assert in_main / 1e6 == pytest.approx(sum(float(row[1]) for row in listed), rel=0.25)
    in_workers = weight(waits, lambda stack: stack.has("worker", "stuck"))
    assert in_workers == pytest.approx(20 * in_main, rel=0.01)

    cpu = agent.query()
    assert any(stack.has(*CHAIN) for stack in cpu)
    assert not any(stack.process == "hung" for stack in cpu)
    assert agent.query("--process", "demo") == old
    # An interval's file is still a CPU profile to whoever reads it directly.
    samples = sum(weight(folded(path)) for path in agent.intervals())

    def sent_to(end):
        return [request for request in store.accepted() if end in request.path]

    series = [each for r in sent_to("/writeraw") for each in json.loads(r.body)["series"]]
    to_parca = [base64.b64decode(each["samples"][0]["rawProfile"]) for each in series]
    to_pyroscope = [request.body for request in sent_to("/ingest")]
    waited_ns = pytest.approx(weight(waits) * 1000, abs=1000 * len(waits))
    for bodies in (to_parca, to_pyroscope):
        assert pprof_totals(bodies) == {("samples", 2): samples, ("off_cpu", 1): waited_ns}
    assert sum(map(otlp_totals, sent_to("/v1development")), Counter()) == {
        ("samples", "count", True): samples,
        ("off_cpu", "nanoseconds", False): waited_ns,
    }
    labels = [{tuple(label.values()) for label in each["labels"]["labels"]} for each in series]
    wanted = {("__name__", "off_cpu"), ("process", "hung"), ("thread_state", "asleep")}
    assert any(wanted <= each for each in labels)
