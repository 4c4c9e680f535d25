"""A sample's cgroup, unit and container, however little of the cgroups the profiler can see."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import UNSPOOL, folded, in_cgroup, program

CONTAINER = "ab" * 32


def own_path(hierarchy):
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return next((path.rstrip("/") for _, name, path in lines if name == hierarchy), "")


@pytest.fixture
def labels(tmp_path, shared_cache):
    """Records a script under a launcher, and gives the chain program's labels of one kind."""
    capture = tmp_path / "capture.pb.gz"

    def record(launcher, script):
        command = [UNSPOOL, "record", "-q", "--names-only", "--cache-dir", shared_cache]
        command += ["-F", 499, "-o", capture, "--", "sh", "-ec", script]
        subprocess.run(map(str, [*launcher, *command]), check=True)
        return lambda key: {
            stack.process for stack in folded(capture, "--by", key, "--process", "chain")
        }

    return record


def visit(folder, seconds=0.1):
    """A script that runs the chain program in a new cgroup, and removes that at once."""
    command = shlex.join(map(str, in_cgroup(folder, program("chain"), seconds)))
    return f"mkdir -p {folder}; {command}; rmdir {folder};"


def in_mount_namespace(setup):
    return ["unshare", "--mount", "sh", "-ec", f'{setup}; exec "$@"', "-"]


@pytest.mark.guest
@pytest.mark.parametrize("view", ["whole", "namespace", "unmounted", "few capabilities"])
def test_a_cgroup_that_is_gone_has_its_whole_path(labels, cgroup, view):
    (cgroup / "profiler").mkdir()
    unmount = "umount --lazy /sys/fs/cgroup"
    own_root = f"{unmount}; mount -t cgroup2 cgroup /sys/fs/cgroup"
    launcher = {
        "whole": [],
        "namespace": in_cgroup(
            cgroup / "profiler", "unshare", "--cgroup", *in_mount_namespace(own_root)
        ),
        "unmounted": in_mount_namespace(unmount),
        "few capabilities": ["setpriv", "--bounding-set=-dac_read_search"],
    }[view]
    # Only the profiler has that view: the workload steps back into ours.
    script = shlex.quote(visit(cgroup / "web.service" / CONTAINER))
    found = labels(launcher, f"nsenter --target {os.getpid()} --mount --cgroup sh -ec {script}")
    assert found("cgroup") == {f"{own_path('')}/{cgroup.name}/web.service/{CONTAINER}"}
    assert found("container") == {CONTAINER}
    assert found("unit") == {"web.service"}


def test_many_cgroups_with_long_paths_keep_their_own(labels, cgroup):
    parent = "/".join(letter * 255 for letter in "abcdef")
    paths = [f"{parent}/job-{number}.service" for number in range(20)]
    found = labels([], "".join(visit(cgroup / path, 0.03) for path in paths))
    assert found("cgroup") == {f"{own_path('')}/{cgroup.name}/{path}" for path in paths}


@pytest.mark.guest_only("6.1")
def test_a_machine_with_only_version_1_has_labels_too(labels, tmp_path):
    mount, listing = tmp_path / "pids", tmp_path / "listing"
    mount.mkdir()
    # Version 2 has been mounted since boot, which cannot be undone, so its line is hidden.
    listing.write_text("1:pids:/\n")
    setup = f"mount -t cgroup -o pids pids {mount}; mount --bind {listing} /proc/$$/cgroup"
    found = labels(in_mount_namespace(setup), visit(mount / "web.service" / CONTAINER))
    assert found("cgroup") == {f"/web.service/{CONTAINER}"}
