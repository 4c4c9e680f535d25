"""The .deb and its unit, as an operator uses them. `tools/test package` runs this under systemd.

The tests are steps on one machine, in order: the last one purges the package.
"""

import http.server
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from harness import BUILD, parse_folded, program, running, wait_until, weight

pytestmark = pytest.mark.guest_only

CHAIN = ("main", "outer", "middle", "inner", "spin")
CONFIG = Path("/etc/unspool/agent.conf")
SETTINGS = "[agent]\ninterval = 2s\nfrequency = 49\n"


def sh(script, check=True):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, cwd="/root")
    if check and done.returncode:
        pytest.fail(f"{script}\n{done.stderr}\n{sh('journalctl -u unspool', check=False)}")
    return done.stdout.strip()


def service(name):
    return sh(f"systemctl show --value --property {name} unspool")


def install_workload(path):
    """A copy of the chain program that only its owner, an ordinary user, can read."""
    shutil.copy(program("chain"), path)
    sh(f"chown worker: {path}; chmod 700 {path}")
    return path


def whole_samples(process):
    """How many samples in the history have the chain program's whole stack."""
    report = f"unspool report history.pb.gz --no-inline --format folded --process {process}"
    stacks = parse_folded(sh(f"unspool query -o history.pb.gz; {report}", check=False))
    return weight(stacks, lambda stack: stack.frames[:1] == ("_start",) and stack.has(*CHAIN))


def expect_whole_stacks(path, *launcher):
    """Runs a workload until the history shows it: an emulated CPU misses ticks on a busy host."""
    as_worker = ["setpriv", "--reuid=worker", "--regid=worker", "--clear-groups"]
    with running(*launcher, *as_worker, install_workload(path), 600):
        wait_until(lambda: whole_samples(Path(path).name) >= 10, f"whole stacks of {path}")


@pytest.fixture(scope="module", autouse=True)
def installed():
    sh(f"dpkg --install {BUILD}/deb/unspool_*.deb; useradd -m worker; chmod 700 /home/worker")


def test_installing_does_not_start_profiling():
    assert (service("ActiveState"), service("UnitFileState")) == ("inactive", "disabled")


def test_the_installed_program_records_outside_the_checkout():
    sh(f"unspool record -F 99 -o chain.pb.gz -- {program('chain')} 0.5")
    stacks = parse_folded(sh("unspool report chain.pb.gz --no-inline --format folded"))
    assert weight(stacks, lambda stack: stack.has(*CHAIN)) > 0


def test_the_unit_is_hardened():
    score = re.search(r"exposure level .*: ([0-9.]+)", sh("systemd-analyze security unspool"))[1]
    print(f"systemd-analyze security: {score}")
    assert float(score) <= 4.3
    assert sh("systemd-analyze verify --man=no unspool.service 2>&1") == ""


def test_the_unit_starts_with_the_shipped_configuration():
    sh("systemctl enable --now unspool")
    assert service("ActiveState") == "active"
    assert sh("stat -c '%U %a' /var/lib/unspool /var/cache/unspool") == "root 700\nroot 700"


def test_reloading_keeps_the_process():
    before = service("MainPID")
    CONFIG.write_text(SETTINGS)
    sh("systemctl reload unspool")
    wait_until(lambda: sh("unspool query --list", check=False).count("\n") > 1, "three intervals")
    assert service("MainPID") == before


@pytest.mark.parametrize("path", ["/home/worker/at-home", "/tmp/in-tmp"])
def test_query_finds_the_whole_stack_of_a_users_private_program(path):
    expect_whole_stacks(path)


def test_kernel_frames_have_names():
    report = "unspool query -o history.pb.gz; unspool report history.pb.gz --format folded"
    with running("cat", "/dev/zero", stdout=subprocess.DEVNULL):
        wait_until(lambda: "vfs_read_[k]" in sh(report), "a named kernel frame")


def test_a_cpu_is_sampled_after_going_offline_and_back():
    sh("cd /sys/devices/system/cpu/cpu1; echo 0 >online; sleep 1; echo 1 >online")
    expect_whole_stacks("/home/worker/on-cpu1", "taskset", "-c", "1")


def test_the_watchdog_is_fed_and_nothing_has_restarted():
    first = service("WatchdogTimestampMonotonic")
    wait_until(lambda: service("WatchdogTimestampMonotonic") != first, "a watchdog message")
    assert service("NRestarts") == "0"


def test_an_upload_carries_a_credential_from_systemd():
    authorizations = []

    class Store(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            authorizations.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Store) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://localhost:{server.server_port}"
        CONFIG.write_text(
            f"{SETTINGS}[push a]\nkind = pyroscope\nurl = {url}\ntoken-file = token\n"
        )
        sh(r"""
            umask 077; echo made-up-token >/etc/unspool/token
            mkdir /etc/systemd/system/unspool.service.d; cd /etc/systemd/system/unspool.service.d
            printf '[Service]\nLoadCredential=token:/etc/unspool/token\n' >token.conf
            systemctl daemon-reload; systemctl restart unspool
        """)
        wait_until(lambda: authorizations, "an upload")
        server.shutdown()
    assert authorizations[0] == "Bearer made-up-token"
    assert "made-up-token" not in sh("journalctl -u unspool")


def test_it_works_without_cap_sys_admin_where_the_kernel_allows():
    CONFIG.write_text(SETTINGS)
    sh(r"""
        echo 2 >/proc/sys/kernel/perf_event_paranoid
        mkdir -p /etc/systemd/system/unspool.service.d; cd /etc/systemd/system/unspool.service.d
        printf '[Service]\nCapabilityBoundingSet=~CAP_SYS_ADMIN\n' >less.conf
        systemctl daemon-reload; systemctl restart unspool
    """)
    assert "cap_sys_admin" not in service("CapabilityBoundingSet")
    expect_whole_stacks("/home/worker/no-admin")


def test_stopping_saves_the_open_interval():
    CONFIG.write_text("[agent]\ninterval = 10m\nfrequency = 49\n")
    sh("systemctl restart unspool")
    sh(f"runuser -u worker {install_workload('/home/worker/last')} 2; systemctl stop unspool")
    assert service("Result") == "success"
    assert whole_samples("last") > 0


def test_purging_stops_the_agent_and_removes_its_history():
    sh("systemctl start unspool; dpkg --purge unspool")
    assert service("ActiveState") == "inactive"
    assert not Path("/var/lib/unspool").exists()
