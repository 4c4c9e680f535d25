"""The bundle and the image, on systems other than the one that built them."""

import hashlib
import json
import os
import shutil
import ssl
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from agents import CHAIN, Store, free_port, read_metrics
from harness import BUILD, IN_GUEST, ROOT, in_cgroup, parse_folded, running, share, wait_until

sys.path.append(str(ROOT / "tools"))

CERTIFICATE = BUILD / "tests/bundle/store.pem"
STATIC_CHAIN = BUILD / "tests/bundle/chain"
RATE = 199 if IN_GUEST else 997
DEBIAN_ROOTS = "etc/ssl/certs/ca-certificates.crt"
RHEL_ROOTS = "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
# Only root may enter it, as with /root. The loader's search path treats these characters specially.
HOME = "home/a b:$c"

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="loads BPF programs, which needs root")


def run(*command, **options):
    done = subprocess.run(map(str, command), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stderr
    return done


def built(extension):
    return max(BUILD.glob(f"unspool-*.{extension}"), key=lambda path: path.stat().st_mtime)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text)


def unpack_bundle(root):
    """Leaves a link to the program at ROOT/unspool."""
    (root / HOME).mkdir(mode=0o700, parents=True)
    with tarfile.open(built("tar.gz")) as archive:
        archive.extractall(root / HOME)
    (program,) = (root / HOME).glob("*/bin/unspool")
    (root / "unspool").symlink_to(program.relative_to(root))


def unpack_image(root):
    with tarfile.open(built("oci.tar")) as archive:

        def blob(descriptor):
            data = archive.extractfile(f"blobs/{descriptor['digest'].replace(':', '/')}").read()
            assert f"sha256:{hashlib.sha256(data).hexdigest()}" == descriptor["digest"]
            assert len(data) == descriptor["size"]
            return data

        manifest = json.loads(blob(json.load(archive.extractfile("index.json"))["manifests"][0]))
        (entry_point,) = json.loads(blob(manifest["config"]))["config"]["Entrypoint"]
        subprocess.run(["tar", "-xzC", root], input=blob(manifest["layers"][0]), check=True)
    (root / "unspool").symlink_to(entry_point)


def make_root(root, system):
    root.mkdir()
    if system in ("bullseye", "trixie"):
        from guests import debian

        run("cp", "--archive", f"{debian.distribution(system)}/.", root)
    if system == "image":
        unpack_image(root)
    else:
        unpack_bundle(root)
    for name in ("proc", "sys", "dev", "tmp"):
        (root / name).mkdir(exist_ok=True)
    shutil.copy(STATIC_CHAIN, root)
    return root


def inside(root, *command):
    mounts = 'for each in proc sys dev; do mount --rbind "/$each" "$0/$each"; done'
    return ["unshare", "--mount", "sh", "-ec", f'{mounts}; exec chroot "$0" "$@"', root, *command]


def whole_share(root, capture):
    report = inside(root, "/unspool", "report", capture, "--format", "folded", "--no-inline")
    stacks = parse_folded(run(*report).stdout)
    return share(stacks, lambda stack: stack.frames[:1] == ("_start",) and stack.has(*CHAIN))


@pytest.mark.parametrize(
    "system", [pytest.param("empty", marks=pytest.mark.guest), "image", "bullseye", "trixie"]
)
def test_it_records_and_annotates(tmp_path, system):
    root = make_root(tmp_path / "root", system)
    run(*inside(root, "/unspool", "record", "-F", RATE, "-o", "/a.pb.gz", "--", "/chain", 0.5))
    assert whole_share(root, "/a.pb.gz") > 0.8
    listing = run(*inside(root, "/unspool", "annotate", "spin", "/a.pb.gz", "--asm")).stdout
    assert "ret" in listing


