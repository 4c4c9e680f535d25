"""Captures and a state folder that 0.2.0 wrote give the reports that it gave."""

import os
import re
import subprocess

import pytest
from harness import ROOT, TIMEOUT_SECONDS, UNSPOOL

FOLDER = ROOT / "tests/fixtures/written-by-0.2.0"
_, *PARTS = re.split(r"^\$ (.*)\n", (FOLDER / "transcript.txt").read_text(), flags=re.M)
PRINTED = dict(zip(PARTS[::2], PARTS[1::2], strict=True))


@pytest.mark.parametrize("command", PRINTED)
def test_the_output_is_unchanged(command):
    environment = {**os.environ, "TZ": "UTC", "PATH": f"{UNSPOOL.parent}:{os.environ['PATH']}"}
    shell = ["bash", "-o", "pipefail", "-c", command]
    printed = subprocess.check_output(shell, cwd=FOLDER, env=environment, timeout=TIMEOUT_SECONDS)
    assert printed.decode() == PRINTED[command]
