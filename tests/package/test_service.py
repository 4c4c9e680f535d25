"""The .deb and its unit, as an operator uses them. `tools/test package` runs this under systemd.

The tests are steps on one machine, in order: the last one purges the package. Each start of the
agent takes seconds under emulation, so they share as few as they can.
"""

import gzip
import re
import shutil
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from agents import CHAIN, Store, read_metrics
from harness import BUILD, parse_folded, program, wait_until, weight

pytestmark = pytest.mark.guest_only

CONFIG = Path("/etc/unspool/agent.conf")
DROP_INS = Path("/etc/systemd/system/unspool.service.d")
INTERVALS = Path("/var/lib/unspool/intervals")
CERTIFICATE = BUILD / "tests/package/store.pem"
PORT = 9469
SETTINGS = f"[agent]\ninterval = 3s\nfrequency = 97\nmetrics = {PORT}\n"
CONTAINER = "c0ffee12" * 8
TOKEN = "made-up-token"


def sh(script, check=True):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, cwd="/root")
    if check and done.returncode:
        pytest.fail(f"{script}\n{done.stderr}\n{sh('journalctl -u unspool', check=False)}")
    return done.stdout.strip()


def eventually(condition, what):
    """Looks seldom, since the agent would profile each look."""
    wait_until(lambda: condition() or time.sleep(0.5), what)


def service(name):
    return sh(f"systemctl show --value --property {name} unspool")


def reload(text):
    """Returns once the agent has taken or refused the settings."""
    log = "journalctl -u unspool --output cat --grep 'the (old )?settings'"
    before = sh(log, check=False)
    CONFIG.write_text(text)
    sh("systemctl reload unspool")
    eventually(lambda: sh(log, check=False) != before, "the reload")


def newest():
    return max((int(path.name[:10]) for path in INTERVALS.glob("*.pb.gz")), default=0)


def wait_for_history():
    """Until the open interval is on disk. The one before it may not be there yet."""
    wanted = newest() + 2
    eventually(lambda: newest() >= wanted, "two intervals")


def work(unit, path="/home/worker/chain", seconds=0.4, options=""):
    """Runs the chain program as a unit, from a copy that only an ordinary user can read."""
    shutil.copy(program("chain"), path)
    sh(f"""
        chown worker: {path}; chmod 700 {path}
        systemd-run -q --service-type oneshot --uid worker --unit {unit} {options} {path} {seconds}
    """)


def report(selection, options):
    return sh(f"unspool query {selection} -o - | unspool report - {options}")


def stacks(selection, options=""):
    return parse_folded(report(selection, f"--no-inline --format folded {options}"))


def whole(found):
    return weight(found, lambda stack: stack.frames[:1] == ("_start",) and stack.has(*CHAIN))


def cpu_seconds(unit):
    return float(re.search(r"([0-9.]+)s of cpu time", report(f"--unit {unit}", "--no-kernel"))[1])


@pytest.fixture(scope="module", autouse=True)
def installed():
    DROP_INS.mkdir()
    (DROP_INS / "token.conf").write_text("[Service]\nLoadCredential=token:/etc/unspool/token\n")
    sh(f"dpkg --install {BUILD}/deb/unspool_*.deb; useradd -m worker; chmod 700 /home/worker")
    sh(f"umask 077; echo {TOKEN} >/etc/unspool/token")


def test_installing_does_not_start_profiling():
    assert (service("ActiveState"), service("UnitFileState")) == ("inactive", "disabled")


def test_the_unit_is_hardened():
    score = re.search(r"exposure level .*: ([0-9.]+)", sh("systemd-analyze security unspool"))[1]
    assert float(score) <= 4.3
    assert sh("systemd-analyze verify --man=no unspool.service 2>&1") == ""


def test_the_unit_starts_with_the_shipped_configuration():
    sh("systemctl enable --no-reload --now unspool")
    assert service("ActiveState") == "active"
    assert sh("stat -c '%U %a' /var/lib/unspool /var/cache/unspool") == "root 700\nroot 700"


def test_cpu_time_is_what_a_program_measures_before_and_after_a_new_frequency():
    before = service("MainPID")
    work("before", seconds=5)
    reload(SETTINGS)
    work("after", seconds=2)
    wait_for_history()
    assert service("MainPID") == before
    assert cpu_seconds("before") == pytest.approx(5, rel=0.15)
    assert cpu_seconds("after") == pytest.approx(2, rel=0.15)


def test_units_that_have_ended_have_their_labels_and_whole_stacks():
    sh("cd /sys/devices/system/cpu/cpu1; echo 0 >online; sleep 1; echo 1 >online; sleep 1")
    work("private", "/tmp/in-tmp", options="--slice jobs")
    sh("mount -t tmpfs volume /mnt")
    work("mounted", "/mnt/on-volume", options="--slice jobs")
    sh("umount /mnt")
    work("replugged", options="--slice jobs --property CPUAffinity=1")
    scope = f"docker-{CONTAINER}.scope"
    sh(f"systemd-run --quiet --scope --slice jobs --unit {scope} {program('chain')} 0.4")
    wait_for_history()

    found = stacks("--cgroup /jobs.slice --since 1h --until now", "--by cgroup")
    for unit in ("private.service", "mounted.service", "replugged.service", scope):
        assert whole([each for each in found if each.process == f"/jobs.slice/{unit}"]) > 10, unit
    assert {each.process for each in stacks("--container c0ffee", "--by unit")} == {scope}
    assert {each.process for each in stacks("--process in-tmp", "--by unit")} == {"private.service"}
    assert any("do_syscall_64" in each.kernel for each in stacks("--unit guest"))


