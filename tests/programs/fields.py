"""Programs from finance, biology, signal processing, games, scheduling, geometry and coding theory."""

import enum
import math
from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple

from cases import case

import autograph_lite as ag

PRICES = [100 + 12 * math.sin(0.21 * day) + 0.1 * day for day in range(120)]
FALLING = [150 - 0.4 * day + 3 * math.cos(0.9 * day) for day in range(120)]

# Finance


@dataclass
class Portfolio:
    cash: float
    shares: int = 0

    @property
    def is_flat(self):
        return True if self.shares == 0 else False

    def trade(self, count, price):
        if count * price > self.cash:
            return False
        self.cash -= count * price
        self.shares += count
        return True


@case((PRICES, 0.03), (FALLING, 0.01), (PRICES, 0.5))
def mean_reversion_backtest(xp, prices, band):
    book, trades = Portfolio(1000), 0
    for day in range(10, len(prices)):
        ag.set_loop_options(unroll=False)  # Batched, 110 unrolled iterations are too deep for XLA: see jax.md.
        mean = xp.mean(prices[day - 10 : day])
        if book.is_flat and prices[day] < mean * (1 - band):
            trades += book.trade(5, prices[day])
        elif not book.is_flat and prices[day] > mean:
            trades += book.trade(-book.shares, prices[day])
    return book.cash, book.shares, trades


@case((0.2, 95), (0.4, 130), (0.1, 104), grad=True)
def american_put(xp, volatility, strike):
    steps, spot = 6, 100.0
    up = math.exp(volatility * math.sqrt(1 / steps))
    growth = math.exp(0.05 / steps)
    p = (growth - 1 / up) / (up - 1 / up)
    values = [max(strike - spot * up ** (2 * k - steps), 0) for k in range(steps + 1)]
    for level in range(steps - 1, -1, -1):
        for k in range(level + 1):
            hold = (p * values[k + 1] + (1 - p) * values[k]) / growth
            values[k] = max(hold, strike - spot * up ** (2 * k - level))
    return values[0]


BRACKETS = ((10_000, 0.0), (40_000, 0.2), (100_000, 0.4), (math.inf, 0.45))


@case((55_000.0,), (3_000.0,), (250_000.0,), (20_000.0,), grad=True)
def income_tax(xp, income):
    tax = floor = 0
    for ceiling, rate in BRACKETS:
        if income <= ceiling:
            return tax + (income - floor) * rate
        tax, floor = tax + (ceiling - floor) * rate, ceiling
    raise AssertionError("the last bracket has no ceiling")


# Biology


@case(([0, 1, 2, 3, 1], [0, 2, 3, 1]), ([3, 3, 3, 3, 3], [0, 1, 0, 1]), ([1, 2, 1, 2, 1], [2, 1, 2, 1]))
def smith_waterman(xp, a, b):
    score = xp.zeros((len(a) + 1, len(b) + 1), dtype=xp.int32)
    best = (0, 0, 0)
    for i, x in enumerate(a, 1):
        row, above = score[i], score[i - 1]
        for j, y in enumerate(b, start=1):
            row[j] = max(0, above[j - 1] + (2 if x == y else -1), above[j] - 1, row[j - 1] - 1)
            best = max(best, (int(row[j]), i, j))
    return best, score


STOP_CODONS = {(3, 0, 0), (3, 0, 2), (3, 2, 0)}


@case(([1, 0, 3, 2, 1, 1, 1, 3, 0, 0, 2, 2],), ([0, 3, 2, 0, 0, 0, 1, 1, 1, 2, 2, 2],), ([1] * 12,))
def open_reading_frame(xp, bases):
    for start in range(len(bases) - 2):
        if tuple(bases[start : start + 3]) == (0, 3, 2):
            break
    else:
        return -1, 0
    end = start + 3
    while end + 3 <= len(bases) and (bases[end], bases[end + 1], bases[end + 2]) not in STOP_CODONS:
        end += 3
    return start, (end - start) // 3


class Population(NamedTuple):
    susceptible: float
    infected: float
    recovered: float = 0


