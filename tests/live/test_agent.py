"""The agent's life: intervals, signals, crashes, systemd and metrics."""

import calendar
import json
import os
import random
import signal
import socket
import struct
import subprocess
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from urllib.error import HTTPError

import pytest
from agents import CHAIN, Agent, fetch, free_port
from fuse_server import failing_mount
from harness import in_cgroup, program, refusal, running, share, tool, unspool, wait_until, weight
from leaks import family

FAST = ("-F", 499, "--interval", 0.1)


@pytest.fixture
def agent(tmp_path, cgroup, shared_cache):
    return Agent(tmp_path, cgroup, shared_cache)


@pytest.fixture
def busy(cgroup):
    with running(*in_cgroup(cgroup, program("chain"), 600)) as process:
        yield process


def spin(cgroup, seconds):
    subprocess.run(map(str, in_cgroup(cgroup, program("chain"), seconds)), check=True)


def spans(agent):
    """Each interval's start and length, in seconds."""
    for path in agent.intervals():
        _, start, length = path.name.removesuffix("ms.pb.gz").split("_")
        whole = calendar.timegm(time.strptime(start[:15], "%Y%m%dT%H%M%S"))
        yield whole + float(start[15:-1]), int(length) / 1000


def network_workers(agent):
    def is_network(pid):
        return Path(f"/proc/{pid}/comm").read_text() == "unspool-network\n"

    return list(filter(is_network, family(agent.process.pid)))


@pytest.mark.guest
def test_sigterm_saves_the_open_interval_for_root_alone(agent, cgroup):
    with agent.run("-F", 499):
        spin(cgroup, 0.3)
        maps = Path(f"/proc/{agent.process.pid}/maps").read_text()
        agent.stop()
    assert len(agent.intervals()) == 1
    assert weight(agent.query("--process", "chain"), lambda stack: stack.has(*CHAIN)) > 0
    assert all(path.stat().st_mode & 0o077 == 0 for path in [agent.state, *agent.state.rglob("*")])
    assert not any(library in maps for library in ("libcurl", "microhttpd", "libssl", "gnutls"))


@pytest.mark.usefixtures("busy")
def test_a_reload_leaves_no_gap_and_a_bad_file_changes_nothing(agent):
    agent.configure("frequency = 499\ninterval = 0.1")
    with agent.run():
        agent.wait_for_intervals(1)
        agent.reload(f"frequency = 997\ninterval = 0.05\nmetrics = {agent.port}")
        assert agent.metrics()["last_reload_successful"] == 1
        agent.reload("frequency = fast")
        assert "keeping the old settings" in agent.log.read_text()
        agent.wait_for_intervals(3)
        assert agent.metrics()["last_reload_successful"] == 0
        agent.stop()
    for (start, length), (following, _) in pairwise(spans(agent)):
        assert following == pytest.approx(start + length, abs=0.02)
    assert weight(agent.query(), lambda stack: stack.has(*CHAIN)) > 0


def test_a_reload_can_move_to_another_cgroup(agent, cgroup):
    first, second = cgroup / "first", cgroup / "second"
    first.mkdir()
    second.mkdir()
    agent.cgroup = first
    agent.configure("")
    with agent.run("-F", 499):
        spin(first, 0.1)
        agent.cgroup = second
        agent.reload("")
        spin(second, 0.1)
        agent.stop()
    for folder in (first, second):
        assert 10 < weight(agent.query("--cgroup", folder)) < weight(agent.query()) - 10


def test_a_cgroup_that_is_made_again_is_still_sampled(agent, cgroup):
    agent.cgroup = service = cgroup / "service"
    service.mkdir()
    with agent.run(*FAST, "--metrics", agent.port):
        service.rmdir()
        service.mkdir()
        with running(*in_cgroup(service, program("chain"), 600)):
            agent.wait(lambda: agent.metrics()["samples_total"] > 10, "the new cgroup's samples")
        agent.stop()
    assert weight(agent.query("--cgroup", service)) > 10


