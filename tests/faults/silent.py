"""Programs that gave a wrong value with no error. A docstring has the right value, and other forms of the fault."""

import dataclasses
import functools
import math
import threading
import types

import numpy as np
from cases import case

fault = functools.partial(case, may_refuse=True)
either_sign = fault((1.0,), (-1.0,))
long_loop = fault((np.arange(20.0),))  # Long enough to be a graph loop.
TABLE = np.array([10.0, 20.0, 30.0])


class Box:
    v = 0.0


@dataclasses.dataclass
class Player:
    score: float


@fault((3,), (1,))
def prev_is_cur(xp, n):
    """8.0 for n=3: from the second iteration, `prev` is `cur`."""
    prev, cur = [1.0, 0.0], [0.0, 0.0]
    for _ in range(n):
        cur[0] = prev[0] + 1
        cur[1] = prev[0] + prev[1]
        prev = cur
    return prev[1]


@long_loop
def collected_record_changed_later(xp, xs):
    """1.0: the next iteration fills in the record that was appended."""
    history, prev = [], {"next": 0.0}
    for v in xs:
        prev["next"] = v
        prev = {"next": 0.0}
        history.append(prev)
    return history[0]["next"]


@fault((0,), (1,))
def nested_list_then_rebound(xp, i):
    """grid[i][0] is 1, or a refusal."""
    grid = [[0, 0], [0, 0]]
    grid[i][0] += 1
    grid = xp.asarray(grid)
    return grid


@fault(([1.0, -2.0, 3.0],))
def is_not_best(xp, xs):
    """-1.0: the best player is left out."""
    players = [Player(v) for v in xs]
    best = max(players, key=lambda p: p.score)
    return sum(p.score for p in players if p is not best)


@either_sign
def set_members(xp, x):
    """-1.0 for x=-1: the write is under the condition."""
    group = {Box()}
    if x > 0:
        for box in group:
            box.v += 1
    return x + sum(box.v for box in group)


@either_sign
def values_view(xp, x):
    """-1.0 for x=-1. MappingProxyType is the same."""
    boxes = {"a": Box()}.values()
    if x > 0:
        for box in boxes:
            box.v += 1
    return x + sum(box.v for box in boxes)


@either_sign
def object_array(xp, x):
    """-1.0 for x=-1."""
    cells = np.array([Box()], dtype=object)
    if x > 0:
        cells[0].v += 1
    return x + cells[0].v


@either_sign
def thread_local(xp, x):
    """-1.0 for x=-1. ContextVar, Event and SimpleQueue are the same."""
    local = threading.local()
    local.n = 0
    if x > 0:
        local.n += 1
    return x + local.n


def _calls(step):
    import module_with_state

    module_with_state.calls += step
    return module_with_state.calls


def _forget_calls():
    import module_with_state

    module_with_state.calls = 0


@either_sign
def import_in_callee(xp, x):
    """-1.0 for x=-1."""
    _forget_calls()  # An earlier trace has left its own value there.
    before = _calls(0)
    if x > 0:
        _calls(1)
    return x + _calls(0) - before


@either_sign
def private_attribute_dropped(xp, x):
    """2.0 for x=1: `_seen` is no cache."""
    state = types.SimpleNamespace()
    if x > 0:
        state._seen = 1
    return x + getattr(state, "_seen", 0)


@fault(([5, 3, 9],), ([1700000050, 1700000010, 1700000030],))
def inf_sentinel(xp, stamps):
    """1 for the timestamps: `best` is an exact integer once it is set."""
    best, at = math.inf, -1
    for i, stamp in enumerate(stamps):
        if stamp < best:
            best, at = stamp, i
    return at


@either_sign
def mask_or_ints(xp, x):
    """3.0 for x=1: the mask stays a mask."""
    v = xp.asarray([1.0, -1.0, 2.0]) * x
    index = v > 0 if x > 0 else xp.zeros(3, dtype=int)
    return xp.sum(v[index])


@long_loop
def rolling_hash(xp, xs):
    """Exact, as in Python."""
    h = 7
    for _ in xs:
        h = (h * 31 + 1) % 1000000007
    return h


@fault((np.ones(100),))
def index_power(xp, xs):
    """16.17, though nothing is carried."""
    return sum(v * (i**5 / 1e10) for i, v in enumerate(xs))