@case((0.5, 0.05), (0.15, 0.05), (0.9, 0.3), grad=True)
def epidemic_with_lockdown(xp, rate, trigger):
    people, locked, peak = Population(0.99, 0.01), False, 0
    for _ in range(60):
        locked = people.infected > trigger or (locked and people.infected > trigger / 2)
        new = rate * (0.3 if locked else 1) * people.susceptible * people.infected
        healed = 0.1 * people.infected
        people = Population(people.susceptible - new, people.infected + new - healed, people.recovered + healed)
        peak = max(peak, people.infected)
    return peak + people.recovered


@case((PRICES, 0.012), (FALLING, 0.02), (PRICES, 0.001))
def integrate_and_fire(xp, currents, gain):
    voltage, resting, spikes = 0, 0, []
    for current in currents:
        fired = False
        if resting:
            resting -= 1
        elif (voltage := 0.8 * voltage + gain * current) > 5:
            voltage, resting, fired = 0, 3, True
        spikes.append(fired)
    return sum(spikes), spikes[-1]


# Signal processing


@case((PRICES,), (FALLING,))
def running_median_of_three(xp, samples):
    window, medians = deque([0, 0, 0], maxlen=3), []
    for sample in samples:
        window.append(sample)
        a, b, c = window
        medians.append(b if (a <= b) == (b <= c) else a if (b <= a) == (a <= c) else c)
    return xp.stack(medians[2:])


STEP_SIZES = [1, 2, 4, 7, 11, 16, 22]


@case((PRICES,), (FALLING,))
def adaptive_delta_codec(xp, samples):
    level, index, last, error = 100, 0, 0, 0.0
    for sample in samples:
        bit = 1 if sample >= level else -1
        index = min(max(index + (1 if bit == last else -1), 0), len(STEP_SIZES) - 1)
        level, last = level + bit * STEP_SIZES[index], bit
        error += abs(sample - level)
    return level, error


@case(([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],), ([1.0, -1.0, 0.0, 2.0, 0.5, 0.0, 0.0, 3.0],))
def walsh_hadamard_with_threshold(xp, signal):
    out, half = signal * 1.0, 1
    while half < len(out):
        for start in range(0, len(out), 2 * half):
            low, high = out[start : start + half], out[start + half : start + 2 * half]
            low[:], high[:] = low + high, low - high
        half *= 2
    out[abs(out) < 2] = 0
    return out


# Games and automata

GLIDER = [[0, 1, 0, 0], [0, 0, 1, 0], [1, 1, 1, 0], [0, 0, 0, 0]]
BLOCK = [[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 0]]


