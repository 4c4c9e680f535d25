"""Each version of HotSpot that docs/java.md lists."""

from itertools import cycle

import pytest
from javas import ALL_RECORDS, QUICK, RATE, TIERS, EveryJava, Java
from promises import Promises

SAMPLES_FOR_A_TIER = 25_000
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

    @pytest.mark.parametrize("tier", TIERS)
    def test_no_frame_is_wrong_in_many_samples(self, record, java, tier):
        """Every other run has the compilers describe all instructions."""
        scenarios = ("calls", "edges", "edges", "intrinsics", "threads", "collections", "churn")
        total = right = 0
        seconds = 2
        for extra in cycle([(), ALL_RECORDS]):
            command = java.stacks(seconds, *scenarios, "deoptimized", flags=(*TIERS[tier], *extra))
            verdict = java.judge(record("-F", 19997, *QUICK, "--", *command).capture)
            assert not verdict.wrong, verdict.wrong.most_common(3)
            assert verdict.total
            total, right = total + verdict.total, right + verdict.whole_and_right
            if extra and total >= SAMPLES_FOR_A_TIER:
                break
            seconds = min(max(seconds * 1.2 * SAMPLES_FOR_A_TIER / total - seconds, 1), 30)
        print(f"{right} of {total} samples are whole and right")
        assert right / total >= 0.995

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
