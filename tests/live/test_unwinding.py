"""Unusual frames, sampled for real. Each expected chain is the one that its program builds."""

import subprocess
from collections import Counter

import harness
import pytest
from harness import program, record_into, share, tool, unspool, weight

SECONDS = 0.3 if harness.IN_GUEST else 0.04
TRAMPOLINE = "the signal trampoline"
JIT = "unknown JIT code_[j]"

# From main() down.
CHAINS = {
    "ends_in_call": ("never_returns", "spin"),
    "signal_here": ("faults_at_once", TRAMPOLINE, "handler", "never_returns", "spin"),
    "signal_aside": ("faults_at_once", TRAMPOLINE, "handler", "never_returns", "spin"),
    "calls_leaf": ("bare_leaf",),
    "wide": ("realigned", "spin"),
    "far_away": ("spin",),
    "moved_text": ("spin",),
}


def built(name):
    path = harness.BUILD / "tests/programs" / name
    return path if path.exists() else pytest.skip(f"{name} cannot be built for this machine")


@pytest.fixture(scope="module")
def record_once(tmp_path_factory, shared_cache):
    def run(*command):
        folder = tmp_path_factory.mktemp("unwinding")
        return harness.record_into(folder, "--cache-dir", shared_cache, "--", *command)

    return run


@pytest.fixture(scope="module")
def shapes(record_once):
    return record_once(program("shapes"), SECONDS).stacks


@pytest.fixture(scope="module")
def odd_frames(record_once):
    return record_once(built("odd_frames_x86_64"), SECONDS).stacks


def under(stacks, function):
    found = [stack for stack in stacks if function in stack.user]
    assert found, f"no sample under {function}"
    return found


def assert_chain(stacks, *chain):
    """Every stack through the chain's second frame is whole, and most go down all of it."""
    stacks = under(stacks, chain[1])
    assert all(stack.user[0] == "_start" for stack in stacks)

    def follows(stack):
        frames = stack.user[stack.user.index(chain[1]) - 1 :]
        pairs = zip(chain, frames, strict=False)
        return len(frames) >= len(chain) and all(want in (got, TRAMPOLINE) for want, got in pairs)

    assert share(stacks, follows) > 0.5, stacks


@pytest.mark.guest
@pytest.mark.parametrize("case", CHAINS)
def test_an_unusual_frame_has_its_whole_chain(shapes, case):
    assert_chain(shapes, "main", case, *CHAINS[case])


@pytest.mark.guest("arm64")
def test_the_vdso_is_whole_and_named(shapes):
    stacks = under(shapes, "calls_vdso")
    assert all(stack.has("main", "calls_vdso") and not stack.stop for stack in stacks)
    assert weight(stacks, lambda stack: sum("clock_getres" in name for name in stack.user) == 2)


@pytest.mark.guest
def test_a_fiber_is_whole_up_to_its_entry(shapes):
    assert all(not s.stop and s.user[1] == "fiber_main" for s in under(shapes, "fiber_main"))


@pytest.mark.guest
def test_deep_recursion_keeps_the_newest_frames(shapes):
    for stack in under(under(shapes, "descend"), "spin"):
        assert stack.stop == "too-deep"
        assert len(stack.user) == 1 + 1024


@pytest.mark.guest
def test_an_absent_stack_page_is_a_named_stop(shapes):
    stacks = under(under(shapes, "forgetful"), "spin")
    assert {stack.stop for stack in stacks} == {"stack-unreadable"}
    assert not any("main" in stack.user for stack in stacks)


@pytest.mark.parametrize("layout", ["shapes", "shapes_ibt", "shapes_lld", "shapes_mold"])
def test_a_plt_entry_is_named_and_has_its_caller(record, layout):
    stacks = record("--", built(layout), SECONDS, "faults_in_plt").stacks
    assert_chain(stacks, "main", "faults_in_plt", "getppid@plt", TRAMPOLINE, "unprotect")


@pytest.mark.parametrize("layout", ["static", "no_pie", "segments", "lld", "mold", "debug_frame"])
def test_every_layout_has_whole_certain_stacks(record, layout):
    stacks = record("--", built(f"shapes_{layout}"), SECONDS, "wide", "far_away").stacks
    assert_chain(stacks, "main", "wide", "realigned", "spin")
    assert_chain(stacks, "main", "far_away", "spin")


def test_a_file_without_section_headers_is_whole(record, tmp_path):
    bare = tmp_path / "bare"
    subprocess.run(
        [tool("llvm-strip"), "--strip-sections", program("shapes"), "-o", bare], check=True
    )
    recording = record("--", bare, 0.1, "wide")
    assert recording.complete_share == 1
    # _start, two in libc, main, wide, realigned and spin.
    assert share(recording.stacks, lambda stack: len(stack.user) == 7) > 0.5


@pytest.mark.guest("arm64")
def test_compiled_code_without_cfi_is_whole_and_marked(record):
    recording = record("--", program("shapes_no_cfi"), SECONDS, "ends_in_call", "calls_leaf")
    assert_chain(recording.stacks, "main_[?]", "ends_in_call_[?]", "never_returns_[?]", "spin")
    assert_chain(recording.stacks, "main_[?]", "calls_leaf_[?]", "bare_leaf")
    assert recording.stats["guessed"] >= weight(under(recording.stacks, "spin"))


