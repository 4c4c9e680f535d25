"""Stacks that a program has switched, or that a tracer has changed. Chains are by construction."""

import pytest
from harness import IN_GUEST, program, record_into, share, unheard

SECONDS = 0.2 if IN_GUEST else 0.05


def chains_to_spin(stacks, start):
    """Of the stacks in spin(): their stop, and their frames from @start, or all if it is absent."""
    spinning = [stack for stack in stacks if "spin" in stack.user]
    return {
        (s.stop, s.user[s.user.index(start) if start in s.user else 0 : s.user.index("spin")])
        for s in spinning
    }


def test_a_deferred_sample_is_walked_past_a_frame_larger_than_its_copy(tmp_path):
    # So few samples all fit the ring while nothing empties it.
    options = ["-F", 97, "--cache-dir", tmp_path / "cache"]
    recording = record_into(tmp_path, *options, "--", *unheard(program("huge_frame"), 0.06))
    assert recording.stats["deferred"] >= sum(
        s.weight for s in recording.stacks if "spin" in s.user
    )
    ends = {
        (s.stop, s.user[: s.user.index("spin")][-2:]) for s in recording.stacks if "spin" in s.user
    }
    assert ends == {(None, ("main", "huge")), (None, ("thread_main", "huge"))}


def test_a_walk_follows_described_switches_and_ends_at_a_stacks_top(record):
    stacks = record("--", program("other_stacks"), SECONDS).stacks
    # A deferred sample has one stack's bytes.
    stacks = [stack for stack in stacks if stack.stop not in ("stack-unreadable", "stack-cut")]
    assert chains_to_spin(stacks, "thread_main") == {
        (None, ("thread_main", "plain_switch", "switched")),
        (None, ("thread_main", "linked_switch", "down_again", "marked_switch", "switched")),
        (None, ("fiber_entry",)),
        ("not-code", ("[not-code]", "buried_entry")),
    }


@pytest.mark.parametrize("deferred", [pytest.param(False, marks=pytest.mark.guest), True])
def test_another_tracers_probes_hide_no_frame(tmp_path, shared_cache, deferred):
    command = [program("traced"), SECONDS]
    command = unheard(*command) if deferred else command
    recording = record_into(tmp_path, "--cache-dir", shared_cache, "--", *command)
    assert not deferred or recording.stats["deferred"] > 0.7 * recording.stats["samples"]
    assert chains_to_spin(recording.stacks, "main") == {
        (None, ("main", "recurse_twice", "recurse", "recurse", "recurse"))
    }

    hits = [s for s in recording.stacks if {"hit_often", "pushes", "reserves"} & set(s.user)]
    assert share(hits, lambda stack: stack.has("main", "hit_often") and not stack.stop) > 0.9
    assert recording.complete_share > 0.9
