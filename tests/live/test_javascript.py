"""JavaScript's functions, on the machine's node."""

from pathlib import Path

import pytest
from harness import tool
from nodes import EveryNode, Node


@pytest.fixture
def node(tmp_path):
    """One run in many gives a function its first line for a sample. tests/runtimes allows none."""
    return Node(Path(tool("node")), tmp_path / "truths", most_wrong_share=0.01)


class TestMachines(EveryNode):
    pass
