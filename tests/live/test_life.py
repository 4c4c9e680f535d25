"""Processes and files come, change and go, and each sample stays with the code that ran."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from fuse_server import failing_mount
from harness import (
    IN_GUEST,
    SANITIZED,
    UNSPOOL,
    folded,
    program,
    running,
    share,
    tool,
    unspool,
    weight,
)
from twins import assert_whole, make_image


@pytest.fixture
def script(record, tmp_path):
    """Records a shell script, in a folder that has twins a and b, and `life`."""
    for name, source in {"a": "twin_a", "b": "twin_b", "life": "life"}.items():
        shutil.copy(program(source), tmp_path / name)
    return lambda text, *options: record(*options, "--", "sh", "-ec", text, cwd=tmp_path)


def unheard(text):
    """The profiler's userspace is stopped, so it hears of all this only once it is over."""
    return f"kill -STOP $PPID; trap 'kill -CONT $PPID' EXIT; {text}"


@pytest.mark.guest("6.1")
def test_short_processes_that_are_gone_before_userspace_hears_have_whole_stacks(script):
    recording = script(unheard("./life storm 40 0.002 ./a ./b"))
    assert_whole(recording.stacks, "ab")
    assert recording.stats["deferred"] > 0
    recording.assert_kept_up()


def test_fork_and_exec_keep_each_sample_under_the_program_that_ran(script):
    stacks = script("./life fork_exec ./a 0.05").stacks
    assert_whole(stacks, "a")
    assert weight(stacks, lambda s: s.has("main", "fork_exec", "in_child", "spin")) >= 10
    assert weight(stacks, lambda s: s.has("main", "fork_exec", "spin")) >= 10
    assert {s.process for s in stacks if "spin" in s.frames and "fork_exec" in s.frames} == {"life"}
    assert {s.process for s in stacks if "inner_a" in s.frames} == {"a"}


def test_a_reused_pid_is_another_process(script):
    stacks = script(unheard("unshare --pid --fork ./life one_pid ./a ./b")).stacks
    assert_whole(stacks, "ab")
    for twin in "ab":
        assert {s.process for s in stacks if f"inner_{twin}" in s.frames} == {twin}


def test_one_build_id_on_two_files_and_none_on_a_third_confuse_nothing(script):
    assert_whole(script(f"./a 0.05; ./b 0.05; {program('twin')} 0.05").stacks, "abc")


@pytest.mark.parametrize(
    "change",
    ["rm a; cp b a", "cp b new; mv new a", pytest.param("cat b > a", marks=pytest.mark.guest)],
)
def test_each_version_of_a_file_keeps_its_own_table_and_names(script, change):
    # Each version must live long enough to be read, or it is rightly reported as gone.
    run_a = f"./a 0.2; sleep {1 if IN_GUEST else 0.1}"
    assert_whole(script(f"{run_a}; {change}; {run_a}; rm a b").stacks, "ab")


def test_a_running_program_whose_file_is_deleted_is_read_from_its_mapping(script):
    assert_whole(script("exec 3< a; rm a; /proc/self/fd/3 0.2").stacks, "a")


def test_a_deleted_program_is_read_through_a_thread_that_outlives_its_leader(script):
    stacks = script("exec 3< life; rm life; exec /proc/self/fd/3 leaderless").stacks
    assert share(stacks, lambda stack: stack.has("survivor", "spin") and not stack.stop) > 0.7


@pytest.mark.parametrize(
    "change",
    [
        "rm a",
        "mv b a",
        "cat b > a",
        "truncate -s 5000 a",
        "rm a; mkfifo a",
        "rm a; mknod a c 1 5",
        "rm a; ln -s a a",
    ],
)
def test_a_file_whose_bytes_vanished_unread_is_gone_and_never_another(script, change):
    stacks = [s for s in script(unheard(f"./a 0.05; {change}")).stacks if s.process == "a"]
    assert share(stacks, lambda s: s.stop == "file-gone") > 0.8
    assert not [s for s in stacks if {"spin", "inner_a", "inner_b"} & set(s.frames)]


