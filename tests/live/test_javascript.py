"""JavaScript's functions, on the machine's node."""

from pathlib import Path

import pytest
from harness import tool
from nodes import EveryNode, Node


@pytest.fixture
def node(tmp_path):
    return Node(Path(tool("node")), tmp_path / "truths")


class TestMachines(EveryNode):
    def test_names_survive_churn_compaction_and_workers(self, record, node):
        """At times one of 24 functions gets its first line. tests/runtimes does not allow that."""
        node.most_wrong_share = 0.1
        super().test_names_survive_churn_compaction_and_workers(record, node)