@pytest.mark.parametrize(
    ("system", "roots"),
    [
        ("empty", DEBIAN_ROOTS),
        ("empty", RHEL_ROOTS),
        ("empty", "etc/nowhere.pem"),
        ("image", DEBIAN_ROOTS),
        ("bullseye", DEBIAN_ROOTS),
        ("trixie", DEBIAN_ROOTS),
    ],
)
def test_it_uploads_by_the_hosts_names_and_trusts_only_the_hosts_roots(
    tmp_path, cgroup, system, roots
):
    root = make_root(tmp_path / "root", system)
    write(root / "etc/hosts", "127.0.0.1 store.test\n")
    write(root / "etc/nsswitch.conf", "hosts: myhostname files\n")
    write(root / roots, CERTIFICATE.read_text())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(CERTIFICATE)
    log, port = tmp_path / "log", free_port()
    with Store().serving(tls) as store, log.open("w") as errors:
        agent = ["/unspool", "agent", "--cgroup", cgroup, "--interval", 0.2, "--metrics", port]
        agent += ["--push", f"pyroscope=https://store.test:{store.server_port}"]
        with (
            running(*in_cgroup(cgroup, STATIC_CHAIN, 600)),
            running(*inside(root, *agent), stderr=errors, env={"PATH": os.environ["PATH"]}) as it,
        ):

            def has_failed():
                return it.poll() is not None or "upload to" in log.read_text()

            wait_until(lambda: store.accepted() or has_failed(), "an upload")
            if roots in (DEBIAN_ROOTS, RHEL_ROOTS):
                assert store.accepted(), log.read_text()
                assert read_metrics(port)["samples_total"] > 0
            else:
                assert not store.requests
                assert "certificate" in log.read_text()


def test_a_command_gets_nothing_of_the_bundle(tmp_path):
    unpack_bundle(tmp_path)
    look = ["sh", "-c", "env; ls /proc/self/fd; grep -o ' /.*' /proc/self/maps"]
    record = [tmp_path / "unspool", "record", "-o", tmp_path / "a.pb.gz", "--"]
    assert run(*record, *look).stdout == run(*look).stdout


def test_workers_do_not_keep_the_environment(tmp_path):
    unpack_bundle(tmp_path)
    look = "for each in $(pgrep -P $PPID -x unspool-sandbox); do cat /proc/$each/environ; done"
    record = [tmp_path / "unspool", "record", "-o", tmp_path / "a.pb.gz", "--", "sh", "-c", look]
    seen = run(*record, env={**os.environ, "TOKEN": "made-up"}).stdout
    assert set(seen) == {"\0"}


def test_it_has_licences_and_a_unit(tmp_path):
    unpack_bundle(tmp_path)
    (folder,) = (tmp_path / HOME).iterdir()
    for package in ("libc6", "libbpf1", "libiberty-dev", "common-licenses/LGPL-2.1"):
        assert (folder / "share/licenses" / package).stat().st_size > 0
    unit = (folder / "lib/systemd/system/unspool.service").read_text()
    assert "\nExecStart=/opt/unspool/bin/unspool agent\n" in unit


def test_a_clone_builds_a_program_that_records_without_its_checkout(tmp_path):
    clone = tmp_path / "clone"
    run("git", "-c", "safe.directory=*", "clone", f"file://{ROOT}", clone)
    run("make", f"-j{os.cpu_count()}", "-C", clone)
    program = shutil.copy(clone / "build/unspool", tmp_path)
    shutil.rmtree(clone)
    run(program, "record", "-o", "a.pb.gz", "--", STATIC_CHAIN, cwd=tmp_path)
    stacks = parse_folded(run(program, "report", "--format", "folded", cwd=tmp_path).stdout)
    assert share(stacks, lambda stack: stack.has(*CHAIN)) > 0.8


def test_a_launcher_that_was_copied_out_says_what_to_do(tmp_path):
    (tmp_path / "bin").mkdir()
    copy = Path(shutil.copy(BUILD / "launcher", tmp_path / "bin/unspool"))
    assert "link to it" in subprocess.run([copy], capture_output=True, text=True).stderr
