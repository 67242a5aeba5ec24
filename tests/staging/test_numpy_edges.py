"""Where a graph would most easily differ from NumPy, which gives the right value, dtype, type and exception."""

import collections
import copy

import numpy as np
import pytest

import autograph_lite as ag

pytestmark = pytest.mark.filterwarnings("ignore")
RANDOM = np.random.default_rng(0)
INPUTS = {
    "x": np.array([3.0, -1, 2, 0.5, -4, 2]),
    "y": np.array([1.0, 2, -3, 4, 0.25, 6]),
    "f": np.array([3.0, -1, 2, 0.5, -4, 2], np.float32),
    "k": np.array([2, 0, 2, 5, 1, 2]),
    "u": np.array([250, 3, 128, 0, 7, 255], np.uint8),
    "m": RANDOM.normal(size=(4, 4)),
    "tall": RANDOM.normal(size=(64, 4)),
    "columns": np.asfortranarray(RANDOM.normal(size=(3, 4))),
    "boxed": np.array(2.5),
    "s": 1.5,
}
# The last line of each is its result.
RIGHT = [
    # Positions.
    "np.take(x, k + 1)",
    "np.take(m, k[:2], axis=1), x.take(1), np.take(x, k[x > 0]), np.take(x, k * 3, mode='wrap')",
    "np.take_along_axis(x, k + 1, 0)",
    "np.take_along_axis(m[:1], np.argsort(m, 1), 1)",
    "np.put(x, k * 3, 1.0, mode='clip')\nx",
    "x[[1, 9]]",
    "x[np.array([-7])] = 1\nx",
    "x[[]], m[[-4, 3]]",
    "x[x[0]]",
    "tall.ravel()[u], tall.ravel()[u.astype(np.int8)]",
    # Narrow integers and promotion.
    "(x * 100).astype(np.uint8), (x * 100).astype(np.int8)",
    "u[:] = u * 1.7\nu",
    "u + 300",
    "u[0] = 300\nu",
    "u[0] = int(k[3]) * 100\nu",
    "np.clip(u, -5, 300), u / 1000, sum(u), max(u[0], 3)",
    "t = 0\nfor i in range(100):\n    t += u[i % 6]\nt",
    "np.dot(f, 2.0), np.append(u, 300), np.hstack([f, 1.0]), np.clip(f, 0, 1.5)",
    "np.meshgrid(k, x), np.gradient(m), np.histogram(x, bins=[0, 1, 5])",
    "np.copyto(k, x, casting='unsafe')\nk",
    "k[k > 1] += 0.5\nk",
    "x == [3, 1, 2, 0, 0, 2], [1, 2, 3, 4, 5, 6] - f",
    # What NumPy raises.
    "np.nanargmax(x * np.nan)",
    "np.average(x, weights=y * 0)",
    "np.quantile(x, s)",
    "scipy.linalg.inv(m * np.nan)",
    "np.bincount(k - 1)",
    "with np.errstate(all='raise'):\n    t = np.log(x[x < 0])\nt",
    # What a mask leaves out raises nothing.
    "with np.errstate(all='raise'):\n    t = np.log(x[x > 0]), 1 / k[k != 0]\nt",
    "t = k - 1\n2 ** t[t >= 0], np.power(2, t[t >= 0]), np.floor_divide(k[x > 0], 0)",
    # Views.
    "m[0], m[1] = m[1], m[0]\nm",
    "x[:], y[:] = y, x\nx",
    "for i in range(63):\n    if tall[i, 0] > tall[i + 1, 0]:\n        tall[i], tall[i + 1] = tall[i + 1], tall[i]\ns",
    "t = x[: k[0]]\nx += 1\nt",
    "t = np.squeeze(m)\nm += 1\nt",
    "columns.ravel()[0] = 9\ncolumns.T.ravel()[1] = 8\nnp.ascontiguousarray(columns)[2] = 7\ns",
    "np.ascontiguousarray(m[1])[0] = 9\nm",
    "t = np.zeros((3, 2), order='F')\nt[0] = x[:2]\nt.reshape(-1)[1] = 3\nt",
    "t = np.zeros(12)\nv = t.reshape(3, 4).T\nv[1] = x[:3]\nt",
    "m.reshape(2, 8, order='F'), columns.flatten('F')",
    "boxed[...] += 1\nboxed[()], np.isscalar(boxed), isinstance(boxed, np.ndarray), np.asarray(s), x[0].copy()",
    # Traced sizes.
    "np.bincount(k), np.bincount(u, minlength=256), np.bincount(k[x > 0], y[x > 0]), np.bincount(k[k > 9])",
    "np.unique(k, return_index=True, return_inverse=True, return_counts=True)",
    "np.delete(x, x > 0), np.repeat(x, [1, 0, 2, 1, 1, 1]), np.insert(k, k[0], x[3])",
    # XLA cannot compile this loop as one kernel.
    "t = m.astype('f4')\nfor i in range(40):\n    t = np.tanh(t @ t.T / 4)\n    f[i % 6] = t.sum(0)[0]\nf",
]
REFUSED = {
    "boxed += 1\ns": "no axes",
    "for i in range(100):\n    boxed += 1\ns": "no axes",
    "t = v = np.array(s)\nt += 1\nv": "no axes",
    "columns.ravel('K')": "order",
    "np.quantile(x, 0.3, method='nearest')": "ties",
    "np.random.default_rng().random() + s": "no seed",
    "x * np.ma.array(np.ones(6), mask=[0, 1] * 3)": "arithmetic of its own",
    "lambda: s": "holds a traced value",
    "slice(k[0], None)": "holds a traced value",
}


