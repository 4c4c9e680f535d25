"""Reading captures: old ones, other programs' pprof files, and damaged or hostile ones."""

import gzip
import json
import re
import struct

import pytest
from harness import ROOT, capped, folded, refusal, unspool, weight
from pprof_files import Pprof, message, server, varint

VERSION_1 = ROOT / "tests/fixtures/capture-v1.pb.gz"
HEAP_TYPES = (("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_space", "bytes"))


def stored_totals(capture):
    return json.loads(re.search(rb"#unspool-totals (\{.*?\}.*?\})", gzip.decompress(capture))[1])


def test_a_version_1_capture_still_opens_and_rewrites_whole(tmp_path):
    rewritten = tmp_path / "again.pb.gz"
    unspool("report", VERSION_1, "-o", rewritten)
    for capture in VERSION_1, rewritten:
        assert unspool("report", capture, "-f", "folded", "--lines").stdout.splitlines() == [
            "demo;[no-cfi];demo+0x1300 1",
            "demo;main demo.c:30;work demo.c:20;step demo.c:10_[i] 2",
            "demo;main demo.c:30;work demo.c:20;step demo.c:10_[i];do_syscall_64_[k] 1",
            "demo;main demo.c:30_[?];script_[j] 1",
        ]
        assert weight(folded(capture, "--from", "2ms", "--unit", "demo", "--pid", 42)) == 3
        totals = stored_totals(capture.read_bytes())
        assert (totals["complete"], totals["stops"], totals["lost"]) == (4, {"no-cfi": 1}, 7)


def test_a_newer_version_is_refused(tmp_path):
    future = Pprof(ours=False, comments=("#unspool-capture 2",)).save(tmp_path / "a.pb.gz")
    assert "needs a newer unspool" in refusal("report", future)


def test_plain_gzipped_and_piped_files_read_alike(tmp_path):
    plain = server().encode()
    halves = gzip.compress(plain[:100]) + gzip.compress(plain[100:])
    expected = unspool("report", server().save(tmp_path / "a.pb.gz"), "-f", "folded").stdout
    for content in plain, halves:
        piped = unspool("report", "-", "-f", "folded", input=content, text=False)
        assert piped.stdout.decode() == expected


@pytest.mark.parametrize("tables_before", [0, 1, 2])
def test_the_samples_may_come_before_between_or_after_the_tables(tmp_path, tables_before):
    profile = Pprof().add("main early", 1)
    first = message(*profile.tables)
    profile.add("main late", 2)
    second, samples = message(*profile.tables)[len(first) :], message(*profile.samples)
    profile.tables, profile.samples = [], []
    parts = [profile.encode() + first, second]
    parts.insert(tables_before, samples)
    (tmp_path / "a.pprof").write_bytes(b"".join(parts))
    output = unspool("report", tmp_path / "a.pprof", "-f", "folded").stdout
    assert output == "app;main;early 1\napp;main;late 2\n"


def test_a_heap_profile_reports_its_last_sample_type_or_the_one_asked_for(tmp_path):
    heap = Pprof(HEAP_TYPES, ours=False, id_step=2**40 + 1)
    heap.add("main keep", 1, 3 << 20, 3 << 20, bytes=64).add("main drop", 5, 500, 0, stop="soon")
    path = heap.save(tmp_path / "heap.pprof")
    assert "3.00MiB of inuse_space" in unspool("report", path).stdout
    assert unspool("report", path, "-f", "folded").stdout == f"main;keep {3 << 20}\n"
    objects = unspool("report", path, "-f", "folded", "--sample-type", "alloc_objects")
    assert objects.stdout == "main;drop 5\nmain;keep 1\n"
    assert "alloc_objects, alloc_space" in refusal("report", path, "--sample-type", "cpu")


def test_symbolize_keeps_all_of_a_capture(tmp_path):
    again = tmp_path / "again.pb.gz"
    unspool("symbolize", VERSION_1, "-o", again, "--cache-dir", tmp_path)
    for options in ["-f", "perf-script"], ["-f", "folded", "--lines", "--by", "title"]:
        assert (
            unspool("report", again, *options).stdout
            == unspool("report", VERSION_1, *options).stdout
        )
    assert stored_totals(again.read_bytes()) == stored_totals(VERSION_1.read_bytes())