@long_loop
def int64_table(xp, xs):
    """2470. The NumPy table is cut to 32 bits with no error."""
    stamps = np.arange(20) + 1_700_000_000_000
    return sum(v * int(stamps[i] % 1000) for i, v in enumerate(xs))


@long_loop
def window_at_the_end(xp, xs):
    """Python's sum. The graph fails at run time, though unrolling gives the answer."""
    return sum(xp.sum(xs[i : i + 3]) for i, _ in enumerate(xs))


@fault(([3.0, 4.0],), ([0.0, 0.0],), grad=True)
def clip_with_if(xp, x):
    """The gradient at zero is [1, 1], as op by op."""
    norm = xp.sqrt(xp.sum(x * x))
    if norm > 1:
        x = x / norm
    return xp.sum(x)


@fault((2.0, [3.0, 0.0, 2.0]), grad=True)
def masked_filler(xp, a, x):
    """1.5: the filler 1 for an unselected element divides by zero."""
    y, mask = x + 0 * a, x > 1
    y[mask] = (x[mask] - 1) ** -1 * a
    return xp.sum(y)


@fault(([[1.0, 2.0], [3.0, 4.0]],))
def ravel_of_transpose(xp, m):
    """`m` is unchanged: NumPy copies here. So it does for m.T.reshape(-1) and m[:, 0].ravel()."""
    flat = m.T.ravel()
    flat[1] = 9
    return m


@fault(([1.0, 2.0, 3.0],))
def conj_is_a_copy(xp, x):
    """`x` is unchanged. The same for full(x.shape, x), full_like(x, x), positive, and floor or ceil of integers."""
    y = xp.conj(x)
    y[0] = 9
    return x


@fault((1,), (5,))
def numpy_table_out_of_range(xp, i):
    """-1.0 for i=5, as op by op. A write is dropped likewise."""
    try:
        return TABLE[i]
    except IndexError:
        return -1.0


@either_sign
def handler_never_runs(xp, x):
    """0.0 or a refusal. int(nan) and ZeroDivisionError are the same."""
    try:
        return math.sqrt(x)
    except ValueError:
        return 0.0


@fault((1234,), (123456789,))
def round_of_int(xp, n):
    """123456789, not 123456784."""
    return round(int(n), 2)


@fault((8,), (8192,))
def log2_of_power(xp, n):
    """13, not 12."""
    return int(math.log2(n))


@either_sign
def bitwise_bools_added(xp, x):
    """2 for x=1, not True."""
    a, b = bool(x > 0), bool(x > -5)
    return (a | b) + (a & b)


@fault(([1.0, -2.0, 3.0],))
def walrus_in_any(xp, xs):
    """1.0 or a refusal: any() stops at the first hit."""
    hit = 0.0
    found = any((hit := v) > 0 for v in xs)
    return found, hit


@either_sign
def masked_array(xp, x):
    """A StagingError, not `TypeError: data type not understood`."""
    a = np.ma.array([1.0, 2.0], mask=[False, False])
    if x > 0:
        a[0] = np.ma.masked
    return float(a.sum()) + x


@fault(([[1.0, 2.0], [3.0, 4.0]],))
def list_index_read(xp, m):
    """The rows swap. JAX's own TypeError comes for the read, though a write accepts a list."""
    m[[0, 1]] = m[[1, 0]]
    return m


@fault((100,), (3,))
def python_bools_in_a_long_loop(xp, x):
    """12 for x=100, as with 17 iterations."""
    total = 0
    for i in range(18):
        if total > x:
            break
        total += ((i > 1) & (i < 8)) + ((i > 2) & (i < 9))
    return total


@either_sign
def scalar_on_one_path(xp, x):
    """2.0 for x=1, not 6.0."""
    y = 1.0 if x > 0 else xp.ones(3)
    return xp.sum(xp.asarray(y * 2))


@fault((1.0,), (3.0,))
def library_draws_random_numbers(xp, x):
    """Another number on each iteration, or a refusal."""
    from scipy import stats

    np.random.seed(0)
    while x < 6:
        x = x + stats.uniform.rvs()
    return x


@fault(([1.0, 2.0],))
def buffer_reused_after_a_read(xp, x):
    """[21, 42]: the first product has the NumPy array's contents of that moment, though JAX keeps only a reference."""
    weights = np.ones(2, np.float32)
    first = x * weights[:]
    weights[:] = 20
    return first + x * weights
