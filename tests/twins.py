"""What tests of tests/programs/twin.c share."""

import shutil
import subprocess
from pathlib import Path

from harness import IN_GUEST, Stack, program, weight

BUILD_ID = b"twin" * 5


def assert_whole(stacks: list[Stack], twins: str, least: int = 10) -> None:
    """Each twin was seen at work, and every such stack is complete and wholly its own."""
    # An emulated CPU that waits for a real one misses timer ticks.
    least = 1 if IN_GUEST else least
    for twin in twins:
        assert weight(stacks, lambda s, t=twin: s.has(f"inner_{t}", "spin")) >= least, stacks
    for stack in stacks:
        for twin in "abc":
            if f"inner_{twin}" in stack.frames:
                assert twin in twins, stack
                assert stack.stop is None, stack
                assert stack.has("main", f"outer_{twin}", f"inner_{twin}"), stack


def distinct_twins(folder: Path, count: int) -> list[Path]:
    """Copies of twins a and b by turns, named a0, b1 and so on, each with its own build ID."""
    paths = [folder / f"{'ab'[i % 2]}{i}" for i in range(count)]
    for i, path in enumerate(paths):
        original = program(f"twin_{path.name[0]}").read_bytes()
        assert BUILD_ID in original
        path.write_bytes(original.replace(BUILD_ID, b"%020d" % i))
        path.chmod(0o755)
    return paths


def make_image(folder: Path, name: str) -> Path:
    """A root folder that holds a program as /app, and its libraries."""
    folder.mkdir()
    shutil.copy(program(name), folder / "app")
    listing = subprocess.run(["ldd", program(name)], capture_output=True, text=True, check=False)
    for library in (word for word in listing.stdout.split() if word.startswith("/")):
        copy = folder / library.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    return folder
