"""PHP's functions, on Debian's PHP, which is stripped."""

import shlex
import shutil
from pathlib import Path

import pytest
from harness import debian_release, folded, program, running, share, tool, wait_until, weight
from languages import language_frames
from phps import RATE, SOURCES, EveryPhp, Php, name_of, names

VERSION = debian_release()["php"]
LIBPHP = f"/usr/lib/libphp{VERSION}.so"


@pytest.fixture
def php(tmp_path):
    return Php(Path(tool(f"php{VERSION}")), tmp_path / "truths")


def shell(command):
    return shlex.join(map(str, command))


class TestDebians(EveryPhp):
    @pytest.fixture(params=["plain", "tracing-jit"])
    def tier(self, request):
        return request.param


@pytest.mark.guest("6.1", "arm64")
def test_functions_and_lines_are_right_on_each_kernel(record, php):
    scenes = "methods,callbacks,generators,fibers"
    for tier in ("tracing-jit", "plain"):
        run = record("-F", 499, "--", *php.scenes(scenes, 0.05, tier=tier))
        php.check(run.capture, 0.9)
    leaves = [language_frames(stack)[-1:] for stack in folded(run.capture, "--lines")]
    assert any(name_of(leaf) == "spin" and leaf.line for [leaf] in filter(None, leaves))


def test_a_child_and_its_parent_each_have_their_own_names(record, php):
    php.check(record(*RATE, "--", *php.scenes("forks", 0.05, 5)).capture)


def test_only_the_thread_that_runs_libphp_has_its_frames(record, php):
    script = [SOURCES / "scenes.php", "warming,methods,generators,fibers", 0.05]
    command = ["env", f"TRUTHS={php.truths}", program("php_host"), LIBPHP, "run", *script]
    run = record(*RATE, "--", *command)
    php.check(run.capture, 0.9)
    others = [s for s in folded(run.capture, "--by", "thread") if "bystander" in s.process]
    assert share(others, names) == 0


def test_a_process_that_was_already_blocked(record, php):
    with running(*php.scenes("blocked", 600)) as process:
        state = Path(f"/proc/{process.pid}/wchan")
        wait_until(lambda: "nanosleep" in state.read_text(), "PHP to sleep")
        run = record("--mode=off-cpu", "-p", process.pid, "-d", 0.3)
    php.check(run.capture)


def test_a_probe_has_the_functions_that_led_to_it(record, php, tmp_path, monkeypatch):
    maps = Path("/proc/self/maps").read_text().split()
    libc = shutil.copy(next(word for word in maps if word.endswith("/libc.so.6")), tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    run = record("--probe", f"{libc}:getloadavg", "--", *php.scenes("probed", 0, 50))
    assert php.judge(run.capture).whole_and_right == 50


def test_a_forger_spoils_only_its_own_stacks(record, php):
    forger = shell([program("php_host"), LIBPHP, "forge"])
    both = f"{forger}; {forger} & {shell(php.scenes('warming,methods', 0.05))}; wait"
    run = record(*RATE, "--", "sh", "-c", both)
    php.check(run.capture, 0.9)
    forgers = [stack for stack in run.stacks if stack.process == "forger"]
    assert any("forgery" in names(stack) for stack in forgers)
    assert {"too-deep", "language-unreadable", "language-bad-frame"} <= {s.stop for s in forgers}


@pytest.mark.parametrize(
    ("known", "unknown", "title"),
    [
        (f"By: PHP/{VERSION}.".encode(), b"By: PHP/9.9.", "PHP 9.9."),
        (b",NTS\0", b",NTS,", f"PHP {VERSION}."),
    ],
    ids=["future", "debug"],
)
def test_an_unknown_build_is_named_and_not_read(record, php, tmp_path, known, unknown, title):
    other = Php(tmp_path / "php", php.truths)
    other.path.write_bytes(php.path.read_bytes().replace(known, unknown))
    other.path.chmod(0o755)
    run = record("--", *other.scenes("methods", 0.06))
    assert title in run.stderr
    assert not weight(run.stacks, names)
    assert weight(run.stacks, lambda stack: stack.stop == "runtime-unknown")
