"""The manifest, and the guess at workloads, against a real API server and its controllers.

They listen on the loopback of a network namespace of their own. There is no node to run a pod.
"""

import json
import os
import shlex
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import ROOT, folded, running, tool, wait_until
from pods import MockNode

PROGRAMS = Path(
    os.environ.get("UNSPOOL_DEV_CACHE", "/var/cache/unspool-dev"), "kubernetes/conda/bin"
)
MANIFEST = (ROOT / "tools/packaging/kubernetes.yaml").read_text()
TOKEN = "made-up-token"
NODE = {"name": "node1", "labels": {"kubernetes.io/os": "linux"}}
CLIENT = {
    "current-context": "test",
    "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    "clusters": [
        {
            "name": "test",
            "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": True},
        }
    ],
    "users": [{"name": "test", "user": {"token": TOKEN}}],
}
API_SERVER = """
    --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --cert-dir=certificates
    --advertise-address=192.0.2.1 --endpoint-reconciler-type=none --token-auth-file=tokens
    --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=test
    --service-account-key-file=key --service-account-signing-key-file=key
"""
CONTROLLERS = """
    --kubeconfig=client --leader-elect=false --secure-port=0
    --controllers=deployment,replicaset,daemonset,statefulset,job,cronjob,serviceaccount
"""


def eventually(condition, what):
    wait_until(lambda: condition() or time.sleep(2), what)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "tokens").write_text(f"{TOKEN},admin,1,system:masters\n")
    (folder / "client").write_text(json.dumps(CLIENT))
    subprocess.run([tool("openssl"), "genrsa", "-out", folder / "key"], check=True)
    # No proxy, and no other cluster's settings.
    where = {"cwd": folder, "env": {"HOME": str(folder), "PATH": "/usr/bin"}}
    with ExitStack() as servers, (folder / "log").open("w") as log:
        hold = "busybox ip link set lo up; echo; exec sleep infinity"
        holder = running("unshare", "--net", "sh", "-ec", hold, stdout=subprocess.PIPE)
        network = servers.enter_context(holder)
        assert network.stdout.readline()
        inside = ["nsenter", "--net", f"--target={network.pid}"]

        def serve(name, options):
            command = [*inside, PROGRAMS / name, *options.split()]
            servers.enter_context(running(*command, stdout=log, stderr=log, **where))

        def kubectl(arguments, text=None, check=True):
            command = [*inside, PROGRAMS / "kubectl", "--kubeconfig=client", *arguments.split()]
            done = subprocess.run(command, input=text, text=True, capture_output=True, **where)
            assert not check or done.returncode == 0, done.stderr
            return done

        serve("etcd", "--data-dir=etcd")
        serve("kube-apiserver", API_SERVER)
        eventually(lambda: kubectl("get --raw /readyz", check=False).stdout == "ok", "the server")
        serve("kube-controller-manager", CONTROLLERS)
        kubectl("apply -f -", json.dumps({"apiVersion": "v1", "kind": "Node", "metadata": NODE}))
        yield kubectl


def pods(kubectl, namespace):
    return json.loads(kubectl(f"get pods -n {namespace} -o json").stdout)["items"]


def test_the_manifest_is_accepted_and_its_pod_is_admitted(kubectl):
    assert kubectl("apply --validate=strict --warnings-as-errors -f -", MANIFEST).stderr == ""
    eventually(lambda: pods(kubectl, "unspool"), "the DaemonSet's pod")
    (pod,) = pods(kubectl, "unspool")
    assert not any("serviceAccountToken" in json.dumps(each) for each in pod["spec"]["volumes"])


def test_a_misspelt_manifest_is_refused(kubectl):
    misspelt = MANIFEST.replace("readOnlyRootFilesystem", "readOnlyRootFileSystem")
    done = kubectl("apply --validate=strict -f -", misspelt, check=False)
    assert done.returncode != 0
    assert "readOnlyRootFileSystem" in done.stderr


def controller(kind, name, **more):
    labels = {"made-by": name}
    # The node has the taint of one that is not ready.
    pod = {
        "containers": [{"name": "main", "image": "none"}],
        "tolerations": [{"operator": "Exists"}],
    }
    spec = {"template": {"metadata": {"labels": labels}, "spec": pod}, **more}
    if "Job" in kind:
        pod["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": labels}
    if kind == "CronJob":
        spec = {"schedule": "* * * * *", "jobTemplate": {"spec": spec}}
    group = "batch" if "Job" in kind else "apps"
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def test_the_workload_of_each_controllers_pod_is_the_controllers_name(
    kubectl, cgroup, tmp_path, record
):
    indexed = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    # Past 46 letters, the API server cuts what a controller adds.
    long = "a-long-name-" * 5
    controllers = [
        *(controller("Deployment", name, replicas=2) for name in ("web", "api-2", "api-v2")),
        *(controller("Deployment", f"{long[:size]}x") for size in range(44, 58)),
        *(controller("DaemonSet", name) for name in ("log-shipper", f"{long[:56]}d")),
        controller("StatefulSet", "redis-cache", replicas=2, podManagementPolicy="Parallel"),
        controller("Job", "migrate"),
        controller("Job", "train", **indexed),
        controller("CronJob", "backup"),
        controller("CronJob", "shards", **indexed),
        controller("CronJob", f"{long[:51]}c"),
    ]
    kubectl("apply -f -", json.dumps({"apiVersion": "v1", "kind": "List", "items": controllers}))

    def makers():
        found = (pod["metadata"] for pod in pods(kubectl, "default"))
        return {each["name"]: each["labels"]["made-by"] for each in found}

    eventually(lambda: len(set(makers().values())) == len(controllers), "every controller's pods")
    expected = makers()
    node = MockNode(cgroup, tmp_path / "containers")
    script = ""
    for pod in expected:
        link, target, command = node.container(pod, "main", 0.02)
        link.symlink_to(target)
        script += shlex.join(map(str, command)) + "\n"
    options = ["--container-logs", node.logs, "--names-only"]
    capture = record(*options, "--", "sh", "-ec", script).capture
    guesses = {
        pod: folded(capture, f"--where=pod={pod}", "--by=workload")[0].process for pod in expected
    }
    assert guesses == expected
