"""Writes pprof files with known contents, sharing no code with the program under test."""

import gzip
import re
from dataclasses import dataclass, field

MS = 1_000_000
START_NS = 1_800_000_000 * 10**9
# A frame's suffix: the path and the kind of its mapping.
MAPPINGS = {
    "_[k]": ("[kernel]", 1),
    "_[waker]": ("[waker]", 0),
    "_[j]": ("[jit]", 2),
    "_[python]": ("[python]", 2),
    "_[ruby]": ("[ruby]", 2),
    "_[php]": ("[php]", 2),
    "_[javascript]": ("[javascript]", 2),
    "_[java]": ("[java]", 2),
}

HOSTILE_NAMES = [
    "</script><script>console.log(1)</script>",
    "<!--<script>",
    "<img src=x onerror=console.log(1)>",
    'quote" back\\slash\\',
    "&amp; ]]> \\N %s%n",
    "semi;colon 7",
    "new\nline\r",
    "\x1b[2J\x1b]0;title\x07\x9b",
    "\u202eright-to-left \u2028 \uffff",
    b"invalid \xff\xc0",
    "__proto__",
]


def varint(value):
    value &= 2**64 - 1
    return bytes([value & 127 | 128]) + varint(value >> 7) if value > 127 else bytes([value])


def message(*fields):
    """Encodes (number, value) pairs. A value is an integer or bytes."""
    return b"".join(
        varint(number << 3 | 2) + varint(len(value)) + value
        if isinstance(value, bytes)
        else varint(number << 3) + varint(value)
        for number, value in fields
    )


@dataclass
class Pprof:
    """A profile under construction. With `ours` it claims to be a capture."""

    types: tuple = (("samples", "count"), ("cpu", "nanoseconds"))
    period: int = MS
    duration_ns: int = 10**9
    start_ns: int = START_NS
    binary: str = "/usr/bin/app"
    build_id: str = ""
    ours: bool = True
    comments: tuple = ()
    # IDs need not be small or dense.
    id_step: int = 1
    strings: dict = field(default_factory=lambda: {b"": 0})
    ids: dict = field(default_factory=dict)
    tables: list = field(default_factory=list)
    samples: list = field(default_factory=list)

    def string(self, text):
        text = text if isinstance(text, bytes) else text.encode()
        return self.strings.setdefault(text, len(self.strings))

    def entry(self, number, *fields):
        """The ID of a mapping (3), location (4) or function (5)."""
        known = self.ids.setdefault(number, {})
        if fields not in known:
            known[fields] = (len(known) + 1) * self.id_step
            self.tables.append((number, message((1, known[fields]), *fields)))
        return known[fields]

    def mapping(self, suffix="", start=0, offset=0):
        path, kind = MAPPINGS.get(suffix, (self.binary, 0))
        path = self.string(path)
        build_id = self.string(self.build_id if kind == 0 else "")
        extent = (2, start), (3, start + (1 << 20)), (4, offset)
        return self.entry(3, *extent, (5, path), (6, build_id), (7, 1), (2000, kind))

    def line(self, name):
        """`name@12` is on line 12, and `file+0x10` has no name."""
        name, _, line = name.partition("@") if isinstance(name, str) else (name, "", "")
        system_name = "" if isinstance(name, str) and "+0x" in name else name
        place = re.search(r" (\S+):(\d+)$", name) if isinstance(name, str) else None
        file, start = (place[1], int(place[2])) if place else ("app.c", 0)
        names = (2, self.string(name)), (3, self.string(system_name)), (4, self.string(file))
        return 4, message((1, self.entry(5, *names, (5, start))), (2, int(line or 0)))

    def location(self, frame):
        """A frame is a location's ID, a name, or a tuple: a function, then those inlined in it.

        A name may end in a suffix of MAPPINGS, then `_[line?]`, `_[?]` and `_[interpreter]`.
        """
        if isinstance(frame, int):
            return frame
        outer, *inlined = frame if isinstance(frame, tuple) else (frame,)
        found = []
        for suffix in ("_[interpreter]", "_[?]", "_[line?]", *MAPPINGS):
            if isinstance(outer, str) and outer.endswith(suffix):
                outer = outer.removesuffix(suffix)
                found.append(suffix)
        mapping = self.mapping(found[-1] if found else "")
        lines = map(self.line, reversed([outer, *inlined]))
        marks = (2000, int("_[?]" in found)), (2001, int("_[interpreter]" in found))
        return self.entry(4, (2, mapping), *lines, *marks, *[(2002, 1)] * ("_[line?]" in found))

    def label(self, key, value):
        """A value is a text, a number, or a number and its unit."""
        if isinstance(value, tuple):
            return message((1, self.string(key)), (3, value[0]), (4, self.string(value[1])))
        content = (3, value) if isinstance(value, int) else (2, self.string(value))
        return message((1, self.string(key)), content)

    def add(self, stack, *values, **labels):
        """`stack` is outermost first. One value is a count of samples. A label may be a list."""
        frames = stack.split() if isinstance(stack, str) else stack
        values = (values[0], values[0] * self.period) if len(values) < len(self.types) else values
        if self.ours:
            labels.setdefault("process", "app")
        fields = [(1, self.location(frame)) for frame in reversed(frames)]
        fields += [(2, value) for value in values]
        for key, given in labels.items():
            each = given if isinstance(given, list) else [given]
            fields += [(3, self.label(key, value)) for value in each]
        self.samples.append((2, message(*fields)))
        return self

    def encode(self):
        """The samples come first and the strings last, as Go writes them."""
        types = [message((1, self.string(a)), (2, self.string(b))) for a, b in self.types]
        comments = ["#unspool-capture 1"] * self.ours + list(self.comments)
        head = [(1, each) for each in types] + [(13, self.string(each)) for each in comments]
        head += [(9, self.start_ns), (10, self.duration_ns), (11, types[-1]), (12, self.period)]
        return message(*self.samples, *head, *self.tables, *((6, each) for each in self.strings))

    def save(self, path):
        path.write_bytes(gzip.compress(self.encode()))
        return path


