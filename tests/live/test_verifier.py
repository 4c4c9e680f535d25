"""How much room the BPF programs leave within the verifier's limits, which are tightest on 6.1."""

import subprocess

import pytest
from harness import BUILD, TIMEOUT_SECONDS


def load(name):
    tool = BUILD / "tests/verifier" / name
    table = subprocess.check_output([tool], text=True, timeout=TIMEOUT_SECONDS)
    rows = [line.split() for line in table.splitlines()[1:]]
    return table, {name: int(calls) for name, _, calls, _ in rows}


@pytest.mark.guest("6.1")
def test_the_programs_load_with_two_more_levels_of_calls_under_a_stepper(capsys):
    table, calls = load("verifier")
    with capsys.disabled():
        print(f"\n{table}")
    _, deeper_calls = load("verifier-deeper")
    assert max(calls.values()) <= 6
    walkers = [
        "on_sample",
        "on_timer_exit",
        "on_doorbell",
        "sweep_waits",
        "on_probe",
        "on_allocator",
    ]
    assert [deeper_calls[name] for name in walkers] == [8] * len(walkers)
