"""The laws of `join`, of packing, and of interval arithmetic."""

import itertools
import math
import random

import jax.numpy as jnp
import numpy as np
import pytest

from autograph_lite.errors import StagingError
from autograph_lite.frameworks.jax.backend import JaxBackend
from autograph_lite.runtime.operators.arithmetic import OPERATIONS
from autograph_lite.runtime.values import forms
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import BRANCHES, Place
from autograph_lite.runtime.values.trees import Tree

BACKEND, PLACE = JaxBackend(), Place("it", BRANCHES, None)
LEAVES = [True, 0, 7, 2**30 + 1, 0.5, math.inf, jnp.int32(2**30 + 3), jnp.ones(2), jnp.ones(3), None, "text"]
VALUES = [*LEAVES, (1, 2.0), (True, jnp.ones(2)), {"a": 1}, {"a": 2.5}, {"b": 1}]


def joined(*parts):
    """The join of values, or of pairs of such, as something comparable. None if there is none."""

    def form(part):
        return join(BACKEND, *map(form, part), PLACE) if type(part) is list else forms.form_of(Tree(part))

    def outline(form):
        if isinstance(form, forms.Record):
            return form.example.node.key, [outline(field) for field in form.fields]
        if isinstance(form, forms.Array):
            return form.type, form.facts.python_types, form.facts.range
        return repr(form.tree.value)

    try:
        return outline(form(list(parts)))
    except StagingError:
        return None


def test_join_is_commutative_idempotent_and_associative():
    for a, b in itertools.product(VALUES, repeat=2):
        assert joined(a, b) == joined(b, a) == joined([a, b], a) == joined([a, b], [b, a])
    for a, b, c in itertools.combinations(VALUES, 3):
        assert joined([a, b], c) == joined(a, [b, c])


def test_a_joined_form_gives_back_what_was_packed():
    count = 0
    for a, b in itertools.product(VALUES, repeat=2):
        if joined(a, b) is not None:
            sources = [Tree(a), Tree(b)]
            form = join(BACKEND, *map(forms.form_of, sources), PLACE)
            for _, array, (value, _) in forms.positions(form, sources):
                if value is forms.UNUSED or type(value) is forms.Computed:  # Another alternative, or padded.
                    continue
                packed = [jnp.copy(part) for part in array.pack(BACKEND, value)]
                assert [(part.dtype, part.shape) for part in packed] == [of[1:3] for of in array.types(BACKEND)]
                back = array.unpack(iter(packed))
                part = forms.integer_part(back)
                back = part.value if part and part.is_integer else back
                if not back.shape:
                    assert back.item() == np.asarray(value).item()
                    count += 1
    assert count > 30


@pytest.mark.parametrize("symbol", [symbol for symbol, operation in OPERATIONS.items() if operation.range_of])
def test_a_range_covers_every_result(symbol):
    operation, draw = OPERATIONS[symbol], random.Random(0)
    for _ in range(300):
        a, b = (Interval(*sorted(draw.randint(-12, 12) for _ in range(2))) for _ in range(2))
        span = operation.range_of(a, b)
        for x, y in itertools.product(range(a.low, a.high + 1), range(b.low, b.high + 1)):
            if not ((symbol in ("//", "%") and y == 0) or (symbol in ("**", "<<", ">>") and y < 0)):
                assert span.has(operation.function(x, y)), (x, symbol, y, a, b)
