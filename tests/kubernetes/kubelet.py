"""A Kubernetes node inside a guest: containerd, and a kubelet that runs static pods."""

import json
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

from harness import BUILD, wait_until

FILES = BUILD / "tests/kubernetes"
NAME, ADDRESS = "node1", "10.99.0.1"
HOME = Path("/run/node")
LINKS = Path("/var/log/containers")

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": f"{HOME}/pods",
    "volumePluginDir": f"{HOME}/plugins",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupDriver": "cgroupfs",
    "clusterDNS": [ADDRESS],
    "clusterDomain": "cluster.local",
    # With no API server and no iptables.
    "enableServer": False,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "makeIPTablesUtilChains": False,
}
CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:test"
cni = {{bin_dir = "{FILES}/bin", conf_dir = "{HOME}/networks"}}
"""
ADDRESSES = {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
NETWORK = {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ADDRESSES}]}
PREPARE = f"""
    mount --make-rshared /
    mount -t tmpfs etc /etc
    echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
    echo '127.0.0.1 localhost' >/etc/hosts
    touch /etc/resolv.conf
    ln -s /run /var/run
    mkdir -p {HOME}/pods {HOME}/networks
    /guest/modprobe --all overlay veth
    /guest/busybox ip address add {ADDRESS}/32 dev lo
"""
servers = []


def eventually(condition, what):
    """Looks seldom, since each look takes CPU time from the node."""

    def look():
        assert all(server.poll() is None for server in servers), logs()
        return condition() or time.sleep(1)

    wait_until(look, what)
    print(f"{time.monotonic():.0f} s: {what}")


def run(program, *arguments):
    done = subprocess.run([FILES / "bin" / program, *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def serve(program, *arguments):
    with (HOME / f"{program}.log").open("w") as log:
        path = {"PATH": f"{FILES}/bin:/usr/sbin:/usr/bin"}
        servers.append(subprocess.Popen([program, *arguments], env=path, stdout=log, stderr=log))


def answer_names(server, known):
    """The cluster's DNS server: @known is this node, and no other name exists."""
    wanted = b"".join(bytes([len(part)]) + part.encode() for part in f"{known}.".split("."))
    record = bytes.fromhex("c00c 0001 0001 0000003c 0004") + socket.inet_aton(ADDRESS)
    while True:
        query, client = server.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        is_known = question.startswith(wanted)
        answers = is_known and question.endswith(b"\0\1\0\1")
        header = bytes([0x81, 0x80 if is_known else 0x83, 0, 1, 0, answers, 0, 0, 0, 0])
        server.sendto(query[:2] + header + question + record * answers, client)


def start(images, service):
    """The guest's end stops all of it."""
    subprocess.run(["sh", "-ec", PREPARE], check=True)
    (HOME / "containerd.toml").write_text(CONTAINERD)
    (HOME / "networks/pods.conflist").write_text(json.dumps(NETWORK))
    (HOME / "kubelet.json").write_text(json.dumps(KUBELET))
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind((ADDRESS, 53))
    known = f"{service}.svc.{KUBELET['clusterDomain']}"
    threading.Thread(target=answer_names, args=[names, known], daemon=True).start()

    serve("containerd", f"--config={HOME}/containerd.toml")
    eventually(lambda: "successfully booted" in (HOME / "containerd.log").read_text(), "containerd")
    for image in images:
        run("ctr", "--namespace=k8s.io", "images", "import", image)
    identity = [f"--hostname-override={NAME}", f"--node-ip={ADDRESS}"]
    serve("kubelet", f"--config={HOME}/kubelet.json", *identity)


def logs():
    """What helps to explain a failure."""
    paths = [*HOME.glob("*.log"), *LINKS.glob("*")]
    return "\n".join(f"== {path}\n{path.read_text()[-5000:]}" for path in paths if path.exists())


class Pod:
    def __init__(self, namespace, name, spec):
        self.name, self.file = f"{name}-{NAME}", HOME / f"pods/{name}.json"
        metadata = {"namespace": namespace, "name": name}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        (HOME / "draft").write_text(json.dumps(pod))
        shutil.move(HOME / "draft", self.file)

    def links(self):
        """One for each container that has been started, oldest first."""
        return sorted(LINKS.glob(f"{self.name}_*"), key=lambda link: link.lstat().st_mtime)

    def output(self):
        return "".join(link.read_text() for link in self.links() if link.exists())

    def container_id(self):
        return self.links()[-1].stem[-64:]

    def has_ended(self):
        tasks = Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io")
        return self.links() and not (tasks / self.container_id()).exists()

    def runc(self, verb, *arguments):
        return run(
            "runc", "--root=/run/containerd/runc/k8s.io", verb, self.container_id(), *arguments
        )

    def pid(self):
        return json.loads(self.runc("state"))["pid"]
