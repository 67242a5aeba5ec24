"""Lists, deques, sets and dicts whose size or keys depend on traced values."""

import copy
import heapq
import itertools
from collections import Counter, defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ordinary_values import (
    INTEGERS,
    Cell,
    Job,
    Point,
    digest,
    matches_numpy,
    positives,
)
from staging_oracle import agrees, arrays, refused, staged

import autograph_lite as ag


@matches_numpy
def test_index_with_start(xp, x):
    a = positives(x) + [1, 5, 1]
    return a.index(1, 1), a.index(5, 0, 20)


@matches_numpy
def test_a_list_times_a_traced_count(xp, x):
    n = len(positives(x))
    return digest([1] * n), digest(positives(x) * 2)


@matches_numpy
def test_list_ordering(xp, x):
    a = positives(x)
    return a < [3, 2], a == [3, 1, 4, 1, 5, 2], a != [], a >= a[:2]


@matches_numpy
def test_joining_a_list_whose_first_item_is_gone(xp, x):
    a = positives(x) + [1, 2]
    a.pop(0)
    b = a + a
    b.extend(a[1:])
    b += [0.5]
    return sum(i * v for i, v in enumerate(b))


@agrees(*INTEGERS)
def test_matching_an_empty_list(xp, x):
    match positives(x):
        case []:
            return 70
    return 5


@matches_numpy
def test_pairs_of_neighbours(xp, x):
    a = positives(x)
    return sum(i * (q - p) for i, (p, q) in enumerate(zip(a, a[1:]))), sum(q - p for p, q in itertools.pairwise(a))


@agrees(*INTEGERS)
def test_a_set_of_frozen_dataclasses(xp, x):
    seen = set()
    for v in x:
        seen.add(Cell(v % 2, v % 3))
    return len(seen), Cell(1, 1) in seen


@matches_numpy
def test_tuples_and_named_tuples_in_one_set(xp, x):
    seen = {(0, 0)}
    for v in x:
        seen.add(Point(v % 2, v % 3))
    return len(seen), (1, 1) in seen


@matches_numpy
def test_keys_with_strings_in_them(xp, x):
    d = {}
    for v in x:
        d[("a" if v > 1 else "b", v % 2)] = v
    return digest(d.values())


@matches_numpy
def test_a_dict_display_with_stars(xp, x):
    d = {v: 1 for v in x}
    return digest({**d, 1: 5}.values())


@matches_numpy
def test_dict_fromkeys(xp, x):
    return digest(dict.fromkeys(x)), digest(list(dict.fromkeys(positives(x), 0)))


@matches_numpy
def test_each_key_gets_a_set_of_its_own(xp, x):
    g = defaultdict(set)
    for i, v in enumerate(x):
        g[v % 3].add(i % 2)
    return sum(len(m) for m in g.values())


@matches_numpy
def test_a_loop_starts_a_new_dict(xp, x):
    d, i = {}, 0
    while i < 6 and x[i] != -5:
        if x[i] in d:
            d = {}
        d[x[i]] = i
        i += 1
    return digest(d.values())


@matches_numpy
def test_a_set_that_only_shrinks_keeps_its_order(xp, x):
    s = {40, 3, 17, 8, 5}
    for v in x:
        s.discard(v)
    return digest(s)


@matches_numpy
def test_an_item_is_changed_after_it_is_appended(xp, x):
    jobs = [Job(v) for v in x if v > 0]
    j = Job(1)
    jobs.append(j)
    j.cost = 5
    return digest(j.cost for j in jobs)


@matches_numpy
def test_an_item_is_changed_in_a_branch_and_after_it(xp, x):
    a = [Job(v) for v in x if v > 0]
    for j in a:
        if j.cost > 2:
            j.done = True
        j.cost += 1
    return digest(j.cost + j.done for j in a)


@matches_numpy
def test_a_change_through_a_sorted_list(xp, x):
    jobs = [Job(v) for v in x]
    sorted(jobs, key=lambda j: j.cost)[0].cost = 40
    return digest(j.cost for j in jobs)


@matches_numpy
def test_a_deep_copy_is_separate(xp, x):
    s = {"a": positives(x), "d": {v: 1 for v in x}}
    t = copy.deepcopy(s)
    t["a"].append(1)
    t["d"][50] = 1
    return len(s["a"]), len(t["a"]), len(s["d"]), len(t["d"])


