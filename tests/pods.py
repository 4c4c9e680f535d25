"""Cgroups and links that are made as kubelet makes them, and the labels that a store is sent."""

import gzip
import hashlib
import json
import subprocess
import uuid
from urllib.parse import parse_qs, urlsplit

from agents import fields
from harness import in_cgroup, program


class MockNode:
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
