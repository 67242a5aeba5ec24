"""The programs that run unchanged on every framework, and the way that two sides are timed."""

import time


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def smoothing(rate, readings):
    level = loss = 0.0
    for reading in readings:
        if abs(reading) > 3:
            continue
        loss += (reading - level) ** 2
        level += rate * (reading - level)
    return loss


def ratio(ours, theirs, repeats, clock=time.perf_counter):
    """The ratio of the best times. The two take turns, so that a busy machine slows both alike."""
    times = [[], []]
    for repeat in range(repeats):
        for side in (0, 1) if repeat % 2 else (1, 0):
            start = clock()
            (ours, theirs)[side]()
            times[side].append(clock() - start)
    return min(times[0]) / min(times[1])
