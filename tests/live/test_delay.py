"""`record --delay`."""

from harness import in_cgroup, program, refusal, weight


def test_only_what_follows_the_delay_is_recorded_and_the_duration_counts_from_there(record, cgroup):
    # The subshell leaves an orphan, which no search for descendants would find.
    script = f"sleep 0.001; ({program('hung')} 1 >/dev/null 2>&1 &); exec tail -f /dev/null"
    run = record(
        "--mode=off-cpu", "--delay=1", "-d0.1", "--", *in_cgroup(cgroup, "sh", "-c", script)
    )
    assert {stack.process for stack in run.stacks} == {"hung", "tail"}
    assert 100_000 <= weight(run.stacks, lambda stack: stack.has("main", "pause")) < 1_000_000


def test_a_target_that_ends_during_the_delay_is_an_error_and_replaces_no_capture(tmp_path):
    capture = tmp_path / "earlier.pb.gz"
    capture.write_text("earlier")
    options = ("--delay", "1h", "-o", capture, "--cache-dir", tmp_path)
    assert "before --delay was over" in refusal("record", *options, "true", status=1)
    assert capture.read_text() == "earlier"
