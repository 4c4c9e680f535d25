"""Real stores on loopback. UNSPOOL_PYROSCOPE, UNSPOOL_PARCA and UNSPOOL_OTELCOL name them."""

import base64
import json
import os
import re
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import pytest
from agents import CHAIN, Agent, by_frames, fetch, free_port
from contexts import emitter, samples
from harness import folded, in_cgroup, program, running, wait_until
from pods import MockNode

PROFILE_TYPE = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
POD = "web-7d4b9c8f5d-x7k2p"
HZ = 1000
PERIOD_NS = 10**9 // HZ
OFF_CPU_TYPES = {
    "pyroscope": "process_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds",
    "otlp": "off_cpu:off_cpu:nanoseconds::",
}
SCRIPT = """
import time
def compute():
    while time.process_time() < 1: sum(range(10000))
def nap(): time.sleep(0.7)
compute(); nap()
"""
IN_UNIT = pytest.mark.parametrize("cgroup", [".service"], indirect=True)


def server_path(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} does not name the server's program")


@contextmanager
def server(folder, ready_url, *command):
    def is_ready():
        assert process.poll() is None, (folder / "server.log").read_text()
        if not ready_url:
            return "Everything is ready" in (folder / "server.log").read_text()
        with suppress(OSError):
            return fetch(ready_url) is not None

    with (
        (folder / "server.log").open("w") as log,
        running(*command, cwd=folder, stdout=log, stderr=log, env={}) as process,
    ):
        wait_until(is_ready, "the server")
        yield


@pytest.fixture
def pyroscope(tmp_path, kind):
    path, http, grpc = server_path("UNSPOOL_PYROSCOPE"), free_port(), free_port()
    raft = f"127.0.0.1:{free_port()}"
    rings = ("compactor", "distributor", "overrides-exporter", "query-scheduler")
    rings = (*(f"{name}.ring" for name in rings), "store-gateway.sharding-ring")
    loopback = (
        *("server.http-listen-address", "server.grpc-listen-address", "memberlist.bind-addr"),
        *("memberlist.advertise-addr", "query-frontend.instance-addr", "ingester.lifecycler.addr"),
        *("segment-writer.lifecycler.addr", *(f"{ring}.instance-addr" for ring in rings)),
    )
    flags = {
        **dict.fromkeys(loopback, "127.0.0.1"),
        **{f"{ring}.store": "inmemory" for ring in (*rings, "ring", "segment-writer")},
        **{
            f"{name}.min-ready-duration": "0s"
            for name in ("ingester", "metastore", "segment-writer")
        },
        **{
            f"metastore.raft.{key}": raft
            for key in ("bind-address", "advertise-address", "server-id")
        },
        **dict.fromkeys(("metastore.address", "query-backend.address"), f"127.0.0.1:{grpc}"),
        "server.http-listen-port": http,
        "server.grpc-listen-port": grpc,
        "memberlist.bind-port": free_port(),
        "usage-stats.enabled": "false",
        "self-profiling.disable-push": "true",
        # So low that the agent must split its intervals.
        "validation.max-profile-stacktrace-samples": 30 if kind == "pyroscope" else 16000,
        "architecture.storage": "v2",
        "segment-writer.segment-duration": "50ms",
    }
    url = f"http://127.0.0.1:{http}"
    arguments = (f"-{name}={value}" for name, value in flags.items())
    with server(tmp_path, f"{url}/ready", path, *arguments):
        yield url


@pytest.fixture
def parca(tmp_path):
    path, address = server_path("UNSPOOL_PARCA"), f"127.0.0.1:{free_port()}"
    bucket = {"type": "FILESYSTEM", "config": {"directory": "./data"}}
    (tmp_path / "parca.yaml").write_text(json.dumps({"object_storage": {"bucket": bucket}}))
    flags = (f"--http-address={address}", f"--profile-share-server={address}")
    ready = f"http://{address}/api/profiles/types"
    with server(tmp_path, ready, path, *flags, "--debuginfod-upstream-servers="):
        yield f"http://{address}"


