"""What the summary says of language runtimes, and that it offers only advice that can help."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import folded, tool, unspool

PYTHON = Path("/usr/bin/python3")
SPIN = ["-S", "-c", "def spin():\n for i in range(6_000_000): pass\nspin()"]
# A program is taken for Lua by the function that it exports.
SERVER = """
void lua_newstate(void) {}
static void spin(void) { for (volatile int i = 0; i < 100000000; i++); }
void lua_pcallk(void) { spin(); }
int main(int count, char **words) { count > 1 ? lua_pcallk() : spin(); }
"""


def advice(summary):
    """{cause: remedy}, without the shares."""
    found = re.findall(r"^\* [\d.]+% of stacks (.*)\n(?:  -> (.*))?", summary, re.MULTILINE)
    return dict(found)


def test_perl_is_named_as_a_runtime_that_cannot_be_read(record):
    run = record("--names-only", tool("perl"), "-e", "for (my $i = 0; $i < 6e6; $i++) {}")
    assert advice(run.stderr)["are in Perl, whose functions unspool cannot read"] == ""
    assert float(re.search(r"([\d.]+)% of stacks are in Perl", run.stderr)[1]) > 80


@pytest.mark.parametrize("runs_scripts", [True, False])
def test_an_embedded_runtime_is_named_only_if_it_ran(record, tmp_path, runs_scripts):
    server = tmp_path / "server"
    compiler = [tool("gcc"), "-rdynamic", "-o", server, "-xc", "-"]
    subprocess.run(compiler, input=SERVER, text=True, check=True)
    run = record("--names-only", server, *["script"] * runs_scripts)
    assert ("are in Lua," in run.stderr) == runs_scripts


def test_the_summary_of_python_has_its_functions_and_no_advice_about_the_interpreter(record):
    run = record("--names-only", PYTHON, *SPIN)
    assert re.search(r"% +\[python\] +spin <string>:1\n", run.stderr)
    # One sample of the interpreter's start may have no Python frame.
    assert not re.search(r"\d\d\.\d% .*_PyEval_EvalFrameDefault", run.stderr)
    assert "cannot read" not in run.stderr
    assert "perf" not in " ".join(advice(run.stderr).values())


def test_hidden_frames_do_not_count_in_the_share_that_is_named(record):
    """Debian's PHP has no names for its interpreter's loop."""
    run = record("--names-only", tool("php"), "-n", "-r", "for ($i = 0; $i < 5e7; $i++);")
    frames = [frame for stack in folded(run.capture) for frame in stack.frames * stack.weight]
    code = [frame for frame in frames if not frame.startswith("[")]
    named = sum("+0x" not in frame for frame in code) / len(code)
    said = float(re.search(r"([\d.]+)% of frames named", run.stderr)[1])
    assert said == pytest.approx(100 * named, abs=0.5)


def test_a_future_python_is_named_once_with_the_flag_that_helps(record, tmp_path):
    asked = [PYTHON, "-Sc", "import sys; print(sys.hexversion)"]
    known = int(subprocess.check_output(asked)).to_bytes(8, "little")
    future = tmp_path / "future"
    future.write_bytes(PYTHON.read_bytes().replace(known, known[:2] + b"\x63" + known[3:]))
    future.chmod(0o755)
    said = advice(record("--names-only", future, *SPIN).stderr)
    [cause] = [cause for cause in said if "cannot read" in cause]
    assert re.match(r"are in Python 3\.99\S*, a version or build", cause)
    assert said[cause] == "start python with -X perf"


def test_an_import_of_python_says_where_to_get_its_functions(tmp_path, shared_cache):
    data = tmp_path / "perf.data"
    subprocess.run([tool("perf"), "record", "-qN", "-F999", "-o", data, PYTHON, *SPIN], check=True)
    flags = ["-o", tmp_path / "capture.pb.gz", "--names-only", "--cache-dir", shared_cache]
    said = advice(unspool("import", data, *flags).stderr)
    [cause] = [cause for cause in said if cause.startswith("are in Python 3.")]
    assert cause.endswith("whose functions perf.data does not hold")
    assert said[cause] == "`unspool record` shows them"
