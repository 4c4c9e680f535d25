"""The releases of each runtime that Debian lacks, from conda-forge."""

import fcntl
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import tool

FOLDER = Path(os.environ.get("UNSPOOL_DEV_CACHE", "/var/cache/unspool-dev")) / "runtimes"


@pytest.fixture(scope="session")
def release() -> Callable[..., Path]:
    """`release("python", "3.12")` is its prefix. Further packages are installed with it."""

    def install(package: str, version: str, *others: str) -> Path:
        prefix = FOLDER / f"{package}-{version}"
        FOLDER.mkdir(parents=True, exist_ok=True)
        with (FOLDER / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / "bin").exists():
                create = [tool("micromamba"), "create", "--yes", "--quiet", "--prefix", str(prefix)]
                wanted = ["--channel", "conda-forge", f"{package}={version}", *others]
                subprocess.run([*create, *wanted], check=True)
        return prefix

    return install
