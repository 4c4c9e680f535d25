"""Finding debug files, and `unspool symbolize` on a machine without the binaries."""

import ctypes
import fcntl
import os
import resource
import shutil
import signal
import socket
import struct
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from elves import build_id, build_inlined, function, names, run, split_off_debug
from harness import UNSPOOL, folded, program, refusal, running, tool, unspool, wait_until
from perf_files import PerfData
from pprof_files import Pprof

FILL = "shapes::Box<int>::fill(int)"
NOBODY = 65534
CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1


@pytest.fixture
def pair(tmp_path):
    return split_off_debug(tmp_path)


@pytest.fixture
def fill():
    return [function(program("inlined"), "fill").start]


def link(stripped, debug):
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)


def test_a_debug_file_is_found_under_any_name_among_other_files(pair, fill):
    stripped, debug = pair
    assert names(stripped, fill) == ["??"]
    assert names(stripped, fill, "--debug-file", debug) == [FILL]

    folder = debug.parent
    (folder / "deep/er").mkdir(parents=True)
    debug.rename(folder / "deep/er/anything.bin")
    shutil.copy(stripped, folder / "a-stripped-copy")
    (folder / "cut-short").write_bytes(stripped.read_bytes()[:100])
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "fifo")
    assert names(stripped, fill, "--debug-dir", folder) == [FILL]


@pytest.mark.parametrize("place", [".", ".debug"])
def test_a_debuglink_is_followed(pair, fill, place):
    stripped, debug = pair
    link(stripped, debug)
    (stripped.parent / place).mkdir(exist_ok=True)
    debug.rename(stripped.parent / place / debug.name)
    assert names(stripped, fill) == [FILL]


def test_without_a_build_id_the_debuglinks_checksum_decides(tmp_path, fill):
    bare = tmp_path / "bare"
    run("objcopy", "--remove-section=.note.gnu.build-id", program("inlined"), bare)
    stripped, debug = split_off_debug(tmp_path, bare)
    assert names(stripped, fill, "--debug-file", debug, complaint="no build ID") == ["??"]
    link(stripped, debug)
    assert names(stripped, fill, "--debug-file", debug) == [FILL]
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert names(stripped, fill, "--debug-file", debug, complaint="checksum") == ["??"]


