"""Names in recordings, and naming a recording afterwards."""

import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest
from elves import build_id, function, run, split_off_debug
from harness import ROOT, folded, program, running, share, tool, unspool

FILL = "shapes::Box<int>::fill(int)"
MIDDLE = "shapes::Box<int>::middle(int)_[i]"


def is_in_fill(stack):
    return stack.has(FILL, MIDDLE)


def test_a_recording_has_inlined_frames(record):
    recording = record("--", program("inlined"))
    assert share(folded(recording.capture), is_in_fill) > 0.5


@pytest.mark.parametrize(
    ("command", "source", "definitions"),
    [
        (["inlined"], "inlined.cc", {FILL: "void fill(", MIDDLE[:-4]: "void middle("}),
        (["gostacks", 200, "calls"], "gostacks/main.go", {"main.main": "func main("}),
    ],
    ids=["dwarf", "stripped-go"],
)
def test_a_function_has_the_line_where_it_starts(record, command, source, definitions):
    """`go build -pgo` refuses a profile that has none."""
    capture = record("--", program(command[0]), *command[1:]).capture
    listing = run(tool("go"), "tool", "pprof", "-raw", "-symbolize=none", capture)
    text = (ROOT / "tests/programs" / source).read_text()
    for name, definition in definitions.items():
        starts = set(re.findall(rf" {re.escape(name)} \S+ s=(\d+)", listing))
        assert starts == {str(text[: text.index(definition)].count("\n") + 1)}


def test_a_stripped_function_is_one_entry_until_its_author_names_it(record, tmp_path):
    stripped, debug = split_off_debug(tmp_path)
    capture = record("--", stripped).capture
    shutil.rmtree(stripped.parent)
    entry = f"inlined+{function(debug, 'fill').start:#x}"
    before = folded(capture)
    assert share(before, lambda stack: stack.user[-1:] == (entry,)) > 0.5

    command = ["symbolize", capture, "-o", capture, "--cache-dir", tmp_path / "cache"]
    assert build_id(debug) in unspool(*command).stderr
    assert folded(capture) == before
    assert build_id(debug) not in unspool(*command, "--debug-file", debug).stderr
    assert share(folded(capture), is_in_fill) > 0.5


def test_a_debug_file_is_found_inside_the_targets_container(record, tmp_path):
    stripped, debug = split_off_debug(tmp_path)
    identity = build_id(debug)
    root = tmp_path / "root"
    (root / "debug/.build-id" / identity[:2]).mkdir(parents=True)
    debug.rename(root / "debug/.build-id" / identity[:2] / f"{identity[2:]}.debug")
    script = 'mount --bind "$0/debug" /usr/lib/debug && echo ready && exec "$1" 100'
    command = [tool("unshare"), "--mount", "sh", "-c", script, root, stripped]
    with running(*command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        recording = record("-p", process.pid, "-d", "0.3")
    assert any(map(is_in_fill, folded(recording.capture)))


@pytest.mark.parametrize("difference", ["owner", "container", "two containers", "no build ID"])
def test_a_copy_with_other_dwarf_does_not_name_the_original(record, tmp_path, difference):
    original, forged = tmp_path / "original", tmp_path / "forged"
    flags = ["--remove-section=.note.gnu.build-id"] * (difference == "no build ID")
    run("objcopy", *flags, program("inlined"), original)
    shutil.copy(original, forged)
    forged.write_bytes(original.read_bytes().replace(b"6middle", b"6forged"))
    if difference == "owner":
        os.chown(forged, 65534, 65534)
    script = '"$0"; "$1"'
    contained = 'unshare --mount sh -ec "mount --bind . private; private/{}"'.format
    (tmp_path / "private").mkdir()
    if difference == "container":
        script = f'{contained("forged")}; "$1"'
    if difference == "two containers":
        script = f"{contained('forged')}; {contained('original')}"
    stacks = folded(record("--", "sh", "-c", script, forged, original, cwd=tmp_path).capture)
    assert any(is_in_fill(stack) for stack in stacks if stack.process == "original")
    assert {stack.process for stack in stacks if "::forged" in str(stack.frames)} == {"forged"}


def test_a_hostile_symbol_stays_text_in_every_format(record, tmp_path):
    path = tmp_path / "chain"
    run("objcopy", "--strip-debug", "--redefine-sym", "middle=" + "x" * 24, program("chain"), path)
    path.write_bytes(
        path.read_bytes().replace(b"x" * 24, b"</script><b>\"';\n\x1b[2J\xff&".ljust(24))
    )
    recording = record("--timeline", "--", path)
    (name,) = {
        stack.user[stack.user.index("inner") - 1]
        for stack in recording.stacks
        if "inner" in stack.user
    }
    assert name.startswith("</script><b>")

    formats = ("top", "tree", "dot", "perf-script", "html", "svg", "speedscope")
    reports = {
        kind: unspool("report", recording.capture, "--format", kind).stdout for kind in formats
    }
    assert not any("\x1b" in text for text in [recording.stderr, *reports.values()])
    assert "</script><b>" not in reports["html"]
    assert "</script><b>" in "".join(ET.fromstring(reports["svg"]).itertext())
    frames = json.loads(reports["speedscope"])["shared"]["frames"]
    assert any(frame["name"].startswith("</script><b>") for frame in frames)