@pytest.fixture
def collector(tmp_path):
    path, address = server_path("UNSPOOL_OTELCOL"), f"127.0.0.1:{free_port()}"
    config = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": address}}}},
        "exporters": {"debug": {"verbosity": "detailed", "use_internal_logger": False}},
        "service": {
            "telemetry": {"metrics": {"level": "none"}},
            "pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["debug"]}},
        },
    }
    (tmp_path / "collector.yaml").write_text(json.dumps(config))
    flags = ("--config=collector.yaml", "--feature-gates=service.profilesSupport")
    with server(tmp_path, None, path, *flags):
        yield f"http://{address}"


@pytest.fixture
def push(tmp_path, cgroup, shared_cache):
    """Profiles some programs, one in a pod, and uploads the result. Returns the stopped agent."""

    def run(kind, url, settings=""):
        agent, node = (
            Agent(tmp_path, cgroup, shared_cache),
            MockNode(cgroup, tmp_path / "containers"),
        )
        link, target, in_pod = node.container(POD, "server", 0)
        link.symlink_to(target)
        agent.configure(
            f"off-cpu = yes\ncontext = yes\ncontainer-logs = {node.logs}\n{settings}\n"
            f"[labels]\nvia = {kind}\n[push real]\nkind = {kind}\nurl = {url}"
        )
        with agent.run("-F", HZ, "--interval", 0.5, "--metrics", agent.port):
            for command in (
                in_cgroup(cgroup, program("chain"), 0.7),
                in_cgroup(cgroup, "sh", "-c", "ls -lR /usr/share/doc >/dev/null"),
                in_cgroup(cgroup, *emitter(tmp_path, 0.3)),
                [*in_pod[:-2], "/usr/bin/python3", "-c", SCRIPT],
            ):
                subprocess.run(map(str, command), check=False)
            agent.wait_for_intervals(2)
            agent.wait_for_uploads()
            agent.stop()
        assert "skips" not in agent.log.read_text()
        assert any(stack.has(*CHAIN) for stack in agent.query())
        return agent

    return run


def history(agent, *options):
    """By frames, in samples or microseconds."""
    agent.query(*options)
    weights = Counter()
    for stack, count in by_frames(folded(agent.folder / "query.pb.gz")).items():
        weights[tuple(frame.replace("_[j]", "") for frame in stack[1:])] += count
    return weights


def assert_shows_the_pod(agent, cpu, waits):
    """@cpu and @waits are what a store has for the pod."""
    assert cpu == history(agent, "--where", f"pod={POD}")
    assert any(frame.startswith("compute <string>") for stack in cpu for frame in stack)
    expected = history(agent, "--mode", "off-cpu", "--where", f"pod={POD}")
    assert dict(waits) == pytest.approx({stack: expected[stack] for stack in waits}, abs=1)
    assert waits.total() == pytest.approx(expected.total(), abs=len(waits))
    naps = [us for stack, us in waits.items() if any(f.startswith("nap <string>") for f in stack)]
    assert sum(naps) >= 690_000


def ask_pyroscope(url, method, **question):
    now_ms = int(time.time() * 1000)
    question |= {"start": now_ms - 600_000, "end": now_ms}
    path = f"{url}/querier.v1.QuerierService/{method}"
    return json.loads(fetch(path, json.dumps(question).encode()))


def pyroscope_weights(url, selector, profile_type=PROFILE_TYPE, unit_ns=PERIOD_NS):
    answer = ask_pyroscope(
        url, "SelectMergeProfile", profileTypeID=profile_type, labelSelector=f"{{{selector}}}"
    )
    strings = answer["stringTable"]
    names = {f["id"]: strings[int(f["name"])] for f in answer["function"]}
    lines = {
        at["id"]: [names[line["functionId"]] for line in at["line"]] for at in answer["location"]
    }
    found = Counter()
    for sample in answer["sample"]:
        frames = [frame for location in sample["locationId"] for frame in lines[location]]
        found[tuple(reversed(frames))] += int(sample["value"][0]) / unit_ns
    return found


