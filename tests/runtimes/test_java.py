"""Each version of HotSpot that docs/java.md lists."""

import pytest
from javas import QUICK, RATE, TIERS, EveryJava, Java
from promises import Promises

COLLECTORS = {
    "Serial": range(8, 26),
    "Parallel": range(8, 26),
    "G1": range(8, 26),
    "ConcMarkSweep": range(8, 12),
    "Z": range(11, 26),
    "Shenandoah": range(17, 26),
}


@pytest.fixture(params=[8, 11, 17, 21, 25])
def java(request, release, tmp_path):
    path = release("openjdk", str(request.param)) / "bin/java"
    return Java(path, request.param, tmp_path / "truths")


@pytest.fixture
def runtime(java):
    return java


class TestReleases(EveryJava, Promises):
    def steady(self, runtime, seconds):
        return runtime.stacks(seconds, "calls", "edges", "intrinsics", "callbacks", "threads")

    def churning(self, runtime, seconds):
        return runtime.stacks(seconds, "collections", "churn", "deoptimized")

    def brief(self, runtime):
        return runtime.stacks(0.05, "calls")

    @pytest.mark.parametrize("collector", COLLECTORS)
    def test_each_collector_changes_nothing(self, record, java, collector):
        if java.major not in COLLECTORS[collector]:
            pytest.skip("this release has no such collector")
        flags = ("-XX:+UnlockExperimentalVMOptions", f"-XX:+Use{collector}GC", *TIERS["c2"])
        command = java.stacks(self.seconds, "collections", "churn", "edges", flags=flags)
        java.check(record(*RATE, *QUICK, "--", *command).capture)

    def test_frame_pointers_change_nothing(self, record, java):
        command = java.stacks(1, "edges", "intrinsics", flags=("-XX:+PreserveFramePointer",))
        java.check(record(*RATE, *QUICK, "--", *command).capture)

    @pytest.mark.parametrize("tier", TIERS)
    def test_virtual_threads_are_inside_their_carriers(self, record, java, tier):
        if java.major < 21:
            pytest.skip("virtual threads came with 21")
        command = java.stacks(self.seconds, "virtual", "resumed", flags=TIERS[tier])
        java.check(record(*RATE, *QUICK, "--", *command).capture)
