"""A request loop for slowdown.py. A request looks rows up in a table, and formats them."""

import json
import random
import sys
import time

TABLE = {key: {"id": key, "name": str(key)} for key in range(20_000)}


def handle(layers: int) -> int:
    if layers:
        return handle(layers - 1) + 1
    return len(json.dumps([TABLE[random.randrange(len(TABLE))] for _ in range(30)]))


for line in sys.stdin:
    latencies_ns, last = [], time.monotonic_ns()
    end = last + int(line)
    while last < end:
        handle(20)
        latencies_ns.append(time.monotonic_ns() - last)
        last += latencies_ns[-1]
    print(*latencies_ns, flush=True)
