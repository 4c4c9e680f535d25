"""Every sample is kept or counted, whatever the load; and nothing private or stale is left."""

import gzip
import os
import signal
import subprocess
from pathlib import Path

import pytest
from fuse_server import failing_mount
from harness import UNSPOOL, folded, program, running, unspool, wait_until, weight
from leaks import assert_gone, bpf_ids, children, template_of
from twins import assert_whole, distinct_twins


def assert_own_frames(stacks):
    """distinct_twins() names each program for the twin that it is."""
    assert_whole(stacks, "ab")
    for twin in "ab":
        assert {s.process[0] for s in stacks if f"inner_{twin}" in s.frames} == {twin}


@pytest.mark.alone
def test_a_storm_on_a_cold_cache_loses_nothing_and_builds_each_table_once(record, tmp_path):
    cache = tmp_path / "cache"
    storm = [program("life"), "storm", 200, 0.002, *distinct_twins(tmp_path, 20)]
    cold = record("--cache-dir", cache, "--", *storm)
    assert_own_frames(cold.stacks)
    cold.assert_kept_up()
    assert cold.complete_share > 0.95
    assert cold.stats["samples"] == pytest.approx(float(cold.stdout) * 997, rel=0.25)
    assert cold.stats["tables_built"] == len(list(cache.glob("*.table"))) > 20

    warm = record("--cache-dir", cache, "--", *storm)
    assert warm.stats["tables_built"] == 0
    assert warm.stats["tables_from_cache"] == cold.stats["tables_built"]


def test_a_quarter_of_the_table_memory_costs_no_stack(record, tmp_path):
    programs = [*distinct_twins(tmp_path, 8)]
    for twin in "ab":
        programs.append(tmp_path / f"{twin}-static")
        programs[-1].symlink_to(program(f"static_twin_{twin}"))
    storm = [program("life"), "storm", 40, 0.005, *programs]
    budget = record("--", *storm).stats["table_bytes"] // 4
    tight = record("--table-memory", f"{budget}B", "--", *storm)
    assert_own_frames(tight.stacks)
    assert 0 < tight.stats["table_bytes"] <= budget
    tight.assert_kept_up()
    assert tight.complete_share > 0.95


@pytest.mark.alone
def test_an_overflowing_ring_is_counted_printed_and_stored(record):
    # The ring grows with the number of CPUs.
    seconds = 0.26 * os.cpu_count()
    recording = record("--", program("life"), "flood", seconds)
    lost = recording.stats["lost"]
    assert lost > 0
    assert lost + recording.stats["samples"] == pytest.approx(seconds * 997, rel=0.25)
    assert f"{lost:,} lost" in recording.stderr
    assert f"{lost:,} samples were lost" in unspool("report", recording.capture).stdout


def test_a_secret_reaches_no_capture_cache_file_or_message(record, tmp_path):
    secret = os.urandom(8).hex()
    cache = tmp_path / "cache"
    # The copy is a binary that the profiler meets late, so its stack goes to userspace.
    copy = tmp_path / "copy"
    copy.write_bytes(program("life").read_bytes())
    copy.chmod(0o755)
    text = 'kill -STOP $PPID; "$0" secret "$1"; kill -CONT $PPID'
    command = ["sh", "-c", text, copy, secret]
    recording = record("--cache-dir", cache, "--", *command, env={**os.environ, "KEY": secret})
    assert recording.stats["deferred"] >= 10
    assert weight(recording.stacks, lambda s: s.has("main", "secret", "spin")) >= 10

    written = [gzip.decompress(recording.capture.read_bytes()), recording.stderr.encode()]
    written += [path.read_bytes() for path in cache.rglob("*") if path.is_file()]
    written.append((recording.capture.parent / "stats.json").read_bytes())
    assert len(written) > 5
    pieces = [(secret * 2)[i : i + 7].encode() for i in range(len(secret))]
    assert not [piece for piece in pieces for content in written if piece in content]


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this kernel has no FUSE")
def test_a_killed_workers_file_is_tried_again_and_costs_no_other(tmp_path, shared_cache):
    capture = tmp_path / "capture.pb.gz"
    with failing_mount(tmp_path / "fuse", program("twin_a"), "read") as (server, app):
        text = f"kill -STOP $PPID; {app} 0.05; kill -CONT $PPID; {program('twin_b')} 0.05"
        options = ["-o", capture, "--cache-dir", shared_cache, "--", "sh", "-ec", text]
        with running(UNSPOOL, "record", *options, stderr=subprocess.PIPE) as profiler:
            worker = int(server.stdout.readline())
            assert worker in children(template_of(profiler.pid))
            os.kill(worker, signal.SIGKILL)
            # The second try finds the mount still hung.
            messages = profiler.communicate()[1]
            assert "fuse/app: " in messages
            assert "died of signal" not in messages
            assert profiler.returncode == 0
    assert_whole(folded(capture, "--no-inline"), "b")


def test_kill_9_leaves_no_bpf_object_process_or_bad_cache_entry(record, tmp_path):
    cache = tmp_path / "cache"
    storm = [program("life"), "storm", 10**6, 0.002, *distinct_twins(tmp_path, 60)]
    with running(*storm) as target:
        options = ["-p", target.pid, "-o", tmp_path / "capture.pb.gz", "--cache-dir", cache]
        with running(UNSPOOL, "record", *options) as profiler:
            wait_until(lambda: len(list(cache.glob("*.table"))) > 8, "some tables")
            objects, template = bpf_ids(profiler.pid), template_of(profiler.pid)
            seen = [
                Path(f"/proc/{template}/{part}").read_bytes() for part in ("cmdline", "environ")
            ]
            helpers = [template, *children(template)]
    assert [part.strip(b"\0") for part in seen] == [b"unspool-worker", b""]
    assert_gone(helpers, objects)
    assert not (tmp_path / "capture.pb.gz").exists()
    assert_own_frames(record("--cache-dir", cache, "--", *storm[:2], 60, *storm[3:]).stacks)
