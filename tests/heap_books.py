"""Heap profiles, beside the books that a program keeps: lines of NAME ALLOCATED LIVE."""

from collections import Counter

from harness import folded

# Every block is sampled but for one in e^24, so the books must match to the byte.
EXACTLY = ("--mode", "heap", "--heap-interval", "16B")


def books(text):
    made, live = Counter(), Counter()
    for name, allocated, kept in map(str.split, text.splitlines()):
        made[name] += int(allocated)
        live[name] += int(kept)
    return {name: (made[name], live[name]) for name in made}


def measured(capture, names):
    """Each stack counts for the innermost of the names. musl has no CFI, so some are guessed."""
    sums = {kind: Counter() for kind in ("alloc_space", "inuse_space")}
    for kind, by_name in sums.items():
        for stack in folded(capture, "--no-inline", "--sample-type", kind):
            frames = (frame.removesuffix("_[?]") for frame in reversed(stack.frames))
            by_name[next((frame for frame in frames if frame in names), None)] += stack.weight
    return {name: (sums["alloc_space"][name], sums["inuse_space"][name]) for name in names}


def assert_exact(capture, text):
    expected = books(text)
    assert expected
    found = measured(capture, expected)
    assert found == expected, f"{found} is not {expected}"
