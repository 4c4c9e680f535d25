"""unspool import: perf.data that is built record by record, and perf.data that perf wrote."""

import itertools
import json
import os
import platform
import random
import re
import shutil
import signal
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from elves import build_c, build_id, run
from harness import (
    ROOT,
    UNSPOOL,
    Recording,
    folded,
    program,
    refusal,
    running,
    share,
    tool,
    unspool,
    weight,
)
from perf_files import CPU_CLOCK, PAGE_FAULTS, PerfData
from twins import BUILD_ID, assert_whole

BASE = 0x7F0000000000


@pytest.fixture
def imported(tmp_path, shared_cache):
    def run(source, *options, **more):
        if isinstance(source, PerfData):
            source = source.save(tmp_path / "perf.data")
        capture, stats = tmp_path / "capture.pb.gz", tmp_path / "stats.json"
        files = ["-o", capture, "--stats", stats, "--cache-dir", shared_cache]
        environment = {**os.environ, "PERF_BUILDID_DIR": str(tmp_path / "copies")}
        result = unspool("import", source, *files, *options, env=environment, **more)
        return Recording(capture, json.loads(stats.read_text()), result.stdout, result.stderr)

    return run


@pytest.fixture
def perf_record(tmp_path):
    """Runs `perf record` on a command, and returns its file."""

    def run(*arguments, piped=False):
        data = tmp_path / "perf.data"
        command = [tool("perf"), "record", "-q", "-N", "-F", "999", "-o", "-" if piped else data]
        result = subprocess.run([*command, *arguments], capture_output=True, check=False)
        if result.returncode and os.geteuid() != 0:
            pytest.skip("this user may not run perf record")
        assert result.returncode == 0, result.stderr
        if piped:
            data.write_bytes(result.stdout)
        return data

    return run


@cache
def address(name, function):
    listing = subprocess.run([tool("nm"), program(name)], capture_output=True, text=True).stdout
    return next(int(line[:16], 16) for line in listing.splitlines() if line[19:] == function)


def inner(twin):
    """Both twins have their functions at the same addresses."""
    return BASE + address(f"twin_{twin}", f"inner_{twin}")


def leaves(recording):
    found = Counter()
    for stack in recording.stacks:
        found[stack.process, stack.frames[-1]] += stack.weight
    return found


def run_twin(data, time, pid, twin):
    data.exec(time, pid, twin)
    data.map(time + 1, pid, BASE, program(f"twin_{twin}"))


def one_sample(path=None, build_id=b""):
    data = PerfData()
    data.exec(1, 7, "a")
    data.map(2, 7, BASE, path or program("twin_a"), build_id)
    data.sample(3, 7, inner("a"))
    return data


@pytest.mark.parametrize("seed", range(2))
def test_records_from_several_cpus_are_put_back_in_order(imported, seed):
    """Processes fork, exec and exit at random over few PIDs, and the records are dealt to CPUs."""
    generator, data = random.Random(seed), PerfData()
    run_twin(data, 1, 1, "a")
    living, expected = {1: "a"}, Counter()
    for round_start in range(10, 9010, 300):
        first = len(data.records)
        for time in range(round_start, round_start + 300, 3):
            pid, action = generator.randrange(1, 12), generator.random()
            if pid not in living:
                parent = generator.choice(sorted(living))
                data.fork(time, pid, parent)
                living[pid] = living[parent]
            elif action < 0.2:
                living[pid] = generator.choice("ab")
                run_twin(data, time, pid, living[pid])
            elif action < 0.6 and pid != 1:
                data.exit(time, pid)
                del living[pid]
            else:
                data.sample(time, pid, inner("a"))
                expected[living[pid], f"inner_{living[pid]}"] += 1
        data.records[first:] = generator.sample(data.records[first:], len(data.records) - first)
        data.end_round()
    assert leaves(imported(data)) == expected


def test_a_record_may_arrive_one_round_after_the_sample_that_needs_it(imported):
    data = PerfData()
    data.sample(5, 7, inner("a"))
    data.end_round()
    run_twin(data, 1, 7, "a")
    data.end_round()
    assert leaves(imported(data)) == {("a", "inner_a"): 1}