def test_symbolize_does_not_replace_a_file_that_holds_more_than_it_reads(tmp_path):
    heap = Pprof(HEAP_TYPES, ours=False).add("main", 1, 2, 3).save(tmp_path / "heap.pprof")
    before = heap.read_bytes()
    assert "write to a new file" in refusal("symbolize", heap, "-o", heap)
    assert heap.read_bytes() == before


def test_unnamed_absolute_addresses_become_offsets_in_their_file(tmp_path):
    profile = Pprof(ours=False)
    mapping = profile.mapping(start=0x7F0000001000, offset=0x3000)
    inside = profile.entry(4, (2, mapping), (3, 0x7F0000001234))
    profile.add([profile.entry(4, (3, 0x99)), inside], 2).add([], 1)
    output = unspool("report", profile.save(tmp_path / "a.pprof"), "-f", "folded").stdout
    assert output == "0x99;app+0x3234 2\n[no stack] 1\n"


def repeated(piece, mebibytes):
    return gzip.compress(piece * ((4 << 20) // len(piece))) * (mebibytes // 4)


def too_deep():
    profile = Pprof()
    return profile.add([profile.location(("f",) * 1100)] * 1000, 1).encode()


def too_many_frames():
    """Each stack is just within the limit on depth."""
    profile = Pprof()
    deep = [profile.location(("f",) * 10_000)] * 99
    for i in range(510):
        profile.add([*deep, f"leaf{i}"], 1)
    return profile.encode()


BAD_FILES = {
    "empty": (lambda: b"", "the file is empty"),
    "text": (lambda: b"main;work 12\n", "not a capture"),
    "perf.data": (lambda: b"PERFILE2" + bytes(100), "unspool import"),
    "truncated": (lambda: gzip.compress(server().encode())[:-20], "cut short"),
    "bad checksum": (lambda: gzip.compress(server().encode())[:-8] + bytes(8), "damaged"),
    "unknown location": (lambda: Pprof().add([99], 1).encode(), "damaged"),
    "missing value": (lambda: Pprof().encode() + message((2, message((2, 1)))), "damaged"),
    "negative": (lambda: Pprof().add("main", -1).encode(), "negative values"),
    "gperftools": (
        lambda: struct.pack("<11Q", 0, 3, 0, 10_000, 0, 1, 1, 0x401000, 0, 1, 0),
        "a gperftools CPU profile; convert it with `pprof -proto",
    ),
    "32-bit gperftools": (lambda: struct.pack("<8I", 0, 3, 0, 10_000, 0, 0, 1, 0), "gperftools"),
    "gperftools heap": (lambda: b"heap profile: 1: 8 [ 1: 8] @ heapprofile\n", "pprof -proto"),
    "overflow": (lambda: Pprof().add("a", 1, 2**62).add("b", 1, 2**62).encode(), "add up to"),
    "too deep": (too_deep, "deeper than"),
    "too many frames": (too_many_frames, "hold more than 500000000 frames"),
    "endless entry": (
        lambda: gzip.compress(b"\x32" + varint(2**60) + bytes(5 << 20)),
        "over 4 MiB",
    ),
    "bomb of zeros": (lambda: repeated(b"\0", 10_000), "not a capture"),
    "bomb of samples": (lambda: repeated(message((2, b"\x10\x01" * 2)), 10_000), "inflates"),
    "flood of locations": (lambda: repeated(message((4, b"")), 8), "too much memory"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_refused_in_little_time_and_memory(tmp_path, kind):
    make, cause = BAD_FILES[kind]
    (tmp_path / "bad").write_bytes(make())
    assert cause in refusal("report", tmp_path / "bad", status=1, preexec_fn=capped())


def test_a_missing_capture_is_named(tmp_path):
    assert "gone.pb.gz: cannot open it: No such file" in refusal("report", tmp_path / "gone.pb.gz")
    assert "no capture" in refusal("report", cwd=tmp_path)
