"""A loop for the JIT to compile. Only one of its lines multiplies."""


def loop():
    total = 0
    for i in range(3_000_000):
        big = i + 1_000_000_000_000
        total = big * big
        total -= i
    return total


loop()