def test_a_library_loaded_where_another_was_shows_no_frame_of_the_old_one(script):
    recording = script(f"./life swap {program('libtwin_a.so')} {program('libtwin_b.so')}")
    assert len(set(recording.stdout.split())) == 1, "the libraries did not share an address"
    assert_whole(recording.stacks, "ab")
    for stack in recording.stacks:
        if "spin" in stack.frames:
            assert ("inner_b" in stack.frames) == ("call_second_library" in stack.frames), stack


@pytest.mark.guest
def test_containers_that_have_gone_have_whole_stacks_and_share_their_tables(
    script, tmp_path, shared_cache
):
    for image in ("one", "two", "three"):
        make_image(tmp_path / image, "twin_a")
    for original in ("a", "life"):
        unspool("table", tmp_path / original, "--cache-dir", shared_cache)
    script("true")
    recording = script(unheard("for i in one two three; do ./life container $i /app 0.05; done"))
    assert_whole(recording.stacks, "a", least=60)
    assert "file-gone" not in recording.stats["stops"]
    assert recording.stats["tables_built"] == 0
    # The vDSO, the loader, libc, sh, life and the app.
    assert recording.stats["tables_from_cache"] <= 6


def test_a_container_is_not_confused_with_the_host_file_at_the_same_path(script):
    inside = "mount -t tmpfs none shadow; cp b shadow/app; shadow/app 0.2"
    stacks = script(f"mkdir shadow; cp a shadow/app; unshare --mount sh -ec '{inside}'").stacks
    assert_whole(stacks, "b")


def test_a_file_is_found_through_another_process_in_its_namespace(script, tmp_path):
    (tmp_path / "private").mkdir()
    inside = "mount -t tmpfs none private; cp a private; echo; exec sleep 600"
    command = ["unshare", "--mount", "sh", "-ec", inside]
    with running(*command, cwd=tmp_path, stdout=subprocess.PIPE) as neighbour:
        neighbour.stdout.readline()
        visit = f"nsenter --mount -t {neighbour.pid} {tmp_path}/private/a 0.05"
        assert_whole(script(unheard(visit)).stacks, "a")


def test_a_chroot_has_whole_stacks(script, tmp_path):
    make_image(tmp_path / "jail", "static_twin_a")
    assert_whole(script(unheard(f"{tool('chroot')} jail /app 0.05")).stacks, "a")


@pytest.mark.guest_only
def test_btrfs_subvolumes_with_equal_inode_numbers_are_told_apart(script):
    btrfs, mkfs = tool("btrfs"), tool("mkfs.btrfs")
    stacks = script(
        f"truncate -s 128M disk; {mkfs} -q disk; mkdir mnt; mount -o loop disk mnt;"
        f"for twin in a b; do {btrfs} -q subvolume create mnt/$twin; cp $twin mnt/$twin/app; done;"
        "touch -r mnt/a/app mnt/b/app; test $(stat -c %i mnt/a/app) = $(stat -c %i mnt/b/app);"
        + unheard("mnt/a/app 0.05; mnt/b/app 0.05")
    ).stacks
    assert_whole(stacks, "ab")


@pytest.mark.guest
def test_in_a_pid_namespace_the_profiler_takes_the_pid_that_the_user_sees(tmp_path, shared_cache):
    capture = tmp_path / "capture.pb.gz"
    inside = (
        f"{program('twin_a')} 600 & a=$!; {program('twin_b')} 600 & echo $a;"
        f"{UNSPOOL} record -p $a -d 0.3 -o {capture} --cache-dir {shared_cache}"
    )
    command = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", inside]
    pid = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    assert_whole(folded(capture, "--no-inline"), "a", least=3)
    assert re.search(rf"twin_a\D+{pid}\b", unspool("report", capture, "--by", "pid").stdout)