@case((GLIDER, 3), (BLOCK, 5), (GLIDER, 0))
def life_until_still(xp, cells, generations):
    board, spare, age = cells * 1, xp.zeros_like(cells), 0
    while age < generations:
        for cell in range(16):
            r, c = divmod(cell, 4)
            around = sum(board[(r + i) % 4, (c + j) % 4] for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
            spare[r, c] = 1 if around == 3 or (around == 2 and board[r, c]) else 0
        board, spare = spare, board
        if xp.all(board == spare):
            break
        age += 1
    return board, age


@case(([2, 2, 4, 0],), ([0, 2, 0, 2],), ([4, 4, 4, 4],), ([2, 4, 8, 16],))
def slide_tiles(xp, tiles):
    row, filled, can_merge, points = [0] * 4, 0, False, 0
    for tile in tiles:
        if not tile:
            continue
        if can_merge and row[filled - 1] == tile:
            row[filled - 1] *= 2
            points, can_merge = points + 2 * tile, False
        else:
            row[filled] = tile
            filled, can_merge = filled + 1, True
    return row, points


@case(([10] * 12 + [0] * 9,), ([9, 1] * 10 + [9],), ([3, 4] * 10 + [0],))
def bowling_score(xp, rolls):
    score = at = 0
    for _frame in range(10):
        if rolls[at] == 10:
            score, at = score + sum(rolls[at : at + 3]), at + 1
        else:
            pins = rolls[at] + rolls[at + 1]
            score, at = score + pins + (rolls[at + 2] if pins == 10 else 0), at + 2
    return score


class Door(enum.IntEnum):
    SHUT = 0
    OPEN = 1
    LOCKED = 2


MOVES = {(Door.SHUT, 0): Door.OPEN, (Door.OPEN, 1): Door.SHUT, (Door.SHUT, 2): Door.LOCKED, (Door.LOCKED, 2): Door.SHUT}


@case(([0, 1, 2, 0, 2],), ([2, 0, 0, 1, 1],), ([1, 1, 0, 0, 2],))
def door_automaton(xp, events):
    door, opened = Door.SHUT, 0
    for event in events:
        door = MOVES.get((door, int(event)), door)
        opened += door == Door.OPEN
    return int(door), opened


# Scheduling


@case(([3, 4, 2, 5], [4.0, 5.5, 3.0, 8.0], 7), ([9, 9, 9, 9], [1.0, 1.0, 1.0, 1.0], 8), ([1, 1, 2, 3], [1.0] * 4, 4))
def knapsack(xp, weights, worths, capacity):
    best = xp.zeros(11, dtype=xp.float32)
    for weight, worth in zip(weights, worths):
        for room in reversed(range(weight, capacity + 1)):
            if best[room - weight] + worth > best[room]:
                best[room] = best[room - weight] + worth
    return best[capacity]


@dataclass(frozen=True)
class Server:
    free_at: float = 0.0
    served: int = 0


@case(([0.0, 0.5, 0.6, 3.0, 3.1], [2.0, 1.0, 1.0, 0.5, 4.0]), ([0.0, 5.0, 10.0, 15.0, 20.0], [1.0] * 5))
def two_server_queue(xp, arrivals, durations):
    servers, waited = [Server(), Server()], 0
    for arrival, duration in zip(arrivals, durations):
        chosen = min(range(len(servers)), key=lambda k: servers[k].free_at)
        start = max(arrival, servers[chosen].free_at)
        servers[chosen] = replace(servers[chosen], free_at=start + duration, served=servers[chosen].served + 1)
        waited += start - arrival
    return waited, [server.served for server in servers]


# Geometry

POLYGON = [[0.0, 0.0], [4.0, 0.0], [4.0, 4.0], [2.0, 1.0], [0.0, 4.0]]


@case((POLYGON, [1.0, 1.0]), (POLYGON, [2.0, 3.0]), (POLYGON, [5.0, 0.5]))
def point_in_polygon(xp, corners, point):
    x, y = point
    inside, (px, py) = False, corners[-1]
    for cx, cy in corners:
        if (cy > y) != (py > y) and x < (px - cx) * (y - cy) / (py - cy) + cx:
            inside = not inside
        px, py = cx, cy
    return inside


@case(([0, 0], [5, 3]), ([4, 5], [1, 0]), ([2, 2], [2, 2]))
def bresenham(xp, start, end):
    canvas = xp.zeros((6, 6), dtype=xp.int32)
    (x, y), (x1, y1) = map(int, start), map(int, end)
    dx, dy = abs(x1 - x), -abs(y1 - y)
    error = dx + dy
    while True:
        canvas[y][x] = 1
        if (x, y) == (x1, y1):
            return canvas
        twice = 2 * error
        if twice >= dy:
            error, x = error + dy, x + (x < x1) - (x > x1)
        if twice <= dx:
            error, y = error + dx, y + int(math.copysign(1, y1 - y))


# Coding theory


@case(([49, 50, 51, 52],), ([0, 0, 0, 0],), ([255, 1, 128, 7],))
def crc8(xp, message):
    crc = 0
    for byte in message:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ 0x07 if crc & 0x80 else crc << 1) & 0xFF
    return crc


@case((79927398,), (18,), (0,), (-4,))
def luhn_check_digit(xp, number):
    if number < 0:
        raise ValueError(f"{number:d} is negative")
    total, doubled = 0, True
    while number:
        number, digit = divmod(number, 10)
        total += sum(divmod(digit * 2, 10)) if doubled else digit
        doubled = not doubled
    return -total % 10


@case(([7, 7, 7, 2, 2, 9],), ([1, 2, 3, 4, 5, 6],), ([4, 4, 4, 4, 4, 4],))
def run_lengths(xp, symbols):
    runs = xp.zeros((len(symbols), 2), dtype=xp.int32)
    count = i = 0
    while i < len(symbols):
        length = 1
        while i + length < len(symbols) and symbols[i + length] == symbols[i]:
            length += 1
        runs[count] = xp.stack([symbols[i], symbols[i] * 0 + length])
        count, i = count + 1, i + length
    return runs, count