@IN_UNIT
@pytest.mark.parametrize(
    ("kind", "process", "unit", "pod"),
    [
        ("pyroscope", 'service_name="unspool",process', "unit", "pod"),
        ("otlp", '"process.title"', "service_name", '"k8s.pod.name"'),
    ],
)
def test_pyroscope_returns_the_same_stacks(pyroscope, push, cgroup, kind, process, unit, pod):
    # Before 2.1, Pyroscope makes a series of each link.
    agent = push(kind, pyroscope, "drop-labels = trace_id" if kind == "otlp" else "")
    for name in ("chain", "ls"):
        selector = f'via="{kind}",{process}="{name}",{unit}="{cgroup.name}"'
        assert pyroscope_weights(pyroscope, selector) == history(agent, "--process", name)
    selector = f'service_name="web",{pod}="{POD}"'
    types = ask_pyroscope(pyroscope, "ProfileTypes")["profileTypes"]
    assert {each["ID"] for each in types} >= {PROFILE_TYPE, OFF_CPU_TYPES[kind]}
    assert_shows_the_pod(
        agent,
        pyroscope_weights(pyroscope, selector),
        pyroscope_weights(pyroscope, selector, OFF_CPU_TYPES[kind], 1000),
    )
    names = set(ask_pyroscope(pyroscope, "LabelNames")["names"])
    assert "via" in names
    assert not names & {"trace_id", "span_id", "parity"}


@IN_UNIT
def test_parca_returns_the_same_stacks(parca, push, cgroup, tmp_path):
    def microseconds(query):
        question = {
            "mode": "MODE_MERGE",
            "report_type": "REPORT_TYPE_PPROF",
            "merge.query": query,
            "merge.start": time.strftime("%FT%TZ", time.gmtime(time.time() - 600)),
            "merge.end": time.strftime("%FT%TZ", time.gmtime(time.time() + 1)),
        }
        answer = json.loads(fetch(f"{parca}/api/profiles/query?{urlencode(question)}"))
        (tmp_path / "answer.pb").write_bytes(base64.b64decode(answer["pprof"]))
        return by_frames(folded(tmp_path / "answer.pb"))

    def cpu(selector):
        found = microseconds(f"process_cpu:samples:count:cpu:nanoseconds:delta{{{selector}}}")
        return Counter({frames: us * 1000 / PERIOD_NS for frames, us in found.items()})

    agent = push("parca", parca)
    for name in ("chain", "ls"):
        selector = f'via="parca",process="{name}",unit="{cgroup.name}"'
        assert cpu(selector) == history(agent, "--process", name)
    pod = f'namespace="shop",workload="web",pod="{POD}",container_name="server"'
    waits = microseconds(f"off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds:delta{{{pod}}}")
    assert_shows_the_pod(agent, cpu(pod), waits)


def test_the_collector_decodes_every_sample(collector, push, tmp_path):
    agent = push("otlp", collector)
    decoded = (tmp_path / "server.log").read_text()
    rows = [row for path in agent.intervals() for row in samples(path)]
    values = re.findall(r"Values: \[(\d+)\]", decoded)
    assert sum(map(int, values)) == sum(counts[0] + counts[3] for _, _, counts in rows)
    traces = {labels["trace_id"] for _, labels, _ in rows if "trace_id" in labels}
    # It prints only the last link of each request.
    assert traces >= set(re.findall(r"Trace ID: Str\((\w+)", decoded)) != set()
    for text in (
        *CHAIN,
        "process.executable.name: Str(emitter_with_a_long_name)",
        "service.name: Str(shop)",
        f"k8s.pod.name: Str({POD})",
        "thread.state: Str(asleep)",
        "via: Str(otlp)",
        "off_cpu",
        "nap <string>",
        "cpython",
    ):
        assert text in decoded
