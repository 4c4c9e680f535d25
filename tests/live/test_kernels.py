"""Kernels whose version does not tell whether they will do."""

import os
import subprocess

import pytest
from harness import program, refusal, share, unspool


@pytest.fixture
def as_vendors():
    return {**os.environ, "LD_PRELOAD": str(program("libvendor_kernel.so"))}


@pytest.mark.guest_only
def test_a_low_version_with_the_features_and_the_fix_records(record, as_vendors):
    run = record("-F", 199, "--", program("chain"), env=as_vendors)
    assert share(run.stacks, lambda stack: stack.has("main", "outer", "middle")) > 0.5


@pytest.mark.guest_only
def test_a_low_version_is_refused_where_the_deadlock_cannot_be_ruled_out(as_vendors, tmp_path):
    subprocess.run(["mount", "-t", "debugfs", "debug", tmp_path], check=True)
    switch = tmp_path / "kprobes/enabled"
    switch.write_text("0")
    try:
        assert "5.14.0 might deadlock" in refusal("record", "--", "true", env=as_vendors)
    finally:
        switch.write_text("1")
        subprocess.run(["umount", tmp_path], check=True)


@pytest.mark.guest_only("5.10")
@pytest.mark.skipif(not os.uname().release.startswith("5.10."), reason="needs Linux 5.10")
def test_linux_5_10_is_refused_for_what_it_lacks(tmp_path):
    line = refusal("record", "-o", tmp_path / "capture.pb.gz", "--", "true")
    for part in ("Linux 5.10.", "too old", "bpf_loop", "the maple tree", "6.1.36"):
        assert part in line
    assert line.removeprefix("unspool: ") in unspool("check", status=1).stdout
