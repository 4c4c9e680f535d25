"""Each version of node that docs/javascript.md lists."""

import pytest
from nodes import CALLS, CHURN, EveryNode, Node
from promises import Promises


@pytest.fixture(params=["18", "20", "22", "24", "26"])
def node(request, release, tmp_path):
    return Node(release("nodejs", request.param) / "bin/node", tmp_path / "truths")


class TestReleases(EveryNode, Promises):
    @pytest.fixture
    def runtime(self, node):
        return node

    def steady(self, runtime, seconds):
        return runtime.stacks("any", seconds, *CALLS)

    def churning(self, runtime, seconds):
        return runtime.stacks("turbofan", seconds, *CHURN)

    def brief(self, runtime):
        return runtime.stacks("any", 0.05, "inlined")
