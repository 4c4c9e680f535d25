"""Kubernetes names, from cgroups and links that are made as kubelet makes them."""

import os
import re
import subprocess

import pytest
from agents import Agent, Store
from harness import UNSPOOL, folded, program, refusal, running, share, unheard
from pods import MockNode, series

WEB = ["web-7d4b9c8f5d-x7k2p", "web-7d4b9c8f5d-m4v8t"]


@pytest.fixture
def node(cgroup, tmp_path):
    return MockNode(cgroup, tmp_path / "containers")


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


def test_check_and_the_agent_say_what_a_pod_lacks(node, tmp_path, shared_cache):
    in_pod = {**os.environ, "KUBERNETES_SERVICE_HOST": "127.0.0.1"}
    check = ["unshare", "--pid", "--fork", "--mount-proc", UNSPOOL, "check"]
    check += ["--cache-dir", shared_cache, "--container-logs", "/no/such"]
    rows = subprocess.run(check, env=in_pod, text=True, capture_output=True).stdout
    assert re.search("^limited +pod names .*/no/such.* mount the node's", rows, re.M)
    assert re.search("^limited +processes .* set hostPID: true", rows, re.M)

    agent = Agent(tmp_path, node.cgroup, shared_cache)
    with agent.run("--container-logs", "/no/such", env=in_pod):
        said = agent.log.read_text()
    assert "mount the node's /var/log/containers" in said
    on_root = subprocess.check_output(["findmnt", "-no", "TARGET", "-T", tmp_path]) == b"/\n"
    assert (f"the history in {agent.state} would go with this container" in said) == on_root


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


def test_from_a_container_the_files_of_one_that_has_gone_are_found_in_the_hosts_mounts(
    tmp_path, shared_cache
):
    """The host is a PID namespace, in which only the first process has the layer mounted."""
    layer, capture = tmp_path / "layer", tmp_path / "capture"
    layer.mkdir()
    app = f"mount --bind {layer} /mnt; umount {layer}; exec /mnt/chain 0.1"
    gone = unheard("nsenter", "-t", 1, "-m", "unshare", "--mount", "sh", "-ec", app)
    record = [UNSPOOL, "record", "--names-only", "--cache-dir", shared_cache, "-o", capture]
    profiler = ["unshare", "--mount", "sh", "-ec", f'umount {layer}; exec "$@"', "-", *record]
    host = f'mount -t tmpfs layer {layer}; cp {program("chain")} {layer}; "$@"; exit'
    command = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", host, "-"]
    subprocess.run(map(str, [*command, *profiler, "--", *gone]), check=True)
    stacks = folded(capture, "--process", "chain", "--no-inline")
    assert share(stacks, lambda stack: stack.has("main", "outer") and not stack.stop) > 0.8
