"""How a recording starts and ends, what the command inherits, and where the files go."""

import os
import pwd
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import (
    TIMEOUT_SECONDS,
    UNSPOOL,
    folded,
    in_cgroup,
    program,
    refusal,
    running,
    unspool,
    wait_until,
)

NOBODY = pwd.getpwnam("nobody")
SUDO = {**os.environ, "SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}
SPIN_FOREVER = "echo ready; while :; do :; done"


@pytest.fixture
def record_command(shared_cache):
    return ["record", "--names-only", "--cache-dir", shared_cache]


@pytest.fixture
def recorder(record_command, tmp_path):
    """`unspool record` in the background, writing tmp_path/capture."""

    @contextmanager
    def start(*arguments):
        command = [UNSPOOL, *record_command, "-o", tmp_path / "capture", *arguments]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with running(*command, **pipes) as process:
            yield process

    return start


def wait_for_sampling(process):
    """Its events are open, and it sleeps in poll() on the target."""
    folder = Path(f"/proc/{process.pid}")

    def has_events():
        try:
            return any("perf_event" in os.readlink(fd) for fd in (folder / "fd").iterdir())
        except FileNotFoundError:
            return False

    wait_until(has_events, "sampling to start")
    time.sleep(0.1)


@pytest.fixture
def home():
    """A folder of nobody's, which pytest's private ones cannot hold."""
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY.pw_uid, NOBODY.pw_gid)
        yield Path(folder)


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -USR1 $$", 138)])
def test_the_command_keeps_its_streams_and_its_status(record_command, tmp_path, script, status):
    command = ["sh", "-c", f"cat; echo error >&2; {script}"]
    result = unspool(*record_command, "-q", *command, status=status, input="text", cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("text", "error\n")
    [capture] = tmp_path.iterdir()
    assert capture.match("unspool-20*.pb.gz")


def test_a_failed_exec_leaves_an_earlier_capture_alone(record_command, tmp_path):
    script, capture = tmp_path / "script", tmp_path / "capture"
    script.write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    capture.write_text("earlier")
    assert "interpreter" in refusal(*record_command, "-o", capture, script, status=127)
    assert capture.read_text() == "earlier"


def test_the_command_inherits_exactly_what_record_was_given(record):
    def unusual_state():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (500, 900))

    code = (
        "import ctypes, os; print(ctypes.CDLL(None).prctl(3), os.listdir('/proc/self/fd'), "
        "os.environ, open('/proc/self/limits').read(), [line for line in open('/proc/self/status') "
        "if line.startswith(('SigBlk', 'SigIgn', 'Cap', 'NoNewPrivs', 'Seccomp', 'Umask'))])"
    )
    command = ["/usr/bin/python3", "-S", "-c", code]
    direct = subprocess.check_output(command, text=True, preexec_fn=unusual_state)
    assert record("--names-only", *command, preexec_fn=unusual_state).stdout == direct


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_reaches_the_command(recorder, tmp_path, number):
    with recorder("sh", "-c", f"trap 'exit 9' {int(number)}; {SPIN_FOREVER}") as process:
        process.stdout.readline()
        time.sleep(0.1)
        process.send_signal(number)
        assert process.wait(TIMEOUT_SECONDS) == 9
    assert folded(tmp_path / "capture")


def test_ctrl_c_while_naming_saves_the_names_so_far(shared_cache, tmp_path):
    stripped, capture = tmp_path / "stripped", tmp_path / "capture"
    subprocess.run(["strip", "-o", stripped, program("chain")], check=True)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(TIMEOUT_SECONDS)
        server = f"http://127.0.0.1:{silent.getsockname()[1]}"
        options = ["-q", "--cache-dir", shared_cache, "-o", capture, "--debuginfod", server]
        with running(UNSPOOL, "record", *options, stripped, 0.05) as process, silent.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT_SECONDS) == 0
    assert any(stack.has("__libc_start_main") for stack in folded(capture))


