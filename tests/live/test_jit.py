"""Generated code: stacks through it, and its names from perf maps."""

import re

import pytest
from harness import ROOT, program, share
from nodes import unread_node

SOURCES = ROOT / "tests/programs"
UNKNOWN = "unknown JIT code_[j]"
# Waits until the recorder has met the process, which it shows by holding the process's /tmp open.
HOLDS_TMP = "find -L /proc/$RECORDER/fd -maxdepth 1 -samefile /tmp 2> /dev/null | grep -q ."
MET = f"sh=until {HOLDS_TMP}; do sleep 0.02; done"


def contained(*command):
    """In namespaces of its own, with a /tmp that vanishes when it exits."""
    unshare = ["sh", "-c", 'RECORDER=$PPID exec unshare --mount --pid --fork "$@"', "sh"]
    return [*unshare, "sh", "-c", 'mount -t tmpfs tmpfs /tmp && exec "$@"', "sh", *command]


@pytest.fixture
def jit_names(record):
    """Runs generated_code's steps, and gives the names of its generated function."""

    def run(*steps):
        # Relative, since the build may be under the /tmp that is hidden.
        command = contained("./generated_code", *steps)
        recording = record("--names-only", *command, cwd=program("generated_code").parent)
        stacks = [stack for stack in recording.stacks if stack.has("called_back", "spin")]
        names = {stack.frames[stack.frames.index("called_back") - 1] for stack in stacks}
        assert (
            share(stacks, lambda stack: stack.frames[0] == "_start" and "main" in stack.frames) == 1
        )
        return names

    return run


@pytest.mark.guest
def test_a_map_written_at_exit_is_read_after_the_container_has_gone(jit_names):
    assert jit_names("spin=0.1", MET, "name=late one") == {"late one_[j]"}


def test_a_map_is_read_after_its_writer_has_dropped_root(jit_names):
    assert jit_names("name=daemon", "user=65534", "spin=0.6") == {"daemon_[j]"}


def test_a_name_from_a_snapshot_is_marked_as_a_guess(jit_names):
    as_hotspot = "sh=sed -i 's/^/0x/; s/ / 0x/' $MAP"
    assert jit_names("name=once", as_hotspot, "spin=0.05", MET) == {"once_[j]_[?]"}


def test_an_address_that_was_reused_earlier_has_its_latest_name(jit_names):
    assert jit_names("name=old", "name=new", "spin=0.05", MET) == {"new_[j]"}


def test_an_address_given_to_two_functions_at_once_gets_neither_name(jit_names):
    assert jit_names("name=first", "spin=0.05", MET, "name=second", "spin=0.05") == {UNKNOWN}


@pytest.mark.parametrize(
    "step",
    [
        "chown nobody $MAP",
        "touch -d yesterday $MAP",
        "mv $MAP /tmp/other && ln -s other $MAP",
        "rm $MAP && mkfifo $MAP",
    ],
    ids=["another-users", "stale", "link", "fifo"],
)
def test_only_the_owners_own_regular_file_is_read(jit_names, step):
    assert jit_names("name=planted", f"sh={step}", "spin=0.05", MET) == {UNKNOWN}


def leaf_share(recording, pattern):
    return share(recording.stacks, lambda stack: stack.user and re.search(pattern, stack.user[-1]))


@pytest.fixture(scope="module")
def node_copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    return folder, unread_node(folder)


@pytest.fixture
def record_node(record, node_copy):
    """Runs a node whose frames unspool cannot read."""
    folder, node = node_copy

    def run(*arguments, mode="cpu"):
        return record("--names-only", "--mode", mode, *contained(*node, *arguments), cwd=folder)

    return run


def test_node_is_whole_and_named(record_node):
    script = (SOURCES / "fibonacci.js").read_text()
    flags = ["--perf-basic-prof", "--no-logfile-per-isolate", "--logfile=-"]
    recording = record_node(*flags, "-e", script)
    assert recording.complete_share >= 0.97
    # node 18 gives no column.
    assert leaf_share(recording, r"^fibonacci \[eval\]:2(:\d+)?_\[j\]") > 0.4
    assert "--perf-basic-prof" not in recording.stderr


def test_waits_have_their_jit_names_after_the_process_has_gone(record_node):
    script = "function nap(c) { Atomics.wait(c, 0, 0, 20) }"
    script += "const c = new Int32Array(new SharedArrayBuffer(4));"
    script += "for (let i = 0; i < 40; i++) nap(c)"
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack", "--logfile=-"]
    recording = record_node(*flags, "--no-logfile-per-isolate", "-e", script, mode="off-cpu")
    napping = [
        stack
        for stack in recording.stacks
        if any(frame.startswith("nap ") for frame in stack.frames)
    ]
    assert sum(stack.weight for stack in napping) >= 700_000
    assert "--perf-basic-prof" not in recording.stderr


def test_the_summary_names_nodes_version_and_its_missing_flag(record_node):
    recording = record_node("-e", "for (let i = 0; i < 2e8; i++);")
    assert "start node with --perf-basic-prof" in recording.stderr
    assert re.search(r"V8 [\d.]+ compressed", recording.stderr)