@pytest.mark.usefixtures("busy")
def test_kill_9_at_any_moment_harms_no_saved_interval(agent):
    delays = random.Random(1)
    saved = {}
    for _ in range(4):
        with agent.run("-F", 499, "--interval", 0.05):
            agent.wait_for_intervals(1)
            time.sleep(delays.uniform(0, 0.05))
        now = {path: path.read_bytes() for path in agent.intervals()}
        assert saved.items() < now.items()
        saved = now
    assert len(saved) == agent.newest()
    assert share(agent.query(), lambda stack: stack.has(*CHAIN)) > 0.7


def test_an_interval_that_was_being_named_is_saved_by_the_next_agent(agent, cgroup):
    def has_whole_draft():
        drafts = agent.state.glob("intervals/*.draft")
        return any(unspool("report", path, status=None).returncode == 0 for path in drafts)

    with agent.run("-F", 499):
        spin(cgroup, 0.1)
        # With its workers' template stopped, the agent can name nothing.
        template = family(agent.process.pid)[1]
        os.kill(template, signal.SIGSTOP)
        agent.process.terminate()
        wait_until(has_whole_draft, "a draft")
    os.kill(template, signal.SIGKILL)
    assert not agent.intervals()
    with agent.run():
        agent.stop()
    assert weight(agent.query(), lambda stack: stack.has(*CHAIN)) > 10


def test_a_second_agent_is_refused(agent):
    with agent.run():
        assert "another agent" in refusal(*agent.arguments())


@pytest.mark.usefixtures("busy")
def test_a_full_disk_costs_no_interval_old_or_new(agent):
    agent.state.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1M,mode=700", "tmpfs", agent.state]
    if subprocess.run(mount, check=False).returncode:
        pytest.skip("cannot mount a tmpfs")
    try:
        with agent.run(*FAST):
            agent.wait_for_intervals(2)
            while "cannot save" not in agent.log.read_text():
                fill = ["dd", "if=/dev/zero", f"of={agent.state}/filler", "oflag=append"]
                subprocess.run([*fill, "conv=notrunc"], capture_output=True, check=False)
                time.sleep(0.05)
            kept = agent.intervals()
            time.sleep(0.25)
            assert set(agent.intervals()) >= set(kept)
            assert agent.query()
            (agent.state / "filler").unlink()
            agent.wait_for_log("works again")
            agent.stop()
        times = list(spans(agent))
        assert sum(length for _, length in times) == pytest.approx(
            sum(times[-1]) - times[0][0], abs=0.05
        )
    finally:
        subprocess.run(["umount", "--lazy", agent.state], check=True)


