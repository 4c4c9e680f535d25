"""The shipped manifest and image, under a real kubelet. `tools/test kubernetes` boots the guest.

The tests are steps on one node, in order.
"""

import os
import re
import shutil
import signal
import ssl
from pathlib import Path
from types import SimpleNamespace

import kubelet
import pytest
import yaml
from agents import CHAIN, Store, fetch, read_metrics
from harness import BUILD, ROOT, folded, share, unspool, weight
from kubelet import FILES, Pod, eventually
from pods import series

pytestmark = pytest.mark.guest_only

HZ = 97
SETTINGS = Path("/run/settings")
HISTORY = Path("/var/lib/unspool")
TOKEN = "made-up-token"
SCRIPT = """
import time
def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(number for number in range(20000))
def warm_up():
    spin(6)
def handle_request():
    start = time.process_time()
    spin(3)
    print("used", time.process_time() - start)
warm_up()
handle_request()
"""


def configure(text):
    """Adds to the manifest's own settings."""
    manifest = yaml.safe_load_all((ROOT / "tools/packaging/kubernetes.yaml").read_text())
    objects = {each["kind"]: each for each in manifest}
    shipped = objects["ConfigMap"]["data"]["agent.conf"]
    (SETTINGS / "agent.conf").write_text(f"{shipped}\n[agent]\n{text}")
    return objects["DaemonSet"]["spec"]["template"]["spec"]


def pushes(secure, plain):
    return f"""
        push = otlp={plain.url}/otlp parca={plain.url}/parca
        [push central]
        kind = pyroscope
        url = https://store.observe:{secure.server_port}/pyroscope
        token-file = /etc/unspool/token
        ca-file = /etc/unspool/store.pem
    """


@pytest.fixture(scope="module")
def node():
    (image,) = BUILD.glob(f"unspool-{unspool('--version').stdout.split()[1]}-*.oci.tar")
    kubelet.start([image, *FILES.glob("*.tar")], "store.observe")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(FILES / "store.pem")
    secure, plain = Store(address=kubelet.ADDRESS), Store(address=kubelet.ADDRESS)
    SETTINGS.mkdir()
    (SETTINGS / "token").write_text(TOKEN)
    shutil.copy(FILES / "store.pem", SETTINGS)
    spec = configure(f"frequency = {HZ}\ninterval = 20s\n{pushes(secure, plain)}")
    # A static pod cannot refer to a ConfigMap or a Secret. That is the only change.
    spec["volumes"] = [
        {"name": "settings", "hostPath": {"path": str(SETTINGS)}} if "projected" in each else each
        for each in spec["volumes"]
    ]
    with secure.serving(tls), plain.serving():
        agent = Pod("unspool", "unspool", spec)
        try:
            eventually(lambda: "sampling the machine" in agent.output(), "the agent")
        except AssertionError:
            pytest.exit(kubelet.logs(), 1)
        address = re.search(r"--metrics=\[(.*)\]", Path(f"/proc/{agent.pid()}/cmdline").read_text())
        yield SimpleNamespace(agent=agent, address=address[1], secure=secure, plain=plain)
    print(agent.output())


def newest():
    return max((int(path.name[:10]) for path in HISTORY.glob("intervals/*.pb.gz")), default=0)


def wait_for_history():
    """Until the open interval is on disk. The one before it may not be there yet."""
    wanted = newest() + 2
    eventually(lambda: newest() >= wanted, "two intervals")


def query(node, *options):
    """As `kubectl exec` would."""
    capture = Path("/tmp/query.pb.gz")
    capture.write_bytes(node.agent.runc("exec", "unspool", "query", "-o", "-", *options))
    return capture


def job(namespace, name, container, image, *arguments):
    containers = [{"name": container, "image": f"{image}:test", "args": arguments}]
    return Pod(namespace, name, {"restartPolicy": "Never", "containers": containers})


@pytest.fixture(scope="module")
def history(node):
    """A capture with three pods that have come and gone, and the Python one's own CPU time."""
    brief = job("batch", "brief", "step", "c", "2")
    eventually(brief.has_ended, "the brief pod")
    brief.file.unlink()
    pods = [
        job("shop", "web", "app", "python", "-ISc", SCRIPT),
        job("shop", "db", "main", "c", "6"),
    ]
    eventually(lambda: all(pod.has_ended() for pod in pods), "the other pods")
    used = float(re.search(r"used (\S+)", pods[0].output())[1])
    for pod in pods:
        pod.file.unlink()
    wait_for_history()
    return SimpleNamespace(capture=query(node).rename("/tmp/history.pb.gz"), python_seconds=used)


def stacks_of(history, namespace, workload, container, *options):
    names = {"namespace": namespace, "workload": workload, "container_name": container}
    names["pod"] = f"{workload}-{kubelet.NAME}"
    where = [f"--where={key}={value}" for key, value in names.items()]
    return folded(history.capture, *where, *options)


def is_whole(stack):
    return stack.frames[0] == "_start" and not stack.stop


def test_check_finds_nothing_missing(node):
    rows = node.agent.runc("exec", "unspool", "check").decode()
    print(rows)
    for subject in ("pod names", "processes", "history", "trial"):
        assert re.search(f"^ok +{subject} ", rows, re.M)
    assert "limited" not in rows


def test_the_agent_is_confined(node):
    status = Path(f"/proc/{node.agent.pid()}/status").read_text()
    assert "NoNewPrivs:\t1" in status
    assert "Seccomp:\t2" in status
    assert int(re.search(r"CapEff:\t(\w+)", status)[1], 16).bit_count() == 10
    assert os.statvfs(f"/proc/{node.agent.pid()}/root/").f_flag & os.ST_RDONLY


