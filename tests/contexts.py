"""Running programs that publish a context, and reading their labels back."""

import gzip
from collections import Counter

from agents import fields
from harness import program
from pprof_files import message


def attribute(key, value):
    """OpenTelemetry's KeyValue. A list is an array of texts."""
    if isinstance(value, list):
        encoded = message((5, message(*((1, message((1, item))) for item in value))))
    else:
        encoded = message((1 if isinstance(value, bytes) else 3, value))
    return message((1, key), (2, encoded))


def process_context(resource, thread_keys):
    return message(
        (1, message(*((1, attribute(*pair)) for pair in resource.items()))),
        (2, attribute(b"threadlocal.schema_version", b"tls_v1")),
        (2, attribute(b"threadlocal.attribute_key_map", thread_keys)),
    )


SHOP = process_context({b"service.name": b"shop", b"service.instance.id": b"i-7"}, [b"parity"])


def emitter(folder, seconds, model="static", payload=SHOP, attributes=b""):
    """The command line of tests/programs/context/emitter.c."""
    (folder / "payload").write_bytes(payload)
    (folder / "attributes").write_bytes(attributes)
    arguments = [seconds, folder / "payload", folder / "attributes"]
    if model == "static":
        return [program("emitter_with_a_long_name"), *arguments]
    return [program("emitter"), *arguments, program(f"context_{model}.so")]


def packed(values):
    """The numbers of a repeated field."""
    found = []
    for run in values:
        number = shift = 0
        for byte in run:
            number, shift = number | (byte & 127) << shift, shift + 7
            if byte < 128:
                found.append(number)
                number = shift = 0
    return found


def samples(capture):
    """For each sample: its functions, its labels, and its values. Shares no code with unspool."""
    profile = fields(gzip.decompress(capture.read_bytes()))
    texts = [text.decode() for text in profile[6]]
    names = {f[1][0]: texts[f[2][0]] for f in map(fields, profile.get(5, []))}
    lines = {
        at[1][0]: [names[fields(line)[1][0]] for line in at.get(4, [])]
        for at in map(fields, profile.get(4, []))
    }
    for sample in map(fields, profile.get(2, [])):
        pairs = [
            (texts[label[1][0]], texts[label[2][0]] if 2 in label else label[3][0])
            for label in map(fields, sample[3])
        ]
        assert len(dict(pairs)) == len(pairs), pairs
        functions = {name for at in packed(sample.get(1, [])) for name in lines[at]}
        yield functions, dict(pairs), packed(sample[2])


def judge_requests(found):
    """Fails on any wrong label of the emitter's. Counts (function, state, has its labels)."""
    counts = Counter()
    for functions, labels, values in found:
        for name in functions & {"even", "odd", "idle", "hang"}:
            if "trace_id" in labels:
                number = int(labels["span_id"], 16)
                assert labels["trace_id"] == f"{0xAB:016x}{number:016x}"
                assert name == ("hang" if number == 1 else ("even", "odd")[number % 2])
                assert labels.get("parity") in (None, ("even", "odd")[number % 2])
            else:
                assert "parity" not in labels
            state = "running" if labels.get("state", "running") == "running" else "waiting"
            counts[name, state, "parity" in labels] += sum(values[::2])
    return counts


def labelled_share(counts, state):
    kept, missed = (counts["even", state, has] + counts["odd", state, has] for has in (1, 0))
    assert kept + missed >= 5, counts
    return kept / (kept + missed)
