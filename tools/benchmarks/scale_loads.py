"""The targets of `tools/bench scale`. Each is a function of a scratch folder and a size.

A target prints a line once it is set up, waits for one on its input, works, and ends.
"""

import sys
from pathlib import Path

from . import harness
from .harness import BUILD, Command

PROGRAMS = BUILD / "tests/programs"
TWIN_BUILD_ID = b"twin" * 5

THREADS = """
import ctypes, sys, threading
threading.stack_size(256 << 10)
work, go = ctypes.CDLL(sys.argv[1]).main, threading.Semaphore(0)
def run():
    go.acquire()
    work(2, (ctypes.c_char_p * 2)(b"", b"0.0001"))
    go.release()
threads = [threading.Thread(target=run) for _ in range(int(sys.argv[2]))]
for thread in threads: thread.start()
input("ready\\n")
go.release()
for thread in threads: thread.join()
"""

# Processes that share out a folder of libraries, and call each of theirs twice.
LIBRARIES = """
import ctypes, os, sys
paths, count = sorted(entry.path for entry in os.scandir(sys.argv[1])), int(sys.argv[2])
ready, go = os.pipe(), os.pipe()
for i in range(count):
    if os.fork() == 0:
        mains = [ctypes.CDLL(path).main for path in paths[i::count]]
        os.write(ready[1], b".")
        os.read(go[0], 1)
        for main in mains * 2: main(2, (ctypes.c_char_p * 2)(b"", b"0.0001"))
        os._exit(0)
    os.read(ready[0], 1)
input("ready\\n")
for i in range(count):
    os.write(go[1], b".")
    os.wait()
"""

CGROUPS = """
import ctypes, os, pathlib, sys
work = ctypes.CDLL(sys.argv[1]).main
root = next(line.split()[1] for line in open("/proc/self/mounts") if " cgroup2 " in line)
own = pathlib.Path(root + open("/proc/self/cgroup").read().rpartition("0::")[2].strip())
groups = [own / f"job-{i}.service" for i in range(int(sys.argv[2]))]
for group in groups: group.mkdir()
input("ready\\n")
for group in groups:
    (group / "cgroup.procs").write_text("0")
    work(2, (ctypes.c_char_p * 2)(b"", b"0.0002"))
"""

PAGE = """<body><script>
for (let i = 0; i < 60; i++) {
  document.body.innerHTML = `<table>${"<tr><td>cell<td><b>bold</b>".repeat(1500)}</table>`;
  document.title = document.body.offsetHeight;
}
document.body.innerHTML = "";
</script>"""


def gated(script: str, *arguments: str | Path) -> Command:
    return ["sh", "-ec", f"echo ready; read go; exec >/dev/null 2>&1; {script}", *arguments]


def python(script: str, *arguments: object) -> Command:
    return [sys.executable, "-c", script, *map(str, arguments)]


def distinct_libraries(folder: Path, count: int) -> Path:
    libraries = folder / f"libraries-{count}"
    if not libraries.exists():
        libraries.mkdir()
        image = (PROGRAMS / "libtwin_a.so").read_bytes()
        for i in range(count):
            (libraries / f"lib{i}.so").write_bytes(image.replace(TWIN_BUILD_ID, b"%020d" % i))
    return libraries


def threads(_: Path, count: int) -> Command:
    return python(THREADS, PROGRAMS / "libtwin_a.so", count)


def processes(_: Path, count: int) -> Command:
    return gated(f'"$0" storm {count} 0 "$1"', PROGRAMS / "life", PROGRAMS / "twin_a")


def binaries(folder: Path, count: int) -> Command:
    return python(LIBRARIES, distinct_libraries(folder, count), count // 100)


def mappings(folder: Path, count: int) -> Command:
    return python(LIBRARIES, distinct_libraries(folder, count), 1)


def cgroups(_: Path, count: int) -> Command:
    return python(CGROUPS, PROGRAMS / "libtwin_a.so", count)


def chromium(folder: Path) -> Command:
    """In a network namespace of its own, since it calls home."""
    (folder / "page.html").write_text(PAGE)
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    return gated(f'unshare --net chromium {flags} --user-data-dir="$0/user" "$0/page.html"', folder)


def rustc(folder: Path) -> Command:
    source = harness.ROOT / "tests/programs/words.rs"
    return gated('for _ in 1 2 3; do rustc -O -g -o "$0/words" "$1"; done', folder, source)


def javac(folder: Path) -> Command:
    source = harness.ROOT / "tests/programs/Fibonacci.java"
    compiler = 'javac -J-XX:+PreserveFramePointer -d "$0" "$1"'
    return gated(f"for _ in 1 2 3 4; do {compiler}; done", folder, source)


def git(_: Path) -> Command:
    return gated('git -C "$0" log -p -C -C --word-diff --histogram; git -C "$0" fsck', harness.ROOT)
