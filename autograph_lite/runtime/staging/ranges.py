"""The ranges of the Python integers that a loop carries.

A body is traced once, before it is known how far its integers go. So each gets a generous guess, and the trace then
shows by induction that the guess holds, or the body is traced again with another.
"""

from __future__ import annotations

from autograph_lite.runtime.context import LoopTrace
from autograph_lite.runtime.values import intervals
from autograph_lite.runtime.values.facts import Facts, Offsets, joined_offsets, shifted_offsets
from autograph_lite.runtime.values.intervals import ZERO, Interval

# A counter moves by a small step for each addition that the graph makes. In a loop with no bound it is taken to stay
# in this range, which leaves it a hundred million more additions before it could wrap in 32 bits.
COUNTER = Interval(-(1 << 29), 1 << 29)
COUNTER_STEP = 16
_MOST_ITERATIONS = 1 << 32  # Of a loop with no bound. In 64 bits, that spares most sums a check.


class CarriedRange:
    def __init__(self, first: Facts | None, limits: Interval, earlier: CarriedRange | None, is_size: bool) -> None:
        """`first` is None if it has no value before the loop. `earlier` is its range in another trace."""
        self.first, self.limits = first, limits
        self._start = start = first.range if first and first.range else ZERO
        is_far = max(start.low, -start.high) > COUNTER.high // 2  # Then it counts from there.
        guess = intervals.add(start, COUNTER) if is_far else COUNTER
        if earlier:
            guess = earlier.guess
            if not guess.covers(start) and guess != COUNTER:  # From another start, it will go as far as it did.
                drift = Interval(guess.low - earlier._start.low, guess.high - earlier._start.high)
                guess = guess.hull(intervals.add(start, drift))
        self.guess: Interval = start.hull(guess._replace(low=max(guess.low, 0)) if is_size else guess).clipped(limits)
        self.last = self.inside(Facts())  # What an iteration leaves.
        self.bounds = self.guess  # All the values that it is shown to take.
        self.offsets: Offsets = {}  # The same, in terms of the loops around this one.
        self._widened = self._narrowed = False

    def inside(self, facts: Facts) -> Facts:
        """`facts` for its value at the start of an iteration."""
        return facts._replace(range=self.guess, offsets={self: ZERO})

    def _solve(self, loop: set[CarriedRange], trace: LoopTrace) -> bool:
        """Find its bounds. Returns whether the guess holds."""
        sources, base, step = [self], dict[object, Interval](), ZERO
        for source in sources:  # The list grows by the carried integers that each is computed from.
            base = dict(joined_offsets(base, source.first.sums if source.first else {}))
            for key, span in source.last.sums.items():
                if isinstance(key, CarriedRange) and key in loop:
                    step = step.hull(span)
                    sources += [key] * (key not in sources)
                else:
                    base[key] = span.hull(base.get(key, span))
        drift = intervals.multiply(step, Interval(0, _MOST_ITERATIONS if trace.length is None else trace.length))
        offsets = shifted_offsets(base or {None: ZERO}, drift)
        summed = _evaluated(offsets)
        self.offsets = {} if trace.length is None and step != ZERO else offsets
        known = [facts.range for facts in (self.first, self.last) if facts and facts.range]  # Or it left an array.
        reached = intervals.spanning(bound for span in known or [ZERO] for bound in span).clipped(self.limits)
        low, holds_below = _one_end(-summed.low, -reached.low, -self.guess.low, -self.limits.low, trace)
        high, holds_above = _one_end(summed.high, reached.high, self.guess.high, self.limits.high, trace)
        self.bounds = Interval(-low, high)
        return holds_below and holds_above

    def _widen(self) -> None:
        self.guess = self.limits if self._widened else self.guess.hull(self.bounds)
        self._widened = True

    def _narrow(self) -> bool:
        if self._narrowed or self.bounds == self.guess or not self.guess.covers(self.bounds):
            return False
        self.guess, self._narrowed = self.bounds, True
        return True


def _one_end(summed: int, reached: int, guess: int, limit: int, trace: LoopTrace) -> tuple[int, bool]:
    """An upper bound, and whether the guess holds. `summed` adds up all iterations, and `reached` is after one."""
    if reached <= guess:
        return min(summed, reached), True
    growth = reached - guess
    is_counter = COUNTER.high <= guess <= limit // 2 and growth <= COUNTER_STEP * max(trace.additions, 1)
    if trace.length is None:
        return (min(summed, guess), True) if is_counter or summed <= guess else (min(summed, limit), False)
    return min(summed, limit), summed <= guess or (is_counter and growth * trace.length <= COUNTER.high)


def _evaluated(offsets: Offsets) -> Interval:
    ranges = (intervals.add(key.guess, at) if isinstance(key, CarriedRange) else at for key, at in offsets.items())
    return intervals.spanning(bound for span in ranges for bound in span)


def revise(ranges: list[CarriedRange], trace: LoopTrace) -> bool:
    """Check the guesses against a trace. Returns whether one has changed, so that the body must be traced again."""
    loop = set(ranges)
    wrong = [each for each in ranges if not each._solve(loop, trace)]
    for each in wrong:  # The list grows by the copies of an integer that may be anything, which saves a trace for each.
        each._widen()
        for other in ranges if each.guess == each.limits else ():
            if other not in wrong and each in other.last.offsets:
                other.bounds = other.limits
                wrong.append(other)
    narrowed = [each._narrow() for each in ranges if each not in wrong and (wrong or trace.has_range_check)]
    return bool(wrong) or any(narrowed)


def outside(facts: Facts, ranges: list[CarriedRange]) -> Facts:
    """What is known, after the loop, of a value that had `facts` in some iteration."""
    if not facts.range or not facts.offsets:
        return facts
    offsets: Offsets = {}
    spans = []
    for key, span in facts.offsets.items():
        if not (isinstance(key, CarriedRange) and key in ranges):
            offsets = joined_offsets(offsets, {key: span})
            spans.append(_evaluated({key: span}))
        else:
            offsets = joined_offsets(offsets, shifted_offsets(key.offsets or {None: key.bounds}, span))
            spans.append(intervals.add(key.bounds, span).clipped(key.limits))
    reached = intervals.spanning(bound for span in spans for bound in span)
    return facts._replace(range=reached.clipped(facts.range), offsets=offsets if any(offsets) else {})