def server():
    """100 samples of two processes, with every kind of frame."""
    web = {
        "process": "web",
        "pid": 10,
        "cgroup": "/system.slice/web.service",
        "unit": "web.service",
    }
    db = {"process": "db", "cgroup": "/system.slice/db.service", "container": "c0ffee12"}
    return (
        Pprof()
        .add(["main", "serve", ("parse@5", "next@9")], 30, thread="accept", tid=10, **web)
        .add("main serve parse@6", 10, thread="worker", tid=11, **web)
        .add("main serve write vfs_write_[k]", 15, thread="worker", tid=11, **web)
        .add("main serve_[?] script_[j]", 5, thread="worker", tid=11, **web)
        .add("main sort sort sort compare", 25, pid=20, tid=20, title="db: writer", **db)
        .add("compare", 10, pid=21, tid=21, title="db: checkpointer", stop="no-cfi", **db)
        .add("kthread_[k]", 5, pid=21, tid=21, title="db: checkpointer", stop="kernel-only", **db)
    )


def scripts():
    """100 samples. `eval` is an interpreter's loop, and `handler` is named by a perf map."""
    loop, run = "eval_[interpreter]", "run a.py:1@2_[python]"
    callback = ["sorted", loop, "key a.py:9@9_[python]", "read", "vfs_read_[k]"]
    return (
        Pprof()
        .add(["main", (loop, "add"), run, "work a.py:5@6_[python]"], 40)
        .add(["main", loop, "trampoline_[j]_[interpreter]", run, "work a.py:5@7_[python]"], 20)
        .add(["main", loop, run, *callback], 30)
        .add("main start_up", 7)
        .add("main handler_[j]", 3, process="node")
    )


def waits():
    """10 ms of wall time. Self: lock 4, read_zero 3, kthread's schedule 2 and read 1."""
    return (
        Pprof((("samples", "count"), ("wall", "nanoseconds")))
        .add("main lock futex_[k] schedule_[k]", 4, state="asleep")
        .add("main read read_zero_[k]", 3, state="running")
        .add("kthread_[k] schedule_[k]", 2, state="asleep", stop="kernel-only")
        .add("main read read_zero_[k] schedule_[k]", 1, state="runnable")
    )


def hostile():
    """One sample for each hostile name, which is also all of its labels."""
    profile = Pprof(binary="/tmp/<b>\x1b[31m (x)")
    for i, name in enumerate(HOSTILE_NAMES):
        labels = dict.fromkeys(("process", "thread", "cgroup"), name)
        profile.add(["main", name], 1, pid=i + 1, tid=i + 1, time=START_NS + i * MS, **labels)
    return profile


def random_profile(random, stacks=200):
    """Recursion and inlining at random. Returns the profile, and its stacks with their counts."""
    profile, made = Pprof(), []
    for _ in range(stacks):
        frames = [
            tuple(f"f{random.randrange(12)}" for _ in range(random.choice([1, 1, 2, 3])))
            for _ in range(random.randint(1, 8))
        ]
        count = random.randint(1, 4)
        profile.add(frames, count, process=random.choice("abc"))
        made.append(([name for frame in frames for name in frame], count))
    return profile, made
