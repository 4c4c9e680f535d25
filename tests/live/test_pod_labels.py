"""Kubernetes names, from cgroups and links that are made as kubelet makes them."""

import gzip
import hashlib
import json
import subprocess
import uuid
from urllib.parse import parse_qs, urlsplit

import pytest
from agents import Agent, Store, fields
from harness import UNSPOOL, folded, in_cgroup, program, refusal, running

WEB = ["web-7d4b9c8f5d-x7k2p", "web-7d4b9c8f5d-m4v8t"]


class Node:
    def __init__(self, cgroup, logs):
        self.cgroup, self.logs = cgroup, logs
        logs.mkdir()

    def container(self, pod, name, seconds):
        """The link to its log, the link's target, and a command that runs in its cgroup."""
        uid = str(uuid.uuid5(uuid.NAMESPACE_DNS, pod))
        identity = hashlib.sha256(f"{pod}{name}".encode()).hexdigest()
        folder = self.cgroup / f"kubepods-pod{uid.replace('-', '_')}.slice"
        folder /= f"cri-containerd-{identity}.scope"
        folder.mkdir(parents=True)
        link = self.logs / f"{pod}_shop_{name}-{identity}.log"
        target = f"/var/log/pods/shop_{pod}_{uid}/{name}/0.log"
        return link, target, in_cgroup(folder, program("chain"), seconds)

    def run(self, pod, name):
        """The link comes after the last sample, and goes at once."""
        link, target, command = self.container(pod, name, 0.05)
        subprocess.run(map(str, command), check=True)
        link.symlink_to(target)
        link.unlink()


@pytest.fixture
def node(cgroup, tmp_path):
    return Node(cgroup, tmp_path / "containers")


def groups(capture, key, *options):
    return {stack.process for stack in folded(capture, "--by", key, "--process", "chain", *options)}


def test_a_recording_has_the_names(node, record):
    link, target, command = node.container(WEB[0], "server", 0.1)
    link.symlink_to(target)
    capture = record("--container-logs", node.logs, "--names-only", "--", *command).capture
    names = {"namespace": "shop", "workload": "web", "pod": WEB[0], "container_name": "server"}
    for key, value in names.items():
        assert groups(capture, key, "--where", f"pod={WEB[0]}") == {value}
    assert groups(capture, "unit") == {command[3].name}


def test_a_missing_folder_is_named(node, record):
    assert "'/no/such'" in refusal("record", "--container-logs", "/no/such", "--", "true")
    command = node.container(WEB[0], "server", 0.05)[2]
    script = ["sh", "-c", 'rmdir "$0"; exec "$@"', node.logs, *command]
    recording = record("--container-logs", node.logs, "--names-only", "--", *script)
    assert f"pods will have no names: cannot read {node.logs}" in recording.stderr


@pytest.mark.parametrize(
    ("options", "row"), [([], rf"chain \(\d+\) in shop/{WEB[0]}"), (["--by", "workload"], "web")]
)
def test_top_shows_pods(node, terminal, shared_cache, options, row):
    link, target, command = node.container(WEB[0], "server", 60)
    link.symlink_to(target)
    options = [*options, "--cache-dir", shared_cache, "--container-logs", node.logs]
    with running(*command):
        terminal.run(UNSPOOL, "top", "--cgroup", node.cgroup, *options)
        terminal.await_text(rf"% .* {row}$")


def series(request):
    """The labels of each series in a request, under the store's own names."""
    if "/ingest" in request.path:
        name = parse_qs(urlsplit(request.path).query)["name"][0]
        shared = dict(pair.split("=") for pair in name[len("unspool{") : -1].split(","))
        profile = fields(gzip.decompress(request.body))
        strings = [each.decode() for each in profile[6]]
        for sample in map(fields, profile[2]):
            own = {strings[each[1][0]]: strings[each[2][0]] for each in map(fields, sample[3])}
            assert not own.keys() & shared.keys()
            yield own | shared
    elif "/writeraw" in request.path:
        for each in json.loads(request.body)["series"]:
            pairs = [(label["name"], label["value"]) for label in each["labels"]["labels"]]
            assert len(pairs) == len(dict(pairs))
            yield dict(pairs)
    else:
        for resource in map(fields, fields(gzip.decompress(request.body))[1]):
            attributes = map(fields, fields(resource[1][0])[1])
            yield {each[1][0].decode(): fields(each[2][0])[1][0].decode() for each in attributes}


@pytest.fixture
def agent(node, tmp_path, shared_cache):
    """Its history has two pods of one workload, and one of another."""
    agent = Agent(tmp_path, node.cgroup, shared_cache)
    agent.configure(f"container-logs = {node.logs}")
    with agent.run("-F", 997, "--names-only"):
        for pod in (WEB[0], "db-0", WEB[1]):
            node.run(pod, "main")
        agent.stop()
    return agent


def upload(agent, settings=""):
    """Gives the distinct values that some labels have in a store that has had the whole history."""
    agent.configure(settings)
    with Store().serving() as store:
        pushes = [f"--push={kind}={store.url}/{kind}" for kind in ("pyroscope", "otlp", "parca")]
        with agent.run("--metrics", agent.port, *pushes):
            agent.wait_for_uploads()
    return lambda kind, *keys: {
        tuple(labels.get(key) for key in keys)
        for request in store.requests
        if request.path.startswith(f"/{kind}/")
        for labels in series(request)
    }


def test_the_history_and_each_store_have_pods_that_came_and_went(agent):
    agent.query("--where", "workload=web")
    assert groups(agent.folder / "query.pb.gz", "pod") == set(WEB)

    sent = upload(agent)
    pods = {("shop", "db-0", "main", "db"), *(("shop", pod, "main", "web") for pod in WEB)}
    keys = ["namespace", "pod", "container_name"]
    otlp_keys = ["k8s.namespace.name", "k8s.pod.name", "k8s.container.name"]
    assert sent("parca", *keys, "workload") == pods
    assert sent("pyroscope", *keys, "workload") == sent("pyroscope", *keys, "service_name") == pods
    assert sent("otlp", *otlp_keys, "k8s.workload.name") == pods
    assert sent("otlp", *otlp_keys, "service.name") == pods


def test_settings_drop_or_replace_labels_in_uploads(agent):
    sent = upload(agent, "drop-labels = pod\n[labels]\nnamespace = mine\nservice_name = all")
    without_pods = {("web", None, None, None), ("db", None, None, None)}
    for kind in ("pyroscope", "parca"):
        assert sent(kind, "workload", "pod", "container", "unit") == without_pods
        assert sent(kind, "namespace", "service_name") == {("mine", "all")}
    keys = ["k8s.workload.name", "k8s.pod.name", "container.id", "systemd.unit"]
    assert sent("otlp", *keys) == without_pods
    assert sent("otlp", "service.name") == {("all",)}
