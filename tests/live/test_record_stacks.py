"""What record sees: known chains, real compilers, each kind of target, and the kernel."""

import gzip
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import (
    IN_GUEST,
    folded,
    in_cgroup,
    program,
    running,
    share,
    tool,
    unspool,
    weight,
)

CHAIN = ("main", "outer", "middle", "inner", "spin")


def is_chain(stack):
    return stack.frames[0] == "_start" and stack.has(*CHAIN)


def processes(recording):
    return {stack.process for stack in recording.stacks}


def test_check_samples_itself(shared_cache):
    assert re.search(r"^ok +trial", unspool("check", "--cache-dir", shared_cache).stdout, re.M)


@pytest.mark.guest("6.1", "arm64")
@pytest.mark.alone
def test_chains_through_libc_callbacks_and_threads_are_exact(record):
    recording = record("--names-only", program("callbacks"), 0.4)
    on_main = r"_start;(__libc_\w+;|libc\S+?;)+main;searcher;lfind;compare;spin"
    on_thread = (
        r"(\w*clone3?;|\w*start\w*;|libc\S+?;){2}sorter;(\w*sort\w*;|libc\S+?;)+compare;spin"
    )

    def follows(pattern):
        return lambda stack: re.match(pattern + "(;|$)", ";".join(stack.frames))

    spinning = [stack for stack in recording.stacks if "spin" in stack.frames]
    assert share(spinning, follows(f"({on_main}|{on_thread})")) >= 0.995
    assert 0.3 < share(spinning, follows(on_thread)) < 0.7
    if not IN_GUEST:  # where emulation makes start-up slow, and timers late
        assert share(recording.stacks, lambda stack: "spin" in stack.frames) >= 0.98
        assert weight(spinning) == pytest.approx(0.8 * 997, rel=0.05)

    recording.assert_totals_match_stacks()
    recording.assert_kept_up()
    assert re.search(r"\d%.* spin\n", recording.stderr)
    assert recording.capture.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_stock_compilers_stacks_are_complete(record, tmp_path, compiler):
    source = tmp_path / "maps.cc"
    source.write_text(
        "#include <map>\n#include <string>\n"
        "int count(std::map<std::string, int> &all, const char *key) { return ++all[key]; }\n"
    )
    command = [tool(compiler), "-O2", "-c", source, "-o", "/dev/null"]
    recording = record("--names-only", "-F", 4999, "--", *command)
    assert recording.stats["samples"] > 500
    assert recording.complete_share >= 0.99


def test_pids_include_descendants_and_exclude_bystanders(record):
    script = f"{program('chain')} 60 & echo $!; wait"
    with (
        running("sh", "-c", script, stdout=subprocess.PIPE) as shell,
        running(program("callbacks"), 60),
    ):
        child = int(shell.stdout.readline())
        try:
            recording = record("--names-only", "-p", shell.pid, "-d", 0.3)
        finally:
            os.kill(child, 9)
    assert processes(recording) == {"chain"}
    assert share(recording.stacks, is_chain) >= 0.995


@pytest.mark.parametrize("cgroup", [".service"], indirect=True)
def test_a_cgroup_is_recorded_with_its_labels(record, cgroup):
    container = cgroup / f"docker-{'ab' * 32}.scope"
    container.mkdir()
    with running(*in_cgroup(container, program("chain"), 60)), running(program("callbacks"), 60):
        recording = record("--names-only", "--cgroup", cgroup, "-d", 0.3)
    assert processes(recording) == {"chain"}
    assert folded(recording.capture, "--by", "container")[0].process.startswith("abababababab")
    assert folded(recording.capture, "--by", "cgroup")[0].process.endswith(container.name)


@pytest.mark.guest_only("6.1")
def test_the_whole_machine_includes_every_process(record):
    with running("nice", program("chain"), 600), running("nice", program("callbacks"), 600):
        recording = record("--names-only", "-a", "-d", 1)
    assert {"chain", "callbacks"} <= processes(recording)
    chains = [stack for stack in recording.stacks if stack.process == "chain"]
    assert share(chains, is_chain) > 0.9, recording.stderr