def test_a_mapping_replaces_only_what_it_covers(imported):
    data = one_sample()
    data.map(4, 7, BASE - (1 << 20) + inner("a") % 0x100000 - 1, program("twin_b"))
    data.sample(5, 7, inner("a"))
    data.map(6, 7, BASE, program("twin_b"))
    data.sample(7, 7, inner("a"))
    assert leaves(imported(data)) == {("a", "inner_a"): 2, ("a", "inner_b"): 1}


def test_samples_that_wait_for_a_large_program_keep_the_mappings_and_names_they_had(
    imported, tmp_path
):
    data = PerfData()
    for time, name in ((10, "a"), (20, "b")):
        source = f"int inner_{name}(int x) {{ return x + 1; }} int main() {{ return 0; }}"
        ballast = ROOT / "tests/programs/ballast.s"
        path = build_c(tmp_path / name, source, "-x", "none", ballast)
        symbols = subprocess.check_output([tool("nm"), path], text=True)
        data.exec(time, 7, name)
        data.map(time + 1, 7, BASE, path, bytes.fromhex(build_id(path)))
        data.sample(time + 2, 7, BASE + int(re.search(r"(\w+) T inner", symbols)[1], 16))
    assert leaves(imported(data)) == {("a", "inner_a"): 1, ("b", "inner_b"): 1}


def test_a_caller_found_through_code_without_frame_pointers_is_marked_as_a_guess(imported):
    data = one_sample()
    data.records.pop()
    data.sample(3, 7, inner("a"), BASE + address("twin_a", "main") + 1, 0x1234)
    assert [s.frames for s in imported(data).stacks] == [("[chain-ended]", "main_[?]", "inner_a")]


def test_one_event_is_imported_and_the_others_are_offered(imported, tmp_path):
    data = one_sample()
    data.sample(4, 7, inner("a"), event=PAGE_FAULTS)
    data.sample(5, 7, inner("a"), event=PAGE_FAULTS)
    data.lose(6, 9)
    first = imported(data)
    assert (first.stats["samples"], first.stats["lost"]) == (1, 9)
    assert "--event can pick page-faults (2)" in first.stderr
    assert imported(data, "-e", "Page-Faults:u").stats["samples"] == 2
    message = refusal("import", tmp_path / "perf.data", "-e", "cycles", "-o", tmp_path / "x")
    assert "no samples of cycles; --event can pick cpu-clock (1), page-faults (2)" in message


@pytest.mark.parametrize(
    "spelling",
    ["%s/cycles/", "%s/cycles/Pu", "%s/cycles:Pu/", "%s/cycles/:u", "%s/cycles,freq=9/p"],
)
def test_the_kinds_of_core_of_a_hybrid_cpu_are_added_up(imported, spelling):
    data = one_sample()
    data.sample(4, 7, inner("a"), event=PAGE_FAULTS)
    data.name_event(CPU_CLOCK, spelling % "cpu_atom")
    data.name_event(PAGE_FAULTS, spelling % "cpu_core")
    assert imported(data).stats["samples"] == 2
    assert imported(data, "-e", "cycles").stats["samples"] == 2


def test_deferred_call_chains_are_joined_to_their_own_samples(imported):
    """Three processes enter and leave the kernel at random, and some of their chains are lost."""
    generator, data, expected = random.Random(0), PerfData(), Counter()
    times, stays = itertools.count(10), []
    for pid in 1, 2, 3:
        run_twin(data, 1, pid, "a")
        stays.append([])
        for cookie in range(1, 60):
            leaf = generator.choice(["inner_a", "main", None])
            steps = [(data.sample_in_kernel, pid, cookie)] * generator.randint(1, 3)
            expected[("[chain-ended]", leaf) if leaf else ("[chain-ended]",)] += len(steps)
            if leaf:
                chain = data.deferred_chain, pid, cookie, BASE + address("twin_a", leaf)
                steps.insert(generator.randint(1, len(steps)), chain)
            stays[-1] += steps
    while stays := [steps for steps in stays if steps]:
        add, *arguments = generator.choice(stays).pop(0)
        add(next(times), *arguments)

    recording, found = imported(data), Counter()
    for stack in recording.stacks:
        found[stack.user] += stack.weight
    assert found == expected
    assert f"{expected['[chain-ended]',]} samples have no user callers" in recording.stderr