def test_a_duration_ends_the_command(record):
    assert record("--names-only", "-d", "100ms", program("chain"), 600).stats["samples"] > 0


def test_recording_ends_when_the_last_pid_does(recorder):
    with (
        running("sleep", 600) as first,
        running("sleep", 600) as second,
        recorder("-p", f"{second.pid},{first.pid}") as process,
    ):
        wait_for_sampling(process)
        second.kill()
        time.sleep(0.1)
        assert process.poll() is None
        first.kill()
        assert process.wait(TIMEOUT_SECONDS) == 0


def test_recording_ends_when_the_cgroup_empties(recorder, cgroup, tmp_path):
    with recorder("--cgroup", cgroup) as process:
        wait_for_sampling(process)
        subprocess.run(in_cgroup(cgroup, program("chain"), "0.1"), check=True)
        assert process.wait(TIMEOUT_SECONDS) == 0
    assert any(stack.has("inner", "spin") for stack in folded(tmp_path / "capture"))


def test_a_capture_that_cannot_be_saved_goes_elsewhere(record_command, tmp_path):
    (tmp_path / "doomed").mkdir()
    script = f"rmdir doomed; {program('chain')} 0.05"
    options = {"cwd": tmp_path, "env": {**os.environ, "TMPDIR": str(tmp_path)}}
    message = refusal(*record_command, "-o", "doomed/capture", "sh", "-c", script, **options)
    [rescued] = tmp_path.iterdir()
    assert str(rescued) in message
    assert any(stack.has("inner", "spin") for stack in folded(rescued))


def test_under_sudo_the_command_and_the_files_are_the_users(record_command, home):
    command = [*record_command, "-o", "capture", "--stats", "stats"]
    result = unspool(*command, "sh", "-c", "id -u; id -G; echo $HOME", env=SUDO, cwd=home)
    assert result.stdout.split() == [str(NOBODY.pw_uid), str(NOBODY.pw_gid), NOBODY.pw_dir]
    assert {path.name: path.owner() for path in home.iterdir()} == {
        "capture": "nobody",
        "stats": "nobody",
    }
    assert unspool(*command, "--user", "root", "id", "-u", env=SUDO, cwd=home).stdout == "0\n"


def test_in_a_root_shell_that_sudo_started_the_command_and_the_files_are_roots(
    record_command, home
):
    shell = {**SUDO, "SUDO_COMMAND": "/bin/bash"}
    assert unspool(*record_command, "-o", home / "capture", "id", "-u", env=shell).stdout == "0\n"
    assert (home / "capture").owner() == "root"


@pytest.mark.parametrize("environment", [SUDO, None], ids=["sudo", "root"])
def test_a_users_link_cannot_lead_root_to_a_file_of_roots(home, tmp_path, environment):
    victim = tmp_path / "victim"
    victim.write_text("intact")
    (home / "link").symlink_to(victim)
    os.lchown(home / "link", NOBODY.pw_uid, NOBODY.pw_gid)
    assert "cannot write" in refusal("record", "-o", home / "link", "true", env=environment)
    assert victim.read_text() == "intact"


def test_under_sudo_a_folder_of_roots_is_refused(home):
    (home / "roots").mkdir(0o775)
    (home / "link").symlink_to("roots")
    assert "denied" in refusal("record", "-o", home / "link/capture", "true", env=SUDO)


def test_the_summary_says_how_to_name_a_stripped_program(record, tmp_path):
    stripped = shutil.copy(program("chain"), tmp_path / "stripped")
    subprocess.run(["strip", "--remove-section=.note.gnu.build-id", stripped], check=True)
    summary = record("--names-only", stripped, 0.1).stderr
    assert f"unnamed frames in {stripped}\n  -> give its debug file" in summary


def test_the_summary_names_the_debug_package(record):
    if not shutil.which("dpkg-query"):
        pytest.skip("this is not a Debian system")
    summary = record("--names-only", "-d", 0.2, "sha256sum", "/dev/zero").stderr
    assert "install coreutils-dbgsym" in summary or "sha256_process_block" in summary