def test_of_much_code_without_cfi_the_part_that_runs_is_inferred_and_kept(tmp_path):
    subject, cache = program("shapes_vast"), ["--cache-dir", tmp_path / "cache"]

    def unread_bytes():
        rows = unspool("table", *cache, "--dump", subject).stdout.splitlines()
        return sum(int(row[9:17], 16) - int(row[:8], 16) for row in rows if row.endswith("unread"))

    before = unread_bytes()
    stacks = record_into(tmp_path, *cache, "--", subject, SECONDS, "ends_in_call").stacks
    assert_chain(stacks, "main_[?]", "ends_in_call_[?]", "never_returns_[?]", "spin")
    assert before > unread_bytes() > 0.8 * before


@pytest.mark.parametrize("function", ["cfa_in_register", "cfa_in_memory"])
def test_a_cfa_kept_elsewhere_is_followed(odd_frames, function):
    assert_chain(odd_frames, "main", function, "called_back", "spin")


def test_assembly_without_cfi_has_a_marked_caller(odd_frames):
    assert_chain(odd_frames, "main_[?]", "no_cfi", "called_back", "spin")


def test_a_leaf_with_wrong_cfi_gives_no_wrong_frame(odd_frames):
    assert {stack.user for stack in under(odd_frames, "wrong_cfi")} == {
        ("[bad-frame]", "wrong_cfi")
    }


def test_a_deferred_leaf_with_wrong_cfi_gives_no_wrong_frame(record):
    recording = record(*harness.unheard(built("odd_frames_x86_64"), 0))
    stacks = under(recording.stacks, "wrong_cfi")
    assert recording.stats["deferred"] >= weight(stacks)
    assert {stack.user for stack in stacks} == {("[bad-frame]", "wrong_cfi")}


def test_generated_code_keeps_its_caller_or_stops_by_name(odd_frames):
    callers = {s.user[s.user.index(JIT) - 1] for s in under(odd_frames, JIT) if s.user[0] != JIT}
    whole = {
        "leaf_with_prologue",
        "trampoline",
        "enters_by_tail_call",
        "keeps_no_frame_pointer_[?]",
    }
    assert callers == {*whole, "[jit-no-frame-pointer]"}


def test_generated_code_that_was_entered_by_a_tail_call_is_whole(odd_frames):
    assert_chain(odd_frames, "main", "enters_by_tail_call", JIT, "called_back", "spin")


def test_generated_code_on_a_stack_of_its_own_is_whole_up_to_its_planted_frame(odd_frames):
    rooted = {s.user[:5] for s in under(odd_frames, "spin") if s.user[0] == JIT}
    assert rooted == {(JIT, JIT + "_[?]", JIT, "called_back", "spin")}


def test_a_subroutine_under_its_callers_cfi_has_a_marked_caller(odd_frames):
    assert_chain(odd_frames, "main", "has_subroutine_[?]", "has_subroutine")


def test_a_32_bit_process_has_its_leaf_and_its_own_reason(record):
    recording = record("--", built("narrow_x86_64"))
    assert share(recording.stacks, lambda stack: stack.user == ("[32-bit]", "count_down")) > 0.5
    assert recording.stats["complete"] == 0


@pytest.mark.parametrize("library", ["openssl", "gmp"])
def test_a_librarys_assembly_is_whole(record, library):
    recording = record("--", program("assembly_libraries"), library, 1500)
    assert recording.complete_share >= 0.98
    assert share(recording.stacks, lambda s: {"main", "main_[?]"} & set(s.user)) > 0.9


@pytest.mark.parametrize("name", ["gauntlet", "gauntlet_musl"])
def test_a_new_thread_never_has_its_parents_frames(record, name):
    recording = record("-F", 9973, "--", built(name), 6400)
    assert recording.complete_share > 0.9
    for stack in recording.stacks:
        frames = {frame.removesuffix("_[?]") for frame in stack.user}
        if "thread_main" in frames or ("ret_from_fork" in stack.kernel and "clone3" in frames):
            assert "main" not in frames, stack


def test_the_kernel_walks_the_stacks_that_the_oracle_saw(record, tmp_path):
    """At each call of checkpoint(): in signal handlers, threads, fibers and callbacks."""
    subject = program("gauntlet")
    symbols = subprocess.check_output([tool("nm"), subject], text=True).splitlines()
    address = next("0x" + line.split()[0] for line in symbols if line.endswith(" checkpoint"))
    results = tmp_path / "results"
    subprocess.run([harness.BUILD / "oracle", "--print-at", address, results, subject], check=True)
    rows = [line.split("\t") for line in results.read_text().splitlines()]
    truth = [list(zip(row[1::2], row[2::2], strict=True)) for row in rows if row[0] == "stack"]

    own = sorted({place for stack in truth for path, place in stack if path == str(subject)})
    blocks = ("\n" + unspool("addr2line", "-e", subject, *own).stdout).split("\n0x")[1:]
    names = {
        (str(subject), at): text.splitlines()[-2] for at, text in zip(own, blocks, strict=True)
    }
    expected = Counter(tuple(names.get(place) for place in reversed(stack)) for stack in truth)

    seen = Counter()
    for stack in record("--probe", f"{subject}:checkpoint", "--", subject).stacks:
        seen[tuple(name if name in names.values() else None for name in stack.user)] += stack.weight
    assert len(expected) >= 10
    assert seen == expected