def test_a_sample_before_exec_does_not_get_the_new_programs_deferred_chain(imported):
    data = PerfData()
    run_twin(data, 1, 7, "a")
    data.sample_in_kernel(3, 7, cookie=1)
    run_twin(data, 4, 7, "b")
    data.sample_in_kernel(6, 7, cookie=1)
    data.deferred_chain(7, 7, 1, inner("b"))
    found = {stack.process: stack.user[1:] for stack in imported(data).stacks}
    assert found == {"a": (), "b": ("inner_b",)}


@pytest.mark.parametrize("layout", ["-pie", "-no-pie", "-Wl,-z,noseparate-code"])
def test_a_moved_binary_is_found_by_its_build_id_now_or_later(
    imported, perf_record, tmp_path, shared_cache, layout
):
    source = """#include <time.h>
    __attribute__((noipa)) void leaf(void) { for (volatile int i = 0; i < 1000000; i++); }
    int main(void) { for (clock_t end = 3 * clock() + 40000; clock() < end;) leaf(); }"""
    app = build_c(tmp_path / "app", source, "-g", "-Wl,--build-id", layout)
    identity, data = build_id(app), perf_record(*DWARF, app)
    (tmp_path / "moved").mkdir()
    run("objcopy", "--only-keep-debug", app, debug := tmp_path / "app.debug")
    run("strip", app, "-o", tmp_path / "moved/renamed")
    app.unlink()

    places = "--debug-file", debug, "--debug-dir", tmp_path / "moved"
    stacks = imported(data, "--names-only", *places).stacks
    assert share(stacks, lambda stack: stack.has("main", "leaf") and not stack.stop) > 0.5
    bare = imported(data, "--names-only").capture
    options = ["--names-only", "-o", tmp_path / "named", "--cache-dir", shared_cache]
    assert identity in unspool("symbolize", bare, *options).stderr
    unspool("symbolize", bare, *options, "--debug-file", debug)
    assert share(folded(tmp_path / "named"), lambda s: s.user == ("[file-gone]", "leaf")) > 0.5


def test_a_binary_with_another_build_id_is_not_used_but_perfs_own_copy_is(imported, tmp_path):
    data = one_sample(program("chain"), BUILD_ID)
    without = imported(data)
    assert "chain: its build ID is not the one that was recorded" in without.stderr
    assert without.stacks[0].frames[-1].startswith("chain+0x")

    folder = tmp_path / "copies/.build-id" / BUILD_ID.hex()[:2] / BUILD_ID.hex()[2:]
    folder.mkdir(parents=True)
    shutil.copy(program("twin_a"), folder / "elf")
    assert leaves(imported(data)) == {("a", "inner_a"): 1}


def test_without_a_build_id_a_file_rewritten_since_is_not_used(imported, tmp_path):
    app = Path(shutil.copy(program("twin_a"), tmp_path / "app"))
    recorded = one_sample(app).save(tmp_path / "perf.data")
    os.utime(recorded, (0, app.stat().st_mtime - 5))
    assert "app: it has changed since the recording" in imported(recorded).stderr


def test_generated_code_is_named_from_the_map_that_its_process_left(imported):
    pid = 5_000_000 + os.getpid()
    data = PerfData()
    data.exec(1, pid, "node")
    data.map(2, pid, BASE, Path("//anon"))
    data.sample(3, pid, BASE + 0x18)
    perf_map = Path(f"/tmp/perf-{pid}.map")
    perf_map.write_text(f"{BASE + 0x10:x} 20 fibonacci\n")
    try:
        assert leaves(imported(data)) == {("node", "fibonacci_[j]"): 1}
    finally:
        perf_map.unlink()


