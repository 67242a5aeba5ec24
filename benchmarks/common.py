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
    return against_fastest([ours, theirs], repeats, clock)


def against_fastest(runs, repeats, clock=time.perf_counter):
    """The same, of the first to the fastest of the others."""
    times = [[] for _ in runs]
    for repeat in range(repeats):
        for side in range(len(runs))[:: 1 if repeat % 2 else -1]:
            start = clock()
            runs[side]()
            times[side].append(clock() - start)
    return min(times[0]) / min(map(min, times[1:]))
