"""Each version of node that docs/javascript.md lists."""

import pytest
from nodes import CALLS, CHURN, COMPACTING, TIERS, EveryNode, Node
from promises import Promises


@pytest.fixture(params=["18", "20", "22", "24", "26"])
def node(request, release, tmp_path):
    return Node(release("nodejs", request.param) / "bin/node", tmp_path / "truths")


class TestReleases(EveryNode, Promises):
    calls, churn = CALLS, CHURN
    options = ("-F", 19997, "--names-only")
    # Two long runs in each of four tiers or more make 100,000.
    least_samples = 12500

    @pytest.fixture(params=TIERS)
    def runtime(self, request, node):
        return node.in_tier(request.param)

    def churning(self, runtime, seconds):
        return runtime.stacks(seconds, *CHURN, flags=COMPACTING)

    def test_a_storm_is_whole_and_right(self, record, node):
        super().test_a_storm_is_whole_and_right(record, node)