def test_a_target_under_seccomp_and_without_privileges_is_like_any_other(script):
    stacks = [s for s in script("./life confined").stacks if "spin" in s.frames]
    assert weight(stacks) >= 10
    assert all(s.stop is None and s.has("main", "confined", "spin") for s in stacks)


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this kernel has no FUSE")
@pytest.mark.skipif(SANITIZED, reason="LeakSanitizer waits for the thread that is left behind")
def test_a_file_system_that_hangs_costs_its_binary_and_lets_the_profiler_exit(script, tmp_path):
    with failing_mount(tmp_path / "fuse", tmp_path / "a", "open") as (server, app):
        recording = script(f"{app} 0.05; ./b 0.05")
        assert server.poll() is None
    assert_whole(recording.stacks, "b")
    assert "fuse/app: its file system does not answer" in recording.stderr
    hung = [s for s in recording.stacks if s.process == "app"]
    assert share(hung, lambda s: s.stop == "bad-binary") > 0.7


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this kernel has no FUSE")
def test_a_file_that_hangs_once_its_code_is_needed_holds_up_no_other_walk(script, tmp_path):
    with failing_mount(tmp_path / "fuse", program("shapes_no_cfi"), "reread") as (server, app):
        recording = script(unheard(f"{app} 0.05 ends_in_call; ./b 0.05"), "--names-only")
        server.kill()
        assert server.stdout.readline(), "no read was left waiting"
    assert_whole(recording.stacks, "b")
    assert share([s for s in recording.stacks if s.process == "app"], lambda s: s.stop) > 0.7


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this kernel has no FUSE")
def test_a_leafs_caller_is_marked_if_its_call_can_no_longer_be_read(script, tmp_path):
    with failing_mount(tmp_path / "fuse", tmp_path / "a", "reread") as (_, app):
        stacks = script(unheard(f"{app} 0.05"), "--names-only").stacks
    callers = {stack.user[-4:-1] for stack in stacks if stack.user[-1:] == ("spin",)}
    # A sample from deeper down proves the address, for those that come after it.
    if any({"spin", "spin_[?]"} & set(stack.user[:-1]) for stack in stacks):
        callers = {(*frames[:2], frames[2].removesuffix("_[?]") + "_[?]") for frames in callers}
    assert callers == {("main", "outer_a", "inner_a_[?]")}


@pytest.mark.guest_only("6.1")
def test_a_cpu_is_sampled_after_it_comes_online_and_again_after_it_was_offline(script):
    online = Path("/sys/devices/system/cpu/cpu1/online")
    online.write_text("0")
    try:
        stacks = script(
            f"echo 1 > {online}; sleep 2; taskset -c 1 ./a 0.2;"
            f"echo 0 > {online}; echo 1 > {online}; sleep 2; taskset -c 1 ./b 0.2"
        ).stacks
    finally:
        online.write_text("1")
    assert_whole(stacks, "ab")


@pytest.mark.guest_only
def test_kernel_frames_are_named_under_kptr_restrict(script):
    setting = Path("/proc/sys/kernel/kptr_restrict")
    before = setting.read_text()
    setting.write_text("2")
    try:
        stacks = script("dd if=/dev/zero of=/dev/null bs=1M count=500; ./a 0.1").stacks
    finally:
        setting.write_text(before)
    assert_whole(stacks, "a")
    assert weight(stacks, lambda s: "vfs_read" in s.kernel) > 0


@pytest.mark.parametrize(
    ("hindrance", "cause"),
    [
        ("mount -t tmpfs none /sys/kernel/btf; exec", "CONFIG_DEBUG_INFO_BTF"),
        ("exec setpriv --bounding-set=-all", "CAP_BPF"),
        (
            # Real lockdown lasts until the next boot.
            "mount -t tmpfs none /sys/kernel/security;"
            "echo 'none integrity [confidentiality]' > /sys/kernel/security/lockdown; exec",
            "lockdown=integrity",
        ),
    ],
)
def test_what_prevents_sampling_is_named_in_one_line(hindrance, cause, tmp_path):
    text = f"{hindrance} {UNSPOOL} record -o {tmp_path}/capture.pb.gz -- true"
    result = subprocess.run(["unshare", "--mount", "sh", "-ec", text], capture_output=True)
    assert result.returncode == 1
    assert result.stderr.count(b"\n") == 1
    assert cause.encode() in result.stderr