@pytest.mark.parametrize(
    ("names", "seconds"), [(("batch", "brief", "step"), 2), (("shop", "db", "main"), 6)]
)
def test_a_c_pod_has_whole_stacks_and_the_time_that_it_used(history, names, seconds):
    stacks = stacks_of(history, *names, "--process=chain", "--no-inline")
    whole = weight(stacks, lambda stack: is_whole(stack) and stack.has(*CHAIN))
    print(f"{whole} whole of {weight(stacks)} samples, for {seconds * HZ} expected")
    assert whole == pytest.approx(seconds * HZ, rel=0.1)
    assert whole > 0.97 * weight(stacks)


def test_source_lines_are_read_from_the_image_of_a_container_that_has_gone(history):
    stacks = stacks_of(history, "batch", "brief", "step", "--process=chain", "--lines")
    assert share(stacks, lambda stack: "chain.c:" in ";".join(stack.frames)) > 0.97


def test_a_python_pod_has_its_functions_and_the_time_that_it_used(history):
    stacks = stacks_of(history, "shop", "web", "app")
    handler = [stack for stack in stacks if any("handle_request " in each for each in stack.frames)]
    print(f"{weight(handler)} samples, for {history.python_seconds * HZ:.0f} expected")
    assert weight(handler) == pytest.approx(history.python_seconds * HZ, rel=0.1)
    assert share(handler, is_whole) > 0.97


def test_pause_containers_have_their_pods_names(history):
    stacks = folded(history.capture, "--where=workload=db", "--by=container_name")
    assert {stack.process for stack in stacks} == {"main", "(none)"}
    in_pods = folded(history.capture, "--cgroup=/kubepods", "--by=workload")
    assert {stack.process for stack in in_pods} - {"(none)"} == {"brief", "db", "web", "unspool"}
    assert share(in_pods, lambda stack: stack.process == "(none)") < 0.02


def test_the_nodes_own_programs_and_kernel_have_whole_stacks_and_no_pod(history):
    stacks = folded(history.capture, "--process=kubelet", "--by=pod")
    assert {stack.process for stack in stacks} == {"(none)"}
    assert any("do_syscall_64" in stack.kernel or "el0_svc" in stack.kernel for stack in stacks)
    stopped = [stack for stack in folded(history.capture) if stack.stop]
    for reason in {stack.stop for stack in stopped}:
        those = [stack for stack in stopped if stack.stop == reason]
        print(reason, weight(those), {stack.process for stack in those})
    print("of", weight(folded(history.capture)))
    assert share(stacks, lambda stack: not stack.stop) > 0.8


@pytest.mark.usefixtures("history")
def test_each_store_gets_the_pods_and_the_nodes_name(node):
    def has(store, kind, wanted):
        requests = [each for each in store.accepted() if each.path.startswith(f"/{kind}/")]
        return any(wanted.items() <= labels.items() for each in requests for labels in series(each))

    names = {"host": "node1", "namespace": "batch", "pod": "brief-node1", "container_name": "step"}
    otlp = {"host.name": "node1", "k8s.pod.name": "brief-node1", "service.name": "brief"}
    eventually(lambda: has(node.plain, "parca", names), "Parca's labels")
    eventually(lambda: has(node.plain, "otlp", otlp), "OTLP's labels")
    eventually(lambda: has(node.secure, "pyroscope", names | {"service_name": "brief"}), "TLS")
    assert node.secure.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


@pytest.mark.usefixtures("history")
def test_metrics_are_served_and_the_agent_stays_within_its_limits(node):
    metrics = read_metrics(9469, node.address)
    group = Path(f"/proc/{node.agent.pid()}/cgroup").read_text().strip().removeprefix("0::")
    peak = int(Path(f"/sys/fs/cgroup{group}/memory.peak").read_text())
    print(f"{metrics['resident_memory_bytes'] / 2**20:.0f} MiB resident, {peak >> 20} MiB at most")
    assert metrics["samples_total"] > 100 * metrics["lost_samples_total"]
    assert "oom_kill 0" in Path(f"/sys/fs/cgroup{group}/memory.events").read_text()
    assert len(node.agent.links()) == 1
    readable = [path for path in HISTORY.iterdir() if path.stat().st_mode & 0o044]
    assert {path.name for path in readable} <= {"version"}


def test_a_reload_can_record_waits_in_one_of_the_nodes_cgroups(node):
    configure("interval = 3s\noff-cpu = yes\ncgroup = /kubepods/besteffort")
    os.kill(node.agent.pid(), signal.SIGHUP)
    eventually(lambda: "settings" in node.agent.output(), "the reload")
    assert "reloaded the settings" in node.agent.output()
    idle = job("shop", "idle", "main", "pause")
    eventually(idle.links, "the idle pod")
    wait_for_history()
    stacks = folded(query(node, "--mode=off-cpu"), "--by=workload")
    assert any(
        each.process == "idle" and is_whole(each) and "main" in each.frames for each in stacks
    )
    assert "unspool" not in {stack.process for stack in stacks}


def test_kubelet_restarts_a_stuck_agent_and_the_history_stays(node):
    configure("interval = 1h")
    assert fetch(f"http://{node.address}:9469/healthz") == b"ok\n"
    os.kill(node.agent.pid(), signal.SIGSTOP)
    eventually(lambda: node.agent.output().count("sampling the machine") == 2, "a new agent")
    assert weight(folded(query(node, "--where=workload=brief"))) > HZ


def test_deleting_the_pod_saves_the_open_interval(node):
    before = newest()
    node.agent.file.unlink()
    eventually(lambda: newest() > before, "the last interval")
