"""Kernels and root folders from Debian's archive, unpacked into a cache and never installed.

An entry's name holds a digest of what it was made from, so changing a list here makes a new one.
Nothing else invalidates it: delete the cache folder to move to Debian's newest point release.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("UNSPOOL_DEV_CACHE", "/var/cache/unspool-dev"))
# Roots are of the host's release, whose compilers build what runs in them.
SUITE = platform.freedesktop_os_release()["VERSION_CODENAME"]
HOST_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]

# Unpacking only these saves most of the time and space.
MODULES = ["fs", "lib", "crypto", "arch", "net/9p", "drivers/virtio", "drivers/block"]
MODULES += ["drivers/char", "drivers/net/veth.*"]

# Beside the libraries: what tools/guests/init and the tests run in a guest.
ROOT_PACKAGES = """
    bash bpftool btrfs-progs busybox-static coreutils dash e2fsprogs findutils grep gzip kmod
    libc-bin libc6-dbg libc6-dev libcriterion-dev libstdc++6 mount nodejs procps python3-pytest
    php{php}-cli php{php}-opcache ruby sed util-linux
"""


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Returns a command's output, or exits with its messages."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"guest: {command[0]} failed:\n{done.stderr}")
    return done.stdout


def table(name: str) -> list[str]:
    """The lines of a file in tools/, but for its comments."""
    lines = (CHECKOUT / "tools" / name).read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def cached(name: str, recipe: Sequence[str], fill: Callable[[Path], None]) -> Path:
    """The cache's folder for a recipe. It appears whole or not at all, and is made only once."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    if folder.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"guest: fetching {name} into {CACHE}", file=sys.stderr)
            partial = folder.with_name(f"{name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def sources(suite: str) -> list[str]:
    """Lines for apt that name a suite on the mirrors that the host uses."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    mirrors = dict(line.split() for line in run(*query).splitlines())
    lines = [
        f"deb {mirrors[SUITE + part]} {suite}{part} main"
        for part in ("", "-security")
        if SUITE + part in mirrors and (suite != "sid" or not part)
    ]
    return lines or sys.exit(f"guest: apt has no source for Debian {SUITE}")


def download(suite: str, architecture: str, metapackage: str, folder: Path) -> None:
    """Downloads the kernel that a metapackage stands for, leaving the host's apt as it is."""
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text("\n".join(sources(suite)))
    settings = {
        "Dir::Cache": folder,
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::status": os.devnull,
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "Acquire::Languages": "none",
    }
    options = [f"-o{key}={value}" for key, value in settings.items()]
    run("apt-get", *options, "--error-on=any", "update")

    def needs(package: str, *prefixes: str) -> list[str]:
        words = run("apt-cache", *options, "--important", "depends", package).split()
        return [name for name in words[1:] if name.startswith(prefixes)]

    image = needs(metapackage, "linux-image-")[0]
    # After Debian 13, that is a metapackage too.
    packages = needs(image, "linux-base-", "linux-binary-", "linux-modules-") or [image]
    run("apt-get", *options, "download", *packages, cwd=folder)


def kernel(suite: str, architecture: str, metapackage: str) -> Path:
    """A folder with `vmlinuz` and lib/modules/."""

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            download(suite, architecture, metapackage, Path(scratch))
            wanted = ["*/vmlinuz*", "*/modules.*", *(f"*/kernel/{part}" for part in MODULES)]
            unpack = 'for deb in "$0"/*.deb; do dpkg --fsys-tarfile "$deb"; done | '
            unpack += 'tar -x --ignore-zeros --wildcards --xform="s,^./usr,.," "$@"'
            run("sh", "-c", unpack, scratch, *wanted, cwd=folder)
        run("depmod", "--basedir", folder, next(folder.glob("lib/modules/*")).name)
        next(folder.rglob("vmlinuz*")).rename(folder / "vmlinuz")

    return cached(metapackage, [suite, *MODULES], fill)


def bootstrap(
    folder: Path, architecture: str, variant: str, packages: Sequence[str], suite: str = SUITE
) -> None:
    """Fills a folder with a Debian system."""
    run(
        "mmdebstrap",
        f"--variant={variant}",
        f"--architectures={architecture}",
        f"--include={','.join(packages)}",
        "--skip=check/qemu",
        suite,
        folder,
        *sources(suite),
    )


def merge_usr(folder: Path) -> None:
    """Moves /bin, /lib and the like into /usr, as installing the packages would have."""
    for name in ("bin", "sbin", "lib", "lib64"):
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            run("cp", "--archive", "--link", "--force", folder / name, folder / "usr")
            shutil.rmtree(folder / name)
            (folder / name).symlink_to(f"usr/{name}")


def root(architecture: str) -> Path:
    """Where a guest's /usr and /etc come from. A foreign one is also the cross build's sysroot."""
    if architecture == HOST_ARCHITECTURE:
        return Path("/")
    versions = dict(line.split("=") for line in table(f"releases/{SUITE}"))
    packages = ROOT_PACKAGES.format_map(versions).split()
    packages += [line.split()[0] for line in table("libraries.txt")]

    def fill(folder: Path) -> None:
        bootstrap(folder, architecture, "extract", ["base-passwd", *packages])
        merge_usr(folder)
        for name in ("passwd", "group"):
            shutil.copy(folder / f"usr/share/base-passwd/{name}.master", folder / "etc" / name)
        (folder / "etc/hosts").write_text("127.0.0.1 localhost\n")
        # The cross linker would follow an absolute link out of the sysroot.
        for link in folder.glob("usr/lib/*-linux-gnu/*.so"):
            if link.is_symlink() and link.readlink().is_absolute():
                target = folder / link.readlink().relative_to("/")
                link.unlink()
                link.symlink_to(os.path.relpath(target.resolve(), link.parent))
        # Compiling pytest under emulation would take a minute at every boot.
        run(sys.executable, "-m", "compileall", "-qs", folder, *folder.glob("usr/lib/python3*"))

    return cached(f"root-{architecture}", [SUITE, *packages], fill)


def distribution(suite: str) -> Path:
    """A small system of any release, with a libcurl and name service modules of its own."""
    packages = ["curl", "libnss-myhostname"]
    return cached(
        suite,
        packages,
        lambda folder: bootstrap(folder, HOST_ARCHITECTURE, "essential", packages, suite),
    )


def system(package: Path) -> Path:
    """A minimal installed system with systemd, pytest and what a .deb depends on, but not it."""
    depends = run("dpkg-deb", "--field", package, "Depends").split(",")
    packages = ["systemd-sysv", "kmod", "passwd", "python3-pytest"]
    packages += [each.split()[0] for each in depends]
    return cached(
        "system", packages, lambda folder: bootstrap(folder, HOST_ARCHITECTURE, "apt", packages)
    )
