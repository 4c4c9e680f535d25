"""Markers, skips and fixtures for tests/cli and tests/live."""

import os
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

pytest.register_assert_rewrite("harness", "javas", "languages", "leaks", "mazes", "pages", "phps")

import harness  # noqa: E402
from pages import browser, show  # noqa: E402, F401
from terminals import terminal  # noqa: E402, F401

# The tests must not depend on how they were started, nor reach the network.
for variable in list(os.environ):
    if variable.startswith(("SUDO_", "PKEXEC_", "DOAS_", "DEBUGINFOD_URLS")):
        del os.environ[variable]
os.environ["PATH"] = f"/usr/lib/llvm-{harness.debian_release()['llvm']}/bin:{os.environ['PATH']}"
# A shell starts background jobs with these ignored, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGQUIT, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "guest(*names): also runs in the QEMU guests; by default, only in those that it names",
        "guest_only(*names): the same, and changes or samples the whole machine",
        "alone: needs the machine's CPUs to itself",
    ):
        config.addinivalue_line("markers", marker)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if name := os.environ.get("UNSPOOL_NAMED_GUEST"):
        items[:] = [
            item
            for item in items
            if any(
                mark.name.startswith("guest") and name in mark.args for mark in item.iter_markers()
            )
        ]


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("guest_only") and not harness.IN_GUEST:
        pytest.skip("changes or samples the whole machine, so it runs only in a guest")
    if item.path.parent.name in ("live", "runtimes", "stress") and os.geteuid() != 0:
        pytest.skip("loads BPF programs, which needs root")


@pytest.fixture(autouse=harness.SANITIZED)
def sanitizer_reports(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[None]:
    """Fails a test in which any unspool had a finding, whatever became of its status."""
    folder = tmp_path_factory.mktemp("sanitizer")
    monkeypatch.setenv("ASAN_OPTIONS", f"log_path={folder}/report:allocator_may_return_null=1")
    # Or GLib's own allocator would keep what leaked reachable.
    monkeypatch.setenv("G_SLICE", "always-malloc")
    yield
    reports = [path.read_text() for path in folder.iterdir()]
    assert not reports, "\n".join(reports)


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """One cache for the whole run, so that libc's table is built once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def record(
    tmp_path_factory: pytest.TempPathFactory, shared_cache: Path
) -> Callable[..., harness.Recording]:
    """`record("--", program("chain"))`. A `--cache-dir` among the arguments wins."""

    def run(*arguments: object, **options: Any) -> harness.Recording:
        folder = tmp_path_factory.mktemp("record")
        return harness.record_into(folder, "--cache-dir", shared_cache, *arguments, **options)

    return run


@pytest.fixture
def cgroup(request: pytest.FixtureRequest) -> Iterator[Path]:
    """A new cgroup below the tests' own. An indirect parameter gives the end of its name."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    root = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
    if root is None:
        pytest.skip("cgroup2 is not mounted")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    path = Path(root + own) / f"unspool-test-{os.getpid()}{getattr(request, 'param', '')}"
    path.mkdir()
    yield path
    (path / "cgroup.kill").write_text("1")
    events = path / "cgroup.events"
    harness.wait_until(lambda: "populated 0" in events.read_text(), "the cgroup to empty")
    for folder, _, _ in os.walk(path, topdown=False):
        os.rmdir(folder)
