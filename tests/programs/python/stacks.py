"""Usage: stacks.py TRUTHS SECONDS SCENARIO...   (Python 3.8 or later)

Each scenario calls hold() from many places. That appends its caller's stack to the file TRUTHS,
gives the thread a name that stands for it, and spins. See tests/languages.py.
"""

import _thread
import gc
import os
import sys
import time
import zlib

TRUTHS = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
SECONDS = float(sys.argv[2])
HOLD_SECONDS = 0.003
written = set()


def hold_name(name):
    comm = os.open("/proc/thread-self/comm", os.O_WRONLY)
    os.write(comm, name)
    os.close(comm)


def hold_call(number):
    return -number


def hold_generator():
    yield 1
    yield 2


def hold_spin():
    """Enters and leaves frames in each way, so that samples find them half made."""
    end = time.monotonic() + HOLD_SECONDS
    while time.monotonic() < end:
        hold_call(sum(hold_generator()))
        min(1, 2, key=hold_call)


def hold(action=hold_spin):
    frame, stack = sys._getframe(1), []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        stack.append((f"{name} {code.co_filename}:{code.co_firstlineno}", frame.f_lineno))
        frame = frame.f_back
    text = ascii(stack[::-1]).encode()
    name = b"%08x%07x" % (zlib.crc32(text), zlib.crc32(text[::-1]) >> 4)
    if name not in written:
        written.add(name)
        os.write(TRUTHS, b"%s %s\n" % (name, text))
    hold_name(name)
    action()
    hold_name(b"between")


def descend(depth, then=hold):
    if depth % 2:
        return descend(depth - 1, then)
    return descend(depth - 1, then) if depth else then()


class Shape:
    def __init__(self):
        hold()

    @property
    def größe(self):
        return [hold() for _ in range(1)]

    def 面积(self):
        return (lambda: self.größe)()

    def __del__(self):
        hold()


def calls():
    descend(20)
    Shape().面积()


def deep():
    descend(500)


def inner_generator():
    try:
        yield hold()
    except KeyError:
        yield hold()


def outer_generator():
    yield from inner_generator()


def generators():
    for _ in outer_generator():
        hold()
    # 3.9 cuts its own chain of frames while one generator throws into another.
    thrown_into = inner_generator() if sys.version_info[:2] == (3, 9) else outer_generator()
    next(thrown_into)
    thrown_into.throw(KeyError())


def coroutines():
    import asyncio

    async def inner():
        await asyncio.sleep(0)
        hold()

    async def outer():
        await asyncio.gather(inner(), inner())
        await inner()

    asyncio.run(outer())


def callbacks():
    import ctypes

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(_left, _right):
        return len(sorted([1], key=lambda _: hold()))

    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def churn(idle_calls=0, count=[0]):  # noqa: B006
    """Each function differs from the last in one thing, and is likely to get its addresses."""
    count[0] += 1
    name, file, gap = (count[0] + 2) // 3 % 1000, (count[0] + 1) // 3 % 1000, count[0] // 3 % 5
    filler = "    x = 1\n" * 20
    source = f"def made_{name:03}(then):\n{filler}" + "\n" * (3 + gap) + "    then()\n"
    scope = {}
    exec(compile(source, f"<made {file:03}>", "exec"), scope)
    for then in [int] * idle_calls + [hold]:
        scope[f"made_{name:03}"](then)
    scope.clear()


def hot_churn():
    """3.11 gives a function a version once it has been called often from one place."""
    churn(500)


def long_function():
    """Its line table takes more than one page."""
    exec(compile("x = [1, 2]\n" * 600 + "hold()\n" + "\n" * 300 + "hold()", "<long>", "exec"))


def collections():
    garbage = [Shape()]
    garbage.append(garbage)
    del garbage
    gc.collect()
    hold(gc.collect)


def forks():
    if not os.fork():
        churn()
        descend(3)
        os._exit(0)
    os.wait()


def threads():
    import threading

    started = [threading.Thread(target=descend, args=[depth]) for depth in range(4)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def subinterpreters():
    """The inner interpreter cannot see the outer one's frames, so the test checks these."""
    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    interpreter = module.create()
    source = "def inside():\n    for _ in range(3_000_000): pass\ninside()"
    module.run_string(interpreter, source)
    module.destroy(interpreter)


def say_pid():
    print(os.getpid())


def probed():
    hold(os.getloadavg)


def blocked():
    """Says when its threads have their names. They never run again."""
    named, forever = [], _thread.allocate_lock()
    forever.acquire()

    def hold_block():
        named.append(True)
        forever.acquire()

    for depth in range(40):
        _thread.start_new_thread(descend, (depth, lambda: hold(hold_block)))
    while len(named) < 40:
        time.sleep(0.01)
    print("blocked", flush=True)
    hold(hold_block)


def daemon():
    """Leaves a thread asleep. The interpreter frees its frames before the process ends."""
    _thread.start_new_thread(lambda: time.sleep(600), ())
    time.sleep(0.2)


def forged():
    """A child with the same addresses as its honest parent. The offsets are those of 3.11."""
    import ctypes

    def word(address):
        return ctypes.c_uint64.from_address(address)

    def spin_with(address, value):
        old, word(address).value = word(address).value, value
        hold_spin()
        word(address).value = old

    if os.fork():
        descend(5)
        os.wait()
        return
    hold_name(b"forger")
    code = descend.__code__
    frame = word(id(sys._getframe()) + 24).value
    for address, value in [
        (id(code.co_qualname) + 48, int.from_bytes(b"forgery", "little")),
        (id(code.co_qualname) + 16, 1 << 62),
        (id(code.co_qualname) + 32, 0xFC),
        (id(code.co_linetable) + 16, (1 << 64) - 1),
        (id(code) + 112, 8),
        (frame + 48, frame),
        (frame + 48, 8),
        (frame + 32, id(None)),
    ]:
        descend(1, lambda: spin_with(address, value))  # noqa: B023
    os._exit(0)


def main():
    end = time.monotonic() + SECONDS
    while True:
        for scenario in sys.argv[3:]:
            globals()[scenario]()
        if time.monotonic() >= end:
            return


main()