def test_systemd_hears_of_readiness_life_reloads_and_the_end(agent, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(60)

        def hear(wanted):
            while wanted not in manager.recv(4096).decode().split("\n"):
                pass

        variables = {"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "400000"}
        with agent.run(env=variables):
            for state in ("READY=1", "WATCHDOG=1", "WATCHDOG=1"):
                hear(state)
            agent.process.send_signal(signal.SIGHUP)
            hear("RELOADING=1")
            hear("READY=1")
            agent.process.terminate()
            hear("STOPPING=1")
            assert agent.process.wait() == 0


def test_metrics_count_the_samples_and_are_served_on_loopback_without_privileges(agent, cgroup):
    with agent.run("-F", 499, "--metrics", agent.port):
        spin(cgroup, 0.2)
        agent.wait(lambda: agent.metrics()["samples_total"] > 50, "the samples")
        metrics = agent.metrics()
        (worker,) = network_workers(agent)
        status = Path(f"/proc/{worker}/status").read_text()
        assert f"0100007F:{agent.port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
        agent.stop()
    stops = sum(value for name, value in metrics.items() if name.startswith("stops_total"))
    assert stops == metrics["samples_total"] <= weight(agent.query())
    assert metrics["table_bytes"] > 0
    for line in ("Uid:\t65534", "CapEff:\t0000000000000000", "Seccomp:\t2"):
        assert line in status


def test_the_health_check_fails_while_the_agent_is_stuck(agent):
    def status():
        try:
            return fetch(f"http://127.0.0.1:{agent.port}/healthz")
        except HTTPError as error:
            return error.code

    with agent.run("--metrics", f"[127.0.0.1]:{agent.port}"):
        agent.metrics()
        agent.process.send_signal(signal.SIGSTOP)
        agent.wait(lambda: status() == 503, "the check to fail")
        agent.process.send_signal(signal.SIGCONT)
        agent.wait(lambda: status() == b"ok\n", "the check to pass")


def test_a_client_that_hoards_connections_cannot_fail_the_health_check(agent):
    with agent.run("--metrics", agent.port), ExitStack() as stack:
        agent.metrics()
        server, client = ("127.0.0.1", agent.port), ("127.0.0.2", 0)
        held = [
            stack.enter_context(socket.create_connection(server, source_address=client))
            for _ in range(300)
        ]
        assert fetch(f"http://127.0.0.1:{agent.port}/healthz") == b"ok\n"
        # So the check did not have to wait until idle connections were closed.
        held[0].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert held[0].recv(4) == b"HTTP"


def test_metrics_come_back_after_their_worker_dies(agent):
    with agent.run("--interval", 0.1, "--metrics", agent.port):
        os.kill(network_workers(agent)[0], signal.SIGKILL)
        agent.wait_for_log("metrics will be back")
        assert agent.metrics()["intervals_dropped_total"] == 0


def test_without_its_sandbox_process_the_agent_fails_so_that_it_is_restarted(agent):
    with agent.run():
        pid = agent.process.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGKILL)
        assert agent.process.wait(60) == 1
        assert "the process that starts workers was killed" in agent.log.read_text()


@pytest.mark.usefixtures("busy")
def test_prometheus_scrapes_the_metrics(agent, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    job = {"job_name": "unspool", "static_configs": [{"targets": [f"127.0.0.1:{agent.port}"]}]}
    config = tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    command = [tool("prometheus"), f"--config.file={config}", f"--web.listen-address={address}"]

    def has_scraped():
        query = 'unspool_stops_total{reason="complete"}>0'
        try:
            return json.loads(fetch(f"http://{address}/api/v1/query?query={query}"))["data"][
                "result"
            ]
        except OSError:
            return False

    with (
        running(*command, f"--storage.tsdb.path={tmp_path}/data", stderr=subprocess.DEVNULL),
        agent.run("--metrics", agent.port, "--push", f"otlp=http://{address}"),
    ):
        text = fetch(f"http://127.0.0.1:{agent.port}/metrics")
        subprocess.run([tool("promtool"), "check", "metrics"], input=text, check=True)
        agent.wait(has_scraped, "a scrape")


@pytest.mark.guest_only
@pytest.mark.usefixtures("busy")
def test_setting_the_clock_years_ahead_and_back_costs_no_interval(agent):
    def jump(seconds):
        time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)
        agent.wait_for_intervals(2)

    years = 5 * 365 * 86400
    with agent.run("-F", 49, "--interval", 0.3, "--retention-age", "1h"):
        for seconds in (0, years, -2 * years, years):
            jump(seconds)
        agent.stop()
    starts, lengths = zip(*spans(agent), strict=True)
    assert len(starts) == agent.newest()
    assert max(starts) - min(starts) > 1.9 * years
    assert max(lengths) < 600
    assert weight(agent.query(), lambda stack: stack.has(*CHAIN)) > 0


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this kernel has no FUSE")
def test_large_files_that_are_slow_to_load_cost_other_programs_no_stack(agent, tmp_path):
    large = tmp_path / "large"
    # The section headers move to the far end, where only the profiler reads.
    elf = bytearray(program("chain").read_bytes())
    (headers_at,) = struct.unpack_from("<Q", elf, 0x28)
    struct.pack_into("<Q", elf, 0x28, 16 << 20)
    large.write_bytes(elf.ljust(16 << 20, b"\0") + elf[headers_at:])
    with agent.run("-F", 9973, "--names-only"), ExitStack() as mounts:
        # One for each loader, and more samples than can wait.
        for name in "ab":
            server, app = mounts.enter_context(failing_mount(tmp_path / name, large, "far read"))
            subprocess.run(in_cgroup(agent.cgroup, *app.split(), "0.5"), check=True)
            server.stdout.readline()
        spin(agent.cgroup, 0.2)
        mounts.close()
        agent.stop()
    assert share(agent.query("--process", "app"), lambda stack: stack.stop == "no-table") > 0.1
    assert share(agent.query("--process", "chain"), lambda stack: stack.has(*CHAIN)) > 0.9