def test_a_debug_file_of_another_build_is_refused_aloud(pair, fill):
    stripped, debug = pair
    link(stripped, debug)
    own = bytes.fromhex(build_id(stripped))
    debug.write_bytes(debug.read_bytes().replace(own, own[::-1]))
    complaint = f"its build ID is {own[::-1].hex()}, not {own.hex()}"
    assert names(stripped, fill, "--debug-file", debug, complaint=complaint) == ["??"]
    assert names(stripped, fill, "--debug-dir", debug.parent, complaint=complaint) == ["??"]
    other = shutil.copy(debug, debug.with_name("other"))
    assert names(stripped, fill, "--debug-file", other, complaint="no binary here has") == ["??"]
    debug.rename(stripped.parent / debug.name)
    assert names(stripped, fill, complaint=complaint) == ["??"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_one_users_binary_cannot_link_to_anothers_file(pair, fill):
    stripped, debug = pair
    link(stripped, debug)
    (stripped.parent / debug.name).symlink_to(debug)
    os.chown(stripped, NOBODY, NOBODY)
    assert names(stripped, fill, complaint="another user owns it") == ["??"]
    os.chown(debug, NOBODY, NOBODY)
    assert names(stripped, fill) == [FILL]
    os.chown(stripped, 0, 0)
    assert names(stripped, fill, complaint="another user owns it") == ["??"]


@pytest.fixture
def only_loopback():
    """A network namespace for this thread, because debuginfod listens on every interface."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original:
        if libc.unshare(CLONE_NEWNET) != 0:
            pytest.skip("a network namespace needs root")
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        yield
        assert libc.setns(original.fileno(), CLONE_NEWNET) == 0


def serves(url):
    with suppress(OSError), urllib.request.urlopen(url):
        return True
    return False


def imported_from_elsewhere(binary, address, *options):
    """Imports a sample of a binary that is not at its path: was it found, and the leaf."""
    folder, data = binary.parent.parent, PerfData()
    data.map(1, 7, 1 << 40, folder / "gone", bytes.fromhex(build_id(binary)))
    data.sample(2, 7, (1 << 40) + address)
    options = ["-o", folder / "capture", "--cache-dir", folder / "cache", *options]
    result = unspool("import", data.save(folder / "perf.data"), *options)
    return "stacks stop at" not in result.stderr, folded(folder / "capture", "--no-inline")[
        0
    ].frames[-1]


@pytest.mark.usefixtures("only_loopback")
def test_debuginfod_is_asked_only_when_the_user_says_so(pair, fill, monkeypatch):
    stripped, debug = pair
    url = "http://127.0.0.1:8002"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = [tool("debuginfod"), "-d", ":memory:", "-p", 8002, "-F", debug.parent, stripped.parent]
    with running(*server, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_until(lambda: serves(f"{url}/buildid/{build_id(debug)}/debuginfo"), "debuginfod")
        wait_until(lambda: serves(f"{url}/buildid/{build_id(debug)}/executable"), "debuginfod")
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        assert imported_from_elsewhere(stripped, fill[0]) == (False, f"gone+{fill[0]:#x}")
        assert imported_from_elsewhere(stripped, fill[0], "--debuginfod", url) == (True, FILL)
        assert names(stripped, fill) == ["??"]
        assert names(stripped, fill, "--debuginfod", url) == [FILL]
    assert names(stripped, fill, "--debuginfod", url) == [FILL], "the download is kept"
    shutil.rmtree(stripped.parent / "cache")
    assert names(stripped, fill, "--debuginfod", url, complaint="no downloads") == ["??"]


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def message(*fields):
    """A protocol buffer, from pairs of a field's number and an integer or bytes."""
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


def write_capture(path, rows, code_start, extent=None):
    """A pprof file with a binary and one frame for each (path, ID, address, name, count)."""
    strings = ["", "samples", "count"]
    fields = [(1, message((1, 1), (2, 2)))]
    for key, (binary, identity, address, name, count) in enumerate(rows, 1):
        text = len(strings)
        strings += [binary, identity, name]
        extent = extent or [(2, code_start), (3, 1 << 30), (4, code_start)]
        fields += [(2, message((1, key), (2, count)))]
        fields += [(3, message((1, key), *extent, (5, text), (6, text + 1)))]
        lines = [(4, message((1, key)))] if name else []
        fields += [(4, message((1, key), (2, key), (3, address), *lines))]
        fields += [(5, message((1, key), (2, text + 2)))]
    path.write_bytes(message(*fields, *((6, text.encode()) for text in strings)))
    return path


def symbolize(capture, *options, **keywords):
    cache, named = capture.parent / "cache", capture.with_name("named")
    result = unspool("symbolize", capture, "-o", named, "--cache-dir", cache, *options, **keywords)
    stacks = folded(named.rename(capture), "--no-inline")
    return {(stack.process, *stack.frames)[-1]: stack.weight for stack in stacks}, result.stderr


@pytest.fixture(scope="module")
def arm64(tmp_path_factory):
    """An arm64 debug file, its build ID and an address in fill(). Its code is mapped from 0."""
    folder = tmp_path_factory.mktemp("arm64")
    path = build_inlined(folder, "aarch64-linux-gnu-gcc", "-fno-exceptions")
    run("llvm-objcopy", "--only-keep-debug", path)
    return path, build_id(path), function(path, "IiE4fill").start


def test_symbolize_adds_names_keeps_the_old_and_lists_the_missing(tmp_path, arm64):
    debug, identity, address = arm64
    rows = [
        ("/gone/inlined", identity, address, "", 4),
        ("/gone/inlined", identity, address + 4, "named_before", 3),
        ("/gone/libother.so", "ab" * 20, 0x123, "", 2),
        ("/gone/libbare.so", "", 0x456, "", 1),
    ]
    capture = write_capture(tmp_path / "capture", rows, code_start=0)
    weights, messages = symbolize(capture, "--debug-file", debug)
    assert weights == {FILL: 4, "named_before": 3, "libother.so+0x123": 2, "libbare.so+0x456": 1}
    missing = [line.split() for line in messages.splitlines() if "%" in line]
    assert missing == [["20.0%", "ab" * 20, rows[2][0]], ["10.0%", "none", rows[3][0]]]
    assert "-Wl,--build-id" in messages
    assert symbolize(capture)[0] == weights


def test_addresses_that_are_not_the_files_own_get_no_names(tmp_path, arm64):
    debug, identity, address = arm64
    capture = write_capture(tmp_path / "capture", [("/x", identity, address, "", 1)], code_start=64)
    weights, messages = symbolize(capture, "--debug-file", debug)
    assert weights == {f"x+{address:#x}": 1}
    assert "does not match the file's code segment" in messages


@pytest.mark.parametrize(("flags", "bias"), [(["-no-pie"], 0), (["-fuse-ld=lld"], 1 << 40)])
def test_a_foreign_profile_is_named_where_offsets_are_not_addresses(tmp_path, flags, bias):
    path = build_inlined(tmp_path, "clang++", *flags)
    rows = (line.split() for line in run("readelf", "-lW", path).splitlines())
    (code,) = (row for row in rows if row[:1] == ["LOAD"] and "E" in row)
    offset, start, size = (int(code[column], 16) for column in (1, 2, 5))
    assert offset != start
    extent = [
        (2, bias + start & -4096),
        (3, bias + start + size + 4095 & -4096),
        (4, offset & -4096),
    ]
    row = ("/gone/inlined", build_id(path), bias + function(path, "IiE4fill").start, "", 1)
    capture = write_capture(tmp_path / "capture", [row], None, extent)
    assert symbolize(capture, "--debug-file", split_off_debug(tmp_path, path)[1])[0] == {FILL: 1}


def test_what_lacks_names_is_listed_for_a_profile_with_no_counts(tmp_path):
    heap = Pprof(types=(("inuse_space", "bytes"),), ours=False, build_id="ab" * 20)
    heap.add([heap.entry(4, (2, heap.mapping()), (3, 16))], 4096)
    assert f"100.0%  {heap.build_id}" in symbolize(heap.save(tmp_path / "heap"))[1]


def test_a_hundred_binaries_need_only_a_few_descriptors(tmp_path, arm64):
    debug, identity, address = arm64
    rows = [(f"/gone/{index}", identity, address, "", 1) for index in range(100)]
    capture = write_capture(tmp_path / "capture", rows, code_start=0)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
    assert symbolize(capture, "--debug-file", debug, **limit)[0] == {FILL: 100}


def test_ctrl_c_during_a_stalled_download_saves_the_names(tmp_path, arm64, monkeypatch):
    debug, identity, address = arm64
    rows = [("/gone/elsewhere", "ab" * 20, 0x10, "", 1), ("/gone/here", identity, address, "", 2)]
    capture = write_capture(tmp_path / "capture", rows, code_start=0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        options = ["--cache-dir", tmp_path / "cache", "--debuginfod", url, "--debug-file", debug]
        command = [UNSPOOL, "symbolize", capture, "-o", tmp_path / "named", *options]
        with running(*command, stderr=subprocess.PIPE) as process, server.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert "Interrupted" in process.communicate(timeout=20)[1]
            assert process.returncode == 0
    assert f"{FILL} 2" in unspool("report", tmp_path / "named", "--format", "folded").stdout


def test_symbolize_refuses_bad_arguments_and_writes_nothing(tmp_path):
    output = tmp_path / "out"
    assert "-o FILE" in refusal("symbolize", "capture", status=2)
    assert "one capture" in refusal("symbolize", "-o", output, status=2)
    assert "inlined" in refusal("symbolize", program("inlined"), "-o", output, status=1)
    assert not output.exists()


def test_a_large_file_that_the_cache_drops_costs_only_time(tmp_path, arm64):
    debug, identity, address = arm64
    large = shutil.copy(debug, tmp_path / "large")
    os.truncate(large, 32 << 20)
    rows = [(f"/gone/{index}", identity, address, "", 1) for index in range(8)]
    capture = write_capture(tmp_path / "capture", rows, code_start=0)
    environment = {**os.environ, "UNSPOOL_CACHE_SIZE": "1B"}
    weights, messages = symbolize(capture, "--debug-file", large, env=environment)
    assert weights == {FILL: 8}
    assert "no source lines" not in messages