def test_each_store_gets_the_history_with_its_labels_and_credentials():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=CERTIFICATE)
    tls.load_cert_chain(CERTIFICATE)
    tls.verify_mode = ssl.CERT_REQUIRED
    with Store().serving(tls) as pyroscope, Store().serving() as otlp, Store().serving() as proxy:
        reload(f"""{SETTINGS}
            [labels]
            zone = north
            [push a]
            kind = pyroscope
            url = https://localhost:{pyroscope.server_port}
            token-file = token
            ca-file = {CERTIFICATE}
            cert-file = {CERTIFICATE}
            key-file = {CERTIFICATE}
            [push b]
            kind = otlp
            url = {otlp.url}
            [push c]
            kind = parca
            url = {otlp.url}
            proxy = {proxy.url}
        """)
        assert "push: a to" in sh("unspool agent --check")

        def has_labels(store, unpack):
            sent = b"".join(unpack(request.body) for request in store.accepted())
            return b"private.service" in sent and CONTAINER.encode() in sent

        eventually(lambda: has_labels(pyroscope, gzip.decompress), "Pyroscope's labels")
        eventually(lambda: has_labels(otlp, gzip.decompress), "OTLP's labels")
        eventually(lambda: has_labels(proxy, bytes), "Parca's labels")
        assert read_metrics(PORT)['upload_accepted_requests_total{destination="a"}'] > 0
    assert pyroscope.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert "zone%3Dnorth" in pyroscope.requests[0].path
    assert TOKEN not in sh("journalctl -u unspool")


def test_a_bad_reload_changes_nothing_and_shows_in_the_metrics():
    reload("retention-age = 6M")
    metrics = read_metrics(PORT)
    assert metrics["last_reload_successful"] == metrics["lost_samples_total"] == 0
    assert metrics["samples_total"] > 0 < metrics["cpu_seconds_total"]
    assert service("StatusText") == "Sampling; the last reload failed"


def test_waits_are_recorded_once_a_reload_asks_for_them():
    sh(f"systemd-run --quiet --uid worker --unit waiting {program('hung')} 1")
    reload("interval = 1s\noff-cpu = yes")
    wait_for_history()
    assert any(each.has("worker", "stuck") for each in stacks("--mode off-cpu --unit waiting"))
    sh("systemctl stop waiting")


def test_one_service_is_followed_through_a_restart_and_old_intervals_expire():
    sh(f"systemd-run --quiet --unit followed {program('chain')} 600")
    reload("interval = 1s\ncgroup = /system.slice/followed.service\nretention-age = 1s")
    sh("systemctl restart followed")
    pid = sh("systemctl show --value --property MainPID followed")
    wait_for_history()
    eventually(lambda: any(pid in each.process for each in stacks("", "--by pid")), "its samples")
    assert {each.process for each in stacks("", "--by unit")} == {"followed.service"}
    sh("systemctl stop followed")
    assert len(sh("unspool query --list").splitlines()) <= 3
    assert "unspool-network" not in sh("cat /proc/[0-9]*/comm", check=False)


def test_the_watchdog_is_fed_and_nothing_has_restarted():
    first = service("WatchdogTimestampMonotonic")
    eventually(lambda: service("WatchdogTimestampMonotonic") != first, "a watchdog message")
    assert service("NRestarts") == "0"


def test_a_killed_agent_returns_and_needs_no_cap_sys_admin_where_the_kernel_allows():
    CONFIG.write_text("interval = 10m\nfrequency = 97\n")
    (DROP_INS / "less.conf").write_text(
        "[Service]\nCapabilityBoundingSet=~CAP_SYS_ADMIN\nRestartSec=0\n"
    )
    sh("""
        echo 2 >/proc/sys/kernel/perf_event_paranoid
        systemctl daemon-reload; systemctl kill --kill-whom main --signal KILL unspool
    """)
    eventually(lambda: (service("NRestarts"), service("SubState")) == ("1", "running"), "a restart")
    assert "cap_sys_admin" not in service("CapabilityBoundingSet")


def test_stopping_saves_the_open_interval():
    work("last")
    sh("systemctl stop unspool")
    assert service("Result") == "success"
    assert whole(stacks("--unit last")) > 10


def test_the_installed_program_records_outside_the_checkout():
    sh(f"unspool record -F 99 --names-only -o chain.pb.gz -- {program('chain')} 0.3")
    assert whole(parse_folded(sh("unspool report chain.pb.gz --no-inline --format folded"))) > 0


def test_purging_stops_the_agent_and_removes_its_history():
    sh("systemctl start unspool; dpkg --purge unspool")
    assert service("ActiveState") == "inactive"
    assert not Path("/var/lib/unspool").exists()