def program(import_text, text):
    *lines, result = text.split("\n")
    body = "".join(f"    {line}\n" for line in [*lines, f"return {result}"])
    return import_text(f"import numpy as np, scipy.linalg\ndef program({', '.join(INPUTS)}):\n{body}").program


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, (list, tuple)):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7, strict=True)


@pytest.mark.parametrize("text", RIGHT)
def test_a_program_does_what_it_does_in_numpy(import_text, text):
    original = program(import_text, text)
    theirs, ours = (copy.deepcopy(list(INPUTS.values())) for _ in range(2))
    try:
        want = original(*theirs)
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        with pytest.raises(next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")) as raised:
            ag.jit(original)(*ours)
        assert not isinstance(raised.value, ag.StagingError)
    else:
        assert_same([ag.jit(original)(*ours), ours], [want, theirs])


@pytest.mark.parametrize("text", REFUSED)
def test_what_a_graph_cannot_do_is_refused(import_text, text):
    with pytest.raises(ag.StagingError, match=REFUSED[text]):
        ag.jit(program(import_text, text))(*copy.deepcopy(list(INPUTS.values())))


class Slotted:
    __slots__ = ("size",)

    def __init__(self):
        self.size = 1.0

    def read(self):
        return self.size


@pytest.mark.parametrize(
    ("value", "read", "change"),
    [
        (np.ma.array([1.0, 2.0], mask=[0, 1]), lambda a: a.sum(), lambda a: a.__setitem__(0, 5)),
        (np.zeros(2, [("a", "f8")]), lambda a: a["a"].sum(), lambda a: a.fill(3)),
        (collections.OrderedDict(a=1.0), lambda a: a["a"], lambda a: a.update(a=3.0)),
        (collections.deque([1.0]), lambda a: a[0], lambda a: a.appendleft(3.0)),
        ({1}, lambda a: len(a), lambda a: a.add(3)),
        (Slotted(), lambda a: a.size, lambda a: setattr(a, "size", 3.0)),
        (Slotted().read, lambda a: a(), lambda a: setattr(a.__self__, "size", 3.0)),
    ],
)
def test_an_argument_that_is_not_traced_may_change_between_calls(value, read, change):
    compiled = ag.jit(read)
    before = compiled(value)
    change(value)
    assert compiled(value) == read(value) != before


def add_if(values, amount):
    if amount > 0:
        values += amount
    return values.sum()


def test_an_argument_may_have_the_other_byte_order():
    values = np.arange(4.0).astype(np.dtype(float).newbyteorder())
    assert ag.jit(add_if)(values, 1.0) == 10 and values.tolist() == [1, 2, 3, 4]


def test_a_read_only_argument_fails_only_if_it_is_written():
    values, compiled = np.broadcast_to(1.0, 4), ag.jit(add_if)
    assert compiled(values, -1.0) == 4
    with pytest.raises(ValueError, match="read-only"):
        compiled(values, 1.0)


def test_a_written_argument_that_is_also_read_by_another_name_is_refused():
    shared = np.zeros(3)
    compiled = ag.jit(lambda values: add_if(values, 1.0) + shared.sum())
    assert compiled(np.zeros(3)) == 3
    with pytest.raises(ag.StagingError, match="another way"):
        compiled(shared)
    assert not shared.any()


def test_a_result_that_is_a_view_shares_its_elements():
    def views(values):
        values += 1
        doubled = values * 2
        return values[1:].reshape(1, 3), doubled, doubled[::-1]

    values = np.zeros(4)
    tail, doubled, backwards = ag.jit(views)(values)
    tail[0, 0], doubled[0] = 7, 9
    assert values.tolist() == [1, 7, 1, 1] and backwards.tolist() == [2, 2, 2, 9]


def test_the_callers_errstate_holds_for_each_call():
    inverse = ag.jit(lambda values: 1 / values)
    assert inverse(np.zeros(1)) == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        inverse(np.zeros(1))


def test_the_layout_of_an_argument_decides_each_call():
    def clear_first(grid):
        grid.ravel()[0] = 0

    compiled = ag.jit(clear_first)
    for order in "CFC":
        got, want = np.ones((2, 2), order=order), np.ones((2, 2), order=order)
        compiled(got), clear_first(want)
        assert_same(got, want)
