"""A container that a traced value chooses is a copy. Whatever could show that is refused, and the rest is right."""

import dataclasses
import heapq

import numpy as np
from staging_oracle import agrees, refused

LONG = (np.arange(20.0),)
ALIAS = "another name also holds"
IDENTITY = "may or may not be the same object"


@dataclasses.dataclass(eq=False)
class Player:
    score: float


@refused(3, ALIAS)
def test_lists_that_become_aliases_on_the_third_iteration(xp, n):
    a, b, c = [1.0], [2.0], [3.0]
    for _ in range(n):  # here
        c[0] = c[0] + 1
        total = a[0] * 2
        a, b = b, c
    return a[0] + total


@agrees(0, 3, 4)
def test_buffers_that_trade_places(xp, n):
    previous, current = [1.0, 0.0], [0.0, 0.0]
    for _ in range(n):
        current[0] = previous[0] + 1
        current[1] = previous[0] + previous[1]
        previous, current = current, previous
    return previous[1]


@agrees(LONG)
def test_a_fresh_record_that_equals_the_last(xp, xs):
    first = record = {"value": 0.0}
    for x in xs:
        record["value"] = x + 1
        record = {"value": 0.0}
    return first["value"], record["value"]


@agrees(LONG)
def test_a_record_that_is_filled_in_after_it_was_appended(xp, xs):
    history, last = [], {"next": 0.0}
    for x in xs:
        last["next"] = x
        last = {"next": 0.0}
        history.append(last)
    return [record["next"] for record in history]


@agrees(LONG)
def test_appended_records_are_separate(xp, xs):
    history = []
    for x in xs:
        history.append({"x": x, "seen": 0})
    for record in history[:5]:
        record["seen"] += 1
    return [record["x"] + record["seen"] for record in history]


@refused(LONG, ALIAS)
def test_the_last_appended_record_is_still_in_its_variable(xp, xs):
    history = []
    for x in xs:  # here
        record = {"x": x}
        history.append(record)
    record["x"] = -1.0
    return history[-1]["x"]


def changed_through(change, is_followed=False):
    def program(xp, i):
        rows = [[3, 1], [4, 2]]
        change(rows[i])  # here
        return [(len(row), row[0], row[-1]) for row in rows]

    return (agrees(0, 1) if is_followed else refused(0, ALIAS))(program)


def by_operator(row):
    row += [1]


test_change_by_a_method = changed_through(lambda row: row.reverse(), is_followed=True)
test_change_by_a_library = changed_through(lambda row: heapq.heappop(row[:1]) and np.random.default_rng(3).shuffle(row))
test_change_by_an_operator = changed_through(by_operator, is_followed=True)


@agrees(1.0, -1.0)
def test_change_of_an_attribute(xp, x):
    a, b = Player(1.0), Player(2.0)
    chosen = a if x > 0 else b
    chosen.score += 1
    a = a.score
    b = None
    return a


@agrees(1.0, -1.0)
def test_change_once_the_alias_has_gone(xp, x):
    a, b = Player(1.0), Player(2.0)
    chosen = a if x > 0 else b
    a = b = None
    chosen.score += 1
    return chosen.score


@agrees([1.0, 2.0], [2.0, 1.0])
def test_identity_of_tuples(xp, xs):
    pairs = [(x, 1) for x in xs]
    best = pairs[0] if xs[0] > xs[1] else pairs[1]
    return best is pairs[0]


@agrees([1.0, 2.0], [2.0, 1.0])
def test_equality_that_is_identity(xp, xs):
    players = [Player(x) for x in xs]
    return max(players, key=lambda player: player.score) == players[0]


@agrees([1.0, 2.0], [2.0, 1.0])
def test_membership_by_identity(xp, xs):
    players = [Player(x) for x in xs]
    return max(players, key=lambda player: player.score) in players[:1]


@agrees([1.0, 2.0], [2.0, 1.0])
def test_identity_that_is_certain(xp, xs):
    a, b, other = Player(xs[0]), Player(xs[1]), Player(0.0)
    high, low = (a, b) if xs[0] > xs[1] else (b, a)
    same = high
    return high is other, high is low, high is same, high is None or high.score


test_change_by_an_unbound_method = changed_through(lambda row: list.reverse(row))


@refused([1.0, 2.0], IDENTITY)
def test_search_by_identity(xp, xs):
    players = [Player(x) for x in xs]
    return players.count(max(players, key=lambda player: player.score))  # here


class Box:
    def __init__(self, value):
        self.value = value


@agrees(LONG)
def test_each_iteration_appends_an_object_of_its_own(xp, xs):
    rows, boxes = [], []
    for x in xs:
        rows.append(np.zeros(2))
        boxes.append(Box(x))
    rows[0][0] = 5
    return rows[1][0], boxes[3].value


@agrees(LONG)
def test_a_record_in_two_lists(xp, xs):
    first, second = [], []
    for x in xs:
        record = {"x": x}
        first.append(record)
        second.append(record)
    first[1]["x"] = 99.0
    return second[1]["x"], first[2] is second[2]


@refused(LONG, "is used after a write")
def test_the_last_appended_array_is_still_in_its_variable(xp, xs):
    history, state = [], xp.zeros(2)
    for x in xs:
        state = state + x
        history.append(state)
    state[0] = 99
    return history[-1][0]  # here


@agrees(0, 1, 3)
def test_a_result_that_is_a_list_which_the_loop_changes(xp, n):
    seen, counts = [-1, -1], [0, 0]
    for i in range(n):
        counts[0] += 1
        counts[1] = i
        seen = counts
    return seen, counts
