"""JavaScript's functions, on the machine's node."""

from pathlib import Path

import pytest
from harness import tool
from nodes import EveryNode, Node


@pytest.fixture
def node(tmp_path):
    return Node(Path(tool("node")), tmp_path / "truths")


class TestMachines(EveryNode):
    pass
