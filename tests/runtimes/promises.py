"""What docs/languages.md promises of each release. The default tests ask less, to be quick."""

import shlex

import pytest

STORM_PROCESSES = 40


class Promises:
    """A subclass gives a `runtime` with judge() and stacks(), and the scenarios to run."""

    calls: tuple[str, ...]  # of every kind
    churn: tuple[str, ...]  # code that is made and freed, collections and forks
    options: tuple[object, ...] = ("-F", 9999)
    least_samples = 5000

    def steady(self, runtime, seconds):
        return runtime.stacks(seconds, *self.calls)

    def churning(self, runtime, seconds):
        return runtime.stacks(seconds, *self.churn)

    def brief(self, runtime):
        return runtime.stacks(0.05, "calls")

    def check(self, record, runtime, command, least_share):
        """On a loaded machine, one run may have too few samples to tell 99% from 99.5%."""
        total = right = 0
        while total < self.least_samples:
            verdict = runtime.judge(record(*self.options, "--", *command).capture)
            assert not verdict.wrong, verdict.wrong.most_common(1)
            assert verdict.total
            total, right = total + verdict.total, right + verdict.whole_and_right
        print(f"{right} of {total} samples are whole and right")
        assert right / total >= least_share

    @pytest.mark.parametrize("work", ["steady", "churning"])
    def test_a_long_run_is_whole_and_right(self, record, runtime, work):
        self.check(record, runtime, getattr(self, work)(runtime, 2), 0.995)

    def test_a_storm_is_whole_and_right(self, record, runtime):
        brief = shlex.join(map(str, self.brief(runtime)))
        storm = ["sh", "-c", f"for _ in $(seq {STORM_PROCESSES}); do {brief}; done"]
        self.check(record, runtime, storm, 0.98)
