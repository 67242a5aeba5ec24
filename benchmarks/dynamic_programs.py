"""Growing containers, recursion and None, beside the same programs by hand in `lax` with preallocated buffers."""

import functools
import heapq

import jax.numpy as jnp
import numpy as np
from common import ratio
from jax import lax
from jax_graphs import compiled, run_time

import autograph_lite as ag

NODES, DEGREE, HEAP = 1000, 8, 8192


def dijkstra(neighbours, weights):
    distances = [float("inf")] * len(weights)
    distances[0] = 0.0
    frontier = [(0.0, 0)]
    while frontier:
        distance, node = heapq.heappop(frontier)
        if distance > distances[node]:
            continue
        for other, weight in zip(neighbours[node], weights[node]):
            if distance + weight < distances[other]:
                distances[other] = distance + weight
                heapq.heappush(frontier, (distance + weight, other))
    return jnp.asarray(distances)


def _less(keys, nodes, key, node, at):
    return (key < keys[at]) | ((key == keys[at]) & (node < nodes[at]))


def _push(keys, nodes, at, key, node, wanted):
    def move_up(state):
        keys, nodes, at = state
        parent = (at - 1) >> 1
        return keys.at[at].set(keys[parent]), nodes.at[at].set(nodes[parent]), parent

    def is_low(state):
        return wanted & (state[2] > 0) & _less(*state[:2], key, node, (state[2] - 1) >> 1)

    keys, nodes, at = lax.while_loop(is_low, move_up, (keys, nodes, at))
    return keys.at[at].set(key), nodes.at[at].set(node)


def _pop(keys, nodes, size):
    def smaller_child(keys, nodes, at):
        left = 2 * at + 1
        return left + ((left + 1 < size) & _less(keys, nodes, keys[left + 1], nodes[left + 1], left))

    def move_down(state):
        keys, nodes, at = state
        child = smaller_child(keys, nodes, at)
        return keys.at[at].set(keys[child]), nodes.at[at].set(nodes[child]), child

    key, node = keys[size], nodes[size]
    keys, nodes, at = lax.while_loop(lambda state: 2 * state[2] + 1 < size, move_down, (keys, nodes, 0))
    return _push(keys, nodes, at, key, node, True)


def dijkstra_by_hand(neighbours, weights):
    def visit(state):
        keys, nodes, size, distances = state
        distance, node = keys[0], nodes[0]
        keys, nodes = _pop(keys, nodes, size - 1)

        def relax(edge, state):
            keys, nodes, size, distances = state
            other, through = neighbours[node, edge], distance + weights[node, edge]
            is_better = through < distances[other]
            keys, nodes = _push(keys, nodes, size, through, other, is_better)
            return keys, nodes, size + is_better, distances.at[other].min(through)

        edges = jnp.where(distance > distances[node], 0, DEGREE)
        return lax.fori_loop(0, edges, relax, (keys, nodes, size - 1, distances))

    start = jnp.zeros(HEAP), jnp.zeros(HEAP, int), 1, jnp.full(len(weights), jnp.inf).at[0].set(0)
    return lax.while_loop(lambda state: state[2] > 0, visit, start)[3]


def filtered(values):
    kept = []
    for value in values:
        if value > 0:
            kept.append(value * value)
    return kept[len(kept) // 2] + len(kept)


def filtered_by_hand(values):
    def step(state, value):
        kept, count = state
        return (lax.dynamic_update_index_in_dim(kept, value * value, count, 0), count + (value > 0)), None

    kept, count = lax.scan(step, (jnp.zeros(len(values)), 0), values)[0]
    return kept[count // 2] + count


def quicksort(values, low, high):
    if low >= high:
        return
    pivot, split = values[high], low
    for at in range(low, high):
        if values[at] < pivot:
            values[at], values[split] = values[split], values[at]
            split += 1
    values[split], values[high] = values[high], values[split]
    quicksort(values, low, split - 1)
    quicksort(values, split + 1, high)


def sort(values):
    quicksort(values, 0, len(values) - 1)
    return values


def sort_by_hand(values):
    def swapped(values, a, b):
        first, second = values[a], values[b]
        return values.at[a].set(second).at[b].set(first)

    def partition(state):
        values, stack, size = state
        low, high = stack[size - 1]
        pivot = values[high]

        def step(at, state):
            values, split = state
            is_small = values[at] < pivot
            return swapped(values, at, jnp.where(is_small, split, at)), split + is_small

        values, split = lax.fori_loop(low, high, step, (values, low))
        size -= 1
        for part in (split + 1, high), (low, split - 1):
            stack, size = stack.at[size].set(jnp.stack(part)), size + (part[0] < part[1])
        return swapped(values, split, high), stack, size

    stack = jnp.zeros((1024, 2), int).at[0, 1].set(len(values) - 1)
    return lax.while_loop(lambda state: state[2] > 0, partition, (values, stack, 1))[0]


def smallest_positive(values):
    best = None
    for value in values:
        if value > 0 and (best is None or value < best):
            best = value
    return 0.0 if best is None else best


def smallest_positive_by_hand(values):
    def step(state, value):
        found, best = state
        wins = (value > 0) & (~found | (value < best))
        return (found | wins, jnp.where(wins, value, best)), None

    found, best = lax.scan(step, (False, 0.0), values)[0]
    return jnp.where(found, best, 0.0)


def programs():
    random = np.random.default_rng(0)
    normal = functools.partial(random.standard_normal, dtype=np.float32)
    graph = [random.integers(0, NODES, (NODES, DEGREE)), 1 + normal((NODES, DEGREE)) ** 2]
    return {
        "Dijkstra": (ag.convert(dijkstra, capacity=HEAP), dijkstra_by_hand, graph),
        "filtered append": (ag.convert(filtered), filtered_by_hand, [normal(100_000)]),
        "quicksort": (ag.convert(sort), sort_by_hand, [normal(10_000)]),
        "best = None": (ag.convert(smallest_positive), smallest_positive_by_hand, [normal(200_000)]),
    }


def measure():
    """The ratios of converted to hand-written, by row and then by program."""
    rows = {"run time": {}, "tracing and compiling": {}}
    for name, (ours, theirs, arguments) in programs().items():
        arguments = list(map(jnp.asarray, arguments))
        rows["run time"][name] = run_time(ours, theirs, arguments)
        builders = [functools.partial(compiled, function, arguments) for function in (ours, theirs)]
        rows["tracing and compiling"][name] = ratio(*builders, repeats=4)
    return rows


if __name__ == "__main__":
    for row, ratios in measure().items():
        for name, value in ratios.items():
            print(f"{row:24}{name:26}{value:5.2f}x")