@refused(INTEGERS[0], "may hold the same object")
def test_a_stored_item_is_changed_through_a_chosen_alias(xp, x):
    j, k = Job(1), Job(2)
    b = j if x[0] > 0 else k
    a = [Job(v) for v in x if v > 0]
    a.append(j)
    b.cost = 9  # here
    return digest(e.cost for e in a)


@refused(INTEGERS[0], "may hold the same object")
def test_an_item_of_two_lists_is_changed(xp, x):
    a = [Job(v) for v in x if v > 0]
    b = [j for j in a if j.cost > 1]
    for j in b:
        j.cost = 0  # here
    return digest(j.cost for j in a)


@refused(INTEGERS[0], "may hold the same object")
def test_an_item_that_is_held_twice_is_changed(xp, x):
    a = [Job(v) for v in x if v > 0]
    a = [j for j in a for _ in range(2)]
    if a:
        a[0].cost = 0  # here
    return digest(j.cost for j in a)


@refused(INTEGERS[0], "between the reading")
def test_an_item_is_changed_after_it_has_moved(xp, x):
    a = [Job(7), Job(8)]
    for v in x:
        if v > 0:
            a.append(Job(v))
    j = a[1]
    a.pop(0)
    j.cost = 50  # here
    return digest(j.cost for j in a)


@refused(INTEGERS[0], "Python's order")
def test_iterating_over_a_set_that_has_grown(xp, x):
    t = 0
    for v in set(x):  # here
        t += v
    return t


def test_passing_the_capacity_names_the_option():
    def count(xp, n):
        found = []
        while len(found) < n:
            found.append(0)
        return len(found)

    graph = jax.jit(staged(count, capacity=8))
    assert graph(8) == 8
    with pytest.raises(Exception, match=r"room for more than 8.*capacity=8.*test_growing_containers.py:\d+"):
        graph(9).block_until_ready()


def test_equal_keys_in_a_set_fail_a_check():
    graph = jax.jit(staged(lambda xp, x: min(set(x), key=abs)))
    assert graph(jnp.array([2, -1])) == -1
    with pytest.raises(Exception, match="equal keys"):
        graph(jnp.array([1, -1])).block_until_ready()


def test_printing(capsys):
    def show(xp, x):
        counts = Counter(int(v) for v in x if v > 3)
        print([int(v) for v in x if v > 3], counts, counts.keys())

    jax.jit(staged(show))(*arrays(INTEGERS[0]))
    jax.effects_barrier()
    assert capsys.readouterr().out == "[4, 5] Counter({4: 1, 5: 1}) dict_keys([4, 5])\n"


@matches_numpy
def test_a_generator_with_two_clauses(xp, x):
    a = positives(x)
    return sum(p * q for p in a for q in a if p < q)


@matches_numpy
def test_a_loop_stores_its_list_and_starts_another(xp, x):
    groups, group, i = [], [], 0
    while i < 6 and x[i] != -5:
        group.append(x[i])
        if x[i] > 2:
            groups.append(group)
            group = []
        i += 1
    return digest(map(digest, groups))


@matches_numpy
def test_a_heap_of_objects_with_an_order(xp, x):
    class Item:
        def __init__(self, key):
            self.key = key

        def __lt__(self, other):
            return self.key < other.key

    heap = []
    for value in x:
        heapq.heappush(heap, Item(value))
    return heapq.heappop(heap).key, heap[0].key


@matches_numpy
def test_a_traced_slice_of_an_empty_list(xp, x):
    total = 0
    for value in [][: x[0]]:
        total += value
    return total


def test_a_converted_value_is_padded_when_it_is_printed(capsys):
    def f(xp, x):
        print(f"[{int(x)!r:>4}][{int(x)!s:<3}]")

    jax.jit(staged(f))(3)
    jax.effects_barrier()
    assert capsys.readouterr().out == "[   3][3  ]\n"


def test_starred_targets_and_transposing():
    def parts(values):
        positions, kept = zip(*[(at, value) for at, value in enumerate(values) if value > 0])
        first, *middle, last = kept
        return positions[-1], first, len(middle), last

    graph = jax.jit(ag.convert(parts))
    for values in np.array([[1.0, -2.0, 3.0, 4.0], [1.0, 2.0, -3.0, -4.0]]):
        assert graph(values) == parts(values)


@agrees(3, 40)
def test_a_fresh_dict_with_a_key_on_one_path_leaves_a_loop(xp, limit):
    steps, info, done = 0, {"start": 0}, False
    while not done:
        steps, info = steps + 1, {}
        done = steps >= limit
        if done:
            info["length"] = steps
    return info["length"], "start" in info
