"""Other languages' runtimes and libraries full of assembly, for completeness.py.

Each is found on the PATH, or by the compiler, and is None where it is not installed.
"""

import os
import random
import subprocess
from collections.abc import Callable
from pathlib import Path

from . import harness
from .harness import Command

Workload = Callable[[Path], Command | None]

BLAS = """
#include <stdlib.h>
#include <time.h>
void cblas_dgemm(int, int, int, int, int, int, double, double *, int, double *, int, double,
                 double *, int);
int main(void) {
    enum { N = 300, ROW_MAJOR = 101, AS_IT_IS = 111 };
    double *a = calloc(N * N, sizeof(*a)), *b = calloc(N * N, sizeof(*b));
    while (clock() < 2 * CLOCKS_PER_SEC)
        cblas_dgemm(ROW_MAJOR, AS_IT_IS, AS_IT_IS, N, N, N, 1, a, N, a, N, 0, b, N);
}
"""
JAVASCRIPT = """
const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2);
for (let round = 0; round < 200; round++) {
    const rows = Array.from({length: 5000}, (_, i) => ({name: "row" + (i * 7919) % 5000}));
    JSON.parse(JSON.stringify(rows)).sort((a, b) => a.name < b.name ? -1 : 1);
    fib(26);
}
"""
OCAML = """
let rec fib n = if n < 2 then n else fib (n - 1) + fib (n - 2)
let () = while Sys.time () < 2. do
  ignore (Sys.opaque_identity (fib 27, List.sort compare (List.init 20000 string_of_int))) done
"""
BOOST = """
#include <boost/context/fiber.hpp>
#include <ctime>
volatile long total;
__attribute__((noipa)) void add() { for (int i = 0; i < 20000; i++) total = total + i; }
int main() {
    using boost::context::fiber;
    fiber other{[](fiber &&back) -> fiber { for (;;) add(), back = std::move(back).resume(); }};
    while (clock() < 2 * CLOCKS_PER_SEC)
        add(), other = std::move(other).resume();
}
"""
D = """
import core.stdc.time, core.thread, std.algorithm, std.array, std.conv, std.range;
void work() { iota(5000).map!(to!string).array.sort; }
void main() {
    auto other = new Fiber({ for (;;) { work(); Fiber.yield(); } });
    while (clock() < 2 * CLOCKS_PER_SEC) { work(); other.call(); }
}
"""
ERLANG = """#!/usr/bin/env escript
%%! +JPperf true +S 1 +sbwt none
-mode(compile).
fib(N) when N < 2 -> N;
fib(N) -> fib(N - 1) + fib(N - 2).
names() -> lists:sort([integer_to_list(X) || X <- lists:seq(1, 500)]).
main(_) -> [{fib(24), names()} || _ <- lists:seq(1, 900)].
"""
JULIA = """
fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)
println(sum(fib(32) + length(sort(string.(1:20000))) for _ in 1:80))
"""
LUA = """
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
while os.clock() < 2 do
    local names = {}
    for i = 1, 20000 do names[i] = tostring(i * 7919 % 20000) end
    table.sort(names)
    local sum = fib(28)
    for i = 1, 1e6 do sum = sum + math.sin(i) * i % 7 end
end
"""
NUMBA = """
import numba, numpy, time
@numba.njit
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
@numba.njit
def work(values): return fib(30) + numpy.sort(numpy.sin(values))[0]
values = numpy.arange(100000.)
work(values)
end = time.process_time() + 2
while time.process_time() < end: work(values)
"""
HASKELL = """
import qualified Data.Map as Map
fib :: Int -> Int
fib n = if n < 2 then n else fib (n - 1) + fib (n - 2)
main = print (fib 40, Map.size (Map.fromList [(i * 7919 `mod` 300007, i) | i <- [1..1000000]]))
"""
PYPY = """
import json, time
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
while time.process_time() < 2: fib(26), json.dumps({str(i): [i] for i in range(30000)})
"""
R = """
fib <- function(n) if (n < 2) n else fib(n - 1) + fib(n - 2)
while (proc.time()[1] < 2) { fib(20); sort(paste(runif(9999))); solve(matrix(runif(9e4), 300)) }
"""
TCL = """
proc fib {n} { expr {$n < 2 ? $n : [fib [expr {$n - 1}]] + [fib [expr {$n - 2}]]} }
for {set i 0} {$i < 30} {incr i} { fib 22; lsort [split [string repeat "b a $i " 9999]] }
"""
GUILE = """
(define (fib n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))
(do ((i 0 (+ i 1))) ((= i 40)) (fib 29) (sort (map number->string (iota 20000)) string<?))
"""
PROLOG = """
fib(N, N) :- N < 2, !.
fib(N, F) :- A is N - 1, B is N - 2, fib(A, X), fib(B, Y), F is X + Y.
:- forall(between(1, 20, _), (fib(24, _), numlist(1, 50000, L), sort(0, @>=, L, _))), halt.
"""
CSHARP = """
using System.Linq;
class Program {
    static int Fib(int n) { return n < 2 ? n : Fib(n - 1) + Fib(n - 2); }
    static void Main() {
        for (int i = 0; i < 40; i++)
            Enumerable.Range(Fib(32), 10000).Select(n => n.ToString()).OrderBy(s => s).ToList();
    }
}
"""


