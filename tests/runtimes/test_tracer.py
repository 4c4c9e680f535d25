"""--context against a real tracer, whose program says which span each sample is in."""

import re
from collections import Counter

from contexts import samples
from harness import ROOT, python_with, tool


def test_samples_have_the_ids_that_ddtrace_gave_their_span(record, capsys):
    offline = ["unshare", "--net", "sh", "-c", f'{tool("ip")} link set lo up && exec "$@"', "sh"]
    script = [python_with("tracer"), ROOT / "tests/programs/python/traced.py", 1.5]
    capture = record("--context", "--mode", "wall", "-F", 4999, "--", *offline, *script).capture
    counts = Counter()
    for functions, labels, values in samples(capture):
        names = {function.split()[0] for function in functions}
        ids = f"span_{labels['trace_id']}_{labels['span_id']}" if "trace_id" in labels else None
        state = "running" if labels["state"] == "running" else "waiting"
        for span in filter(re.compile("span_[0-9a-f_]{49}").fullmatch, names):
            assert ids in (None, span)
            counts[state, "matched" if ids else "missed"] += values[0]
            counts["named"] += values[0] * (labels.get("service.name") == "shop")
        if "between" in names:
            assert not ids
            counts["between"] += values[0]
    with capsys.disabled():
        print(dict(counts))
    assert counts["between"] > 1000
    assert counts["named"] > 1000
    for state in ("running", "waiting"):
        assert counts[state, "matched"] > max(1000, 99 * counts[state, "missed"])