@pytest.mark.parametrize("fault", ["cut", "killed", "garbled"])
def test_a_damaged_file_gives_what_came_before_with_a_warning(imported, tmp_path, fault):
    data = one_sample()
    data.sample(4, 7, inner("a"))
    content = bytearray(data.save(tmp_path / "perf.data").read_bytes())
    last = content.index(data.records[-1])
    if fault == "garbled":
        content[last : last + 8] = bytes(8)
    else:
        del content[last + 20 :]
    if fault == "killed":
        content[48:56] = bytes(8)
    (tmp_path / "perf.data").write_bytes(content)
    recording = imported(tmp_path / "perf.data")
    assert leaves(recording) == {("a", "inner_a"): 1}
    assert "the recording is incomplete" in recording.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\x1f\x8b" + bytes(200), "not a perf.data file"),
        (b"2ELIFREP" + bytes(200), "big-endian"),
        (b"PERFILE2h" + bytes(20), "cut short"),
        (b"PERFILE2h" + bytes(200), "list of events"),
        (PerfData().piped(), "it has no samples"),
    ],
)
def test_what_cannot_be_imported_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "perf.data").write_bytes(content)
    options = ["-o", tmp_path / "capture", "--cache-dir", tmp_path / "cache"]
    assert cause in refusal("import", tmp_path / "perf.data", *options)
    assert not (tmp_path / "capture").exists()


def test_another_architecture_is_refused_and_the_input_is_never_overwritten(tmp_path):
    data = one_sample()
    data.arch = "riscv64"
    path = data.save(tmp_path / "perf.data")
    options = ["--cache-dir", tmp_path / "cache"]
    assert "recorded on riscv64" in refusal("import", path, "-o", tmp_path / "x", *options)
    assert "replace the recording" in refusal("import", path, "-o", path, *options, status=2)


@pytest.mark.parametrize("options", [[], ["-z"], ["--buildid-mmap", "--all-cgroups"]])
def test_every_sample_that_perf_took_is_unwound(imported, perf_record, options):
    storm = [program("life"), "storm", "20", "0.005", program("twin_a"), program("twin_b")]
    data = perf_record("-e", "cpu-clock", "--call-graph", "dwarf", *options, *storm)
    recording = imported(data)
    assert_whole(recording.stacks, "ab")
    script = ["perf", "script", "-i", data, "-G", "-F", "comm"]
    listed = subprocess.run(script, capture_output=True, text=True, check=True).stdout.split()
    assert recording.stats["samples"] == len(listed)
    assert weight(recording.stacks, lambda s: s.process == "twin_a") == listed.count("twin_a")


def test_a_compressed_pipe_is_read_from_standard_input(imported, perf_record):
    options = ["-z", "-e", "cpu-clock", "--call-graph", "dwarf"]
    data = perf_record(*options, program("twin_a"), "0.05", piped=True)
    with subprocess.Popen(["cat", data], stdout=subprocess.PIPE) as pipe:
        assert_whole(imported("-", stdin=pipe.stdout).stacks, "a")


def test_ctrl_c_in_a_pipeline_keeps_what_perf_wrote(perf_record, shared_cache, tmp_path):
    options = ["-e", "cpu-clock", "--call-graph", "dwarf"]
    data = perf_record(*options, program("twin_a"), "0.1", piped=True).read_bytes()
    command = [UNSPOOL, "import", "-q", "-", "-o", tmp_path / "out", "--cache-dir", shared_cache]
    with running(*command, stdin=subprocess.PIPE) as process:
        assert len(data) > 1 << 17  # more than a pipe holds, so import has begun to read
        process.stdin.buffer.write(data)
        process.send_signal(signal.SIGINT)
        process.stdin.close()
        assert process.wait() == 0
    assert_whole(folded(tmp_path / "out"), "a")


def test_a_stack_larger_than_perfs_copy_is_cut_and_says_so(imported, perf_record):
    data = perf_record("-e", "cpu-clock", "--call-graph", "dwarf,256", program("twin_b"), "0.05")
    spinning = [s for s in imported(data).stacks if s.has("inner_b", "spin")]
    assert share(spinning, lambda s: s.stop == "stack-cut") == 1


def test_frame_pointer_chains_are_kept(imported, perf_record):
    data = perf_record("-e", "cpu-clock", "-g", program("chain_with_frame_pointers"), "0.05")
    assert share(imported(data).stacks, lambda s: s.has("main", "outer", "middle", "inner")) > 0.5