def saved(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def script(name: str, text: str, program: str, *options: str) -> Workload:
    return lambda folder: harness.peer(program, *options, saved(folder / name, text))


def builds(folder: Path, command: Command | None) -> bool:
    return (
        bool(command)
        and not subprocess.run(
            command or [], cwd=folder, capture_output=True, check=False
        ).returncode
    )


def compiled(name: str, text: str, compiler: str, *options: str) -> Workload:
    """The options make ./built. A build that fails lacks a library."""

    def workload(folder: Path) -> Command | None:
        command = harness.peer(compiler, saved(folder / name, text), *options)
        return [folder / "built"] if builds(folder, command) else None

    return workload


def openblas(folder: Path) -> Command | None:
    """Each kind of CPU has kernels of its own. Haswell's are assembly, and run on later ones."""
    command = compiled("blas.c", BLAS, "gcc", "-O2", "-l:libopenblas.so.0", "-obuilt")(folder)
    kind = ["OPENBLAS_CORETYPE=Haswell"] * ("avx2" in Path("/proc/cpuinfo").read_text())
    return command and ["env", "OPENBLAS_NUM_THREADS=1", *kind, *command]


def javascript(program: str, *options: str) -> Workload:
    def workload(folder: Path) -> Command | None:
        command = script("work.js", JAVASCRIPT, program, *options)(folder)
        offline = ["DENO_NO_UPDATE_CHECK=1", "DO_NOT_TRACK=1", f"DENO_DIR={folder}"]
        return command and ["env", *offline, *command]

    return workload


def video(folder: Path) -> Path:
    """Bands of gradients and noise, which slide at different speeds."""
    width, height, generator = 640, 360, random.Random(1)
    band = b"".join(
        bytes(sorted(generator.randbytes(400))) + generator.randbytes(50) for _ in range(6)
    )
    starts = (
        (3 * time + y * (1 + y // 40 % 3)) % 2000 for time in range(90) for y in range(height)
    )
    path = folder / "video.y4m"
    with path.open("wb") as file:
        file.write(f"YUV4MPEG2 W{width} H{height} F25:1 C420\n".encode())
        for index, start in enumerate(starts):
            if index % height == 0:
                file.write(b"FRAME\n")
            file.write(band[start : start + width])
            if index % height == height - 1:
                file.write(band[: width // 2] * height)
    return path


def x264(folder: Path) -> Command | None:
    return harness.peer(
        "x264", "--threads", "1", "--preset", "slow", "-o", os.devnull, video(folder)
    )


def ffmpeg(folder: Path) -> Command | None:
    """Scales, encodes and decodes, through libswscale, x265 and libavcodec."""
    coded = folder / "video.mkv"
    both = f"$0 -i {video(folder)} -s 480x270 -c libx265 -preset fast {coded}"
    both += f" && $0 -stream_loop 15 -i {coded} -f null -"
    return harness.peer("ffmpeg") and ["sh", "-c", both, "ffmpeg -nostdin -loglevel error"]


def numba(folder: Path) -> Command | None:
    installed = builds(folder, harness.peer("python3", "-c", "import numba"))
    return script("work.py", NUMBA, "python3")(folder) if installed else None


def guile(folder: Path) -> Command | None:
    command = script("work.scm", GUILE, "guile")(folder)
    return command and ["env", f"XDG_CACHE_HOME={folder}", *command]


def mono(folder: Path) -> Command | None:
    built = compiled("work.cs", CSHARP, "mcs", "-out:built")(folder)
    return built and harness.peer("mono", *built)


RUNTIMES: dict[str, Workload] = {
    "openblas": openblas,
    "deno": javascript("deno", "run"),
    "bun": javascript("bun"),
    "x264": x264,
    "ffmpeg": ffmpeg,
    "ocaml": compiled("work.ml", OCAML, "ocamlopt", "-g", "-o", "built"),
    "boost": compiled("work.cc", BOOST, "g++", "-O2", "-lboost_context", "-obuilt"),
    "d": compiled("work.d", D, "ldc2", "-O2", "-of=built"),
    "erlang": script("work.escript", ERLANG, "escript"),
    "julia": script("work.jl", JULIA, "julia", "--startup-file=no"),
    "luajit": script("work.lua", LUA, "luajit"),
    "luajit-interpreter": script("work.lua", LUA, "luajit", "-joff"),
    "numba": numba,
    "ghc": compiled("work.hs", HASKELL, "ghc", "-O", "-o", "built"),
    "pypy": script("work.py", PYPY, "pypy3"),
    "r": script("work.R", R, "Rscript"),
    "tcl": script("work.tcl", TCL, "tclsh"),
    "guile": guile,
    "prolog": script("work.pl", PROLOG, "swipl"),
    "mono": mono,
}
