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
from harness import folded, in_cgroup, program, running, wait_until

PROFILE_TYPE = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
HZ = 1000
PERIOD_NS = 10**9 // HZ
IN_UNIT = pytest.mark.parametrize("cgroup", [".service"], indirect=True)


def server_path(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} does not name the server's program")


@contextmanager
def server(folder, ready_url, *command):
    def is_ready():
        assert process.poll() is None, (folder / "server.log").read_text()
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
    with (
        (tmp_path / "server.log").open("w") as log,
        running(path, *flags, cwd=tmp_path, stdout=log, stderr=log, env={}),
    ):
        yield f"http://{address}"


@pytest.fixture
def push(tmp_path, cgroup, shared_cache):
    """Profiles two programs and uploads the result. Returns the history's weights."""

    def run(kind, url):
        agent = Agent(tmp_path, cgroup, shared_cache)
        agent.configure(f"[labels]\nvia = {kind}\n[push real]\nkind = {kind}\nurl = {url}")
        with agent.run("-F", HZ, "--interval", 0.5, "--metrics", agent.port):
            for command in ((program("chain"), 0.7), ("sh", "-c", "ls -lR /usr/share >/dev/null")):
                subprocess.run(map(str, in_cgroup(cgroup, *command)), check=False)
            agent.wait_for_intervals(2)
            agent.wait_for_uploads()
            agent.stop()
        assert "skips" not in agent.log.read_text()
        assert any(stack.has(*CHAIN) for stack in agent.query())
        return by_frames(folded(tmp_path / "query.pb.gz"))

    return run


def of_process(weights, name):
    return Counter({stack[1:]: count for stack, count in weights.items() if stack[0] == name})


@IN_UNIT
@pytest.mark.parametrize(
    ("kind", "process", "unit"),
    [
        ("pyroscope", 'service_name="unspool",process', "unit"),
        ("otlp", '"process.executable.name"', "service_name"),
    ],
)
def test_pyroscope_returns_the_same_stacks(pyroscope, push, cgroup, kind, process, unit):
    expected = push(kind, pyroscope)
    for name in ("chain", "ls"):
        now_ms = int(time.time() * 1000)
        question = {
            "profileTypeID": PROFILE_TYPE,
            "labelSelector": f'{{via="{kind}",{process}="{name}",{unit}="{cgroup.name}"}}',
            "start": now_ms - 600_000,
            "end": now_ms,
        }
        url = f"{pyroscope}/querier.v1.QuerierService/SelectMergeProfile"
        answer = json.loads(fetch(url, json.dumps(question).encode()))
        strings = answer["stringTable"]
        names = {f["id"]: strings[int(f["name"])] for f in answer["function"]}
        lines = {
            at["id"]: [names[line["functionId"]] for line in at["line"]]
            for at in answer["location"]
        }
        found = Counter()
        for sample in answer["sample"]:
            frames = [frame for location in sample["locationId"] for frame in lines[location]]
            found[tuple(reversed(frames))] += int(sample["value"][0]) / PERIOD_NS
        assert found == of_process(expected, name)


@IN_UNIT
def test_parca_returns_the_same_stacks(parca, push, cgroup, tmp_path):
    expected = push("parca", parca)
    for name in ("chain", "ls"):
        selector = f'{{via="parca",process="{name}",unit="{cgroup.name}"}}'
        question = {
            "mode": "MODE_MERGE",
            "report_type": "REPORT_TYPE_PPROF",
            "merge.query": f"process_cpu:samples:count:cpu:nanoseconds:delta{selector}",
            "merge.start": time.strftime("%FT%TZ", time.gmtime(time.time() - 600)),
            "merge.end": time.strftime("%FT%TZ", time.gmtime(time.time() + 1)),
        }
        answer = json.loads(fetch(f"{parca}/api/profiles/query?{urlencode(question)}"))
        (tmp_path / "answer.pb").write_bytes(base64.b64decode(answer["pprof"]))
        microseconds = by_frames(folded(tmp_path / "answer.pb"))
        found = {frames: weight * 1000 / PERIOD_NS for frames, weight in microseconds.items()}
        assert found == of_process(expected, name)


def test_the_collector_decodes_every_sample(collector, push, tmp_path):
    expected = push("otlp", collector)
    decoded = (tmp_path / "server.log").read_text()
    values = re.findall(r"Values: \[(\d+)\]", decoded)
    assert sum(map(int, values)) == expected.total()
    for text in (*CHAIN, "process.executable.name: Str(chain)", "via: Str(otlp)"):
        assert text in decoded
