"""Each version of node that docs/javascript.md lists."""

import pytest
from nodes import EveryNode, Node


@pytest.fixture(params=["18", "20", "22", "24", "26"])
def node(request, release, tmp_path):
    return Node(release("nodejs", request.param) / "bin/node", tmp_path / "truths")


class TestReleases(EveryNode):
    pass
