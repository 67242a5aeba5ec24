import jax
import jax.numpy as jnp
import pytest
from library_oracle import assert_same

import autograph_lite as ag

eqx = pytest.importorskip("equinox")


class Counter(eqx.Module):
    index: eqx.nn.StateIndex

    def __init__(self):
        self.index = eqx.nn.StateIndex(jnp.zeros(()))

    def __call__(self, x, state):
        calls = state.get(self.index) + 1
        return x + calls, state.set(self.index, calls)


def in_a_branch(model, state, x):
    if x > 0:
        x, state = model(x, state)
    return model(x, state)


def under_a_new_name(model, state, x):
    if x > 0:
        x, new = model(x, state)
    else:
        new = state
    return model(x, new)


def in_a_loop(model, state, x):
    while x < 10:
        x, state = model(x, state)
        if x > 3:
            x, state = model(x, state)
    return x, state


def in_a_long_loop_with_a_return(model, state, x):
    for _ in range(40):
        x, state = model(x, state)
        if x > 20:
            return x, state
    return -x, state


def in_a_dict(model, state, x):
    held = {"state": state}
    while x < 10:
        x, held["state"] = model(x, held["state"])
    return x, held


@pytest.mark.parametrize("program", [in_a_branch, under_a_new_name, in_a_loop, in_a_long_loop_with_a_return, in_a_dict])
def test_state_is_a_value(program):
    graph, make = eqx.filter_jit(ag.convert(program)), eqx.nn.make_with_state(Counter)
    for x in jnp.array([1.0, -1.0, 30.0]):
        assert_same(graph(*make(), x), program(*make(), x))


def test_a_layer_by_a_traced_index():
    heads, x = [eqx.nn.Linear(3, 2, key=key) for key in jax.random.split(jax.random.key(0), 3)], jnp.ones(3)
    assert_same(jax.jit(ag.convert(lambda task: heads[task](x)))(2), heads[2](x))


def test_a_state_that_one_path_uses_twice_is_still_caught():
    def forgetful(model, state, x):
        if x > 0:
            model(x, state)
            x, state = model(x, state)
        return x

    with pytest.raises(ValueError, match="old state"):
        eqx.filter_jit(ag.convert(forgetful))(*eqx.nn.make_with_state(Counter)(), jnp.array(1.0))
