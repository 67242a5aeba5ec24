"""Reads and writes with a list in the index. Each is `f(xp, m, i)`, for a 3 by 3 array and a traced integer."""


def swap(xp, m, i):
    m[[0, 1]] = m[[1, 0]]
    return m


def update(xp, m, i):
    m[[2, int(i)]] += 1
    return m


def read_is_a_copy(xp, m, i):
    rows = m[[1, 0]]
    rows[0] = 0
    return m + rows[0]


def write_columns(xp, m, i):
    m[:, [int(i), 2]] = m[:, [2, int(i)]]
    return m


def write_by_traced_booleans(xp, m, i):
    m[[bool(i > 0), False, True]] *= 2
    return m


PROGRAMS = {
    "rows": lambda xp, m, i: m[[1, 0]] * 2,
    "repeated_and_negative": lambda xp, m, i: m[[-1, 0, 0, 1]],
    "empty": lambda xp, m, i: m[[]],
    "nested": lambda xp, m, i: m[[[0, 1], [2, 0]]],
    "columns": lambda xp, m, i: m[:, [2, 0]],
    "pairs": lambda xp, m, i: m[[0, 1], [2, 0]],
    "outer": lambda xp, m, i: m[[[0], [2]], [1, 2]],
    "booleans": lambda xp, m, i: m[[True, False, True]],
    "boolean_columns": lambda xp, m, i: m[1:, [True, False, True]],
    "traced": lambda xp, m, i: m[[int(i), 2]],
    "traced_nested": lambda xp, m, i: m[[[int(i), 2], [0, int(i) - 1]]],
    "traced_columns": lambda xp, m, i: m[..., [int(i) - 1, 0]],
    "beside_a_traced_integer": lambda xp, m, i: m[i, [2, 0]],
    "beside_a_window": lambda xp, m, i: m[i : i + 2, [2, 0]],
    "comprehension": lambda xp, m, i: m[[(int(i) + k) % 3 for k in range(3)]],
} | {program.__name__: program for program in (swap, update, read_is_a_copy, write_columns, write_by_traced_booleans)}
