"""Large state is not read again at each branch and each write, and every change to it is still seen."""

import collections
import dataclasses
import functools
import heapq
import operator
import types

import jax
import numpy as np
import pytest
from staging_oracle import agrees, assert_close, refused, staged

import autograph_lite as ag
from autograph_lite.runtime.heap import bulk

SIZE = 600


@dataclasses.dataclass
class Record:
    a: list


@dataclasses.dataclass(slots=True)
class Slotted:
    a: list


Named = collections.namedtuple("Named", "a")
STATES = {
    "dataclasses": lambda: [Record([1.0]) for _ in range(SIZE)],
    "slots": lambda: tuple(Slotted([1.0]) for _ in range(SIZE)),
    "named tuples": lambda: collections.deque(Named([1.0]) for _ in range(SIZE)),
    "namespaces": lambda: {i: types.SimpleNamespace(a=[1.0]) for i in range(SIZE)},
    "ordered": lambda: collections.OrderedDict((i, Record([1.0])) for i in range(SIZE)),
}


def records():
    return [{"n": 0, "a": [2.0, 3.0]} for _ in range(SIZE)]


@pytest.fixture
def passes(monkeypatch):
    """The number of times that large state has been read as a whole."""
    made = []
    for name in "__init__", "changed":
        method = getattr(bulk.Bulk, name)
        monkeypatch.setattr(bulk.Bulk, name, lambda *given, method=method: made.append(1) or method(*given))
    return lambda: len(made)


def first_of(data, i):
    return data[i].a[0] + len(data)


@pytest.mark.parametrize("make", STATES.values(), ids=STATES)
def test_state_is_read_once_at_each_end_of_a_trace(make, passes):
    def f(xp, x):
        holder, y = types.SimpleNamespace(data=make()), xp.zeros(8)
        for i in range(8):
            if x > i:
                holder.data[i].a[0] += xp.sin(x)
                y[i] = first_of(holder.data, i)
            y[0] += first_of(holder.data, 1)
        return y

    graph = jax.jit(staged(f))
    for x in 3.5, -1.0:
        assert_close(graph(x), f(np, x))
    assert passes() == 2


def test_eager_write_stops_once_it_has_found_every_holder(passes):
    def f(xp, data):
        y, holder = xp.zeros((4, 2)), Record([])
        holder.a.append((y, y[1]))
        for i in range(4):
            y[i][0] = data[i]["a"][0]
            y[i, 1] = i
        return y, holder.a

    assert_close(staged(f)(records()), f(np, records()))
    assert passes() == 0


@pytest.mark.parametrize("other", ["y", "(y, y)", "lambda: y", "Slotted(y)", "Record(y)", "y[1:]", "[y] * 70"])
def test_eager_write_goes_on_while_a_holder_is_missing(other, import_text):
    module = import_text(
        f"""def fill(array):
    array[1] = 5
def f(xp):
    y, data = xp.zeros(2), records()
    other, data[3]['a'] = {other}, y
    fill(y)
    data[4]['a'] = y
    y[0] = 6
    return data[3]['a'], data[4]['a']
"""
    )
    vars(module).update(records=records, Slotted=Slotted, Record=Record)
    assert_close(staged(module.f)(), module.f(np))


@agrees(1.0, -1.0, eager=True)
def test_array_deep_in_large_state_sees_a_write(xp, x):
    y, data = xp.zeros((2, 2)), records()
    data[3]["a"] = [(0, (y,))]
    y[0] = x
    data[4]["n"], many = y[1], [y] * 100
    data[5]["a"].append(y)
    if x > 0:
        y[1] = 2
    y[1, 1] = 3
    return data[3]["a"], data[4]["n"], data[5]["a"], many[-1]


@agrees(1.0, -1.0)
def test_arrays_in_records(xp, x):
    data = [{"numpy": np.zeros(2), "own": xp.zeros((2, 2))[0]} for _ in range(70)]
    kept = data[5]["own"]
    if x > 0:
        data[3]["numpy"][0] = 1
        data[4]["numpy"][1] = x
        data[5]["own"][0] = x
    for i in range(int(x) + 2):
        data[6]["own"][1] += data[3]["numpy"][0] + i
    return kept, data[3:7]


@ag.do_not_convert
def bump(data):
    data[7]["n"] += 1


class Counter:
    def __init__(self, data):
        self.data = data

    def __add__(self, step):
        self.data[7]["n"] += step


CHANGES = [
    "data[7]['n'] += 1",
    "data[7].update(n=data[7]['n'] + 1)",
    "data[7].__setitem__('n', 5)",
    "dict.update(data[7], n=5)",
    "record = data[7]; record |= {'n': 5}",
    "data[7] |= {'n': 5}",
    "data[7] = {'n': 5, 'a': [2.0, 3.0]}",
    "data[7]['a'].reverse()",
    "data[7]['a'].sort(reverse=True)",
    "heapq.heapreplace(data[7]['a'], 9.0)",
    "[record.update(n=1) for record in data[5:9]]",
    "data[7].update(n=1 if x > 2 else 2)",
    "bump(data)",
    "counter + 1",
]