def test_a_timeline_keeps_each_sample(imported):
    data = one_sample()
    data.sample(2_000_000_003, 7, inner("a"))
    script = unspool("report", imported(data, "--timeline").capture, "--format", "perf-script")
    times = [float(time) for time in re.findall(r" (\d+\.\d+):", script.stdout)]
    assert times[1] - times[0] == pytest.approx(2, abs=1e-5)


DWARF = ("-e", "cpu-clock", "--call-graph", "dwarf")


def assert_gone(recording, process):
    stacks = [stack for stack in recording.stacks if stack.process == process]
    assert share(stacks, lambda stack: stack.stop == "file-gone") > 0.5
    assert not [stack for stack in stacks if {"inner_a", "inner_b"} & set(stack.frames)]


@pytest.mark.parametrize("clock_option", [[], ["-k", "monotonic"]], ids=["default", "dated"])
@pytest.mark.parametrize("rewrite", [shutil.copy, shutil.copy2], ids=["cp", "cp -p"])
def test_a_copied_recording_takes_no_names_from_a_later_build(
    imported, perf_record, tmp_path, clock_option, rewrite
):
    app = shutil.copy(program("twin_a"), tmp_path / "app")
    data = perf_record(*clock_option, *DWARF, app, "0.05", piped=True)
    assert_whole(imported(shutil.copy(data, tmp_path / "early")).stacks, "a")
    rewrite(program("twin_b"), app)
    assert_gone(imported(shutil.copy(data, tmp_path / "late")), "app")
    with subprocess.Popen(["cat", data], stdout=subprocess.PIPE) as pipe:
        assert_gone(imported("-", stdin=pipe.stdout), "app")


@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
@pytest.mark.parametrize("rebuild", ["cp $2 $0", "rm $0; cp $2 $0"])
def test_a_program_rebuilt_during_a_recording_names_only_its_own_samples(
    imported, perf_record, tmp_path, piped, rebuild
):
    script = f"cp $1 $0; ln -s app $0-old; $0-old 0.05; {rebuild}; $0 0.05"
    command = ["sh", "-ec", script, tmp_path / "app", program("twin_a"), program("twin_b")]
    recording = imported(perf_record(*DWARF, *command, piped=piped))
    assert_gone(recording, "app-old")
    assert_whole(recording.stacks, "b")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is x86-64 assembly")
def test_a_leaf_with_wrong_cfi_gives_no_wrong_frame(imported, perf_record):
    stacks = imported(perf_record(*DWARF, program("odd_frames_x86_64"), "0")).stacks
    assert {s.user for s in stacks if "wrong_cfi" in s.user} == {("[bad-frame]", "wrong_cfi")}


def test_much_code_without_cfi_is_inferred_as_imported_stacks_reach_it(imported, perf_record):
    data = perf_record(*DWARF, program("shapes_vast"), "0.04", "ends_in_call")
    stacks = [s for s in imported(data, "--names-only").stacks if s.user[-1:] == ("spin",)]
    chain = "main_[?]", "ends_in_call_[?]", "never_returns_[?]", "spin"
    assert share(stacks, lambda stack: stack.has(*chain) and not stack.stop) == 1


def test_functions_that_perf_injected_are_walked_through(imported, perf_record, tmp_path):
    script = "const f = n => n < 2 ? n : f(n - 1) + f(n - 2);"
    script += (
        "for (const end = process.cpuUsage().user + 6e5; process.cpuUsage().user < end;) f(27)"
    )
    node = ["env", "-C", tmp_path, tool("node"), "--perf-prof", "-e", script]
    data = perf_record("-k1", "-F499", "-e", "cpu-clock", "--call-graph", "dwarf,32768", *node)
    inject = ["inject", "--jit", "-i", data, "-o", tmp_path / "jit.data"]
    run("perf", "--buildid-dir", tmp_path / "copies", *inject)
    stacks = imported(tmp_path / "jit.data", "--names-only").stacks
    stacks = [s for s in stacks if any(re.match(r"\w+:.f ", frame) for frame in s.user)]
    assert share(stacks, lambda stack: not stack.stop) > 0.8
    assert {stack.user[0].removesuffix("_[?]") for stack in stacks if not stack.stop} == {"_start"}
