"""The disk cache, as `unspool table` uses it."""

import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from elves import build_c, function, run, split_off_debug
from harness import UNSPOOL, program, unspool


def rows(cache, name="twin_a"):
    return unspool("table", program(name), "--dump", "--cache-dir", cache).stdout


def entries(cache):
    """Whether there are identities depends on the file system, and on the program's age."""
    return {path: path.stat().st_ino for path in cache.iterdir() if path.suffix != ".identity"}


def test_a_second_run_builds_nothing_and_a_twin_with_the_same_build_id_gets_its_own(tmp_path):
    first = rows(tmp_path)
    before = entries(tmp_path)
    assert rows(tmp_path) == first
    assert entries(tmp_path) == before
    assert rows(tmp_path, "twin_b") != first
    assert len(list(tmp_path.glob("*.table"))) == 2


def test_a_large_files_names_are_streamed_to_the_same_entry_as_a_small_ones(tmp_path):
    small, large = tmp_path / "small", tmp_path / "large"
    source = "".join(f"char f{i}_{'x' * 300}() {{ return 0; }}" for i in range(500))
    app = build_c(tmp_path / "app", source, "-O0", "-shared")
    unspool("table", app, "--cache-dir", small)
    large.mkdir(mode=0o700)
    shutil.copy(small / "secret", large)
    os.truncate(app, 17 << 20)
    unspool("table", app, "--cache-dir", large)
    (names,) = small.glob("*.names")
    assert (large / names.name).read_bytes() == names.read_bytes()


def test_a_file_rewritten_with_its_old_size_and_time_is_parsed_again(tmp_path):
    cache, app = tmp_path / "cache", tmp_path / "app"
    shutil.copy(program("twin_a"), app)
    before = app.stat()
    time.sleep(2.1)
    unspool("table", app, "--cache-dir", cache)
    if not list(cache.glob("*.identity")):
        pytest.skip("identities are not cached on this file system")
    app.write_bytes(program("twin_b").read_bytes()[: before.st_size].ljust(before.st_size))
    os.utime(app, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert unspool("table", app, "--dump", "--cache-dir", cache).stdout == rows(cache, "twin_b")


@pytest.mark.parametrize("damaged", ["*.table", "*.names"])
def test_a_damaged_entry_is_rebuilt(tmp_path, damaged):
    first = rows(tmp_path)
    (entry,) = tmp_path.glob(damaged)
    sound = entry.read_bytes()
    entry.write_bytes(sound[:-8] + b"damaged!")
    assert rows(tmp_path) == first
    assert entry.read_bytes() == sound


def test_instances_that_start_together_agree_on_one_entry(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(rows, [tmp_path / "cache"] * 6))) == 1
    assert sorted(path.suffix for path in entries(tmp_path / "cache")) == [
        "",
        ".names",
        ".table",
    ]


def test_a_folder_that_others_can_write_is_left_alone_with_a_notice(tmp_path):
    tmp_path.chmod(0o777)
    result = unspool("table", program("twin_a"), "--cache-dir", tmp_path)
    assert "another user could write to it" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
@pytest.mark.parametrize("options", ["ro", "size=4k"])
def test_a_read_only_or_full_disk_costs_only_time(tmp_path, shared_cache, options):
    text = (
        f"mount -t tmpfs -o mode=700,{options} none {tmp_path};"
        f"{UNSPOOL} table {program('twin_a')} --dump --cache-dir {tmp_path}"
    )
    result = subprocess.run(["unshare", "--mount", "sh", "-ec", text], capture_output=True)
    assert (result.stdout.decode(), result.stderr) == (rows(shared_cache), b"")


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
@pytest.mark.parametrize("options", ["ro", "size=4k", "size=8k", "size=16k", "nr_inodes=2"])
@pytest.mark.parametrize("compression", ["none", "zlib"])
def test_a_full_disk_costs_no_name_and_no_line(tmp_path, options, compression):
    stripped, debug = split_off_debug(tmp_path)
    run("objcopy", f"--compress-debug-sections={compression}", debug)
    address = hex(function(debug, "fill").start)
    command = ["addr2line", "-e", stripped, "--debug-file", debug, address, "--cache-dir"]
    expected = unspool(*command, tmp_path / "roomy").stdout
    assert "shapes::Box<int>::fill(int)" in expected
    assert "inlined.cc:" in expected

    (tmp_path / "full").mkdir()
    text = f'mount -t tmpfs -o mode=700,{options} none full; "$@" full 2>&1'
    assert (
        run("unshare", "--mount", "sh", "-ec", text, "sh", UNSPOOL, *command, cwd=tmp_path)
        == expected
    )