def kernel_frames(recording):
    return {frame for stack in recording.stacks for frame in stack.kernel}


def read_capture(recording):
    return gzip.decompress(recording.capture.read_bytes())


def varints(data):
    """Every number that the bytes could hold, wherever one might start."""
    for start in range(len(data)):
        value = 0
        for length, byte in enumerate(data[start : start + 10]):
            value |= (byte & 0x7F) << (7 * length)
            if byte < 0x80:
                yield value
                break


def test_kernel_frames_are_named_and_no_address_is_revealed(record):
    script = "cat /proc/$$/maps; dd if=/dev/zero of=/dev/null bs=1M count=2000; i=0"
    recording = record(
        "--names-only", "sh", "-c", script + "; while [ $i -lt 20000 ]; do i=$((i+1)); done"
    )
    kallsyms = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    assert "vfs_read" in kernel_frames(recording)
    assert kernel_frames(recording) - {"unknown kernel code"} <= {row[2] for row in kallsyms}

    secrets = [
        range(*(int(bound, 16) for bound in line.split()[0].split("-")))
        for line in recording.stdout.splitlines()
    ]
    text = next(int(row[0], 16) for row in kallsyms if row[2] == "_stext")
    secrets.append(range(text, text + (1 << 30)))
    capture = read_capture(recording)
    large = [value for value in varints(capture) if value >> 40]
    assert not [hex(value) for value in large if any(value in secret for secret in secrets)]
    assert not re.search(rb"0x[0-9a-f]{12}", capture)


@pytest.mark.guest("6.1")
def test_cached_kernel_stacks_equal_the_kernels_own(record):
    if " __start_orc_unwind\n" not in Path("/proc/kallsyms").read_text():
        pytest.skip("this kernel has no ORC tables, and walks its stacks itself")
    script = "dd if=/dev/zero of=/dev/null bs=1M count=600; for i in 1 2 3; do ls /proc; done"
    options = ["--names-only", "-F", 997 if IN_GUEST else 9999]
    recording = record(*options, "sh", "-c", script, env={**os.environ, "UNSPOOL_DEBUG": "1"})
    checked = re.search(r"kernel stacks: (\d+) agreed .*, (\d+) differed", recording.stderr)
    assert int(checked[2]) == 0

    # Modules and nested interrupts are left to the kernel.
    def is_plain(stack):
        return "read_zero" in stack.kernel and not any(f.startswith("asm_") for f in stack.kernel)

    assert int(checked[1]) > 0.9 * weight(recording.stacks, is_plain) > 10


def test_a_bpf_program_is_named_after_it_is_unloaded(record):
    if Path("/proc/sys/net/core/bpf_jit_kallsyms").read_text().strip() != "1":
        pytest.skip("net.core.bpf_jit_kallsyms is off")
    recording = record("--names-only", program("bpf_loop"), 0.4)
    assert any(re.fullmatch(r"bpf_prog_\w{16}_counting", name) for name in kernel_frames(recording))


@pytest.mark.guest_only
@pytest.mark.parametrize("level", ["0", "2"])
def test_modules_are_named_whatever_kptr_restrict_hides(record, tmp_path, level):
    for name in ("lower", "other", "merged"):
        (tmp_path / name).mkdir()
    with open(tmp_path / "lower/file", "wb") as file:
        file.truncate(1 << 40)
    mount = "mount -t overlay overlay -o lowerdir=lower:other merged"
    script = f"{mount} && echo && exec nice cat merged/file >/dev/null"
    restrict = Path("/proc/sys/kernel/kptr_restrict")
    before = restrict.read_text()
    with running("unshare", "-m", "sh", "-c", script, cwd=tmp_path, stdout=subprocess.PIPE) as cat:
        cat.stdout.readline()
        restrict.write_text(level)
        try:
            recording = record("--names-only", "-F", 199, "-d", 0.5, "-p", cat.pid)
        finally:
            restrict.write_text(before)
    assert "vfs_read" in kernel_frames(recording)
    assert re.search(r"\[overlay\] +ovl_read_iter", unspool("report", recording.capture).stdout)
    assert not [value for value in varints(read_capture(recording)) if value >> 48 == 0xFFFF]