@pytest.mark.parametrize("place", ["", "if x > 0: ", "for _ in range(int(x)): "])
@pytest.mark.parametrize("change", CHANGES)
def test_change_between_branches_that_read(change, place, import_text):
    module = import_text(
        f"""def f(x):
    data = records()
    counter = Counter(data)
    y = data[7]['n'] if x > 1 else 0
    y += data[7]['a'][0] if x > 2 else 0
    {place}{change}
    y += data[7]['n'] if x > -5 else 0
    return y, data[7]['n'], data[7]['a']
"""
    )
    vars(module).update(records=records, Counter=Counter, bump=bump, heapq=heapq)
    graph = jax.jit(ag.convert(module.f))
    for x in 3.0, -1.0:
        assert_close(graph(x), module.f(x))


@agrees(1.0, -1.0)
def test_method_that_is_looked_up_before_the_first_branch(xp, x):
    data = records()
    data[2]["a"].append(data[0]["n"] if x > 0 else 5)
    for i in range(100):
        data.append({"n": i})
    del data[0]
    if x > 0:
        data[-1]["n"] = data[1]["a"][2] + 1
    return data[-1]["n"], data[1]["a"]


def test_error_names_the_record():
    def f(data, x):
        if x > 0:
            data[9]["a"].append(1)
        return x

    with pytest.raises(ag.StagingError, match=r"`data\[9\]\['a'\]` has 3 items on one path and 2 on the other"):
        jax.jit(lambda x: ag.convert(f)(records(), x))(1.0)


@agrees(1.0, -1.0)
def test_list_in_a_record_grows(xp, x):
    data = records()
    if x > 0:
        data[9]["a"].append(1)
    return len(data[9]["a"]), len(data[8]["a"])


def test_change_that_passes_the_barrier_unreported_is_refused():
    data = records()
    bumping = ag.do_not_convert(lambda _: bump(data))

    def f(x):
        if x > 0:
            np.apply_along_axis(bumping, 0, np.ones(1))
        return x + data[7]["n"]

    with pytest.raises(ag.StagingError, match=r"`data\[7\]` has been changed during the trace"):
        jax.jit(ag.convert(f))(1.0)


def large():
    return np.ones((4, 1 << 18))


@pytest.mark.parametrize(
    "write",
    [
        "table[0, 0] = 5",
        "table[1][0] += 1",
        "table.fill(2)",
        "np.negative(table, out=table)",
        "np.add.at(table, (0, 0), 1)",
        "np.add.at(table[0], 0, 1)",
        "table.flags.writeable = True; table[0, 0] = 5",
        "with contextlib.suppress(ValueError): table[0, 0] = 5",
    ],
)
def test_write_into_a_large_numpy_array_is_refused(write, import_text):
    source = f"import contextlib, numpy as np\ndef f(x, table):\n    if x > 0:\n        {write}\n    return x"
    f, table = ag.convert(import_text(source).f), large()
    with pytest.raises(ag.StagingError, match="large NumPy array `table`"):
        jax.jit(lambda x: f(x, table))(1.0)
    assert table.flags.writeable


@agrees(1.0, 2.0)
def test_large_numpy_array_is_writeable_after_a_branch(xp, x):
    table = large()[1:]
    if x > 0:
        x = x + table[0, 0]
        row = table[1]
    else:
        raise ValueError
    row[0] = table[0, 1] = 4
    return x + table[1, 0]


@agrees(np.arange(20.0))
def test_loop_that_writes_into_a_large_numpy_array_is_unrolled(xp, values):
    table, total = large(), 0
    for value in values:
        table[0, 0] += 1
        total += value * table[0, 0]
    return total


class Doubling:
    def __init__(self):
        self.a = self.b = 1.0

    @functools.cached_property
    def twice(self):
        return self.a * 2


@agrees(1.0, -1.0)
def test_cached_properties_of_records(xp, x):
    data = [Doubling() for _ in range(SIZE)]
    if x > 0:
        x = x + data[0].twice
    x = x + data[1].twice + max(map(operator.attrgetter("twice"), data[:4]))
    if x > 2:
        x = x + data[0].twice
    return x


class Loader:
    def __init__(self, data):
        self.data = data

    def __iter__(self):
        self.data.reverse()
        return iter(range(2))


@ag.do_not_convert
def counting(data):
    for record in data[:3]:
        record["n"] += 1
        yield record["n"]


def started(data):
    return counting(data)


@pytest.mark.parametrize("make", [Loader, started])
def test_iteration_that_changes_large_state(make):
    def f(xp, x):
        data, y = records(), xp.zeros(2)
        data[0]["n"] = 5
        loader = make(data)
        for _ in range(2):
            for step in loader:
                y[0] += step
                if x > 0:
                    y[1] += data[0]["n"] + data[1]["n"]
        return y

    graph = jax.jit(staged(f))
    for x in 1.0, -1.0:
        assert_close(graph(x), f(np, x))


@refused(1.0, "large NumPy array `table`")
def test_write_into_an_array_that_is_required_to_be_writeable(xp, x):
    table = large()
    if x > 0:  # here
        np.require(table, requirements="W")[0, 0] = 2
    return x + table[0, 0]
