"""JavaScript's functions, on the machine's node."""

from pathlib import Path

import pytest
from agents import Agent
from harness import folded, in_cgroup, running, share, tool
from nodes import CALLS, LEAST_SHARE, RATE, EveryNode, Node, names


@pytest.fixture
def node(tmp_path):
    return Node(Path(tool("node")), tmp_path / "truths")


class TestMachines(EveryNode):
    pass


@pytest.mark.guest()
def test_functions_and_lines_are_right_on_each_kernel(record, node):
    command = node.in_tier("turbofan").stacks(0.4, *CALLS, "churn", "scavenges")
    node.check(record(*RATE, "--", *command).capture)


def test_the_agent_names_functions_in_every_interval(node, tmp_path, cgroup, shared_cache):
    agent = Agent(tmp_path, cgroup, shared_cache)
    with running(*in_cgroup(cgroup, *node.stacks(600, "inlined"))), agent.run("--interval", 1):
        agent.wait_for_intervals(3)
        agent.stop()
    stacks = folded(agent.intervals()[2])
    chain = "main inlined first second third hold"
    assert share(stacks, lambda stack: chain in " ".join(names(stack))) >= LEAST_SHARE / 2
