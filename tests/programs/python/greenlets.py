"""Starts each greenlet deep in native calls, whose frames the main one then overwrites."""

import time

import greenlet


def work():
    while True:
        sum(range(20_000))
        main.switch()


def nest(depth, then):
    return next(map(nest, [depth - 1], [then])) if depth else then()


def start():
    worker = greenlet.greenlet(work)
    worker.switch()
    return worker


main = greenlet.getcurrent()
workers = [nest(depth, start) for depth in range(3, 8)]
while time.process_time() < 0.5:
    for worker in workers:
        sorted([3, 2], key=lambda depth: repr([[[[[[[[[[nest(depth, int)]]]]]]]]]]))
        worker.switch()
