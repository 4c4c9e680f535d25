"""Copies the libraries that a program needs, glibc's loader and their licences into a bundle.

Usage: bundle.py ROOT PROGRAM FOLDER, where ROOT is the Debian system that PROGRAM was linked for.
"""

import gzip
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

# What userspace/sandbox/library.c loads, by the names that -l takes.
ON_DEMAND = ["capstone", "curl", "debuginfod", "microhttpd"]
# What glibc loads itself, or the host's name service modules do. The host's would not fit our libc.
GLIBC_PARTS = ["libanl.so.1", "libdl.so.2", "libgcc_s.so.1", "libnss_compat.so.2"]
GLIBC_PARTS += ["libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1"]
LINKED_STATICALLY = ["libiberty-dev"]


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def dynamic(file: Path, tag: str) -> list[str]:
    """The values of one tag in a file's dynamic section."""
    return re.findall(rf"\({tag}\).*\[(.*)\]", output("readelf", "--dynamic", file))


def find(root: Path, machine: str, name: str) -> Path:
    return root / f"usr/lib/{machine}-linux-gnu" / name


def closure(root: Path, machine: str, names: list[str]) -> set[str]:
    """Some libraries, and all that they need."""
    found: set[str] = set()
    while names:
        name = names.pop()
        if name not in found:
            found.add(name)
            names += dynamic(find(root, machine, name), "NEEDED")
    return found


def owners(names: set[str]) -> set[str]:
    """The packages of some libraries. A cross build's root has no dpkg, so this asks the host's."""
    patterns = [f"*/lib/{sysconfig.get_config_var('MULTIARCH')}/{name}" for name in names]
    return {line.split(":")[0] for line in output("dpkg-query", "--search", *patterns).splitlines()}


def source_of(root: Path, package: str) -> str:
    """The source package and its version."""
    if root == Path("/"):
        fields = "${source:Package} ${source:Version}\n"
        return output("dpkg-query", "--show", "--showformat", fields, package).splitlines()[0]
    with gzip.open(root / "usr/share/doc" / package / "changelog.Debian.gz", "rt") as changes:
        name, version, *_ = changes.readline().split()
    return f"{name} {version.strip('()')}"


def copy_licences(root: Path, packages: list[str], folder: Path) -> None:
    shutil.copytree(root / "usr/share/common-licenses", folder / "common-licenses")
    index = "Each file here is the licence of a Debian package whose code this bundle carries.\n"
    index += "`apt-get source NAME=VERSION` on Debian gets that code.\n\n"
    for package in packages:
        shutil.copyfile(root / "usr/share/doc" / package / "copyright", folder / package)
        index += f"{package}: {source_of(root, package)}\n"
    (folder / "README").write_text(index)


def main(root: Path, program: Path, folder: Path) -> None:
    headers = output("readelf", "--program-headers", program)
    loader = re.findall(r"/(ld-linux-[^/]*)\]", headers)[0]
    machine = "aarch64" if "aarch64" in loader else "x86_64"
    wanted = dynamic(program, "NEEDED") + GLIBC_PARTS
    for name in ON_DEMAND:
        wanted += dynamic(find(root, machine, f"lib{name}.so"), "SONAME")
    libraries = closure(root, machine, wanted) - {loader}

    for name in libraries:
        shutil.copyfile(find(root, machine, name), folder / "lib" / name)
    (folder / "lib/loader").mkdir()
    shutil.copy(find(root, machine, loader), folder / "lib/loader/unspool")
    packages = sorted(owners(libraries)) + LINKED_STATICALLY
    copy_licences(root, packages, folder / "share/licenses")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
