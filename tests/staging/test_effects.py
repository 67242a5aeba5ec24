"""A write inside a staged branch or loop becomes state, or is refused at its line."""

import collections
import functools
import heapq
import io
import itertools
import random
import sys
from dataclasses import dataclass

import numpy as np
from staging_oracle import agrees, refused

import autograph_lite as ag

SETTINGS = {"gain": 1.0}


class Slotted:
    __slots__ = ("count",)


class Shared:
    total = 0


@dataclass
class State:
    position: float
    steps: int = 0


@agrees(2.0, -3.0)
def test_slots_class_attributes_and_setattr(xp, x):
    thing, Shared.total = Slotted(), 0
    thing.count = 1
    if x > 0:
        setattr(thing, "count", thing.count + 4)
        Shared.total += 2
    return thing.count, Shared.total


@agrees(2.0, -3.0)
def test_global_container_and_module_attribute(xp, x):
    module = sys.modules[__name__]
    SETTINGS["gain"], module.LEVEL = 1.0, 0
    if x > 0:
        SETTINGS.update(gain=x)
        module.LEVEL = 7
    return SETTINGS["gain"], module.LEVEL


@agrees(3, 0)
def test_state_behind_a_partial_a_bound_method_and_a_default(xp, n):
    totals, state = {"a": 0}, State(0.0)

    def advance(by, state=state):
        state.steps += by

    update, step = totals.update, functools.partial(advance, 2)
    for i in range(n):
        update(a=totals["a"] + i)
        step()
    return totals, state.steps


@agrees(2.0, -3.0)
def test_library_reorders_a_list(xp, x):
    items, ring = [3.0, 1.0, 2.0], collections.deque([1, 2, 3])
    if x > 0:
        items.sort()
        ring.rotate(1)
    return items, list(ring)


@agrees(2.0, -3.0)
def test_both_arms_grow_a_container_alike(xp, x):
    items, table = [], {}
    if x > 0:
        items.append(x)
        table["k"] = 1
    else:
        items.append(0.5)
        table["k"] = 2
    return items, table


@agrees(2.0, -3.0)
def test_objects_made_inside_are_free_to_change(xp, x):
    if x > 0:
        seen, queue, stream = set(), [], iter([1, 2])
        seen.add(next(stream))
        heapq.heappush(queue, random.Random(1).random())
        x = x + len(seen) + queue[0]
    return x


class Plain:
    def __init__(self, x):
        self.x = self.alias = [x]


@agrees(*range(10))
def test_object_made_after_many_early_returns(xp, n):
    if n == 0:
        return 0
    thing = Plain(n * 2)
    for limit in range(1, 3):
        if n == limit:
            return -1
    other = Plain(thing.x[0] + 1)
    for limit in range(3, 5):
        if n == limit:
            return -2
    other.x[0] += 1
    return other.alias[0]


class Lazy:
    def __init__(self, x):
        self.x = x

    @functools.cached_property
    def size(self):
        return self.x if self.x > 1 else 1.0


@agrees(2.0, -3.0)
def test_cached_property_first_read_in_a_branch(xp, x):
    lazy = Lazy(x)
    if x > 0:
        x = x + lazy.size
    return x + lazy.size


@agrees(2.0, -3.0)
def test_numpy_array_changed_in_a_branch(xp, x):
    counts = np.zeros(3)
    alias = counts
    if x > 0:
        counts[1] += 1
        counts.fill(counts[1] + 1)
    return alias


@agrees(3, 0)
def test_numpy_array_receives_traced_values(xp, n):
    out = np.zeros(4)
    for i in range(n):
        out[i] = i + 1
    return out


@agrees(4, 0, 1)
def test_record_rebound_and_changed(xp, n):
    state = State(1.0)
    for _ in range(n):
        state.steps += 1
        if state.steps == 3:
            state = State(state.position * 2)
    return state.position, state.steps


@agrees(2.0, -2.0)
def test_list_that_changes_size(xp, x):
    items = []
    if x > 0:
        heapq.heappush(items, 1)
    return len(items)


@agrees(2.0, -2.0)
def test_key_added_on_one_path(xp, x):
    table = {}
    if x > 0:
        table["k"] = x
    return table.get("k", 7.0), len(table)


@agrees(2.0, -2.0)
def test_attribute_added_on_one_path(xp, x):
    thing = Plain(x)
    if x > 0:
        thing.y = x
    return thing.y if hasattr(thing, "y") else 7.0


@refused(2.0, "The random generator")
def test_hidden_random_generator(xp, x):
    if x > 0:
        x = x + random.random()  # here


@refused(2.0, "The random generator")
def test_hidden_numpy_generator(xp, x):
    if x > 0:
        x = x + np.random.normal()  # here


@refused(3, "The random generator `rng`")
def test_numpy_generator(xp, n):
    rng = np.random.default_rng(0)
    for _ in range(n):
        n = n + rng.integers(3)  # here


@refused(2.0, "iterator")
def test_loop_over_an_older_generator(xp, x):
    stream = (k for k in itertools.count())
    if x > 0:
        for k in stream:  # here
            x = x + k
            break


@refused(2.0, "iterator")
def test_library_draws_from_an_older_iterator(xp, x):
    stream = itertools.cycle([1, 2])
    list(itertools.islice(stream, 4))
    if x > 0:  # here
        x = x + sum(itertools.islice(stream, 1))


@refused(2.0, "The stream `log`")
def test_stream(xp, x):
    log = io.StringIO()
    if x > 0:
        log.write("positive")  # here


@agrees(2.0, -2.0)
def test_change_through_a_name_that_differs_between_paths(xp, x):
    left, right = [0], [0]
    side = left if x > 0 else right
    side[0] = 1
    return left, right


@refused(3, "one of the two is changed afterwards")
def test_change_of_a_container_that_the_loop_kept(xp, n):
    current = {"k": 0}
    best = {"k": -1}
    for i in range(n):  # here
        current["k"] += 1
        if i == 1:
            best = current
    return best


@refused(2.0, "left at a traced position")
def test_iterator_used_after_a_traced_exit(xp, x):
    stream = iter([1, 2, 3])
    for k in stream:
        if x > k:
            break
    return next(stream, 0)  # here


@agrees(2.0, 0.5, -1.0)
def test_generator_with_effects_under_a_traced_exit(xp, x):
    drawn = []

    def stream():
        for k in range(3):
            drawn.append(k)
            yield k

    for k in stream():
        if x > k:
            break
    return len(drawn)


@agrees(0.5, 2.5, 9.0)
def test_pure_generator_under_a_traced_exit(xp, x):
    for k in (2 * j for j in range(4)):
        if x < k:
            break
    return k


class Tally:
    count = 10


@agrees(0, 1, 4)
def test_attribute_that_starts_as_the_classes_default(xp, n):
    in_branch, in_loop = Tally(), Tally()
    if n > 0:
        in_branch.count += 1
    for i in range(n):
        in_loop.count += i
    return in_branch.count, in_loop.count, Tally.count


class Clicker:
    clicks = 0

    def __call__(self):
        self.clicks += 1


@agrees(1, -1)
def test_state_of_a_converted_callable_object(xp, x):
    click = ag.convert(Clicker())
    if x > 0:
        click()
    return click.clicks
