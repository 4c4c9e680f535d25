"""Boots a kernel under QEMU, with software emulation and no network, to run one command."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import debian

QEMU = {
    "amd64": ["qemu-system-x86_64", "-machine", "q35", "-cpu", "Nehalem,+smep,+smap"],
    # Pointer authentication with QEMU's own cipher, which is many times quicker than Arm's.
    "arm64": ["qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off"],
}
CONSOLES = {"amd64": "ttyS0", "arm64": "ttyAMA0"}
# A warning from the kernel fails the run: unspool must never provoke one.
KERNEL_OPTIONS = "quiet panic=-1 oops=panic panic_on_warn=1 cryptomgr.notests"
# On a busy host a guest's clocks look broken, and its CPUs stuck.
KERNEL_OPTIONS += " no_timer_check tsc=reliable nosoftlockup rcupdate.rcu_cpu_stall_suppress=1"
BOOT_MODULES = [
    "virtio_pci",
    "virtio_blk",
    "virtio_console",
    "9pnet_virtio",
    "9p",
    "crypto-crc32c",
]
BOOT_MODULES += ["ext4", "loop"]
# A clock that counts instructions, so that a busy host does not change what a test sees.
STEADY_CLOCK = ["-icount", "shift=1,sleep=on"]
TIMED_OUT = 124
GUEST_FAILED = 125


@dataclass(frozen=True)
class Guest:
    """One of Debian's kernels."""

    architecture: str
    metapackage: str
    suite: str = "bookworm"
    steady_clock: bool = True
    options: str = ""

    def kernel(self) -> Path:
        return debian.kernel(self.suite, self.architecture, self.metapackage)


GUESTS = {
    # With the steady clock, this kernel hangs as it starts its second CPU.
    "6.1": Guest("amd64", "linux-image-amd64", steady_clock=False),
    "6.12": Guest("amd64", "linux-image-6.12-amd64"),
    "debian13": Guest("amd64", "linux-image-amd64", suite="trixie"),
    "newest": Guest("amd64", "linux-image-amd64", suite="sid"),
    # Only to see it refused.
    "5.10": Guest("amd64", "linux-image-amd64", suite="bullseye", steady_clock=False),
    "nohz": Guest(
        "amd64", "linux-image-amd64", steady_clock=False, options="nohz_full=1 isolcpus=1"
    ),
    "arm64": Guest("arm64", "linux-image-arm64"),
    "arm64-16k": Guest("arm64", "linux-image-arm64-16k", suite="trixie"),
}


def initramfs(guest: Guest) -> Path:
    """BusyBox, tools/guests/init, and the modules that reach the shared folders and the disk."""
    kernel = guest.kernel()
    init = Path(__file__).with_name("init")

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch)
            shutil.copy(init, tree)
            shutil.copy(debian.root(guest.architecture) / "usr/bin/busybox", tree)
            release = next(kernel.glob("lib/modules/*")).name
            query = ["modprobe", "-d", str(kernel), "-S", release, "--show-depends", "--all"]
            words = debian.run(*query, *BOOT_MODULES).split()
            modules = dict.fromkeys(Path(word) for word in words if word.startswith("/"))
            for order, module in enumerate(modules):
                shutil.copy(module, tree / f"{order:02}-{module.name}")
            pack = 'xz -d -- *.xz; find . | cpio --create --format=newc > "$0"'
            debian.run("sh", "-c", pack, folder / "cpio", cwd=tree)

    recipe = [kernel.name, init.read_text(), *BOOT_MODULES]
    return debian.cached(f"initramfs-{guest.metapackage}", recipe, fill) / "cpio"


def share(tag: str, folder: Path, writable: bool = False) -> list[str]:
    """QEMU's options for a folder that the guest can mount."""
    path = str(folder).replace(",", ",,")
    options = f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap"
    return ["-virtfs", options if writable else f"{options},readonly=on"]


def script(name: str, command: Sequence[str]) -> str:
    """What the guest's shell runs. The host's environment stays out, but for UNSPOOL_*."""
    variables = {key: value for key, value in os.environ.items() if key.startswith("UNSPOOL_")}
    variables |= {
        "UNSPOOL_GUEST": name,
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PATH": "/usr/sbin:/usr/bin",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    assignments = [f"{key}={value}" for key, value in variables.items()]
    return shlex.join(["exec", "env", "-i", "-C", str(debian.CHECKOUT), *assignments, *command])


def hardware(guest: Guest, cpus: int, disk: Path, console: Path) -> list[str]:
    """QEMU's command line, but for the shared folders."""
    return [
        *QEMU[guest.architecture],
        *(STEADY_CLOCK if guest.steady_clock else []),
        # With a thread for each CPU, both can spin for ever once the kernel patches its own code.
        *("-accel", "tcg,thread=single", "-smp", str(cpus), "-m", "2G"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-kernel", str(guest.kernel() / "vmlinuz"), "-initrd", str(initramfs(guest))),
        *("-append", f"console={CONSOLES[guest.architecture]} {KERNEL_OPTIONS} {guest.options}"),
        *("-serial", f"file:{console}", "-device", "virtio-rng"),
        *("-drive", f"file={disk},if=virtio,format=raw,cache=unsafe"),
        *("-chardev", "file,id=output,path=/dev/stdout", "-device", "virtio-serial"),
        *("-device", "virtserialport,chardev=output"),
    ]


def boot(
    name: str, command: Sequence[str], cpus: int, timeout_seconds: float, system: Path | None
) -> int:
    """Runs a command in a guest, with its output on ours, and returns its status.

    The disk starts empty, or as a copy of a system, whose own init then runs.
    """
    guest = GUESTS[name]
    root = debian.root(guest.architecture)
    with tempfile.TemporaryDirectory(prefix="unspool-guest-") as scratch:
        exchange, disk, console = (Path(scratch, part) for part in ("exchange", "disk", "console"))
        exchange.mkdir()
        (exchange / "command").write_text(script(name, command))
        (exchange / "checkout").write_text(str(debian.CHECKOUT))
        contents = ["-d", str(system)] if system else []
        debian.run("mkfs.ext4", "-q", "-O", "^has_journal", *contents, disk, "8G")
        qemu = [
            *("timeout", "--foreground", str(timeout_seconds)),
            *hardware(guest, cpus, disk, console),
            *share("usr", root / "usr"),
            *share("etc", root / "etc"),
            *share("kernel", guest.kernel()),
            *share("checkout", debian.CHECKOUT),
            *share("exchange", exchange, writable=True),
        ]
        with subprocess.Popen(qemu, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            # QEMU opens its output by name, which only a pipe of its own allows.
            subprocess.run(["cat"], stdin=process.stdout, check=False)
        if (exchange / "status").exists():
            return int((exchange / "status").read_text())
        problem = "ran out of time" if process.returncode == TIMED_OUT else "stopped early"
        log = console.read_text(errors="replace") if console.exists() else ""
        print(f"{log[-8000:]}\nguest: {name} {problem}", file=sys.stderr)
        return GUEST_FAILED
