"""Ordinary Python for the benchmark of converted code on plain values. Each program runs for about a millisecond."""

import heapq
import math

import jax.numpy as jnp
import numpy as np

WORDS = ("the quick brown fox jumps over the lazy dog and runs far away " * 150).split()
NUMBERS = [number * 7919 % 1009 for number in range(600)]


def collatz():
    longest = 0
    for start in range(1, 300):
        n, steps = start, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        if steps > longest:
            longest = steps
    return longest


def mandelbrot():
    escaped = 0
    for row in range(20):
        for column in range(30):
            c, z = complex(column / 10 - 2, row / 10 - 1), 0j
            for _ in range(30):
                z = z * z + c
                if abs(z) > 2:
                    escaped += 1
                    break
    return escaped


def sieve():
    is_prime = [True] * 10_000
    for n in range(2, 100):
        if is_prime[n]:
            for multiple in range(n * n, 10_000, n):
                is_prime[multiple] = False
    return sum(is_prime[2:])


def insertion_sort():
    items = NUMBERS[:200]
    for end in range(1, len(items)):
        item, place = items[end], end
        while place > 0 and items[place - 1] > item:
            items[place] = items[place - 1]
            place -= 1
        items[place] = item
    return items


def edit_distance():
    a, b = "intention" * 6, "execution" * 6
    table = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            change = table[i - 1][j - 1] + (a[i - 1] != b[j - 1])
            table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, change)
    return table[-1][-1]


def shortest_paths():
    distances, queue = {}, [(0, 0)]
    while queue:
        distance, node = heapq.heappop(queue)
        if node not in distances:
            distances[node] = distance
            for step in (1, 7, 31):
                heapq.heappush(queue, (distance + NUMBERS[node], (node + step) % 600))
    return max(distances.values())


def word_counts():
    counts = {}
    for word in WORDS * 3:
        key = word.lower().strip(".,")
        counts[key] = counts.get(key, 0) + 1
    return sorted(counts.items(), key=lambda pair: -pair[1])


def cipher():
    letters = []
    for letter in " ".join(WORDS):
        if letter.isalpha():
            letters.append(chr((ord(letter) - 84) % 26 + 97))
        else:
            letters.append(letter)
    return "".join(letters)


def report():
    lines = []
    for index, word in enumerate(WORDS):
        if len(word) > 3 and not word.startswith("q"):
            lines.append(f"{index:5} {word.title():<10}" + str(len(word)))
    return "\n".join(lines)


def clamp(value, low, high):
    return low if value < low else high if value > high else value


def small_functions():
    total = 0.0
    for step in range(5000):
        total += clamp(math.sin(step), -0.5, 0.5)
    return total


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def plus(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def length(self):
        return math.hypot(self.x, self.y)


def methods():
    position, step, total = Vector(0, 0), Vector(1, 2), 0.0
    for _ in range(2000):
        position = position.plus(step)
        total += position.length()
    return total


def closures():
    def scaled(value):
        return value * factor + 1

    factor, total = 3, 0
    for value in range(5000):
        total += scaled(value)
    return total


def fib(n):
    if n < 2:
        return n
    return fib(n - 1) + fib(n - 2)


def fibonacci():
    return fib(19)


def sort_by_merging(items):
    if len(items) < 2:
        return items
    half = len(items) // 2
    left, right = sort_by_merging(items[:half]), sort_by_merging(items[half:])
    merged = []
    while left and right:
        merged.append(left.pop() if left[-1] > right[-1] else right.pop())
    return left + right + merged[::-1]


def merge_sort():
    return sort_by_merging(list(NUMBERS))


def place_queens(size, row, columns, rising, falling):
    if row == size:
        return 1
    count = 0
    for column in range(size):
        if column not in columns and row + column not in rising and row - column not in falling:
            count += place_queens(size, row + 1, columns | {column}, rising | {row + column}, falling | {row - column})
    return count


def queens():
    return place_queens(7, 0, set(), set(), set())


def numpy_elements():
    table = np.zeros((40, 40))
    for i in range(1, 40):
        for j in range(1, 40):
            table[i, j] = max(table[i - 1, j], table[i, j - 1]) + (i * j) % 3
    return float(table[-1, -1])


def numpy_vectors():
    heat = np.linspace(0, 1, 50)
    for _ in range(200):
        heat[1:-1] += 0.2 * (heat[2:] - 2 * heat[1:-1] + heat[:-2])
        if np.max(heat) < 0.5:
            break
    return float(np.sum(heat))


def eager_jax():
    x = jnp.ones(8)
    for _ in range(30):
        x = jnp.tanh(x) + x[0]
        if jnp.sum(x) > 100:
            x = x / 2
    return float(x[0])


PROGRAMS = {
    "loops": (collatz, mandelbrot, sieve),
    "containers": (insertion_sort, edit_distance, shortest_paths),
    "strings": (word_counts, cipher, report),
    "calls": (small_functions, methods, closures),
    "recursion": (fibonacci, merge_sort, queens),
    "arrays": (numpy_elements, numpy_vectors, eager_jax),
}
